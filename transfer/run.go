package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// A run is a task's one attempt to move its bytes. It keeps the node that it
// started with, whatever is reloaded meanwhile.
type run struct {
	*Service
	spec
	task   *task
	remote *files.Files
	ctx    context.Context
	stop   context.CancelCauseFunc
	meter  *Meter
	hash   Hasher
	done   chan struct{}
}

// start begins a ready task. After a refusal the task is as it was; otherwise
// the caller must call do. t.mu is held.
func (s *Service) start(ctx context.Context, t *task, report func(int64)) (*run, error) {
	next := *t.Load()
	if next.State == Expired {
		return nil, fault.New(fault.TransferExpired, "%s", cmp.Or(next.Error, errExpired.Error()))
	}
	if err := next.apply(onStart, nil); err != nil {
		return nil, fault.New(fault.TransferConflict, "%w, and a task runs only once. %s", err, t.status().Next())
	}
	n, err := s.currentNode(&next)
	if err != nil {
		return nil, err
	}
	if err := s.admit(t, next); err != nil {
		return nil, err
	}
	next.CleanupPending = next.Spec.Direction == Upload // on disk before the file can exist
	if err := s.save(t, next, "started"); err != nil {
		next = *t.Load()
		next.CleanupPending = false
		next.apply(onFail, err)
		s.save(t, next, string(Failed))
		s.work.Done()
		return nil, err
	}

	r, limits := &run{Service: s, spec: next.Spec, task: t, remote: s.opts.Files.On(n, false), done: make(chan struct{})}, s.opts.Limits
	r.ctx, r.stop = context.WithCancelCause(ctx)
	r.meter = NewMeter(limits.Idle, func(total int64) { t.moved.Store(total); report(total) }, func() {
		r.stop(fault.New(fault.TransferTimeout, "no bytes moved for %v (mcp.stream_idle_timeout); check the network on both sides", limits.Idle))
	})
	go func() {
		select {
		case <-r.ctx.Done():
		case <-s.life.Done():
			r.stop(errStopping)
		case <-time.After(limits.Timeout):
			r.stop(fault.New(fault.TransferTimeout, "the transfer took over %v (mcp.transfer_timeout); split the file", limits.Timeout))
		}
	}()
	t.run = r
	return r, nil
}

// admit gives a task its slot and its destination, which it holds for as long as
// its state is a running one.
func (s *Service) admit(t *task, next record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(context.Cause(s.life), s.broken); err != nil {
		return err
	}
	active, onTarget, sameFile := 0, 0, false
	for _, other := range s.tasks {
		r := other.Load()
		if err := r.checkLock(&next.Spec); err != nil {
			return err
		}
		if r.State.Running() {
			active++
			sameFile = sameFile || r.Spec.sameDestination(&next.Spec)
			if r.Spec.TargetID == next.Spec.TargetID {
				onTarget++
			}
		}
	}
	const retry = "; the task is still ready, so run it again when one has ended"
	switch limits := s.opts.Limits; {
	case sameFile:
		return fault.New(fault.TransferBusy, "another upload to this path is running"+retry)
	case active >= limits.MaxActive:
		return fault.New(fault.TransferBusy, "%d transfers are running (mcp.max_active_transfers)"+retry, active)
	case onTarget >= limits.MaxPerTarget:
		return fault.New(fault.TransferBusy, "%d transfers are running on this host and account (mcp.max_transfers_per_target)"+retry, onTarget)
	}
	t.Store(&next)
	s.work.Add(1)
	return nil
}

// inMemory changes the task without a write: for what a restart has no need of, or
// what the next line is about to hold anyway.
func (r *run) inMemory(edit func(*record)) {
	r.task.mu.Lock()
	defer r.task.mu.Unlock()
	next := *r.task.Load()
	edit(&next)
	next.UpdatedAt = time.Now().UTC()
	r.task.Store(&next)
}

// verified moves to verifying, which a restart treats just like transferring.
func (r *run) verified(sum string) {
	r.inMemory(func(next *record) {
		next.apply(onBytes, nil)
		next.Bytes, next.SHA256 = r.Size, sum
	})
}

var errRunPanicked = errors.New("the transfer ended on a fault in XOps")

// do runs move, and finishes the task even if that panics.
func (r *run) do(move func() error) (err error) {
	err = errRunPanicked
	defer func() { err = r.finish(err) }()
	return move()
}

// finish records how the run ended, removes what it left, and returns the cause
// of any outcome but success.
func (r *run) finish(err error) error {
	defer r.work.Done()
	defer close(r.done)
	r.meter.Stop()
	cause, committing, e := context.Cause(r.ctx), r.task.Load().State == Committing, onFail
	r.stop(nil)
	switch {
	case err == nil && committing:
		e = onRenamed
	case err == nil:
		e = onFlushed
	case committing && (errors.Is(err, files.ErrUnknown) || err == errRunPanicked):
		e, err = onLost, fault.Unknown("the reply to the final rename was lost, so the file may or may not be in place (%v)", err)
	case committing || cause == nil:
	case fault.Is(cause, fault.TransferTimeout):
		err = cause
	case cause == context.Canceled:
		e, err = onCancel, fault.New(fault.Cancelled, "the client went away after %d of %d bytes", r.meter.Total(), r.Size)
	default:
		e, err = onCancel, cause
	}
	r.inMemory(func(next *record) { next.Bytes = r.meter.Total() })
	r.step(r.task, e, err)
	if rec := r.task.Load(); rec.CleanupPending && rec.State != Unknown && (!rec.TempOwned || r.cleanUp(context.Background(), r.task, r.remote) != nil) {
		r.update(r.task, "cleanup_pending", func(next *record) error {
			if next.CleanupPending { // unless the periodic cleanup came first
				next.Warning = clipJSON(fmt.Sprintf("%s may remain on the node", next.tempPath()), maxWarning)
			}
			return nil
		})
	}
	return err
}

const (
	oneRead = 32 << 10 // what every SFTP server reads in one piece
	// timeGrain is the second in which SFTP tells time, and the tick by which a
	// kernel's file times can lag.
	timeGrain = time.Second + 20*time.Millisecond
)

// awaitNextSecond lets the second pass in which the source was last written. An edit
// during the copy then has to show in its time, even if its size stays.
func (r *run) awaitNextSecond(modified time.Time) {
	wait := min(time.Until(modified.Add(timeGrain)), time.Until(r.task.Load().CreatedAt.Add(timeGrain)))
	r.meter.Stop()
	select {
	case <-time.After(wait):
	case <-r.ctx.Done():
	}
	r.meter.Write(nil)
}

// download writes the file to w, whose last byte comes only after every check.
func (r *run) download(w io.Writer, flush func() error) error {
	modified := time.Unix(0, r.SourceModTime)
	if r.Size > oneRead {
		r.awaitNextSecond(modified)
	}
	if err := r.remote.Download(r.ctx, r.RemotePath, r.Size, modified, io.MultiWriter(&r.hash, w, r.meter)); err != nil {
		return err
	}
	r.verified(r.hash.Sum())
	return flush()
}
