package gate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/store/team"
)

// An Operator settles requests, ends grants and freezes nodes. It is a shell on
// this machine, or an approve token. The zero Operator may do nothing.
type Operator struct {
	name     string
	accounts []string    // of a shell: the names that it goes by
	person   team.Person // of a token
}

// LocalOperator is whoever has a shell with access to the records. name is for the
// log, and accounts are the names under which they may also be a person.
func LocalOperator(name string, accounts ...string) Operator {
	return Operator{name: name, accounts: append(accounts, name)}
}

var errAgentsToken = fault.New(fault.NotPermitted, "this token is for an agent; the console takes only one with the role approve")

// SignIn returns the operator who holds an approve token. from is the peer's
// address, for the line that a refusal gets.
func (g *Gate) SignIn(token, from string) (Operator, error) {
	person, err := g.options.Team.Authenticate(token)
	if err == nil && person.Role != team.Approve {
		err = errAgentsToken
	}
	if err != nil {
		g.options.Team.LogRefusal(team.Refusal{Door: "console", From: from, Person: person.Name, Cause: err})
		return Operator{}, err
	}
	return Operator{name: person.Name, person: person}, nil
}

// Name is how the log names the operator.
func (op Operator) Name() string { return op.name }

// Nodes returns the patterns of the operator's nodes, or nil for all.
func (op Operator) Nodes() []string { return slices.Clone(op.person.Nodes) }

// ExpiresAt is when the operator's token does.
func (op Operator) ExpiresAt() time.Time { return op.person.ExpiresAt }

// CheckOperator returns nil if the very token that signed in is still valid.
func (g *Gate) CheckOperator(op Operator) error {
	if op.accounts != nil {
		return nil
	}
	return g.options.Team.Check(op.person)
}

// Oversees reports whether all these nodes are among the operator's.
func (g *Gate) Oversees(op Operator, nodeIDs []string) bool {
	snapshot := g.Current()
	isOutside := func(id string) bool { return !among(snapshot.Nodes.Get(id), op.person.Nodes) }
	return op.name != "" && !slices.ContainsFunc(nodeIDs, isOutside)
}

// overseesPatterns is Oversees for a list of globs and tags, of which none means every node.
func (g *Gate) overseesPatterns(op Operator, patterns []string) bool {
	if patterns == nil {
		return op.person.Nodes == nil
	}
	var nodeIDs []string
	for _, n := range g.Current().Nodes.Only(patterns).All() {
		nodeIDs = append(nodeIDs, n.ID)
	}
	return g.Oversees(op, nodeIDs)
}

// MayApprove refuses a request of the operator's own, unless that came with a
// token whose holder is trusted to approve for themselves.
func (op Operator) MayApprove(r Request) error {
	isOwn := slices.ContainsFunc(append([]string{op.name}, op.accounts...), func(name string) bool {
		return r.Person != "" && strings.EqualFold(name, r.Person)
	})
	if isOwn && r.Role != team.Operate {
		return fault.New(fault.NotPermitted, "%s has a %s token, so another person must approve what it asks", r.Person, r.Role)
	}
	return nil
}

// Waiting is [Requests.Waiting] within the operator's nodes.
func (g *Gate) Waiting(op Operator) ([]Request, error) {
	if err := g.CheckOperator(op); err != nil {
		return nil, err
	}
	waiting, unreadable := g.options.Requests.Waiting()
	if op.person.Nodes == nil {
		return waiting, unreadable
	}
	return slices.DeleteFunc(waiting, func(r Request) bool {
		whole, err := g.options.Requests.whole(r)
		return err != nil || !g.Oversees(op, whole.Nodes)
	}), unreadable
}

// Request is [Requests.Get] within the operator's nodes.
func (g *Gate) Request(op Operator, id string) (Request, error) {
	if err := g.CheckOperator(op); err != nil {
		return Request{}, err
	}
	r, err := g.options.Requests.Get(id)
	if err == nil && !g.Oversees(op, r.Nodes) {
		return Request{}, fault.New(fault.NotPermitted, "request %s is for a node that is not among yours", id)
	}
	return r, err
}

// A Ruling is what an operator says to a request.
type Ruling struct {
	State  State
	Shown  string        // of an approval: [Request.Shown] of what the operator saw
	For    time.Duration // of an approval: if set, the request's Offer is granted for that long
	Reason string        // of a denial, for the caller
}

// Settle logs an operator's ruling, and then records it. An approval can be
// taken back until it is spent; a denial is final.
func (g *Gate) Settle(op Operator, id string, ruling Ruling) error {
	s := g.options.Requests
	if _, err := s.live(id); err != nil { // so that a mistyped ID creates no directory
		return err
	}
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	r, err := g.Request(op, id)
	if err != nil {
		return err
	}
	switch ruling.State {
	case StateApproved:
		return g.approve(op, r, ruling)
	case StateDenied:
		return g.deny(op, r, ruling.Reason)
	}
	return fault.New(fault.InvalidArguments, "a request is either approved or denied")
}

func (g *Gate) approve(op Operator, r Request, ruling Ruling) error {
	if err := g.checkApproval(op, r, ruling); err != nil {
		return err
	}
	trail := g.trailOf(r)
	trail.approved(routeOperator, op.name, r.ID)
	if err := trail.write(outcomeApproved, nil); err != nil {
		return err
	}
	if err := g.options.Requests.answer(r, Answer{State: StateApproved, By: op.name}); err != nil {
		return err
	}
	if ruling.For == 0 {
		return nil
	}
	if _, err := g.options.Team.AddGrant(grantFor(r.Summary, *r.Offer, op.name), ruling.For); err != nil {
		return fmt.Errorf("request %s is approved, but only once: %w", r.ID, err)
	}
	return nil
}

func (g *Gate) checkApproval(op Operator, r Request, ruling Ruling) error {
	if r.State != StatePending {
		return r.Settled()
	}
	if err := op.MayApprove(r); err != nil {
		return err
	}
	if _, err := g.personOf(r.caller()); err != nil {
		return err
	}
	switch {
	case ruling.Shown != r.Shown():
		return fault.New(fault.BindingStale, "request %s is not what you were shown; look at it again", r.ID)
	case ruling.For == 0:
		return nil
	case r.Offer == nil:
		return fault.New(fault.NotPermitted, "request %s can only be approved once; "+
			"a root read, a probe or one plain command can be approved for a time", r.ID)
	}
	return team.CheckGrantTime(ruling.For)
}

func (g *Gate) deny(op Operator, r Request, reason string) error {
	if r.State == StateDenied {
		return r.Settled()
	}
	if len(reason) > team.MaxReasonBytes {
		return fault.New(fault.InvalidArguments, "the reason has %d bytes, and %d is the limit", len(reason), team.MaxReasonBytes)
	}
	answer := Answer{State: StateDenied, By: op.name, DenialReason: strings.TrimSpace(reason)}
	trail := g.trailOf(r)
	trail.entry.Route = routeOperator
	if err := trail.write(outcomeDenied, errors.New(answer.denial())); err != nil {
		return err
	}
	return g.options.Requests.answer(r, answer)
}

func (g *Gate) trailOf(r Request) *trail {
	trail := newTrail(g.options.Audit, r.Summary, r.Binding).maskedBy(g.Current(), r.Summary)
	trail.entry.ApprovalID = r.ID
	return trail
}

// EndRequestsOf removes what a revoked person has asked for, and the approvals
// that they gave and nobody has used. It returns how many requests that ended.
func (g *Gate) EndRequestsOf(name, by string) (ended int, err error) {
	requests, err := g.options.Requests.removeAll(func(r Request) bool {
		return strings.EqualFold(r.Person, name) || r.State == StateApproved && strings.EqualFold(r.By, name)
	})
	for _, r := range requests {
		err = cmp.Or(err, g.trailOf(r).write(outcomeDenied, fmt.Errorf("%s has revoked %s", by, name)))
	}
	return len(requests), err
}

// Grants returns those in force within the operator's nodes.
func (g *Gate) Grants(op Operator) ([]team.Grant, error) {
	if err := g.CheckOperator(op); err != nil {
		return nil, err
	}
	grants, unreadable := g.options.Team.Grants()
	return slices.DeleteFunc(grants, func(grant team.Grant) bool { return !g.overseesPatterns(op, grant.Nodes) }), unreadable
}

// RevokeGrant ends one of [Gate.Grants].
func (g *Gate) RevokeGrant(op Operator, id string) error {
	grants, err := g.Grants(op)
	if !slices.ContainsFunc(grants, func(grant team.Grant) bool { return grant.ID == id }) {
		return cmp.Or(err, team.ErrNoGrant(id))
	}
	return g.options.Team.RevokeGrant(id, op.name)
}

// Freezes is [team.Team.Freezes] without those that touch none of the operator's nodes.
func (g *Gate) Freezes(op Operator) ([]team.Freeze, error) {
	if err := g.CheckOperator(op); err != nil {
		return nil, err
	}
	freezes, unreadable := g.options.Team.Freezes()
	if op.person.Nodes == nil {
		return freezes, unreadable
	}
	own := g.Current().Nodes.Only(op.person.Nodes)
	return slices.DeleteFunc(freezes, func(f team.Freeze) bool { return f.Nodes != nil && own.Only(f.Nodes).All() == nil }), unreadable
}

var errOthersNodes = fault.New(fault.NotPermitted, "that takes in nodes that are not among yours")

// Freeze stops all changes on the named nodes, or else on all of the operator's.
func (g *Gate) Freeze(op Operator, nodes []string, reason string) error {
	if err := g.CheckOperator(op); err != nil {
		return err
	}
	if len(nodes) == 0 {
		return g.options.Team.Freeze(op.Nodes(), reason, op.name)
	}
	patterns, err := g.Current().Patterns(nodes)
	if err != nil {
		return err
	}
	if !g.overseesPatterns(op, patterns) {
		return errOthersNodes
	}
	return g.options.Team.Freeze(patterns, reason, op.name)
}

// Lift ends a freeze that lies within the operator's nodes.
func (g *Gate) Lift(op Operator, id string) error {
	freezes, err := g.Freezes(op)
	index := slices.IndexFunc(freezes, func(f team.Freeze) bool { return f.ID == id })
	switch {
	case index < 0:
		return cmp.Or(err, fault.New(fault.InvalidArguments, "freeze %.64q is not in force", id))
	case !g.overseesPatterns(op, freezes[index].Nodes):
		return errOthersNodes
	}
	return g.options.Team.Lift(id, op.name)
}
