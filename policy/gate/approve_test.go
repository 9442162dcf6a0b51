package gate

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/store"
)

func TestGateDecides(t *testing.T) {
	const waits = "approval_requested need_approval"
	for name, c := range map[string]struct {
		risk   policy.Risk
		answer FormAnswer
		change func(*bench, *attempt)
		code   fault.Code
		logged string
	}{
		"safe runs unasked":     {policy.Safe, NotApproved, nil, admitted, "intent allow"},
		"form approves":         {policy.Dangerous, Approved, nil, admitted, "intent approved form c"},
		"form refused":          {policy.Moderate, NotApproved, nil, fault.ApprovalRequired, waits},
		"no forms":              {policy.Moderate, NoForms, nil, fault.ApprovalRequired, waits},
		"blocked despite a yes": {policy.Blocked, Approved, nil, fault.Blocked, "denied deny"},
		"unrated despite a yes": {policy.Unrated, Approved, nil, fault.Blocked, "denied deny"},
		"unrated, guard off": {policy.Unrated, Approved,
			func(b *bench, _ *attempt) { b.rules.Enabled = false }, fault.Blocked, "denied deny"},
		"root is never safe": {policy.Safe, NotApproved,
			func(_ *bench, a *attempt) { a.effect.sudo = true }, fault.ApprovalRequired, waits},
		"safe only": {policy.Moderate, Approved,
			func(_ *bench, a *attempt) { a.safeOnly = true }, fault.NotSafe, "denied deny"},
		"safe only, guard off": {policy.Moderate, Approved,
			func(b *bench, a *attempt) { b.rules.Enabled, a.safeOnly = false, true }, fault.NotSafe, "denied deny"},
		"operator only": {policy.Moderate, Approved,
			func(b *bench, _ *attempt) { b.rules.Approver = "operator" }, fault.ApprovalRequired, waits},
		"operator, no fallback": {policy.Moderate, NoForms,
			func(b *bench, _ *attempt) { b.rules.Approver, b.rules.Fallback = "operator", "allow" }, fault.ApprovalRequired, waits},
		"read endpoint": {policy.Moderate, Approved,
			func(b *bench, _ *attempt) { b.rules.Enabled, b.access = false, Read }, fault.ApprovalRequired, waits},
		"endpoint of no side": {policy.Moderate, Approved,
			func(b *bench, _ *attempt) { b.access = "" }, fault.ApprovalRequired, waits},
		"downgrade": {policy.Moderate, NoForms,
			func(b *bench, _ *attempt) { b.rules.Fallback = "downgrade" }, admitted, "intent allow no_elicit_fallback"},
		"downgrade, dangerous": {policy.Dangerous, NoForms,
			func(b *bench, _ *attempt) { b.rules.Fallback = "downgrade" }, fault.ApprovalRequired, waits},
		"a no never falls back": {policy.Moderate, NotApproved,
			func(b *bench, _ *attempt) { b.rules.Fallback = "allow" }, fault.ApprovalRequired, waits},
		"strictest node of a fleet": {policy.Moderate, Approved, func(b *bench, a *attempt) {
			b.rules.Nodes = []policy.NodeRule{{Glob: "db", Approver: "operator"}}
			a.effect.nodes = []string{"web", "db"}
		}, fault.ApprovalRequired, waits},
	} {
		t.Run(name, func(t *testing.T) {
			b, a := newBench(t), attemptAt(c.risk, c.answer)
			if c.change != nil {
				c.change(b, &a)
			}
			b.want(b.open(), a, c.code)
			if got := b.logged(); !slices.Equal(got, []string{c.logged}) {
				t.Errorf("logged %q, want only %q", got, c.logged)
			}
		})
	}
}

func TestAReloadWhileTheFormIsOpenVoidsTheYes(t *testing.T) {
	b, a := newBench(t), attemptAt(policy.Moderate, Approved)
	g := b.open()
	a.Ask = func(context.Context, Form) (FormAnswer, error) {
		b.rules.BlockedPatterns = []string{"x"}
		b.reload(g)
		return Approved, nil
	}
	b.want(g, a, fault.BindingStale)
}

func TestAnOperatorsApprovalIsSpentOnceAcrossProcesses(t *testing.T) {
	b, a := newBench(t), attemptAt(policy.Moderate, NoForms)
	b.want(b.open(), a, fault.ApprovalRequired)
	b.want(b.open(), a, fault.ApprovalRequired) // joins the first request
	b.approveWaiting()

	other := a
	other.Arguments = "another call"
	b.want(b.open(), other, fault.ApprovalRequired)
	var runs atomic.Int32
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() {
			if a.run(b.open()) == nil {
				runs.Add(1)
			}
		})
	}
	calls.Wait()
	if runs.Load() != 1 {
		t.Errorf("ran %d times, want once", runs.Load())
	}
	if got, want := b.logged(), "intent approved operator ops"; !slices.Contains(got, want) {
		t.Errorf("logged %q, want %q among them", got, want)
	}
}

var errNextRound = errors.New("the answer comes with the next call")

// askInTwoRounds runs an attempt as a modern client does, up to its answer.
func askInTwoRounds(b *bench, g *Gate, a attempt) (form Form) {
	a.Ask = func(_ context.Context, f Form) (FormAnswer, error) {
		form = f
		return NotApproved, errNextRound
	}
	if err := a.run(g); err != errNextRound {
		b.Fatalf("the first round gave %v, want %v", err, errNextRound)
	}
	return form
}

func TestAnOperationKeepsItsIDFromFirstRequestToIntent(t *testing.T) {
	inTwoRounds := func(b *bench, answer FormAnswer, code fault.Code) {
		a := attemptAt(policy.Moderate, answer)
		a.Resumed = askInTwoRounds(b, b.open(), a).Ticket
		b.want(b.open(), a, code)
	}
	for name, steps := range map[string]func(*bench){
		"a form in two rounds": func(b *bench) { inTwoRounds(b, Approved, admitted) },
		"a dismissed form, then an operator": func(b *bench) {
			inTwoRounds(b, NotApproved, fault.ApprovalRequired)
			b.want(b.open(), attemptAt(policy.Moderate, NoForms), fault.ApprovalRequired)
			b.approveWaiting()
			b.want(b.open(), attemptAt(policy.Moderate, NoForms), admitted)
		},
		"a request, then a form": func(b *bench) {
			b.want(b.open(), attemptAt(policy.Moderate, NotApproved), fault.ApprovalRequired)
			inTwoRounds(b, Approved, admitted)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			steps(b)
			entries := b.entries()
			for _, e := range entries {
				if e.OpID != entries[0].OpID || e.Outcome == outcomeDenied {
					t.Errorf("logged %s for %s, want no denial and only %s", e.Outcome, e.OpID, entries[0].OpID)
				}
			}
		})
	}
}

func TestATicketLendsNothingToAnotherCall(t *testing.T) {
	b := newBench(t)
	g := b.open()
	other := attemptAt(policy.Safe, NoForms)
	other.Arguments = "other"
	other.Resumed = askInTwoRounds(b, g, attemptAt(policy.Moderate, Approved)).Ticket
	b.want(g, other, admitted)
	if entries := b.entries(); entries[0].OpID == entries[1].OpID {
		t.Errorf("two different calls share the ID %s", entries[0].OpID)
	}
}

func TestTwoYesesToOneRequestAreTwoOperations(t *testing.T) {
	b := newBench(t)
	g := b.open()
	b.want(g, attemptAt(policy.Moderate, NotApproved), fault.ApprovalRequired)
	first, second := attemptAt(policy.Moderate, Approved), attemptAt(policy.Moderate, Approved)
	first.Resumed = askInTwoRounds(b, g, first).Ticket
	second.Resumed = askInTwoRounds(b, g, second).Ticket
	b.want(g, first, admitted)
	b.want(g, second, admitted)
	entries := b.entries()
	if last := len(entries) - 1; entries[last].OpID == entries[last-1].OpID {
		t.Errorf("two runs share the ID %s", entries[last].OpID)
	}
}

func TestAnAnswerCountsOnlyUnderAStateThatStillHolds(t *testing.T) {
	for name, c := range map[string]struct {
		states []string
		same   bool
	}{
		"unchanged":              {[]string{"1"}, true},
		"changed by our own":     {[]string{"2", "1"}, true},
		"changed by anyone else": {[]string{"3"}, false},
	} {
		b, a := newBench(t), attemptAt(policy.Moderate, Approved)
		a.effect.states = []string{"1"}
		first := askInTwoRounds(b, b.open(), a)
		a.Resumed, a.effect.states = first.Ticket, c.states
		if same := askInTwoRounds(b, b.open(), a).Binding == first.Binding; same != c.same {
			t.Errorf("%s: the earlier answer counts: %t, want %t", name, same, c.same)
		}
	}
}

func TestApprovalsExpire(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		b, a := &bench{T: t, dir: dir, rules: policy.DefaultRules(), access: Both}, attemptAt(policy.Moderate, NoForms)
		b.want(b.open(), a, fault.ApprovalRequired)
		b.approveWaiting()
		time.Sleep(RequestLifetime)
		b.want(b.open(), a, fault.ApprovalRequired)
		id := b.waitingID()
		time.Sleep(RequestLifetime)
		if err := settle(b.open(), id, Answer{State: StateApproved}); !fault.Is(err, fault.ApprovalNotFound) {
			t.Errorf("approving an expired request: got %v, want approval_not_found", err)
		}
	})
}

func TestADenialIsFinalAndTakesBackAnApproval(t *testing.T) {
	b := newBench(t)
	g := b.open()
	b.want(g, attemptAt(policy.Moderate, NoForms), fault.ApprovalRequired)
	id := b.waitingID()
	b.check(settle(g, id, Answer{State: StateApproved, By: "a"}))
	b.check(settle(g, id, Answer{State: StateDenied, By: "b"}))
	if err := settle(g, id, Answer{State: StateApproved, By: "a"}); !fault.Is(err, fault.ApprovalSettled) {
		t.Errorf("approving a denied request: got %v, want approval_settled", err)
	}
	withForm := attemptAt(policy.Moderate, Approved)
	for range 2 { // the client's own form cannot overrule the operator
		if err := b.want(g, withForm, fault.ApprovalRequired); !strings.Contains(err.Error(), "denied") {
			t.Errorf("got %v, want it to name the denial", err)
		}
	}
	b.approveWaiting()
	b.want(g, withForm, admitted)
}

func TestAFormApprovalEndsTheWaitingRequest(t *testing.T) {
	b := newBench(t)
	g := b.open()
	b.want(g, attemptAt(policy.Moderate, NotApproved), fault.ApprovalRequired)
	id := b.waitingID()
	b.want(g, attemptAt(policy.Moderate, Approved), admitted)
	if err := settle(g, id, Answer{State: StateApproved}); !fault.Is(err, fault.ApprovalNotFound) {
		t.Errorf("approving it into a second run: got %v, want approval_not_found", err)
	}
}

func TestPendingRequestsAreBoundedForEachEndpoint(t *testing.T) {
	b, a := newBench(t), attemptAt(policy.Moderate, NoForms)
	g := b.open()
	for i := range maxPending {
		a.Arguments = i
		b.want(g, a, fault.ApprovalRequired)
	}
	a.Arguments = "one more"
	b.want(g, a, fault.ApprovalUnavailable)
	a.Caller.Endpoint = "other"
	b.want(g, a, fault.ApprovalRequired)
}

func TestAFormApprovalDoesNotWaitBehindOtherRequests(t *testing.T) {
	b, waiting := newBench(t), attemptAt(policy.Moderate, NoForms)
	waiting.Arguments = "another call"
	b.want(b.open(), waiting, fault.ApprovalRequired)
	lock, err := store.Lock(filepath.Join(b.dir, "approvals", "lock"))
	b.check(err)
	defer lock.Close()
	b.want(b.open(), attemptAt(policy.Moderate, Approved), admitted)
}

func TestNothingIsAdmittedWithoutItsIntentOnDisk(t *testing.T) {
	b, a := newBench(t), attemptAt(policy.Moderate, Approved)
	a.Ask = func(context.Context, Form) (FormAnswer, error) { // the log breaks after its check
		return Approved, os.Mkdir(filepath.Join(b.dir, "audit.log"), 0o700)
	}
	b.want(b.open(), a, fault.AuditUnavailable)
}

func TestARecordOfAnUnknownVersionApprovesNothingAndStays(t *testing.T) {
	b, a := newBench(t), attemptAt(policy.Moderate, NoForms)
	b.want(b.open(), a, fault.ApprovalRequired)
	path := filepath.Join(b.dir, "approvals", b.waitingID()+".json")
	b.approveWaiting()
	record, err := os.ReadFile(path)
	b.check(err)
	later := strings.Replace(string(record), `"version":1`, `"version":99`, 1)
	b.check(os.WriteFile(path, []byte(later), 0o600))

	b.want(b.open(), a, fault.ApprovalRequired)
	if _, err := b.open().options.Requests.Waiting(); err == nil {
		t.Error("the listing did not name the record")
	}
	if got, _ := os.ReadFile(path); string(got) != later {
		t.Errorf("the record became %q, want %q", got, later)
	}
}

func TestVersion1ApprovalRecordsOpen(t *testing.T) {
	const record = `{"version":1,"id":"ab","createdAt":"2027-01-02T10:00:00Z","expiresAt":"2999-01-01T00:00:00Z","binding":"b",` +
		`"state":"pending","operationID":"op","endpoint":"default","tool":"xops_ssh_run","nodes":["web"],"accounts":["u@h:22"],` +
		`"sudo":true,"command":"reboot","risk":"dangerous","reason":"why"}` + "\n" +
		`{"state":"approved","by":"ops"}` + "\n" + `{"state":"den`
	b := newBench(t)
	b.check(os.WriteFile(filepath.Join(b.dir, "ab.json"), []byte(record), 0o600))
	got, err := NewRequests(b.dir).Get("ab")
	b.check(err)
	if want := (Answer{State: StateApproved, By: "ops"}); got.Answer != want {
		t.Errorf("got the answer %+v, want %+v", got.Answer, want)
	}
	const want = "Tool: xops_ssh_run\nNodes: web (as u@h:22)\nSudo: YES, as root\nRisk: dangerous: why\nEndpoint: default\nCommand:\n  | reboot\n"
	if got.Text() != want || got.OperationID != "op" {
		t.Errorf("got operation %q:\n%s\nwant op:\n%s", got.OperationID, got.Text(), want)
	}
}

func TestApprovalsThatOthersCouldHaveWrittenCountForNothing(t *testing.T) {
	b, a := newBench(t), attemptAt(policy.Moderate, NoForms)
	b.want(b.open(), a, fault.ApprovalRequired)
	b.approveWaiting()
	b.check(os.Chmod(filepath.Join(b.dir, "approvals"), 0o777))
	b.want(b.open(), a, fault.ApprovalUnavailable)
}
