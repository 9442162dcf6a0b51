package policy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/fault"
	"xops/store"
)

// gateIn opens a gate as a newly started process would.
func gateIn(dir string) *Gate {
	return &Gate{Audit: store.NewAudit(filepath.Join(dir, "audit.log"), store.DefaultRotateBytes), Approvals: NewApprovals(filepath.Join(dir, "approvals"))}
}

func form(approved, asked bool) AskFunc {
	return func(context.Context, string, string) (bool, bool, error) { return approved, asked, nil }
}

func change(risk Risk, ask AskFunc) Request {
	return Request{
		Summary:  Summary{OpID: "op", Endpoint: "default", Client: "c", Tool: "xops_ssh_run", Nodes: []string{"web"}, Command: "touch x"},
		Verdicts: []Rated{{Node: "web", Rating: Rating{risk, "why"}}},
		Binding:  "b", Ask: ask, Current: func() bool { return true },
	}
}

func admit(g *Gate, req Request) string {
	_, err := g.Admit(context.Background(), new(DefaultRules()), req)
	return fault.CodeOf(err).String()
}

func waitingID(t *testing.T, g *Gate) string {
	t.Helper()
	waiting, err := g.Approvals.Waiting()
	if err != nil || len(waiting) != 1 {
		t.Fatalf("waiting: %v, %v; want one request", waiting, err)
	}
	return waiting[0].ID
}

func approveWaiting(t *testing.T, g *Gate) {
	t.Helper()
	if err := g.Settle(waitingID(t, g), Verdict{Approved, "ops"}); err != nil {
		t.Fatal(err)
	}
}

func logged(t *testing.T, dir string) (lines []string) {
	t.Helper()
	if err := store.ReadAudit(filepath.Join(dir, "audit.log"), func(e store.Entry, _ []byte) error {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(e.Outcome, " ", e.Decision, " ", e.Route, " ", e.ApprovedBy)))
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return lines
}

func TestGateDecides(t *testing.T) {
	yes, no, none := form(true, true), form(false, true), form(false, false)
	for name, c := range map[string]struct {
		risk   Risk
		ask    AskFunc
		change func(*Rules, *Request)
		code   string
		last   string
	}{
		"safe runs unasked":      {Safe, no, nil, "", "intent allow"},
		"form approves":          {Dangerous, yes, nil, "", "intent approved form c"},
		"form refused":           {Moderate, no, nil, "approval_required", "denied deny"},
		"no forms":               {Moderate, none, nil, "approval_required", "denied deny"},
		"blocked despite a yes":  {Blocked, yes, nil, "blocked", "denied deny"},
		"safe only":              {Moderate, yes, func(_ *Rules, r *Request) { r.SafeOnly = true }, "not_safe", "denied deny"},
		"safe only, guard off":   {Moderate, yes, func(u *Rules, r *Request) { u.Enabled, r.SafeOnly = false, true }, "not_safe", "denied deny"},
		"operator only":          {Moderate, yes, func(u *Rules, _ *Request) { u.Approver = "operator" }, "approval_required", "denied deny"},
		"operator, no fallback":  {Moderate, none, func(u *Rules, _ *Request) { u.Approver, u.Fallback = "operator", "allow" }, "approval_required", "denied deny"},
		"read endpoint":          {Moderate, yes, func(u *Rules, r *Request) { u.Enabled, r.ReadOnly = false, true }, "approval_required", "denied deny"},
		"downgrade":              {Moderate, none, func(u *Rules, _ *Request) { u.Fallback = "downgrade" }, "", "intent allow no_elicit_fallback"},
		"downgrade, dangerous":   {Dangerous, none, func(u *Rules, _ *Request) { u.Fallback = "downgrade" }, "approval_required", "denied deny"},
		"a no never falls back":  {Moderate, no, func(u *Rules, _ *Request) { u.Fallback = "allow" }, "approval_required", "denied deny"},
		"reloaded while waiting": {Moderate, yes, func(_ *Rules, r *Request) { r.Current = func() bool { return false } }, "binding_stale", "denied deny form c"},
		"strictest node of a fleet": {Moderate, yes, func(u *Rules, r *Request) {
			u.Nodes = []NodeRule{{Glob: "db", Approver: "operator"}}
			r.Verdicts = append(r.Verdicts, Rated{Node: "db", Rating: Rating{Moderate, "why"}})
		}, "approval_required", "denied deny"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, rules, req := t.TempDir(), DefaultRules(), change(c.risk, c.ask)
			if c.change != nil {
				c.change(&rules, &req)
			}
			permit, err := gateIn(dir).Admit(t.Context(), &rules, req)
			if fault.CodeOf(err).String() != c.code || (permit == nil) != (c.code != "") {
				t.Errorf("got %v, %v; want %q", permit, err, c.code)
			}
			if lines := logged(t, dir); lines[len(lines)-1] != c.last {
				t.Errorf("logged %q, want %q last", lines, c.last)
			}
		})
	}
}

func TestAnOperatorsApprovalIsSpentOnceAcrossProcesses(t *testing.T) {
	dir, req := t.TempDir(), change(Moderate, form(false, false))
	admit(gateIn(dir), req)
	admit(gateIn(dir), req) // joins the first request
	approveWaiting(t, gateIn(dir))

	other := req
	other.Binding = "another call"
	if code := admit(gateIn(dir), other); code != "approval_required" {
		t.Fatalf("another call got %q", code)
	}
	var runs atomic.Int32
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if admit(gateIn(dir), req) == "" {
				runs.Add(1)
			}
		})
	}
	if wg.Wait(); runs.Load() != 1 {
		t.Errorf("ran %d times", runs.Load())
	}
	if lines := logged(t, dir); !slices.Contains(lines, "intent approved operator ops") {
		t.Errorf("logged %q", lines)
	}
}

func TestApprovalsExpire(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		g, req := gateIn(dir), change(Moderate, form(false, false))
		admit(g, req)
		approveWaiting(t, g)
		time.Sleep(ApprovalLifetime)
		if code := admit(g, req); code != "approval_required" {
			t.Errorf("an expired approval gave %q", code)
		}
		id := waitingID(t, g)
		time.Sleep(ApprovalLifetime)
		if err := g.Settle(id, Verdict{Approved, "ops"}); fault.CodeOf(err).String() != "approval_not_found" {
			t.Errorf("approving an expired request: %v", err)
		}
	})
}

func TestADenialIsFinalAndTakesBackAnApproval(t *testing.T) {
	g, req := gateIn(t.TempDir()), change(Moderate, form(false, false))
	admit(g, req)
	id := waitingID(t, g)
	if err := errors.Join(g.Settle(id, Verdict{Approved, "a"}), g.Settle(id, Verdict{Denied, "b"})); err != nil {
		t.Fatal(err)
	}
	if err := g.Settle(id, Verdict{Approved, "a"}); fault.CodeOf(err).String() != "approval_settled" {
		t.Errorf("approving a denied request: %v", err)
	}
	req.Ask = form(true, true)
	for range 2 { // the client's own form cannot overrule the operator
		if _, err := g.Admit(t.Context(), new(DefaultRules()), req); err == nil || !strings.Contains(err.Error(), "denied") {
			t.Errorf("after a denial: %v", err)
		}
	}
	approveWaiting(t, g)
	if code := admit(g, req); code != "" {
		t.Errorf("after the operator changed their mind: %q", code)
	}
}

func TestAFormApprovalEndsTheWaitingRequest(t *testing.T) {
	g := gateIn(t.TempDir())
	admit(g, change(Moderate, form(false, true)))
	id := waitingID(t, g)
	if code := admit(g, change(Moderate, form(true, true))); code != "" {
		t.Fatal(code)
	}
	if err := g.Settle(id, Verdict{Approved, "ops"}); fault.CodeOf(err).String() != "approval_not_found" {
		t.Errorf("the request could be approved into a second run: %v", err)
	}
}

func TestPendingRequestsAreBoundedForEachEndpoint(t *testing.T) {
	g, req := gateIn(t.TempDir()), change(Moderate, form(false, false))
	for i := range maxApprovals + 1 {
		req.Binding = fmt.Sprint(i)
		if code := admit(g, req); (code == "approval_unavailable") != (i == maxApprovals) {
			t.Fatalf("request %d: %q", i, code)
		}
	}
	if req.Endpoint = "other"; admit(g, req) != "approval_required" {
		t.Error("one endpoint crowded out another")
	}
}

func TestAFormApprovalDoesNotWaitBehindOtherRequests(t *testing.T) {
	dir, waiting := t.TempDir(), change(Moderate, form(false, false))
	waiting.Binding = "another call"
	g := gateIn(dir)
	admit(g, waiting)
	lock, err := store.Lock(filepath.Join(dir, "approvals", "lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if code := admit(g, change(Moderate, form(true, true))); code != "" {
		t.Errorf("got %q", code)
	}
	// Calls that do need the lock give up together, not one after another.
	synctest.Test(t, func(t *testing.T) {
		g, began := gateIn(dir), time.Now()
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if code := admit(g, waiting); code != "approval_unavailable" {
					t.Errorf("got %q", code)
				}
			})
		}
		if wg.Wait(); time.Since(began) > 3*store.LockWait {
			t.Errorf("they waited %s", time.Since(began))
		}
	})
}

func TestNothingIsAdmittedWithoutItsIntentOnDisk(t *testing.T) {
	dir := t.TempDir()
	os.Mkdir(filepath.Join(dir, "audit.log"), 0o700)
	if code := admit(gateIn(dir), change(Safe, nil)); code != "audit_unavailable" {
		t.Errorf("got %q", code)
	}
}

func TestARecordOfAnUnknownVersionApprovesNothingAndStays(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "approvals", "ab.json")
	record := `{"version":99,"id":"ab","binding":"b","state":"approved","expiresAt":"2999-01-01T00:00:00Z"}` + "\n"
	os.Mkdir(filepath.Dir(path), 0o700)
	os.WriteFile(path, []byte(record), 0o600)
	if code := admit(gateIn(dir), change(Moderate, form(false, false))); code != "approval_required" {
		t.Errorf("got %q", code)
	}
	if _, err := gateIn(dir).Approvals.Waiting(); err == nil {
		t.Error("the listing did not name the record")
	}
	if got, _ := os.ReadFile(path); string(got) != record {
		t.Errorf("the record became %q", got)
	}
}

func TestVersion1ApprovalRecordsOpen(t *testing.T) {
	dir := t.TempDir()
	os.WriteFile(filepath.Join(dir, "ab.json"), []byte(`{"version":1,"id":"ab","createdAt":"2027-01-02T10:00:00Z","expiresAt":"2999-01-01T00:00:00Z","binding":"b","state":"pending","operationID":"op","endpoint":"default","tool":"xops_ssh_run","nodes":["web"],"accounts":["u@h:22"],"sudo":true,"command":"reboot","risk":"dangerous","reason":"why"}`+"\n"+`{"state":"approved","by":"ops"}`+"\n"+`{"state":"den`), 0o600)
	a, err := NewApprovals(dir).Get("ab")
	if err != nil || a.Verdict != (Verdict{Approved, "ops"}) || a.Command != "reboot" || !a.Sudo || a.Risk != Dangerous {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestACallersTextCannotPoseAsOurs(t *testing.T) {
	s := Summary{Tool: "xops_ssh_run", Nodes: []string{"web"}, Accounts: []string{"u@h:22"}, Sudo: true, Risk: Dangerous, Reason: "why",
		Command: "reboot\r\x1b[2Kls\nSudo: no\u202e", Facts: []Fact{{"Stdin", "hunter2", true}}}
	want := `Tool: xops_ssh_run
Nodes: web (as u@h:22)
Sudo: YES, as root
Risk: dangerous: why
Command:
  | reboot\r\x1b[2Kls\n
  | Sudo: no\u202e
Stdin:
  | hunter2
`
	if got := s.Text(); got != want {
		t.Errorf("got:\n%s", got)
	}
	if details := s.entry("").Details; strings.Contains(details, "hunter2") || !strings.Contains(details, "7 bytes, sha256 f52fbd32") {
		t.Errorf("content is audited as %q", details)
	}
}

func TestPaddingCannotHideACommand(t *testing.T) {
	s := Summary{Nodes: []string{"web"}, Sudo: true, Risk: Dangerous, Command: "\n\nreboot" + strings.Repeat("\n", 300) + "ls" + strings.Repeat(" ", 500) + "; halt"}
	for got, parts := range map[string][]string{
		s.Text():          {"Command (816 bytes to read, lines: 303):", "  | ls [500 spaces] ; halt\n"},
		s.Question("web"): {"The command starts: reboot ls ; halt\n", "once as root on web?"},
	} {
		for _, part := range parts {
			if !strings.Contains(got, part) {
				t.Errorf("%q is missing from %.200q", part, got)
			}
		}
	}
	if s.Command, s.Sudo = "reboot", false; s.Question("web") != "Run this dangerous operation once on web?" {
		t.Errorf("got %q", s.Question("web"))
	}
}

func TestApprovalsThatOthersCouldHaveWrittenCountForNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no file modes")
	}
	dir, req := t.TempDir(), change(Moderate, form(false, false))
	admit(gateIn(dir), req)
	approveWaiting(t, gateIn(dir))
	os.Chmod(filepath.Join(dir, "approvals"), 0o777)
	if code := admit(gateIn(dir), req); code != "approval_unavailable" {
		t.Errorf("got %q", code)
	}
}

func TestANodeRuleReachesIDsWithASlash(t *testing.T) {
	rules := DefaultRules()
	rules.Nodes = []NodeRule{{Glob: "prod*", Approver: "operator"}}
	if got := rules.Decide("prod/db", Rating{Risk: Moderate}, nil); got != AskOperator {
		t.Errorf("got %v", got)
	}
}

func TestAllowedCommandsDoNotTrustTheCallersDialect(t *testing.T) {
	rules := DefaultRules()
	rules.AllowedCommands = []string{"app restart *"}
	if got := rules.Decide("web", Rating{Risk: Moderate}, &Command{Text: "app restart %X%", Dialect: "posix"}); got != Ask {
		t.Errorf("got %v", got)
	}
}
