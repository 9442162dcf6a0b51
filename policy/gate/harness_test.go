package gate

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/store"
	"xops/store/team"
)

// A bench is a gateway's directory and rules. Its nodes are never connected to.
type bench struct {
	*testing.T
	dir    string
	rules  policy.Rules
	access Access
}

func newBench(t *testing.T) *bench {
	return &bench{T: t, dir: t.TempDir(), rules: policy.DefaultRules(), access: Both}
}

// open returns the gate of a newly started process.
func (b *bench) open() *Gate {
	audit := store.NewAudit(filepath.Join(b.dir, "audit.log"), store.DefaultRotateBytes)
	g := New(Options{
		Audit:    audit,
		Team:     team.New(filepath.Join(b.dir, "team"), audit),
		Requests: NewRequests(filepath.Join(b.dir, "approvals")),
	})
	b.reload(g)
	return g
}

func (b *bench) reload(g *Gate) {
	nodes, err := sshx.NewInventory([]*sshx.Node{{ID: "web", Address: "web.invalid"}, {ID: "db", Address: "db.invalid"}})
	b.check(err)
	snapshot := &Snapshot{Rules: new(b.rules), Limits: Limits{ToolTimeout: RequestLifetime}, Endpoints: map[string]*Endpoint{}}
	snapshot.Nodes = nodes
	snapshot.Roles = map[team.Role]*Endpoint{}
	for _, role := range []team.Role{team.Propose, team.Operate} {
		snapshot.Roles[role] = &Endpoint{Name: "default", Access: Both, Tools: []string{"toy"}, Nodes: nodes}
	}
	for _, name := range []string{"default", "other"} {
		snapshot.Endpoints[name] = &Endpoint{Name: name, Access: b.access, Tools: []string{"toy"}, Nodes: nodes}
	}
	b.check(g.Replace(snapshot, func() error { return nil }))
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// rated is an effect with a given risk, which opens nothing but itself.
type rated struct {
	risk   policy.Risk
	nodes  []string
	sudo   bool
	states []string
}

func (e rated) propose(_ context.Context, look *Look) (*proposal, error) {
	look.summary.Sudo = e.sudo
	proposed := &proposal{open: e, states: e.states}
	for _, id := range e.nodes {
		n, err := look.target(Node{id})
		if err != nil {
			return nil, err
		}
		proposed.ratings = append(proposed.ratings, rating{Rating: policy.Rating{Risk: e.risk, Reason: "why"}, node: n})
	}
	return proposed, nil
}

// An attempt is one call of a tool whose effect is rated.
type attempt struct {
	Call
	effect   rated
	safeOnly bool
}

func attemptAt(risk policy.Risk, answer FormAnswer) attempt {
	ask := func(context.Context, Form) (FormAnswer, error) { return answer, nil }
	return attempt{
		Call:   Call{Caller: Caller{Endpoint: "default"}, Client: "c", Tool: "xops_toy", Ask: ask},
		effect: rated{risk: risk, nodes: []string{"web"}},
	}
}

func (a attempt) run(g *Gate) error {
	act := func(_ context.Context, permit *Permit) (any, error) { return spend[rated](permit) }
	_, err := g.Run(context.Background(), a.Call, func(*Look) (Operation, error) {
		return Operation{Effect: a.effect, SafeOnly: a.safeOnly, Act: act}, nil
	})
	return err
}

// want runs the attempt, and wants this code. The zero Code stands for success.
func (b *bench) want(g *Gate, a attempt, code fault.Code) error {
	b.Helper()
	err := a.run(g)
	if fault.CodeOf(err) != code || err != nil && code == admitted {
		b.Fatalf("got %v, want the code %q", err, code)
	}
	return err
}

var admitted fault.Code

func (b *bench) waitingID() string {
	b.Helper()
	waiting, err := b.open().options.Requests.Waiting()
	b.check(err)
	if len(waiting) != 1 {
		b.Fatalf("%d requests wait, want one", len(waiting))
	}
	return waiting[0].ID
}

func (b *bench) approveWaiting() {
	b.Helper()
	b.check(settle(b.open(), b.waitingID(), Answer{State: StateApproved, By: "ops"}))
}

// settle answers as an operator with a shell, who has been shown the request.
func settle(g *Gate, id string, answer Answer) error {
	shown, _ := g.options.Requests.Get(id)
	ruling := Ruling{State: answer.State, Shown: shown.Shown(), Reason: answer.DenialReason}
	return g.Settle(LocalOperator(answer.By), id, ruling)
}

func (b *bench) entries() (entries []store.Entry) {
	b.Helper()
	b.check(store.ReadAudit(filepath.Join(b.dir, "audit.log"), func(e store.Entry, _ []byte) error {
		entries = append(entries, e)
		return nil
	}))
	return entries
}

// logged gives each line's outcome, decision, route and approver.
func (b *bench) logged() (lines []string) {
	for _, e := range b.entries() {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(e.Outcome, e.Decision, e.Route, e.ApprovedBy)), " "))
	}
	return lines
}
