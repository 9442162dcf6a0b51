package change

import (
	"context"
	"slices"

	"xops/internal/base/text"
)

// This file deals with a guard that an earlier process has left on a node.

// askGuard enters what the node's guard has done, and reports whether that is final.
func (c *nodeCheck) askGuard(ctx context.Context, means GuardMeans) (isFinal bool, err error) {
	if c.record.ConfirmSeconds == 0 {
		return false, nil
	}
	n := c.node
	g := newGuard(c.record.ID, n.ID, c.record.ConfirmSeconds, means.Run)
	report, err := g.send(ctx, loginTimeout, false, "state")
	switch {
	case err != nil:
		c.note("unless it was confirmed, it rolls itself back %d s after it last heard from XOps", g.seconds)
		return false, err
	case report.state.isPending():
		c.note("it is about to roll itself back, or is doing so; check again shortly")
		return false, nil
	case report.state == guardConfirmed:
		n.State = Applied
		n.Errors = nil
	case report.state == guardRolledBack:
		n.State = RolledBack
		n.Errors = []string{errNotConfirmed(g.seconds, nil).Error()}
		c.learned = restoredEvents(n.ID, n.Entries, n.Commands)
	case report.state == guardRollbackFailed || report.state == guardInterrupted:
		n.State = RollbackFailed
		n.Errors = []string{errOwnRollback(report.state, g.name).Error(), text.Clip(means.Mask(report.output), maxRecordedError)}
	default:
		c.note("it has no guard any more, so it will not roll itself back")
		return false, nil
	}
	c.learned = append(c.learned, event{Node: n.ID, State: n.State, Step: n.Step, Errors: n.Errors})
	c.afterwards = func(ctx context.Context) { g.forget(ctx) }
	return true, nil
}

// holdOffOldGuard comes before an undo. A guard that the change has left armed
// gets a new period, and one that is rolling back is waited for. The function
// that is returned comes after the undo: if that worked, it disarms the guard,
// which would otherwise put its copies over whatever comes next.
func (n *nodeRun) holdOffOldGuard(ctx context.Context) (afterwards func()) {
	r := n.change.Undoes
	isOpen := func(undone *NodeRecord) bool { return undone.ID == n.ID && undone.State == Unknown }
	if r == nil || r.ConfirmSeconds == 0 || !slices.ContainsFunc(r.Results, isOpen) {
		return func() {}
	}
	g := newGuard(r.ID, n.ID, r.ConfirmSeconds, n.Guard.Run)
	report, _ := g.send(ctx, loginTimeout, false, "renew") // a node that does not answer fails the undo too
	switch report.state {
	case guardArmed:
		g.keepRenewing(ctx)
	case guardRollingBack:
		report, _ = g.follow(ctx, report)
	}
	n.undoneByGuard = report.state == guardRolledBack
	return func() {
		g.stopRenewing()
		if n.result.State != Applied {
			return
		}
		if _, err := g.ask(context.WithoutCancel(ctx), "release"); err != nil {
			n.warn("the guard of the undone change could not be ended, so the node may yet roll itself back")
			return
		}
		g.forget(context.WithoutCancel(ctx))
	}
}
