package gate

import (
	"context"
	"slices"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/transfer/change"
)

// Undo is the effect of taking back one of the caller's changes. It is a change of
// its own, which today's rules rate.
type Undo struct {
	ChangeID string
	Nodes    []Node // if any, only on these
	Reason   string

	operator string // who may undo anyone's
}

func (e Undo) propose(ctx context.Context, look *Look) (*proposal, error) {
	engine, caller := look.gate.options.Changes, look.call.Caller
	record, err := engine.ReadEnded(ctx, e.ChangeID)
	if err != nil {
		return nil, err
	}
	isOwn := record.Endpoint == caller.Endpoint && record.Person == caller.Person && record.Operator == ""
	if !isOwn && e.operator == "" {
		return nil, change.ErrNoChange(e.ChangeID)
	}
	if err := record.CheckUndoable(look.snapshot.changeLimits()); err != nil {
		return nil, err
	}

	// Nodes that are undone stay so, or a failure would bring back what was to go.
	c := &changeProposal{Change: Change{Sudo: record.Sudo, Reason: e.Reason, StopOnly: true}, look: look, undoes: record, operator: e.operator}
	why := "it was made on none of these nodes"
	for _, result := range record.Results {
		if e.Nodes != nil && !slices.Contains(e.Nodes, Node{result.ID}) {
			continue
		}
		undoing, err := engine.Undoing(record, result)
		if err != nil {
			return nil, err
		}
		if undoing.Steps == nil {
			why = undoing.WhyNot
			continue
		}
		if err := c.addUndoing(undoing); err != nil {
			return nil, err
		}
	}
	if c.members == nil {
		return nil, fault.New(fault.CannotUndo, "change %s has nothing to take back: %s", record.ID, look.messageMask().text(why))
	}
	return c.propose(ctx)
}

func (c *changeProposal) addUndoing(undoing change.Undoing) error {
	if err := c.add(Node{undoing.Node.ID}, undoing.Steps); err != nil {
		return err
	}
	m := c.members[len(c.members)-1]
	m.undoing = undoing
	if m.node.Account() != undoing.Node.Account {
		return undoing.Node.ErrOtherAccount(m.node.Account())
	}
	return nil
}

// An OperatorsUndo is an undo from a shell on the gateway.
type OperatorsUndo struct {
	Caller   Caller // an endpoint that has every node
	ChangeID string
	Nodes    []string // if any, only on these: IDs, globs and tags
	// Confirm returns nil only if the operator was shown the summary and said yes.
	Confirm  func(Summary) error
	Progress *change.Progress
}

var errNoShell = fault.New(fault.NotPermitted, "only a shell on the gateway can do this to another's change")

// UndoAsOperator takes back any caller's change. The operator is always asked, and
// what is blocked or frozen stays so.
func (g *Gate) UndoAsOperator(ctx context.Context, op Operator, undo OperatorsUndo) ([]change.NodeResult, error) {
	if op.accounts == nil {
		return nil, errNoShell
	}
	if err := g.options.Audit.Check(); err != nil {
		return nil, errNoLog(err)
	}
	look := g.newLook(Call{Caller: undo.Caller, Client: "xops changes undo", Tool: ToolPrefix + "undo"})
	proposed, err := look.proposeUndo(ctx, op, undo)
	if err != nil {
		return nil, look.trail("").refuse(outcomeError, err)
	}
	permit := &Permit{gate: g, call: look.call, snapshot: look.snapshot, open: proposed.open, spent: new(atomic.Bool)}
	for _, r := range proposed.ratings {
		permit.nodes = append(permit.nodes, r.node)
	}
	permit.nodes = slices.Compact(permit.nodes)
	decision, _ := look.decide(proposed.ratings)
	permit.trail = look.trail("")
	if decision == policy.Deny {
		return nil, permit.trail.deny(fault.New(fault.Blocked, "nothing ran: %s; no approval can allow this", look.summary.Reason))
	}
	if err := permit.checkCurrent(permit.nodes...); err != nil {
		return nil, permit.trail.deny(err)
	}
	if err := undo.Confirm(look.summary); err != nil {
		return nil, permit.trail.deny(err)
	}
	permit.trail.approved(routeOperator, op.name, "")
	if err := permit.trail.writeIntent(); err != nil {
		return nil, err
	}
	return permit.Change(ctx, undo.Progress)
}

func (l *Look) proposeUndo(ctx context.Context, op Operator, undo OperatorsUndo) (*proposal, error) {
	effect := Undo{ChangeID: undo.ChangeID, operator: op.name}
	patterns, err := l.snapshot.Patterns(undo.Nodes)
	if err != nil {
		return nil, err
	}
	if patterns != nil {
		for _, n := range l.endpoint.Nodes.Only(patterns).All() {
			effect.Nodes = append(effect.Nodes, Node{n.ID})
		}
	}
	ctx, cancel := l.snapshot.limited(ctx)
	defer cancel()
	return effect.propose(ctx, l)
}
