package gate

import (
	"cmp"
	"context"
	"log"
	"slices"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/store"
)

// A Permit carries out the one effect that the gate admitted, once. Each kind of
// effect has its method: [Permit.Start] for commands and [Permit.Apply] for
// files. Those write the outcome too, so a tool cannot misreport it. A transfer
// has [Permit.Transfer], whose holder supplies the bytes and logs the steps.
type Permit struct {
	gate     *Gate
	call     Call
	snapshot *Snapshot    // under which the effect was rated
	nodes    []*sshx.Node // where it was admitted
	trail    *trail
	unasked  bool                         // the rules or a grant allow it, so nobody has seen it
	granted  map[*sshx.Node]*policy.Rules // from the cover
	open     any                          // from the proposal
	spent    *atomic.Bool                 // a pointer, so that a copy of the permit is spent with it
}

var (
	errWrongPermit = fault.New(fault.InternalError, "nothing ran: the tool's permit is spent, or is for another kind of effect")
	errUnused      = fault.New(fault.InternalError, "nothing ran: the tool did not use its permit")
	errPanic       = fault.Unknown("the tool failed on a fault in XOps; look at the node before calling again")
	errStale       = fault.New(fault.BindingStale, "nothing ran: the configuration of a node or of the policy changed meanwhile; repeat the call")
)

// spend returns what the permit opens, if that is a T and nobody has had it yet.
func spend[T any](p *Permit) (open T, err error) {
	open, ok := p.open.(T)
	if !ok || p.spent.Swap(true) {
		var none T
		return none, errWrongPermit
	}
	return open, nil
}

// use lends the permit to a tool. One that the tool leaves unused is withdrawn.
func (p *Permit) use(ctx context.Context, act func(context.Context, *Permit) (any, error)) (result any, err error) {
	defer func() {
		if p.spent.Swap(true) {
			return
		}
		if err == nil {
			result, err = nil, errUnused
		}
		p.finish(p.trail.closingLine(outcomeError, err, ""))
	}()
	return act(ctx, p)
}

// checkCurrent returns an error unless the effect was admitted on the nodes, and
// all that this rested on still holds: the configuration, the person's token, and
// for a change that no node is frozen. It is asked just before each node is used.
func (p *Permit) checkCurrent(nodes ...*sshx.Node) error {
	caller := p.call.Caller
	now := p.gate.Current()
	for _, n := range nodes {
		if !slices.Contains(p.nodes, n) {
			return errWrongPermit
		}
		if now == p.snapshot {
			continue
		}
		_, admitted := p.snapshot.lookup(caller, n.ID)
		_, current := now.lookup(caller, n.ID)
		if current != admitted || !now.endpointOf(caller).Offers(p.call.Tool) {
			return errStale
		}
	}
	if err := p.gate.checkPerson(caller, nodes...); err != nil {
		return err
	}
	return p.gate.checkUnfrozen(changedAmong(p.open, nodes)...)
}

// rulesOn returns the rules whose script n is sent, if the permit is unasked.
func (p *Permit) rulesOn(n *sshx.Node) *policy.Rules { return cmp.Or(p.granted[n], p.snapshot.Rules) }

// finish writes a closing line while the call is still open.
func (p *Permit) finish(line store.Entry) {
	if p.trail.record(line) != nil {
		p.call.reportLogFailure(line.OpID)
	}
}

// record writes the line of something that has happened, and so cannot be refused.
func (t *trail) record(line store.Entry) error {
	err := t.audit.Write(line)
	if err != nil {
		log.Printf("an outcome of operation %s is missing from the audit log: %v", line.OpID, err)
	}
	return err
}

func (c Call) reportLogFailure(operationID string) {
	if c.LogFailed != nil {
		c.LogFailed(operationID)
	}
}
