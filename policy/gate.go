package policy

import (
	"context"
	"fmt"
	"time"

	"xops/internal/base/fault"
	"xops/store"
)

// The Gate is the one way to a Permit: it decides, gets approval, and has the
// intent on disk before anything is done.
type Gate struct {
	Audit     *store.Audit
	Approvals *Approvals
	// Flags are what an operator must add to `xops approvals` to reach Approvals.
	Flags string
}

// A Request is an operation as it reaches the gate.
type Request struct {
	Summary              // the gate fills in Risk and Reason
	Verdicts []Rated     // one for each node
	Binding  string      // digest of everything that an approval depends on
	SafeOnly bool        // refuse rather than ask above Safe
	ReadOnly bool        // it came through a read endpoint
	Ask      AskFunc     // the client's form
	Current  func() bool // whether Binding still holds for the configuration
}

// Rated is the rating of an operation on one node.
type Rated struct {
	Node    string
	Rating  Rating
	Command *Command // nil unless the operation is a caller's command
}

// An AskFunc shows a form in the client. An error ends the call as it is.
type AskFunc func(ctx context.Context, message, binding string) (approved, asked bool, err error)

// Admit returns a Permit, or an error that says why nothing may run.
func (g *Gate) Admit(ctx context.Context, rules *Rules, req Request) (*Permit, error) {
	decision := req.decide(rules)
	p := &Permit{audit: g.Audit, entry: req.entry(req.Binding)}
	p.entry.Decision = "allow"
	switch {
	case decision == Deny, req.Risk == Blocked && decision != Allow:
		return nil, p.deny(fault.New(fault.Blocked, "nothing ran: %s; no approval can allow this, so find another way or tell the user", req.Reason))
	case req.SafeOnly && req.Risk > Safe:
		return nil, p.deny(fault.New(fault.NotSafe, "nothing ran: %s; reword it as plain read-only commands, use xops_inspect, or ask for approval with xops_ssh_run", req.Reason))
	case decision != Allow:
		if err := g.approve(ctx, rules, req, decision, p); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		return nil, p.deny(fault.New(fault.Cancelled, "nothing ran: %w", context.Cause(ctx)))
	}
	if !req.Current() {
		return nil, p.deny(fault.New(fault.BindingStale, "nothing ran: the configuration of a node or of the policy changed meanwhile; repeat the call"))
	}
	if err := p.write("intent", nil); err != nil {
		return nil, err
	}
	p.start = time.Now()
	return p, nil
}

// decide takes the highest rating and the strictest decision of all nodes.
func (req *Request) decide(rules *Rules) Decision {
	decision := Allow
	for i, v := range req.Verdicts {
		if i == 0 || v.Rating.Risk > req.Risk {
			req.Risk, req.Reason = v.Rating.Risk, v.Rating.Reason
		}
		decision = max(decision, rules.Decide(v.Node, v.Rating, v.Command))
	}
	// Whoever holds a read token can answer their own forms.
	if req.ReadOnly && req.Risk > Safe {
		decision = max(decision, AskOperator)
	}
	return decision
}

// Until the denied request would have expired, no form can overrule it.
const whyDenied = "an operator has denied the same call, so only an operator can approve it now"

func (g *Gate) approve(ctx context.Context, rules *Rules, req Request, decision Decision, p *Permit) error {
	p.entry.Decision = "need_approval"
	unavailable := func(err error) error {
		return p.deny(fault.New(fault.ApprovalUnavailable, "nothing ran: this needs approval (%s), and no request could be kept for an operator: %w", req.Reason, err))
	}
	approval, denied, err := g.Approvals.take(req.Binding, Approved)
	why := "only an operator can approve it"
	switch {
	case err != nil:
		return unavailable(err)
	case approval != nil:
		p.approved("operator", approval.By, approval.ID)
		return nil
	case denied:
		why = whyDenied
	case decision == Ask:
		approved, asked, err := req.Ask(ctx, "Allow this operation?\n\n"+req.Text(), req.Binding)
		switch {
		case err != nil:
			if failed := p.write("approval_requested", nil); failed != nil {
				return failed
			}
			return err
		case approved:
			// A request left waiting could be approved into a second run.
			if _, denied, err = g.Approvals.take(req.Binding, Pending, Approved); err != nil {
				return unavailable(err)
			} else if !denied {
				p.approved("form", req.Client, "")
				return nil
			}
			why = whyDenied
		case !asked && (rules.Fallback == "allow" || rules.Fallback == "downgrade" && req.Risk < Dangerous):
			p.entry.Decision, p.entry.Route = "allow", "no_elicit_fallback"
			return nil
		case !asked:
			why = "this client cannot show an approval form"
		default:
			why = "approval was not given in the client"
		}
	}
	a, err := g.Approvals.request(req.Binding, req.Summary)
	if err != nil {
		return unavailable(err)
	}
	p.entry.ApprovalID = a.ID
	if err := p.write("approval_requested", nil); err != nil {
		return err
	}
	return p.deny(fault.New(fault.ApprovalRequired, "nothing ran: this is rated %s (%s), and %s. Request %s waits until %s. "+
		"Ask the user to run `xops approvals approve %[4]s%[6]s` in a terminal on the XOps host; then repeat this call with the same arguments, and it runs once",
		req.Risk, req.Reason, why, a.ID, a.ExpiresAt.Format(time.RFC3339), g.Flags))
}

// Settle records an operator's verdict on a waiting request.
func (g *Gate) Settle(id string, v Verdict) error {
	return g.Approvals.settle(id, v, func(a Approval) error {
		p := &Permit{audit: g.Audit, entry: a.entry(a.Binding)}
		p.approved("operator", v.By, id)
		if v.State == Denied {
			p.entry.Decision, p.entry.ApprovedBy = "deny", ""
			return p.write("denied", fmt.Errorf("denied by %s", v.By))
		}
		return p.write("approved", nil)
	})
}

// Note records a call that never reached a host: one answered from memory, or
// one that failed before it could be rated. It returns the failure, its own
// included.
func (g *Gate) Note(s Summary, failure error) error {
	p := &Permit{audit: g.Audit, entry: s.entry("")}
	if failure != nil {
		p.entry.Risk = "unrated"
		return p.refuse(Errored, failure)
	}
	p.entry.Decision = "allow"
	return p.write(Executed, nil)
}
