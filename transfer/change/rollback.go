package change

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/command"
	"xops/sshx/files"
)

const (
	// reachPatience is how long a rollback keeps trying a node that it cannot reach.
	reachPatience = 20 * time.Second
	reachPause    = 500 * time.Millisecond
)

// recover deals with a node that has been touched, and whose step has failed.
func (n *nodeRun) recover(ctx context.Context) {
	isUnknown := fault.EffectOf(n.result.Err) == fault.UnknownEffect
	_, isRun := n.Plan.Steps[n.result.Step-1].Step.(Run)
	// A file tool's caller is told what happened, and an undo that has come as far
	// as its commands must not bring back what it was meant to take away.
	if n.alone() || n.change.Undoes != nil && isRun {
		n.result.State = RollbackFailed
		if isUnknown {
			n.result.State = Unknown
		}
		return
	}
	n.rollBack(ctx, n.ranAfter)
}

// rollBackLater rolls back a node that had finished. What has changed there since
// is someone else's, and is left alone.
func (n *nodeRun) rollBackLater(ctx context.Context) {
	defer n.end()
	defer n.survivePanic()
	n.change.Progress.set(n.ID, Running)
	n.journal.commit(event{Node: n.ID, State: Running}) // a rollback must not wait for a healthy disk
	unlock, err := n.lock(ctx)
	if err != nil {
		n.result.State = RollbackFailed
		n.result.RollbackErr = err
		return
	}
	defer unlock()
	n.rollBack(ctx, func(int) bool { return false })
}

// rollBack restores the files in reverse order, and then runs the undoCommand of
// each command that had started, in their own order. mayHaveAltered says of a step
// whether a command may have altered its file unseen.
func (n *nodeRun) rollBack(ctx context.Context, mayHaveAltered func(step int) bool) {
	filesErr := n.restoreFiles(ctx, mayHaveAltered)
	started := n.startedCommands()
	mayStillRun := slices.ContainsFunc(started, func(note *Command) bool { return note.Outcome == command.Unknown && !note.OnlyReads })
	n.result.NotUndone = n.withoutWayBack()
	var commandsErr error
	switch {
	case mayStillRun:
		commandsErr = fault.Unknown("no undoCommand was run, since a command may still be running; undo the change once it has ended")
	case !isUnreached(filesErr):
		commandsErr = n.undoCommands(ctx, started, filesErr == nil)
	}
	for _, entry := range n.entries {
		if entry.stands() && entry.Lost != "" {
			filesErr = errors.Join(filesErr, fault.New(fault.CannotUndo, "%q stays as it is: %s", entry.Path, entry.Lost))
		}
	}

	n.result.RollbackErr = errors.Join(filesErr, commandsErr)
	switch {
	case isUnreached(filesErr) || fault.EffectOf(commandsErr) == fault.UnknownEffect:
		n.result.State = Unknown
	case n.result.RollbackErr != nil:
		n.result.State = RollbackFailed
	default:
		n.result.State = RolledBack
	}
}

// isUnreached reports whether an error leaves open what the node holds.
func isUnreached(err error) bool {
	return fault.EffectOf(err) == fault.UnknownEffect || fault.Is(err, fault.ConnectionLost, fault.NodeUnreachable,
		fault.NodeBusy, fault.SessionRefused, fault.SFTPUnavailable, fault.ToolTimeout, fault.LoginFailed)
}

// restoreFiles goes on past a path that it cannot restore, but not past a lost node.
func (n *nodeRun) restoreFiles(ctx context.Context, mayHaveAltered func(step int) bool) (failures error) {
	steps, entries, err := n.engine.reverse(n.entries, true)
	if err != nil {
		return err
	}
	for i, step := range steps {
		if restoring, isOurs := step.(revert); isOurs && mayHaveAltered(entries[i].Step) {
			restoring.force = true
			step = restoring
		}
		err := n.restorePatiently(ctx, step)
		if isUnreached(err) {
			return errors.Join(err, failures)
		}
		failures = errors.Join(failures, err)
		if err == nil {
			entries[i].Stage = Restored
			n.journal.add(event{Node: n.ID, Entry: entries[i].storable()})
		}
	}
	return failures
}

// restorePatiently may repeat itself, since it always looks first.
func (n *nodeRun) restorePatiently(ctx context.Context, step Step) error {
	deadline := time.Now().Add(reachPatience)
	for {
		err := n.restore(ctx, step)
		if !isUnreached(err) || fault.Is(err, fault.LoginFailed) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(reachPause)
	}
}

func (n *nodeRun) restore(ctx context.Context, step Step) error {
	ctx, cancel := n.limited(ctx)
	defer cancel()
	var at []files.Location
	for _, place := range step.Places() {
		now, err := n.files.Recheck(ctx, place.Name)
		if err != nil {
			return err
		}
		at = append(at, now)
	}
	_, err := step.Apply(ctx, &Work{Files: n.files, At: at, RollingBack: true, node: n})
	return err
}

// noteDisplaced tells where a rollback has kept something that no file step wrote.
func (n *nodeRun) noteDisplaced(displaced Entry) {
	if sum := displaced.Content + displaced.Image; sum != "" {
		n.warn(fmt.Sprintf("%q was changed while the commands ran; what the rollback found there is kept on the gateway as %s",
			displaced.Path, filepath.Join(filepath.Base(n.engine.options.Dir), n.change.Progress.ID(), sum)))
	}
}

func (n *nodeRun) hasUndoCommand(note *Command) bool {
	return n.Plan.Steps[note.Step-1].Step.(Run).UndoCommand != ""
}

// withoutWayBack lists the steps whose command may have changed something, and has no undoCommand.
func (n *nodeRun) withoutWayBack() (steps []int) {
	for _, note := range n.startedCommands() {
		if !note.OnlyReads && !n.hasUndoCommand(note) {
			steps = append(steps, note.Step)
		}
	}
	return steps
}

// undoCommands runs them all, and returns the first failure.
func (n *nodeRun) undoCommands(ctx context.Context, started []*Command, filesAreBack bool) (failure error) {
	for _, note := range started {
		if !n.hasUndoCommand(note) {
			continue
		}
		ran := n.Run(ctx, Launch{
			Step:  note.Step - 1,
			Undo:  true,
			Store: func(command.Handle) error { return nil },
			Ended: func(command.Result) {},
		})
		err := ran.failure(fmt.Sprintf("the undoCommand of step %d", note.Step))
		if err != nil && failure == nil {
			failure = err
			n.result.FailingRollback = &ran
		}
		if ran.Outcome == command.Unknown {
			return err
		}
		if err == nil && filesAreBack {
			n.noteCommand(note, false, func() { note.Undone = true })
		}
	}
	return failure
}
