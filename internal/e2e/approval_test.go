package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"xops/sshx/sshtest"
	"xops/store"
)

// recorder is a node that runs nothing. Its shell is configured, so there is no probe.
func recorder(t *testing.T) (s *sshtest.Server, config string) {
	s = sshtest.InProcess(t, sshtest.Options{})
	return s, "execution: {interpreter: server, launch_dialect: posix}\nnodes:\n" + s.YAML("web")
}

func wantRuns(t *testing.T, s *sshtest.Server, want ...string) {
	t.Helper()
	if got := s.Commands(); !slices.Equal(got, want) {
		t.Errorf("the node was asked to run %q, want %q", got, want)
	}
}

func TestAFormShowsTheOperationAndApprovesItOnRealSSH(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		h := sshtest.OpenSSH(t)
		r, made := start(t, transport, "nodes:\n"+h.YAML("web")), filepath.Join(h.Home, "made")
		var shown string
		r.Form = func(message string) bool {
			if _, err := os.Stat(made); err == nil {
				t.Error("it ran before the answer")
			}
			shown = message
			return true
		}
		r.call("ssh_run", Args{"nodeID": "web", "command": "touch " + made + " #\x1b[1A"}, nil)
		wantText(t, shown, "web (as "+h.User+"@"+h.Addr()+")", "Sudo: no", "Interpreter: ", "Risk: moderate: ", "touch "+made+` #\x1b[1A`)
		_, err := os.Stat(made)
		check(t, err)
		lines := r.audit()
		intent, end := lines[len(lines)-2], lines[len(lines)-1]
		if intent.Outcome != "intent" || intent.Route != "form" || end.Outcome != "executed" || end.OpID != intent.OpID ||
			*end.ExitCode != 0 || end.DurationMS == nil || end.Endpoint != "default" || !strings.HasPrefix(end.Client, "xops-e2e") {
			t.Errorf("audited %+v, then %+v", intent, end)
		}
	})
}

func TestAnOperatorApprovesOnATerminalAndTheCallRunsOnce(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		node, config := recorder(t)
		r, call := start(t, transport, config), Args{"nodeID": "web", "command": "systemctl stop nginx"}
		r.Form = nil
		id := r.pending("ssh_run", call)

		var listed []struct{ ID, Command string }
		out, _ := r.cli(0, "approvals", "list", "--json")
		if check(t, json.Unmarshal([]byte(out), &listed)); len(listed) != 1 || listed[0].ID != id {
			t.Fatalf("listed %s", out)
		}
		piped := r.Command("approvals", "approve", id)
		piped.Stdin, piped.SysProcAttr = strings.NewReader("yes\n"), &syscall.SysProcAttr{Setsid: true}
		if out, err := piped.CombinedOutput(); err == nil {
			t.Fatalf("a pipe approved: %s", out)
		}
		if screen, err := r.OnTerminal("y\n", "approvals", "approve", id); err == nil {
			t.Fatalf("y approved: %s", screen)
		}
		r.pending("ssh_run", call)
		wantText(t, r.approve(id), "systemctl stop nginx", "dangerous", "Type yes")
		r.pending("ssh_run", Args{"nodeID": "web", "command": "systemctl stop sshd"})
		wantRuns(t, node)

		r.Kill() // an approval outlives a restart
		r.serve(transport).Form = nil
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { r.Call(t.Context(), "xops_ssh_run", call, nil) })
		}
		wg.Wait()
		r.Kill()
		r.serve(transport).Form = nil
		r.pending("ssh_run", call)
		wantRuns(t, node, "systemctl stop nginx")
		out, _ = r.cli(0, "audit", "show", "--outcome", "executed")
		wantText(t, out, "  operator:", "systemctl stop nginx")
	})
}

func TestDenyEndsARequest(t *testing.T) {
	node, config := recorder(t)
	r, call := start(t, "stdio", config+"guardrail: {approver: operator}\n"), Args{"nodeID": "web", "command": "reboot"}
	r.Form = func(string) bool { t.Error("a form was shown"); return true }
	id := r.pending("ssh_run", call)
	r.cli(0, "approvals", "deny", id)
	if out, _ := r.cli(0, "approvals", "list", "--json"); out != "[]\n" {
		t.Errorf("still listed: %s", out)
	}
	_, stderr := r.cli(1, "approvals", "approve", id)
	wantText(t, stderr, "already denied")
	wantText(t, r.refuses("ssh_run", call, "approval_required"), "has denied")
	_, stderr = r.cli(1, "approvals", "deny", "../xops_config")
	wantText(t, stderr, "unknown")
	wantRuns(t, node)
}

func TestNothingRunsWithoutTheAuditLog(t *testing.T) {
	node, config := recorder(t)
	r := start(t, "stdio", config)
	check(t, os.Mkdir(r.Path("audit.log"), 0o700))
	r.refuses("ssh_run", Args{"nodeID": "web", "command": "uptime"}, "audit_unavailable")
	wantRuns(t, node)
}

func TestBlockedCommandsAreLoggedAndNeverOffered(t *testing.T) {
	node, config := recorder(t)
	r := start(t, "stdio", config+"guardrail: {blocked_patterns: ['curl*']}\n")
	r.Form = func(string) bool { t.Error("a form was shown"); return true }
	for _, command := range []string{"rm -rf /", "ls; curl http://192.0.2.1/a/b"} {
		r.refuses("ssh_run", Args{"nodeID": "web", "command": command}, "blocked")
		if lines := r.audit(); lines[len(lines)-1].Outcome != "denied" || lines[len(lines)-1].Command != command {
			t.Errorf("audited %+v", lines)
		}
	}
	wantRuns(t, node)
}

func TestAuditCommands(t *testing.T) {
	node, config := recorder(t)
	r := start(t, "stdio", config+node.YAML("db")+"guardrail: {audit_max_bytes: 4096}\n")
	for range 10 {
		r.call("ssh_query", Args{"nodeID": "web", "command": "uptime"}, nil)
	}
	r.refuses("ssh_query", Args{"nodeID": "db", "command": "rm \x1b[2Jx"}, "not_safe")
	for want, filter := range map[int][]string{21: nil, 1: {"--node", "db"}, 11: {"--outcome", "denied,intent", "--since", "1h"}, 0: {"--until", "2001-01-01"}} {
		if out, _ := r.cli(0, append([]string{"audit", "show", "--json"}, filter...)...); strings.Count(out, "\n") != want {
			t.Errorf("%q: want %d lines, got:\n%s", filter, want, out)
		}
	}
	out, _ := r.cli(0, "audit", "show", "--node", "db")
	wantText(t, out, `rm \x1b[2Jx`)
	out, _ = r.cli(0, "audit", "verify")
	wantText(t, out, "ok: 21 lines")
	head := strings.Fields(out)[4]

	log, err := os.ReadFile(r.Path("audit.log"))
	check(t, err)
	check(t, os.WriteFile(r.Path("audit.log"), []byte(strings.Replace(string(log), `"db"`, `"dc"`, 1)), 0o600))
	_, stderr := r.cli(1, "audit", "verify", "--log", r.Path("audit.log"))
	wantText(t, stderr, "audit.log")
	check(t, os.WriteFile(r.Path("audit.log"), nil, 0o600))
	r.cli(1, "audit", "verify", "--head", head)
	r.cli(2, "audit", "show", "--log", r.Path("misspelt.log"))
	r.cli(2, "audit", "verify", "--log", r.Path("misspelt.log"))
	_, stderr = install(t, "").cli(1, "audit", "verify")
	wantText(t, stderr, "missing or empty")
}

func TestAClientCannotPoseAsAnOperatorInTheAuditTable(t *testing.T) {
	r := install(t, "")
	check(t, store.NewAudit(r.Path("audit.log"), store.DefaultRotateBytes).Write(store.Entry{Outcome: "executed", Route: "form", ApprovedBy: "root", Command: "ls"}))
	if out, _ := r.cli(0, "audit", "show"); strings.Contains(out, "root") || !strings.Contains(out, "  form  ") {
		t.Errorf("got:\n%s", out)
	}
}
