package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy/gate"
	"xops/sshx/files"
	"xops/transfer/meter"
)

// Actions are what an operator asks for on one task. They run in this order.
type Actions struct {
	Verify  bool
	Resolve bool
	Cleanup bool
	Reason  string
}

// Validate checks what can be told without the record.
func (a Actions) Validate() error {
	switch {
	case a.Resolve && strings.TrimSpace(a.Reason) == "":
		return errors.New("--resolve-unknown needs --reason: say what you found at the destination")
	case a.Reason != "" && !a.Resolve && !a.Cleanup:
		return errors.New("--reason goes with --resolve-unknown or --cleanup")
	case jsonSize(a.Reason) > maxReason:
		return fmt.Errorf("--reason takes over %d bytes as JSON; shorten it", maxReason)
	}
	return nil
}

// A recovery is an operator's work on one task.
type recovery struct {
	actions Actions
	task    *task
	limits  Limits
	remote  *gate.TransferPath // only if an action needs the node
	finding Finding
}

// Recover acts on one task while no service runs. It refuses before doing
// anything if one of the actions is not allowed.
func Recover(ctx context.Context, o Options, id string, actions Actions) (Report, error) {
	if _, err := os.Lstat(o.Dir); err != nil { // locking would create it
		return Report{}, fmt.Errorf("state directory: %w", err)
	}
	ts, err := lockTasks(o)
	if err != nil {
		return Report{}, err
	}
	defer ts.claim.Close()
	r, err := ts.dir.readByID(id)
	if err != nil {
		return Report{}, err
	}
	r.endAfterRestart() // in memory; the line of a resolution or a clean-up then holds it too
	actions.Cleanup = actions.Cleanup && r.CleanupPending

	work := &recovery{actions: actions, task: ts.resume(r), limits: o.Limits}
	if err := work.check(); err != nil {
		return Report{}, err
	}
	if err := work.run(ctx); err != nil {
		return Report{}, err
	}
	return work.task.record().report(work.finding), nil
}

// check compares the actions with the record, and finds the way to the node.
func (w *recovery) check() error {
	r := w.task.record()
	a := w.actions
	switch {
	case a.Resolve && r.State != Unknown:
		return fault.New(fault.TransferConflict, "the task is %s, not unknown; there is nothing to resolve", r.State)
	case a.Resolve && r.Resolved && a.Reason != r.Resolution:
		return fault.New(fault.TransferConflict,
			"the task is already resolved (%q); leave out --resolve-unknown", r.Resolution)
	case a.Cleanup && r.inDoubt() && !a.Resolve:
		return fault.New(fault.TransferConflict,
			"the temporary file is evidence while the outcome is unknown; use --verify and --resolve-unknown first")
	case !a.Verify && !a.Cleanup:
		return nil
	}
	remote, err := w.task.permit.Open()
	if err != nil {
		return fmt.Errorf("%w; check the original host by hand (--resolve-unknown still works)", err)
	}
	w.remote = remote
	if a.Cleanup && !r.TempOwned && strings.TrimSpace(a.Reason) == "" {
		return fault.New(fault.OwnershipUnconfirmed,
			"XOps never saw %q created; inspect it, then give --reason to say why it is this task's", r.tempPath())
	}
	return nil
}

func (w *recovery) run(ctx context.Context) error {
	if w.actions.Verify {
		if err := w.verify(ctx); err != nil {
			return err
		}
	}
	if w.actions.Resolve && !w.task.record().Resolved {
		if err := w.resolve(); err != nil {
			return err
		}
	}
	if w.actions.Cleanup {
		return w.cleanUp(ctx)
	}
	return nil
}

// verify reads the remote file back. A mismatch is a finding, not an error.
func (w *recovery) verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, w.limits.Timeout)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	progress := meter.New(nil)
	stopWatch := progress.Watch(w.limits.Idle, func() { stop(w.limits.stallError()) })
	defer stopWatch()

	r := w.task.record()
	at, err := w.remote.Look(ctx)
	if err != nil {
		return err
	}
	if at.Info == nil {
		w.finding = Finding{Verified: true}
		return nil
	}
	sum, err := w.hashRemote(ctx, at, progress)
	if err != nil {
		return err
	}
	w.finding = Finding{
		Verified:          true,
		DestinationExists: true,
		ActualSize:        &at.Info.Size,
		ActualSHA256:      sum,
		MatchesExpected:   at.Info.Size == r.Spec.Size && sum == cmp.Or(r.Spec.SHA256, r.SHA256),
	}
	return nil
}

func (w *recovery) hashRemote(ctx context.Context, at files.Location, progress *meter.Meter) (string, error) {
	if err := at.Regular(); err != nil {
		return "", err
	}
	if err := w.limits.checkSize(at.Info.Size); err != nil {
		return "", err
	}
	hash := digest.NewHasher()
	from := files.Source{Path: at.Path, Size: at.Info.Size, ModTime: at.Info.ModTime}
	grew, err := w.remote.Fetch(ctx, from, io.MultiWriter(hash, progress), progress.Touch)
	if err != nil {
		return "", err
	}
	if grew {
		return "", files.ErrChanged(at.Path)
	}
	return hash.Sum(), nil
}

func (w *recovery) resolve() error {
	if err := w.logIntent("recovery_resolution_intent"); err != nil {
		return err
	}
	return w.task.update("recovery_resolved", func(next *record) error {
		next.Resolved = true
		next.Resolution = w.actions.Reason
		return nil
	})
}

func (w *recovery) cleanUp(ctx context.Context) error {
	if err := w.logIntent("recovery_cleanup_intent"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, w.limits.Idle)
	defer cancel()
	if err := w.remote.RemoveTemp(ctx, w.task.record().ID); err != nil {
		return err
	}
	return w.task.update("recovery_cleaned", func(next *record) error {
		next.CleanupPending = false
		next.Warning = next.warningAfterCleanup()
		next.Resolution = cmp.Or(next.Resolution, w.actions.Reason)
		return nil
	})
}

// logIntent logs what the operator is about to do, and why.
func (w *recovery) logIntent(step string) error {
	note := w.task.record().auditNote()
	note.Reason = w.actions.Reason
	return logSteps(w.task.permit, note, step)
}
