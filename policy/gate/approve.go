package gate

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/store/team"
)

// A Form asks the client's user to approve an operation.
type Form struct {
	Message string
	Offer   string // if set, what the user can also allow for a time
	Binding string // an answer counts only for a form with the same binding
	Ticket  string // comes back as Call.Resumed if the answer arrives in a new call
}

// A FormAnswer is what came of a form.
type FormAnswer int

const (
	NotApproved FormAnswer = iota // dismissed, late or answered before
	Approved
	NoForms           // the client cannot show one
	Declined          // a person said no
	ApprovedWithOffer // and the offer taken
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
	whyDenied       = "an operator has denied the same call (%s), so only an operator can approve it now"
)

// An approval is the search for a person's yes to one call.
type approval struct {
	look     *Look
	trail    *trail
	decision policy.Decision
	claim
	mustNotAsk bool        // the tool takes only what runs unasked, so a grant or nothing
	offer      *team.Scope // what could be granted with it, if anything
}

// obtain returns nil only if the operation may run. It tries an operator's
// earlier answer, then the grants, then a form, and otherwise leaves a request
// for an operator.
func (a *approval) obtain(ctx context.Context, permit *Permit, proposed *proposal) error {
	look := a.look
	cover := look.findCover(proposed, a.mustNotAsk)
	if a.mustNotAsk && cover.grants == nil {
		return a.trail.deny(look.summary.notSafe())
	}
	// Nobody is asked about what could not run, and no approval is spent on it.
	if err := permit.checkCurrent(permit.nodes...); err != nil {
		return a.trail.deny(err)
	}
	a.offer = look.offer(proposed, a.trail)
	a.trail.entry.Decision = decisionNeedApproval

	usable := []State{StateApproved}
	if look.call.resumedTicket().operationID != "" {
		// The call brings the answer to a form. That may be a no, which no other yes undoes.
		usable, cover.grants = nil, nil
	}
	found, err := a.requests().take(a.claim, usable...)
	switch {
	case err != nil:
		return a.unavailable(err)
	case found.taken != nil:
		a.trail.entry.OpID = found.taken.OperationID
		a.trail.approved(routeOperator, found.taken.By, found.taken.ID)
		return nil
	case found.denied != nil:
		return a.awaitOperatorAfter(found.denied)
	case cover.grants != nil:
		return a.acceptGrants(cover, permit)
	case a.decision == policy.Ask && look.call.Ask != nil && !a.mustNotAsk:
		return a.ask(ctx, found.pending)
	}
	return a.awaitOperator(whyOperatorOnly)
}

func (a *approval) requests() *Requests { return a.look.gate.options.Requests }

// ask shows the form. pending is the request that already waits for the same call, or nil.
func (a *approval) ask(ctx context.Context, pending *Request) error {
	t := a.ticket(pending)
	a.trail.entry.OpID = t.operationID
	form := Form{
		Message: "Allow this operation?\n\n" + a.look.summary.Text(),
		Binding: t.binding,
		Ticket:  a.look.call.digest() + t.String(),
	}
	if a.offer != nil {
		form.Offer = text.Visible(fmt.Sprintf("Allow %s on %s without asking", a.offer, team.NodeList(a.look.summary.Nodes)))
	}
	answer, err := a.look.call.Ask(ctx, form)
	switch {
	case err != nil && ctx.Err() != nil:
		return a.trail.deny(fault.New(fault.Cancelled, "nothing ran: %w", err))
	case err != nil: // the protocol ends this call, and the answer comes with the next
		return a.trail.wait(err)
	case answer == Approved, answer == ApprovedWithOffer:
		return a.acceptForm(t, answer == ApprovedWithOffer)
	case answer == Declined:
		return a.decline()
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
func (a *approval) acceptForm(t ticket, withOffer bool) error {
	if err := a.endRequest(t.joined); err != nil {
		return err
	}
	call := a.look.call
	a.trail.approved(routeForm, cmp.Or(call.Caller.Person, call.Client), "")
	if !withOffer || a.offer == nil {
		return nil
	}
	// A client names itself, and must not pass for an operator.
	grant := grantFor(a.look.summary, *a.offer, cmp.Or(call.Caller.Person, "client "+call.Client))
	grant.FromForm = true
	if _, err := a.look.gate.options.Team.AddGrant(grant, formGrant); err != nil {
		log.Printf("operation %s is approved, but only once: %v", a.trail.entry.OpID, err)
	}
	return nil
}

func (a *approval) acceptGrants(c cover, permit *Permit) error {
	if err := a.endRequest(false); err != nil {
		return err
	}
	c.logOn(a.trail)
	permit.unasked = true
	permit.granted = c.rules
	return nil
}

// endRequest is for a yes that is not an operator's to this call. A request left
// waiting could be approved into a second run.
func (a *approval) endRequest(joined bool) error {
	found, err := a.requests().take(a.claim, StatePending, StateApproved)
	switch {
	case err != nil:
		return a.unavailable(err)
	case found.denied != nil: // no form and no grant can overrule an operator
		return a.awaitOperatorAfter(found.denied)
	case found.taken != nil:
		a.trail.entry.OpID = found.taken.OperationID
	case joined: // another call has taken the request, and its ID with it
		a.trail.entry.OpID = newOperationID()
	}
	return nil
}

// decline acts on a person's no in the client, which also ends a request for the same call.
func (a *approval) decline() error {
	if _, err := a.requests().take(a.claim, StatePending, StateApproved); err != nil {
		log.Printf("operation %s is declined, but a request for it may still wait: %v", a.trail.entry.OpID, err)
	}
	a.trail.entry.Route = routeForm
	return a.trail.deny(fault.New(fault.Declined,
		"nothing ran: the user said no to this; do not repeat it or try it another way, but ask them what they want"))
}

func (a *approval) awaitOperatorAfter(denied *Request) error {
	return a.awaitOperator(fmt.Sprintf(whyDenied, denied.denial()))
}

// awaitOperator leaves a request, or joins the one that waits, and ends the call.
func (a *approval) awaitOperator(why string) error {
	look := a.look
	if a.mustNotAsk {
		return a.trail.deny(look.summary.notSafe())
	}
	if _, err := look.gate.personOf(look.call.Caller); err != nil { // revoking also withdraws a form
		return a.trail.deny(err)
	}
	summary := look.summary
	summary.OperationID = a.trail.entry.OpID
	request, isNew, err := a.requests().add(a.claim, summary, a.offer)
	if err != nil {
		return a.unavailable(err)
	}
	if isNew {
		a.announce(request)
	}
	a.trail.entry.OpID = request.OperationID
	a.trail.entry.ApprovalID = request.ID
	return a.trail.wait(fault.New(fault.ApprovalRequired, "nothing ran: this is rated %s (%s), and %s. Request %s waits until %s. "+
		"%s; then repeat this call with the same arguments, and it runs once",
		summary.Risk, summary.Reason+summary.advice, why, request.ID, request.ExpiresAt.Format(time.RFC3339), look.howToApprove(request.ID)))
}

func (l *Look) howToApprove(requestID string) string {
	who := "the user"
	if l.person.Role == team.Propose || l.person.Role == team.Read {
		who = "the user to get another person"
	}
	onHost := "run `xops approvals approve " + requestID + l.gate.options.OperatorFlags + "` in a terminal on the XOps host"
	if link := l.snapshot.link(requestID); link != "" {
		return fmt.Sprintf("Ask %s to approve it at %s or to %s", who, link, onHost)
	}
	return fmt.Sprintf("Ask %s to %s", who, onHost)
}

func (a *approval) unavailable(cause error) error {
	return a.trail.deny(fault.New(fault.ApprovalUnavailable,
		"nothing ran: this needs approval (%s), and no request could be kept for an operator: %w", a.look.summary.Reason, cause))
}
