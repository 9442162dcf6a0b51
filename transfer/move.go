package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"xops/internal/base/fault"
	"xops/policy/gate"
	"xops/sshx/files"
	"xops/transfer/meter"
)

// A move is one attempt to move one file's bytes, over either transport. It keeps
// the node that it started with, whatever is reloaded meanwhile.
//
// Its methods are for the goroutine that calls run. Others may use stop and meter.
type move struct {
	id      string // names the temporary file
	spec    spec
	limits  Limits
	remote  *gate.TransferPath
	journal journal

	ctx       context.Context
	stop      context.CancelCauseFunc
	meter     *meter.Meter
	stopWatch func()

	// What an upload has reached.
	staged     *gate.StagedUpload
	unlockPath func()
	committing bool

	outcome outcome
}

// A journal is told of a move's steps, in this order. A step that it cannot
// record is not followed by another.
type journal interface {
	created() error // an upload's temporary file exists, and is ours
	verified(sha256 string)
	committing() error // an upload's rename is about to be sent
	ended(outcome)
	cleanedUp(outcome) // only if a temporary file may have existed at the end
}

// An outcome is how a move ended.
type outcome struct {
	state      State
	err        error // nil after success
	bytes      int64
	sha256     string
	warning    string
	tempExists bool // or may exist
}

// bind gives a move its context, which also ends at a shutdown and at the time limit.
func (m *move) bind(ctx context.Context, life *lifetime, report func(total int64)) {
	m.ctx, m.stop = context.WithCancelCause(ctx)
	m.meter = meter.New(report)
	m.stopWatch = func() {}
	m.unlockPath = func() {}
	go func() {
		select {
		case <-m.ctx.Done():
		case <-life.ctx.Done():
			m.stop(errStopping)
		case <-time.After(m.limits.Timeout):
			m.stop(fault.New(fault.TransferTimeout,
				"the transfer took over %v (mcp.transfer_timeout); split the file", m.limits.Timeout))
		}
	}()
}

// watchForStall stops the move if no bytes move, until stopWatch is called.
func (m *move) watchForStall() {
	m.stopWatch = m.meter.Watch(m.limits.Idle, func() { m.stop(m.limits.stallError()) })
}

func (l Limits) stallError() error {
	return fault.New(fault.TransferTimeout,
		"no bytes moved for %v (mcp.stream_idle_timeout); check the network on both sides", l.Idle)
}

var errPanicked = errors.New("the transfer ended on a fault in XOps")

// run calls steps, which uploads or downloads, and finishes the move even if that
// panics. It returns the cause of any outcome but success.
func (m *move) run(steps func() error) (err error) {
	err = errPanicked // unless steps returns
	defer func() {
		m.finish(err)
		err = m.outcome.err
	}()
	return steps()
}

// finish tells the journal how the move ended, and removes what it left on the node.
func (m *move) finish(err error) {
	m.stopWatch()
	state, cause := m.classify(err)
	m.outcome.state = state
	m.outcome.err = m.remote.MaskError(cause)
	m.outcome.bytes = m.meter.Total()
	m.stop(nil)

	if m.outcome.state == Completed {
		m.outcome.tempExists = m.dropTempName()
	}
	// Whoever gets the path next must find an unknown outcome on record.
	m.journal.ended(m.outcome)
	m.unlockPath()

	if m.outcome.tempExists {
		m.cleanUp()
	}
}

// dropTempName ends a committed upload. A commit by hard link leaves the file
// its temporary name as well.
func (m *move) dropTempName() (tempExists bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m.ctx), cleanupTimeout)
	defer cancel()
	return m.staged.Abort(ctx)
}

// classify returns the last state, and the error to report, for the error that
// ended the steps.
func (m *move) classify(err error) (State, error) {
	stopCause := context.Cause(m.ctx)
	switch {
	case err == nil && m.spec.Direction == Upload:
		return Completed, nil
	case err == nil:
		return Streamed, nil
	case m.committing && (fault.EffectOf(err) == fault.UnknownEffect || err == errPanicked):
		return Unknown, fault.Unknown(
			"the reply to the final rename was lost, so the file may or may not be in place (%v)", err)
	case m.committing || stopCause == nil: // nothing stops a commit
		return Failed, err
	case fault.Is(stopCause, fault.TransferTimeout):
		return Failed, stopCause
	case stopCause == context.Canceled:
		return Cancelled, fault.New(fault.Cancelled,
			"the client went away after %d of %d bytes", m.meter.Total(), m.spec.Size)
	}
	return Cancelled, stopCause
}

// cleanUp removes the temporary file if it is known to be ours, and is not the
// evidence of an unknown outcome.
func (m *move) cleanUp() {
	if m.outcome.state == Unknown {
		m.staged.Abort(m.ctx) // frees the channels, and leaves the file
		return
	}
	if m.staged != nil {
		m.outcome.tempExists = m.abort()
	}
	if m.outcome.tempExists {
		m.outcome.warn(leftoverWarning(m.tempPath()))
	}
	m.journal.cleanedUp(m.outcome)
}

// abort removes the temporary file, by a new connection if its own is gone.
func (m *move) abort() (tempExists bool) {
	if leftover := m.staged.Abort(m.ctx); !leftover {
		return false
	}
	err := removeTemp(context.WithoutCancel(m.ctx), m.remote, m.id)
	return err != nil
}

func (m *move) tempPath() string { return files.TempPath(m.spec.RemotePath, m.id) }

func leftoverWarning(tempPath string) string {
	return fmt.Sprintf("%s may remain on the node", tempPath)
}

func (o *outcome) warn(warning string) { o.warning = joinWarnings(o.warning, warning) }

func joinWarnings(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "; " + second
}
