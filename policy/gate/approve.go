package gate

import (
	"context"
	"slices"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
)

// A Form asks the client's user to approve an operation.
type Form struct {
	Message string
	Binding string // an answer counts only for a form with the same binding
	Ticket  string // comes back as Call.Resumed if the answer arrives in a new call
}

// A FormAnswer is what came of a form.
type FormAnswer int

const (
	NotApproved FormAnswer = iota // declined, dismissed, late or answered before
	Approved
	NoForms // the client cannot show one
)

// A ticket carries an operation across the two calls of one form.
type ticket struct {
	operationID string
	binding     string
	joined      bool // the ID is that of a request which was already waiting
	failedCheck FailedCheck
}

const (
	joinedMark = "-joined"
	secretMark = "-secret"
)

func (t ticket) String() string {
	s := t.operationID + "-" + t.binding
	if t.joined {
		s += joinedMark
	}
	if t.failedCheck.Secret {
		s += secretMark
	}
	if t.failedCheck.Why != "" {
		s += " " + t.failedCheck.Why
	}
	return s
}

// digest is equal for calls that repeat each other. It starts the text of a ticket.
func (c Call) digest() string { return digest.Of(c.Caller.Key(), c.Tool, c.Arguments) }

// resumedTicket may trust its text, since the protocol signs it. The ticket of
// another call counts as none, or it would lend this one its ID and its reason.
func (c Call) resumedTicket() (t ticket) {
	if c.Resumed == "" {
		return ticket{}
	}
	s, isOwn := strings.CutPrefix(c.Resumed, c.digest())
	if !isOwn {
		return ticket{}
	}
	s, t.failedCheck.Why, _ = strings.Cut(s, " ")
	s, t.failedCheck.Secret = strings.CutSuffix(s, secretMark)
	s, t.joined = strings.CutSuffix(s, joinedMark)
	t.operationID, t.binding, _ = strings.Cut(s, "-")
	return t
}

// Why a call must wait for an operator.
const (
	whyOperatorOnly = "only an operator can approve it"
	whyNoForms      = "this client cannot show an approval form"
	whyNotApproved  = "approval was not given in the client"
	whyDenied       = "an operator has denied the same call, so only an operator can approve it now"
)

// An approval is the search for a person's yes to one call.
type approval struct {
	look     *Look
	trail    *trail
	decision policy.Decision
	bindings []string // the first is the present one; a yes to any of them counts
}

// obtain returns nil only if the operation may run. It tries an operator's
// earlier answer, then a form, and otherwise leaves a request for an operator.
func (a *approval) obtain(ctx context.Context) error {
	a.trail.entry.Decision = decisionNeedApproval
	found, err := a.requests().take(a.bindings, StateApproved)
	switch {
	case err != nil:
		return a.unavailable(err)
	case found.taken != nil:
		a.trail.entry.OpID = found.taken.OperationID
		a.trail.approved(routeOperator, found.taken.By, found.taken.ID)
		return nil
	case found.denied:
		return a.awaitOperator(whyDenied)
	case a.decision == policy.Ask && a.look.call.Ask != nil:
		return a.ask(ctx, found.pending)
	}
	return a.awaitOperator(whyOperatorOnly)
}

func (a *approval) requests() *Requests { return a.look.gate.options.Requests }

// ask shows the form. pending is the request that already waits for the same call, or nil.
func (a *approval) ask(ctx context.Context, pending *Request) error {
	t := a.ticket(pending)
	a.trail.entry.OpID = t.operationID
	answer, err := a.look.call.Ask(ctx, Form{
		Message: "Allow this operation?\n\n" + a.look.summary.Text(),
		Binding: t.binding,
		Ticket:  a.look.call.digest() + t.String(),
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return a.trail.deny(fault.New(fault.Cancelled, "nothing ran: %w", err))
	case err != nil: // the protocol ends this call, and the answer comes with the next
		return a.trail.wait(err)
	case answer == Approved:
		return a.acceptForm(t)
	case answer == NoForms && a.fallbackAllows():
		a.trail.entry.Decision = decisionAllow
		a.trail.entry.Route = routeFallback
		return nil
	case answer == NoForms:
		return a.awaitOperator(whyNoForms)
	}
	return a.awaitOperator(whyNotApproved)
}

// fallbackAllows reports whether no_elicit_fallback lets the operation run without a form.
func (a *approval) fallbackAllows() bool {
	summary := a.look.summary
	if summary.needsPerson {
		return false
	}
	fallback := a.look.snapshot.Rules.Fallback
	return fallback == "allow" || fallback == "downgrade" && summary.Risk < policy.Dangerous
}

// ticket continues the form that this call answers, or else the waiting request.
func (a *approval) ticket(pending *Request) ticket {
	t := a.look.call.resumedTicket()
	if t.operationID == "" {
		t.operationID = a.trail.entry.OpID
		if pending != nil {
			t.operationID = pending.OperationID
			t.joined = true
		}
	}
	t.failedCheck = a.look.summary.FailedCheck
	if !slices.Contains(a.bindings, t.binding) {
		t.binding = a.bindings[0] // so an answer to the earlier form counts for nothing
	}
	return t
}

// acceptForm acts on a yes in the client.
func (a *approval) acceptForm(t ticket) error {
	// A request left waiting could be approved into a second run.
	found, err := a.requests().take(a.bindings, StatePending, StateApproved)
	switch {
	case err != nil:
		return a.unavailable(err)
	case found.denied: // no form can overrule an operator
		return a.awaitOperator(whyDenied)
	case found.taken != nil:
		a.trail.entry.OpID = found.taken.OperationID
	case t.joined: // another call has taken the request, and its ID with it
		a.trail.entry.OpID = newOperationID()
	}
	a.trail.approved(routeForm, a.look.call.Client, "")
	return nil
}

// awaitOperator leaves a request, or joins the one that waits, and ends the call.
func (a *approval) awaitOperator(why string) error {
	summary := a.look.summary
	summary.OperationID = a.trail.entry.OpID
	request, err := a.requests().add(a.bindings, summary)
	if err != nil {
		return a.unavailable(err)
	}
	a.trail.entry.OpID = request.OperationID
	a.trail.entry.ApprovalID = request.ID
	approve := "xops approvals approve " + request.ID + a.look.gate.options.OperatorFlags
	return a.trail.wait(fault.New(fault.ApprovalRequired, "nothing ran: this is rated %s (%s), and %s. Request %s waits until %s. "+
		"Ask the user to run `%s` in a terminal on the XOps host; then repeat this call with the same arguments, and it runs once",
		summary.Risk, summary.Reason+summary.advice, why, request.ID, request.ExpiresAt.Format(time.RFC3339), approve))
}

func (a *approval) unavailable(cause error) error {
	return a.trail.deny(fault.New(fault.ApprovalUnavailable,
		"nothing ran: this needs approval (%s), and no request could be kept for an operator: %w", a.look.summary.Reason, cause))
}
