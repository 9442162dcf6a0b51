package gate

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/store/team"
)

func (b *bench) addPerson(name string, role team.Role, nodes ...string) (token string) {
	b.Helper()
	token, err := b.open().options.Team.AddPerson(team.Person{Name: name, Role: role, Nodes: nodes, ExpiresAt: time.Now().Add(48 * time.Hour)})
	b.check(err)
	return token
}

func (b *bench) approver(name string, nodes ...string) Operator {
	b.Helper()
	op, err := b.open().SignIn(b.addPerson(name, team.Approve, nodes...), "here")
	b.check(err)
	return op
}

func (b *bench) wantCode(what string, err error, code fault.Code) {
	b.Helper()
	if fault.CodeOf(err) != code || err != nil && code == admitted {
		b.Errorf("%s: got %v, want the code %q", what, err, code)
	}
}

// yesTo is an approval of the one waiting request, as it is shown.
func (b *bench) yesTo() (id string, ruling Ruling) {
	b.Helper()
	r, err := b.open().options.Requests.Get(b.waitingID())
	b.check(err)
	return r.ID, Ruling{State: StateApproved, Shown: r.Shown()}
}

func attemptBy(person string, nodes ...string) attempt {
	a := attemptAt(policy.Moderate, NoForms)
	a.Caller.Person = person
	a.effect.nodes = nodes
	return a
}

func TestWhoMayApprove(t *testing.T) {
	b := newBench(t)
	g := b.open()
	_, err := g.SignIn(b.addPerson("pete", team.Propose), "here")
	b.wantCode("an agent's token signs in", err, fault.NotPermitted)
	a := attemptBy("pete", "web", "db")
	a.Ask = attemptAt(policy.Moderate, Approved).Ask
	b.want(g, a, fault.ApprovalRequired)
	id, yes := b.yesTo()

	revoked := b.approver("rob")
	_, _, err = g.options.Team.Revoke("rob", "ops")
	b.check(err)
	b.approver("rob")
	limited, ann := b.approver("lim", "web"), b.approver("ann")
	b.wantCode("the asker", g.Settle(b.approver("PETE"), id, yes), fault.NotPermitted)
	b.wantCode("one who lacks a node", g.Settle(limited, id, yes), fault.NotPermitted)
	b.wantCode("a replaced token", g.Settle(revoked, id, yes), fault.AuthenticationRequired)
	b.wantCode("nobody", g.Settle(Operator{}, id, yes), fault.AuthenticationRequired)
	b.wantCode("another page", g.Settle(ann, id, Ruling{State: StateApproved}), fault.BindingStale)
	b.wantCode("for a time", g.Settle(ann, id, Ruling{State: StateApproved, Shown: yes.Shown, For: time.Hour}), fault.NotPermitted)
	if waiting, _ := g.Waiting(limited); len(waiting) != 0 {
		t.Errorf("an approver of web is shown %+v", waiting)
	}
	b.want(g, a, fault.ApprovalRequired)
	b.check(g.Settle(ann, id, yes))
	b.want(g, a, admitted)
}

func TestAnApprovalDoesNotOutliveEitherToken(t *testing.T) {
	for _, revoked := range []string{"pete", "ann"} {
		b, a := newBench(t), attemptBy("pete", "web")
		g := b.open()
		b.addPerson("pete", team.Propose)
		b.want(g, a, fault.ApprovalRequired)
		id, yes := b.yesTo()
		b.check(g.Settle(b.approver("ann"), id, yes))
		_, _, err := g.options.Team.Revoke(revoked, "ops")
		b.check(err)
		if revoked == "pete" {
			b.want(g, a, fault.AuthenticationRequired)
			b.addPerson("pete", team.Propose) // and the request was missed
		} else {
			_, err = g.EndRequestsOf(revoked, "ops")
			b.check(err)
		}
		b.want(g, a, fault.ApprovalRequired)
	}
}

func TestAnApproverFreezesAndLiftsOnlyTheirOwnNodes(t *testing.T) {
	b := newBench(t)
	g := b.open()
	limited, ann := b.approver("lim", "web"), b.approver("ann")
	b.wantCode("another's node", g.Freeze(limited, []string{"*"}, "why"), fault.NotPermitted)
	b.check(g.Freeze(limited, nil, "why"))
	onDB := attemptAt(policy.Moderate, Approved)
	onDB.effect.nodes = []string{"db"}
	b.want(g, onDB, admitted)
	b.want(g, attemptAt(policy.Moderate, Approved), fault.Frozen)

	b.check(g.Freeze(ann, nil, "all"))
	b.check(g.Freeze(ann, []string{"db"}, "not theirs to know"))
	freezes, err := g.Freezes(limited)
	b.check(err)
	if len(freezes) != 2 {
		t.Fatalf("got %+v, want the two freezes of web", freezes)
	}
	b.check(g.Lift(limited, freezes[0].ID))
	b.wantCode("lifting a freeze of all", g.Lift(limited, freezes[1].ID), fault.NotPermitted)
}

// rootRead is an effect that is safe but for sudo.
type rootRead struct{ rated }

func (rootRead) onlyReads() bool { return true }

func (e rootRead) propose(ctx context.Context, look *Look) (*proposal, error) {
	proposed, err := e.rated.propose(ctx, look)
	proposed.open = e
	return proposed, err
}

func readAsRoot(g *Gate, person string) error {
	call := Call{Caller: Caller{Endpoint: "default", Person: person}, Tool: "xops_toy"}
	act := func(_ context.Context, permit *Permit) (any, error) { return spend[rootRead](permit) }
	_, err := g.Run(context.Background(), call, func(*Look) (Operation, error) {
		return Operation{Effect: rootRead{rated{risk: policy.Safe, nodes: []string{"web"}, sudo: true}}, Act: act}, nil
	})
	return err
}

func TestALateApprovalLastsFiveMinutesAndItsGrantItsTime(t *testing.T) {
	b := newBench(t)
	synctest.Test(t, func(t *testing.T) {
		b.T = t
		g := b.open()
		b.want(g, attemptAt(policy.Moderate, NoForms), fault.ApprovalRequired)
		time.Sleep(RequestLifetime - time.Second)
		b.approveWaiting()
		time.Sleep(answerLifetime - time.Second)
		b.want(g, attemptAt(policy.Moderate, NoForms), admitted)

		b.addPerson("pete", team.Propose)
		b.wantCode("the first read", readAsRoot(g, "pete"), fault.ApprovalRequired)
		ann := b.approver("ann")
		id, yes := b.yesTo()
		yes.For = team.MaxGrant + time.Second
		b.wantCode("over a day", g.Settle(ann, id, yes), fault.InvalidArguments)
		yes.For = time.Hour
		b.check(g.Settle(ann, id, yes))
		b.check(readAsRoot(g, "pete"))
		time.Sleep(time.Hour - time.Second)
		b.check(readAsRoot(g, "pete"))
		b.wantCode("another caller", readAsRoot(g, ""), fault.ApprovalRequired)
		time.Sleep(time.Second)
		b.wantCode("after its time", readAsRoot(g, "pete"), fault.ApprovalRequired)
	})
}

func TestAWaitEndsWhenItsRequestExpires(t *testing.T) {
	b := newBench(t)
	synctest.Test(t, func(t *testing.T) {
		b.T = t
		g, a := b.open(), attemptAt(policy.Moderate, NoForms)
		b.want(g, a, fault.ApprovalRequired)
		id := b.waitingID()
		time.Sleep(RequestLifetime - time.Second)
		got, err := g.Attend(a.Call, func(own *Own) (any, error) { return own.AwaitRequest(t.Context(), id, time.Hour) })
		if err != nil || got.(Standing).State != StateExpired {
			t.Errorf("got %+v and %v, want expired", got, err)
		}
	})
}

func TestOnlyANewRequestIsAnnounced(t *testing.T) {
	b := newBench(t)
	g := b.open()
	var notices []Notice
	g.options.OnRequest = func(n Notice) { notices = append(notices, n) }
	g.Current().ConsoleURL = "https://ops.example.com"
	for range 2 {
		b.want(g, attemptAt(policy.Moderate, NoForms), fault.ApprovalRequired)
	}
	if len(notices) != 1 || notices[0].Link != "https://ops.example.com/requests/"+b.waitingID() {
		t.Errorf("got %+v, want one notice with its link", notices)
	}
}

func TestVersion2ApprovalRecordsOpen(t *testing.T) {
	const shared = `"operationID":"op","endpoint":"default","person":"pete","role":"propose","tool":"xops_ssh_run",` +
		`"nodes":["web"],"accounts":["u@h:22"],"sudo":false,"risk":"moderate","reason":"why",`
	const kept = `{"id":"ab",` + shared + `"command":"touch all of it","facts":[{"label":"Standard input","value":"text","content":true}]}`
	record := `{"version":2,"id":"ab","createdAt":"2027-01-02T10:00:00Z","expiresAt":"2027-01-02T10:15:00Z","binding":"b","subject":"s",` +
		`"offer":{"kind":"root_reads"},"kept":"` + digest.SumString(kept) + `","state":"pending",` + shared + `"command":"touch"}` + "\n" +
		`{"state":"denied","by":"ann","denialReason":"not now","expiresAt":"2999-01-01T00:00:00Z"}` + "\n"
	b := newBench(t)
	keptFile := filepath.Join(b.dir, "kept", digest.SumString(kept))
	b.check(os.Mkdir(filepath.Dir(keptFile), 0o700))
	b.check(os.WriteFile(keptFile, []byte(kept), 0o600))
	b.check(os.WriteFile(filepath.Join(b.dir, "ab.json"), []byte(record), 0o600))

	got, err := NewRequests(b.dir).Get("ab")
	b.check(err)
	if got.Command != "touch all of it" || len(got.Facts) != 1 || got.Role != team.Propose || got.DenialReason != "not now" || got.Offer == nil {
		t.Errorf("got %+v, want the whole summary and the denial", got)
	}
	b.check(os.WriteFile(keptFile, []byte(strings.Replace(kept, "all", "none", 1)), 0o600))
	if got, err := NewRequests(b.dir).Get("ab"); err == nil {
		t.Errorf("got %+v from a changed file, want an error", got)
	}
}
