//go:build unix

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

// operations gives the outcomes in the log, with a line for each op_id.
func (r *rig) operations() string {
	var order []string
	outcomes := map[string][]string{}
	for _, e := range r.audit() {
		if outcomes[e.OpID] == nil {
			order = append(order, e.OpID)
		}
		outcomes[e.OpID] = append(outcomes[e.OpID], e.Outcome)
	}
	var lines []string
	for _, id := range order {
		lines = append(lines, strings.Join(outcomes[id], " "))
	}
	return strings.Join(lines, "\n")
}

func TestAnOperationHasOneIDInTheLog(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		_, config := recorder(t)
		r, call := start(t, transport, config), Args{"nodeID": "web", "command": "deploy"}
		r.call("ssh_run", call, nil)

		r.Form = func(string) bool { return false }
		id := r.pending("ssh_run", call)
		r.Kill()
		r.serve(transport).Form = nil
		r.pending("ssh_run", call)
		r.approve(id)
		r.call("ssh_run", call, nil)

		const want = "approval_requested intent executed\n" +
			"approval_requested approval_requested approval_requested approved intent executed"
		if got := r.operations(); got != want {
			t.Errorf("logged:\n%s\nwant:\n%s", got, want)
		}
	})
}

func TestAFleetThatWasNeverRatedIsNotLoggedAsSafe(t *testing.T) {
	r := start(t, "stdio", "nodes:\n"+sshtest.Down(t).YAML("web"))
	got := r.command("ssh_query", Args{"nodeIDs": []string{"web"}, "command": "systemctl stop nginx", "sudo": true})
	if got.Status != "failed" {
		t.Errorf("got %+v, want a failure", got)
	}
	entries := r.audit()
	if len(entries) != 1 {
		t.Fatalf("got %d lines, want one", len(entries))
	}
	e := entries[0]
	if got, want := fmt.Sprint(e.Outcome, " ", e.Risk, " ", e.Decision, " ", e.Command), "error unrated deny systemctl stop nginx"; got != want {
		t.Errorf("logged %q, want %q", got, want)
	}
}

func TestCallsThatFailEarlyAreLoggedWithWhatTheyAsked(t *testing.T) {
	f := openFolder(t, sshtest.InProcess(t, sshtest.Options{}).Host)
	f.refuses("read_file", Args{"nodeID": "web", "pth": "x"}, "invalid_arguments")
	f.fails("read_file", Args{"path": "missing"}, "not_found")
	entries := f.audit()
	if len(entries) != 2 {
		t.Fatalf("got %d lines, want two", len(entries))
	}
	wantText(t, entries[0].Error, "invalid_arguments", "pth")
	wantText(t, strings.Join(entries[1].Paths, " "), f.path("missing"))
}

func TestSudoTypedInACommandIsShownAndLogged(t *testing.T) {
	_, config := recorder(t)
	r := start(t, "stdio", config)
	var shown string
	r.Form = func(form string) bool { shown = form; return true }
	r.call("ssh_run", Args{"nodeID": "web", "command": "cd / && sudo systemctl reload nginx"}, nil)
	wantText(t, shown, "Sudo: YES")
	for _, e := range r.audit() {
		if !e.Sudo {
			t.Errorf("the %s line has sudo false", e.Outcome)
		}
	}
}

func TestInspectTellsNothingOfAProtectedPathUnasked(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	f.put("vault/there", "x")
	f.link("door", "vault")
	f.Form = nil
	for _, name := range []string{"vault/there", "vault/missing", "door/missing", "door/missing/deeper", "vault/missing/../../door"} {
		f.pending("inspect", f.args(Args{"kind": "find", "path": name}))
	}
	f.fails("inspect", Args{"kind": "find", "path": "missing"}, "not_found")
	f.Form = Yes
	f.fails("inspect", Args{"kind": "find", "path": "vault/missing"}, "not_found")
}

func TestJobStatusWaitsPastTheToolTimeout(t *testing.T) {
	r, h := onRealSSH(t, "stdio", "")
	id := r.command("ssh_run", Args{"command": "touch ~/up; " + untilGo, "waitSeconds": 0}).JobID
	awaitCondition(t, "the start", isThere(h.Home+"/up"))
	check(t, r.Configure("mcp: {tool_timeout: 10ms}\nnodes:\n"+h.YAML("web")))
	check(t, r.Reload())
	time.AfterFunc(300*time.Millisecond, func() { os.WriteFile(h.Home+"/go", nil, 0o644) })
	if got := r.command("job_status", Args{"jobID": id, "waitSeconds": 60}); got.Status != "success" {
		t.Errorf("got %+v, want the job's end", got)
	}
}
