package change

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx/command"
)

// This file joins a guard to a node's run. While the guard is armed, every
// rollback is the node's own, so there are never two, and none needs the link.

// GuardMeans are what a permit lends for confirmSeconds.
type GuardMeans struct {
	// Run runs the guard's script, as root if the change is.
	Run func(context.Context, command.Script) (string, error)
	// Undos are the undoCommands that were admitted, by the index of their step.
	Undos map[int]GuardedUndo
	// Mask takes the secrets out of what they printed.
	Mask func(string) string
}

// A GuardedUndo is an undoCommand as the node itself would start it.
type GuardedUndo struct {
	Argv    []string
	RunAs   string
	Timeout time.Duration
}

// A guarding is what a node's run knows of its guard.
type guarding struct {
	*guard
	entryParts   map[*Entry]int
	commandParts map[*Command]int
	lastTry      string    // the ID of the last command's handle
	lastWrite    time.Time // when a file step last ended
}

// armGuard comes before the first step.
func (n *nodeRun) armGuard(ctx context.Context) error {
	if n.change.ConfirmSeconds == 0 {
		return nil
	}
	g := newGuard(n.change.Progress.ID(), n.ID, n.change.ConfirmSeconds, n.Guard.Run)
	if err := g.arm(ctx); err != nil {
		return Within("nothing was changed, because the node cannot guard itself for confirmSeconds", err)
	}
	n.guarding = &guarding{guard: g, entryParts: map[*Entry]int{}, commandParts: map[*Command]int{}}
	return nil
}

// guardEntries has the node hold what takes entries back, before they are carried out.
func (n *nodeRun) guardEntries(entries []*Entry) error {
	g := n.guarding
	if g == nil {
		return nil
	}
	var parts []guardPart
	for i, entry := range entries {
		g.entryParts[entry] = g.parts + 1 + i
		parts = append(parts, partFor(entry))
	}
	return g.hold(context.Background(), parts...) // which has its own limit
}

func partFor(entry *Entry) guardPart {
	isOnlyDir := entry.Kind == "" && entry.After.Kind == Directory
	switch {
	case isOnlyDir && entry.Before.Kind == Absent:
		return madeDirPart(entry.Path)
	case isOnlyDir && entry.Before.Kind == Directory:
		return accessPart(entry.Path, *entry.Before.Access)
	case entry.InPlace && entry.Before.Kind == File:
		return inPlacePart(entry.Path, *entry.Before.Access)
	}
	return copyPart(entry.Path, entry.Before.Kind)
}

// noteWrite follows each file step.
func (n *nodeRun) noteWrite() {
	if n.guarding != nil {
		n.guarding.lastWrite = time.Now()
	}
}

// guardTry comes before each try of a command, and at each update of its handle.
// The node gets the means to stop it, and at first its undoCommand.
func (n *nodeRun) guardTry(note *Command, handle command.Handle) error {
	g := n.guarding
	switch {
	case g == nil || handle.ID == g.lastTry && !handle.Attached:
		return nil
	case handle.Attached:
		return fault.New(fault.NotConfirmed, "the command was not run: it cannot be detached from the connection on this node, "+
			"so the node could not stop it to roll itself back; leave confirmSeconds out")
	}
	g.lastTry = handle.ID
	parts := []guardPart{stopPart(handle)}
	undo, hasUndo := n.Guard.Undos[note.Step-1]
	if _, isHeld := g.commandParts[note]; hasUndo && !isHeld {
		g.commandParts[note] = g.parts + 1
		parts = append(parts, commandPart(undo.Argv, undo.RunAs, undo.Timeout))
	}
	return g.hold(context.Background(), parts...)
}

// confirmGuard follows the last step, and sets the result's error unless it succeeds.
func (n *nodeRun) confirmGuard(ctx context.Context) {
	if n.guarding == nil || n.result.Err != nil {
		return
	}
	if err := n.guarding.confirm(ctx); err != nil {
		n.result.Err = cmp.Or(errInterrupted(ctx), err)
	}
}

// recoverGuarded is recover for a node that has a guard.
func (n *nodeRun) recoverGuarded(ctx context.Context) {
	g := n.guarding
	report, err := g.rollBack(ctx, n.needlessParts()...)
	if report.hasLapsed && !fault.Is(n.result.Err, fault.NotConfirmed) { // which may be why the step failed
		n.result.Err = fmt.Errorf("%w; then %w", errNotConfirmed(g.seconds, nil), n.result.Err)
	}
	switch {
	case err != nil:
		n.result.State = Unknown
		n.result.RollbackErr = err
	case report.state == guardReleased, report.state == guardGone, report.state == guardConfirmed:
		// The node will do nothing. A confirmation whose answer was lost has counted as a failure.
		if n.hasTouched() {
			n.rollBack(ctx, n.ranAfter)
		}
	case report.state == guardRolledBack:
		n.takeOwnRollback(ctx)
	default:
		n.result.State = RollbackFailed
		n.result.RollbackErr = errOwnRollback(report.state, g.name)
		n.result.FailingRollback = &Ran{Output: text.Clip(n.Guard.Mask(report.output), maxKeptOutput)}
	}
}

// needlessParts are those that the node holds for what was then not done.
func (n *nodeRun) needlessParts() (numbers []int) {
	for entry, number := range n.guarding.entryParts {
		if entry.Stage == NotDone {
			numbers = append(numbers, number)
		}
	}
	if !slices.ContainsFunc(n.commands, func(note *Command) bool { return note.Outcome == command.Unknown }) {
		numbers = append(numbers, stopNumber)
	}
	for note, number := range n.guarding.commandParts {
		if note.Outcome == command.NotStarted {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func errOwnRollback(state guardState, name string) error {
	how := "a part of the node's own rollback failed"
	if state == guardInterrupted {
		how = "the node's own rollback was cut short"
	}
	return fault.Partial(fault.StepFailed, "%s; undo the change, or see %s.* in the node's $TMPDIR or /var/tmp", how, name)
}

// takeOwnRollback enters that the node has rolled itself back.
func (n *nodeRun) takeOwnRollback(ctx context.Context) {
	if !n.hasTouched() {
		return
	}
	n.result.State = RolledBack
	// A write that was held up on its way may have arrived after the rollback. So
	// unless the guard was renewed since, each path is looked at as usual.
	isOpen := slices.ContainsFunc(n.entries, func(entry *Entry) bool { return entry.Stage == Begun })
	if isOpen || !n.guarding.wasRenewedAfter(n.guarding.lastWrite) {
		err := n.restoreFiles(ctx, func(int) bool { return false })
		if isUnreached(err) {
			n.result.State = Unknown
			n.result.RollbackErr = err
			return
		}
	}
	n.journal.add(restoredEvents(n.ID, n.entries, n.commands)...)
	n.result.NotUndone = n.withoutWayBack()
}

// restoredEvents marks all that a node's own rollback has taken back.
func restoredEvents(node string, entries []*Entry, commands []*Command) (events []event) {
	for _, entry := range entries {
		if entry.stands() {
			entry.Stage = Restored
			events = append(events, event{Node: node, Entry: entry.storable()})
		}
	}
	for _, note := range commands {
		note.Undone = true
		events = append(events, event{Node: node, Command: note})
	}
	return events
}

// forgetGuard comes once the node's state is on disk.
func (n *nodeRun) forgetGuard(ctx context.Context) {
	if n.guarding == nil {
		return
	}
	n.guarding.stopRenewing()
	if n.result.State != Unknown {
		n.guarding.forget(context.WithoutCancel(ctx))
	}
}
