package gate

import (
	"context"
	"log"
	"slices"
	"sync/atomic"

	"xops/internal/base/fault"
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
	unasked  bool         // the rules allow it with no approval
	open     any          // from the proposal
	spent    *atomic.Bool // a pointer, so that a copy of the permit is spent with it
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

// checkCurrent returns an error unless the effect was admitted on n, and all
// that this rested on still holds. It is asked just before each node is used.
func (p *Permit) checkCurrent(n *sshx.Node) error {
	if !slices.Contains(p.nodes, n) {
		return errWrongPermit
	}
	now := p.gate.Current()
	if now == p.snapshot {
		return nil
	}
	_, admitted := p.snapshot.lookup(p.call.Caller, n.ID)
	_, current := now.lookup(p.call.Caller, n.ID)
	if current != admitted || !now.Endpoints[p.call.Caller.Endpoint].Offers(p.call.Tool) {
		return errStale
	}
	return nil
}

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
