package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy/gate"
	"xops/transfer/local"
)

// A Copier moves files for a process that has the local files itself. A copy
// lasts for one call and has no record. Where the limits are reached, it waits.
type Copier struct {
	limits Limits
	locks  *Locks
	life   *lifetime
	active *semaphore.Weighted

	mu        sync.Mutex
	perTarget map[target]*semaphore.Weighted
}

// A Copied is a copy that has succeeded.
type Copied struct {
	RemotePath string
	Bytes      int64
	SHA256     string
	Warning    string
}

// NewCopier touches no file and no node.
func NewCopier(limits Limits, locks *Locks) *Copier {
	return &Copier{
		limits:    limits,
		locks:     locks,
		life:      newLifetime(),
		active:    semaphore.NewWeighted(int64(limits.MaxActive)),
		perTarget: map[target]*semaphore.Weighted{},
	}
}

// Close cancels the copies that have not begun to commit, and waits for all to
// end, or for ctx.
func (c *Copier) Close(ctx context.Context) error { return c.life.shutDown(ctx) }

// CheckArguments refuses what is wrong whatever the node holds. size is 0 for a download.
func (c *Copier) CheckArguments(remotePath string, size int64) error {
	return c.limits.checkArguments(remotePath, size)
}

// Check is that of a copy's effect. It refuses a file that is too large, and an
// upload to a path that is locked.
func (c *Copier) Check(terms gate.TransferTerms) error {
	if err := c.limits.checkSize(terms.Size); err != nil {
		return err
	}
	if !terms.Upload {
		return nil
	}
	return c.locks.heldNow(target{machine: terms.Machine, account: terms.TargetID}, terms.Path)
}

// A Copy is an admitted transfer with its local file.
type Copy struct {
	Permit *gate.TransferPermit
	File   local.File
	Report func(done, size int64) // is told of progress
}

// Send uploads the local file, which must still be as it was seen.
func (c *Copier) Send(ctx context.Context, job Copy, seen fs.FileInfo) (Copied, error) {
	opened, err := job.File.Open(seen)
	if err != nil {
		return Copied{}, err
	}
	defer opened.Close()
	return c.copy(ctx, job, func(m *move) error {
		// The commit looks for a lock again. Looking now spares the copy, if approval took long.
		if err := c.Check(job.Permit.Terms()); err != nil {
			return err
		}
		return m.upload(opened, func() error { return job.File.CheckUnchanged(opened, seen) })
	})
}

// Fetch downloads into the local file.
func (c *Copier) Fetch(ctx context.Context, job Copy, overwrite bool) (Copied, error) {
	return c.copy(ctx, job, func(m *move) error {
		from, err := pinSource(m.ctx, job.Permit, c.limits)
		if err != nil {
			return err
		}
		m.spec.Size = from.Size
		leftover, err := job.File.Save(overwrite, func(w io.Writer) error {
			err := m.download(from, w)
			m.stopWatch() // the local disk may take long to sync
			return err
		})
		if leftover != "" {
			m.outcome.warn(leftover + " could not be removed")
		}
		return err
	})
}

// copy runs steps on a new move, once there is a slot for it.
func (c *Copier) copy(ctx context.Context, job Copy, steps func(*move) error) (Copied, error) {
	m := &move{id: digest.Random(idBytes), spec: specOf(job.Permit.Terms()), limits: c.limits}
	release, err := c.awaitSlot(ctx, m.spec.target())
	if err != nil {
		return Copied{}, err
	}
	defer release()
	done, err := c.life.begin()
	if err != nil {
		return Copied{}, err
	}
	defer done()
	m.remote, err = job.Permit.OpenToStart()
	if err != nil {
		return Copied{}, fmt.Errorf("%w; repeat the call", err)
	}

	log := &copyLog{move: m, permit: job.Permit}
	m.journal = log
	m.bind(ctx, c.life, func(total int64) { job.Report(total, m.spec.Size) })
	defer m.stop(nil)
	if err := log.write("started"); err != nil {
		return Copied{}, err
	}
	if err := m.run(func() error { return steps(m) }); err != nil {
		return Copied{}, copyError(m)
	}
	return Copied{
		RemotePath: m.spec.RemotePath,
		Bytes:      m.outcome.bytes,
		SHA256:     m.outcome.sha256,
		Warning:    joinWarnings(m.outcome.warning, log.lost),
	}, nil
}

// awaitSlot takes the target's slot first, so that copies which wait for a busy
// target keep no others from running.
func (c *Copier) awaitSlot(ctx context.Context, t target) (release func(), err error) {
	onTarget := c.slotsOf(t)
	if err := onTarget.Acquire(ctx, 1); err != nil {
		return nil, gaveUpWaiting(ctx)
	}
	if err := c.active.Acquire(ctx, 1); err != nil {
		onTarget.Release(1)
		return nil, gaveUpWaiting(ctx)
	}
	return func() {
		c.active.Release(1)
		onTarget.Release(1)
	}, nil
}

func (c *Copier) slotsOf(t target) *semaphore.Weighted {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.perTarget[t] == nil {
		c.perTarget[t] = semaphore.NewWeighted(int64(c.limits.MaxPerTarget))
	}
	return c.perTarget[t]
}

func gaveUpWaiting(ctx context.Context) error {
	return fault.New(fault.Cancelled,
		"nothing moved, while waiting for other transfers to end: %w", context.Cause(ctx))
}

// copyError adds to a failed move's error what a record would have kept.
func copyError(m *move) error {
	o := m.outcome
	if o.state == Unknown {
		return fault.Unknown(
			"%w; compare %q on the node with SHA-256 %s before sending it again, and remove %q if it remains",
			errors.Unwrap(o.err), m.spec.RemotePath, o.sha256, m.tempPath())
	}
	if o.warning != "" {
		return errors.Join(o.err, errors.New(o.warning))
	}
	return o.err
}

// A copyLog is the journal of a copy, whose steps go to the audit log alone.
type copyLog struct {
	move   *move
	permit *gate.TransferPermit
	lost   string // why the outcome is missing from the log, if it is
}

func (l *copyLog) created() error { return nil }

func (l *copyLog) verified(string) {}

func (l *copyLog) committing() error {
	if err := l.move.ctx.Err(); err != nil {
		return err
	}
	return l.write("commit_started")
}

func (l *copyLog) ended(o outcome) {
	if err := l.write(string(o.state)); err != nil {
		l.lost = err.Error()
	}
}

func (l *copyLog) cleanedUp(o outcome) {
	l.write(cleanupStep(o.tempExists)) // the result has the same news
}

func (l *copyLog) write(step string) error {
	m := l.move
	note := gate.TransferNote{Details: progressDetails(m.id, m.meter.Total(), m.spec.Size, m.outcome.sha256)}
	if m.outcome.err != nil {
		note.Error = m.outcome.err.Error()
	}
	return logSteps(l.permit, note, step)
}
