package transfer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"xops/internal/base/fault"
)

// An attempt is a task's one move. It is that move's journal, and so puts each of
// its steps on record.
type attempt struct {
	task     *task
	move     *move
	workDone func()        // tells a shutdown
	done     chan struct{} // tells a cancel
}

// startLocked begins a ready task. After a refusal the task is as it was;
// otherwise the caller must call run.
func (t *task) startLocked(ctx context.Context) (*attempt, error) {
	ts := t.tasks
	next := *t.record()
	if next.State == Expired {
		return nil, fault.New(fault.TransferExpired, "%s", cmp.Or(next.Error, errExpired.Error()))
	}
	if err := next.enter(Transferring, nil); err != nil {
		return nil, fault.New(fault.TransferConflict, "%w, and a task runs only once. %s", err, t.status().Next())
	}
	remote, err := t.permit.OpenToStart()
	if err != nil {
		return nil, staleTaskError(err)
	}
	workDone, err := ts.life.begin()
	if err != nil {
		return nil, err
	}
	if err := t.recordStartLocked(next); err != nil {
		workDone()
		return nil, err
	}

	a := &attempt{task: t, workDone: workDone, done: make(chan struct{})}
	a.move = &move{id: next.ID, spec: next.Spec, limits: ts.options.Limits, remote: remote, journal: a}
	a.move.bind(ctx, ts.life, nil)
	t.attempt.Store(a)
	return a, nil
}

func staleTaskError(cause error) error {
	return fmt.Errorf("%w; prepare a task with a new requestID", cause)
}

// recordStartLocked takes a slot for the task, and saves it as started.
func (t *task) recordStartLocked(started record) error {
	ts := t.tasks
	ts.mu.Lock()
	err := ts.checkRoomToStartLocked(t)
	if err == nil {
		t.current.Store(new(started))
	}
	ts.mu.Unlock()
	if err != nil {
		return err
	}

	started.CleanupPending = started.Spec.Direction == Upload // on disk before the file can exist
	if err := t.saveLocked(started, "started"); err != nil {
		failed := *t.record()
		failed.CleanupPending = false
		failed.enter(Failed, err)
		t.saveLocked(failed, string(Failed))
		return err
	}
	return nil
}

// run is move.run for a task.
func (a *attempt) run(steps func() error) error {
	defer a.workDone()
	defer close(a.done)
	return a.move.run(steps)
}

func (a *attempt) created() error {
	return a.task.update(noAuditLine, func(next *record) error {
		next.TempOwned = true
		return nil
	})
}

// verified writes nothing, since a restart treats Verifying just like Transferring.
func (a *attempt) verified(sha256 string) {
	t := a.task
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.record()
	next.enter(Verifying, nil)
	next.Bytes = next.Spec.Size
	next.SHA256 = sha256
	next.UpdatedAt = time.Now().UTC()
	t.current.Store(&next)
}

// committing is the point of no return: a cancel either came before it, or is refused.
func (a *attempt) committing() error {
	return a.task.update("commit_started", func(next *record) error {
		if err := a.move.ctx.Err(); err != nil {
			return err
		}
		return next.enter(Committing, nil)
	})
}

// ended and cleanedUp can refuse nothing. A failed write shows in the warning.
func (a *attempt) ended(o outcome) {
	a.task.update(string(o.state), func(next *record) error {
		next.Bytes = o.bytes
		next.CleanupPending = o.tempExists
		next.Warning = clipJSON(joinWarnings(o.warning, next.Warning), maxWarning)
		return next.enter(o.state, o.err)
	})
}

func (a *attempt) cleanedUp(o outcome) {
	a.task.recordCleanup(o.tempExists, o.warning)
}
