package transfer

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/policy/gate"
	"xops/store"
)

// cancelWait is how long a cancel waits for the attempt to reach its last state.
const cancelWait = 5 * time.Second

// A task is a record in memory, with the permit that it was admitted under.
type task struct {
	tasks  *Tasks
	permit *gate.TransferPermit
	source source // of a download; it is not stored, since a restart expires the task

	// mu is held from reading the record to storing the next one. The two pointers
	// can be read without it, so that a status never waits for the disk.
	mu      sync.Mutex
	current atomic.Pointer[record]
	attempt atomic.Pointer[attempt] // set once it starts
}

// record returns the latest record, which must not be changed: edit a copy.
func (t *task) record() *record { return t.current.Load() }

func (t *task) status() Status {
	status := t.record().status()
	a := t.attempt.Load()
	if a == nil || !status.State.Running() {
		return status
	}
	status.Bytes = a.move.meter.Total()
	if active := a.move.meter.LastActive().UTC(); active.After(status.UpdatedAt) {
		status.UpdatedAt = active
	}
	return status
}

// noAuditLine stands in for the name of a step that only the record needs.
const noAuditLine = ""

// update saves an edited copy of the record, unless edit refuses.
func (t *task) update(step string, edit func(next *record) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.record()
	if err := edit(&next); err != nil {
		return err
	}
	return t.saveLocked(next, step)
}

// endLocked saves the task in a last state, if it can still reach that one.
func (t *task) endLocked(state State, cause error) error {
	next := *t.record()
	if err := next.enter(state, cause); err != nil {
		return err
	}
	return t.saveLocked(next, string(state))
}

// saveLocked writes the record and the step's audit line. It shows the change even
// if they fail, because what happened stays true; but after an error, nothing that
// the change was to permit may be done.
func (t *task) saveLocked(next record, step string) error {
	next.UpdatedAt = time.Now().UTC()
	var audit errgroup.Group
	if step != noAuditLine {
		audit.Go(func() error { return logSteps(t.permit, next.auditNote(), step) })
	}
	// The two syncs overlap, except at the end. There the log goes first, since a
	// restart logs only those tasks whose record has not ended.
	if next.State.final() {
		audit.Wait()
	}
	err := t.tasks.dir.writeProgress(&next)
	if err != nil && !errors.Is(err, store.ErrTooLarge) {
		err = t.tasks.markBroken(err)
	}
	if auditErr := audit.Wait(); err == nil {
		err = auditErr
	}
	if err != nil {
		next.Warning = clipJSON("shown from memory: "+err.Error(), maxWarning)
	}
	t.current.Store(&next)
	return err
}

func (t *task) endAfterRestart() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.record()
	next.endAfterRestart()
	return t.saveLocked(next, string(next.State))
}

var errExpired = errors.New("the transfer did not start before startBefore; " +
	"prepare a task with a new requestID, and run it at once")

func (t *task) expireIfOverdue() {
	if !t.record().overdue(time.Now()) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLocked(Expired, errExpired) // refused if it has started after all
}

var errCancelled = fault.New(fault.Cancelled, "the task was cancelled on request")

// cancel stops the task, and returns an error only if it is too late for that.
func (t *task) cancel() error {
	if err := t.requestCancel(); err != nil {
		return err
	}
	if a := t.attempt.Load(); a != nil {
		select {
		case <-a.done:
		case <-time.After(cancelWait):
		}
	}
	return nil
}

// requestCancel holds the same lock as the step to Committing, so exactly one of
// the two comes first. A failed write shows in the warning, and stops nothing.
func (t *task) requestCancel() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.record()
	switch {
	case next.State == Committing:
		return fault.New(fault.TransferConflict,
			"the upload is being committed and can no longer be cancelled; check its final status")
	case next.State == Unknown:
		return fault.New(fault.CommitOutcomeUnknown, "it is too late to cancel. %s", t.status().Next())
	case next.State.final() || next.CancelRequested:
		return nil
	}
	next.CancelRequested = true
	if next.State == Ready {
		next.enter(Cancelled, errCancelled)
		t.saveLocked(next, string(Cancelled))
		return nil
	}
	t.attempt.Load().move.stop(errCancelled)
	t.saveLocked(next, "cancel_requested")
	return nil
}
