//go:build unix

package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
	"xops/store"
	"xops/transfer"
)

// addPerson returns the token that `xops people add` prints.
func (r *rig) addPerson(name, role string, flags ...string) string {
	r.t.Helper()
	stdout, _ := r.cli(0, append([]string{"people", "add", name, "--role", role}, flags...)...)
	return strings.TrimSuffix(stdout, "\n")
}

// withToken is the rig as a client of /mcp sees it, which approves every form.
func (r *rig) withToken(token string) *rig {
	return &rig{r.t, r.Gateway, &Server{URL: r.URL, Client: HTTPClient(r.URL+"/mcp", token).Answering(Yes)}}
}

func (r *rig) wantHTTPStatus(status string) {
	r.t.Helper()
	if _, err := r.Tools(r.t.Context()); err == nil || !strings.HasPrefix(err.Error(), "HTTP "+status) {
		r.t.Errorf("got %v, want HTTP %s", err, status)
	}
}

// linesWith returns the audit lines that have this outcome.
func (r *rig) linesWith(outcome string) []store.Entry {
	r.t.Helper()
	return slices.DeleteFunc(r.audit(), func(e store.Entry) bool { return e.Outcome != outcome })
}

// twoRecorders has the nodes web and db, which are one server that runs nothing.
func twoRecorders(t *testing.T) (*sshtest.Server, string) {
	node, config := recorder(t)
	return node, config + node.YAML("db", "tags: [data]")
}

func runOn(node, command string) Args { return Args{"nodeID": node, "command": command} }

type waited struct{ State, By, Reason, Link string }

func (r *rig) awaitApproval(id string, seconds int) (got waited) {
	r.t.Helper()
	r.call("approval_wait", Args{"id": id, "waitSeconds": seconds}, &got)
	return got
}

func TestEachRoleOpensWhatItShould(t *testing.T) {
	t.Parallel()
	node, config := twoRecorders(t)
	r := start(t, "http", config+"console: {public_url: 'https://ops.example.com'}\n")
	stdout, stderr := r.cli(0, "people", "add", "olga", "--role", "operate", "--nodes", "web")
	token := strings.TrimSuffix(stdout, "\n")
	wantText(t, stderr, "claude mcp add", "codex mcp add", "gemini mcp add")
	olga := r.withToken(token)
	pete := r.withToken(r.addPerson("pete", "propose"))
	rita := r.withToken(r.addPerson("rita", "read"))

	olga.call("ssh_run", runOn("web", "touch olga"), nil)
	olga.refuses("ssh_run", runOn("db", "touch olga"), "node_not_found")
	if tools := rita.tools(); strings.Contains(tools, "ssh_run") || !strings.Contains(tools, "approval_wait") {
		t.Errorf("a reader has %s, want the read side", tools)
	}
	r.withToken(r.addPerson("pete", "approve")).wantHTTPStatus("401")

	id := pete.pending("ssh_run", runOn("db", "touch pete"))
	wantText(t, pete.refuses("ssh_run", runOn("db", "touch pete"), "approval_required"),
		"https://ops.example.com/requests/"+id, "xops_approval_wait", "another person")
	olga.refuses("approval_wait", Args{"id": id}, "approval_not_found")
	r.refuses("approval_wait", Args{"id": id}, "approval_not_found")
	if got := pete.awaitApproval(id, 0); got.State != "pending" {
		t.Errorf("got %+v, want pending", got)
	}
	r.Env = []string{"SUDO_USER=Pete"}
	_, stderr = r.cli(1, "approvals", "approve", id)
	wantText(t, stderr, "not_permitted")
	r.Env = nil
	wantText(t, r.approve(id), "Person: pete")
	if got := pete.awaitApproval(id, 30); got.State != "approved" {
		t.Errorf("got %+v, want approved", got)
	}
	pete.call("ssh_run", runOn("db", "touch pete"), nil)
	r.call("ssh_run", runOn("db", "touch nobody"), nil)

	if got := len(node.Commands()); got != 3 {
		t.Errorf("the node was sent %q, want three commands", node.Commands())
	}
	for _, e := range r.audit() {
		if want := strings.TrimSuffix(strings.TrimPrefix(e.Command, "touch "), "nobody"); e.Command != "" && e.Person != want {
			t.Errorf("the line %s of %q names %q, want %q", e.Outcome, e.Command, e.Person, want)
		}
	}
	check(t, filepath.WalkDir(r.Path(""), func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), token[len(token)-32:]) {
			t.Errorf("%s holds a token", path)
		}
		return err
	}))
}

func TestPeopleCommandsRefuseBadInput(t *testing.T) {
	t.Parallel()
	_, config := recorder(t)
	r := install(t, config)
	for _, args := range [][]string{
		{"people", "add", "a b", "--role", "read"},
		{"people", "add", "../a", "--role", "read"},
		{"people", "add", "a"},
		{"people", "add", "a", "--role", "admin"},
		{"people", "add", "a", "--role", "read", "--nodes", ""},
		{"people", "add", "a", "--role", "read", "--nodes", "wbe"},
		{"people", "add", "a", "--role", "read", "--nodes", "!db*"},
		{"people", "add", "a", "--role", "read", "--expires", "-1d"},
		{"grants", "add", "--endpoint", "default", "--nodes", "web", "--for", "25h", "--allow", "probes"},
		{"grants", "add", "--endpoint", "default", "--for", "1h", "--allow", "probes"},
		{"grants", "add", "--endpoint", "default", "--nodes", "web", "--for", "1h", "--allow", "*"},
		{"grants", "add", "--endpoint", "none", "--nodes", "web", "--for", "1h", "--allow", "probes"},
		{"grants", "add", "--person", "nobody", "--nodes", "web", "--for", "1h", "--allow", "probes"},
		{"freeze"},
		{"freeze", "--reason", "x", "--nodes", "wbe"},
		{"freeze", "--reason", "x", "--lift"},
	} {
		r.cli(2, args...)
	}
	if _, err := os.Stat(r.Path("team")); err == nil {
		t.Error("a refused command left a record")
	}
	r.addPerson("a", "read")
	r.cli(1, "people", "add", "A", "--role", "operate")
	r.cli(1, "people", "revoke", "b")
	var listed []struct{ Name, Role string }
	stdout, _ := r.cli(0, "people", "list", "--json")
	check(t, json.Unmarshal([]byte(stdout), &listed))
	if len(listed) != 1 || listed[0].Role != "read" {
		t.Errorf("got %+v, want one reader", listed)
	}
}

func TestPeopleNeedNoSharedToken(t *testing.T) {
	t.Parallel()
	_, config := recorder(t)
	for _, endpoints := range []string{"", "endpoints: {a: {auth: none, packages: [files]}}\n"} {
		r := install(t, config+endpoints)
		token := r.addPerson("olga", "operate")
		r.serve("http", "--token-file", "")
		r.withToken(token).call("ssh_run", runOn("web", "touch x"), nil)
		r.withToken(r.Token).wantHTTPStatus("401")
		check(t, r.Reload())
		r.withToken(token).call("ssh_run", runOn("web", "touch x"), nil)
	}
}

func TestRefusedTokensAreLoggedAtABoundedRate(t *testing.T) {
	t.Parallel()
	_, config := recorder(t)
	r := start(t, "http", config)
	r.withToken(r.addPerson("late", "read", "--expires", "1ms")).wantHTTPStatus("401")
	stranger := r.withToken(digest.Random(32))
	for range 100 {
		stranger.wantHTTPStatus("401")
	}
	lines := r.linesWith("token_refused")
	if len(lines) != 10 || lines[0].Person != "late" || !strings.Contains(lines[0].Error, "expired") {
		t.Errorf("got %+v, want ten lines, the first for the expired token", lines)
	}
}

func TestRevokingEndsWhatAPersonHasBegun(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "guardrail: {nodes: {twin: {approver: operator}}}\n")
	operator := m.rig
	other := operator.withToken(operator.addPerson("otto", "operate"))
	m.rig = operator.withToken(operator.addPerson("olga", "operate"))
	operator.grant("--person", "olga", "--nodes", "n", "--allow", "probes")

	wait := "until [ -e " + m.at("go") + " ] || [ ! -d " + m.dir + " ]; do sleep 0.1; done"
	job := m.command("ssh_run", Args{"nodeID": "n", "command": wait, "waitSeconds": 0}).JobID
	ready := m.prepare(uploadArgs(m.at("ready"), []byte("x"), false))
	moving := m.prepare(uploadArgs(m.at("moving"), []byte("x"), false))
	moving.stalled()
	request := m.pending("ssh_run", runOn("twin", "touch "+m.at("asked")))
	other.refuses("job_status", Args{"jobID": job}, "job_not_found")
	other.refuses("transfer_cancel", Args{"transferID": ready.Task.ID}, "transfer_not_found")
	operator.refuses("transfer_status", Args{"transferID": ready.Task.ID}, "transfer_not_found")

	ended := make(chan error, 2)
	go func() {
		ended <- m.Call(t.Context(), "xops_approval_wait", Args{"id": request, "waitSeconds": 600}, nil)
	}()
	go func() {
		ended <- m.Call(t.Context(), "xops_ssh_run", Args{"nodeID": "n", "command": "touch " + m.at("up") + "; " + wait, "waitSeconds": 600}, nil)
	}()
	awaitCondition(t, "the open call's start", isThere(m.at("up")))
	stdout, _ := operator.cli(0, "people", "revoke", "olga")
	wantText(t, stdout, "requests 1, grants 1", job)
	m.wantHTTPStatus("401")
	for range 2 {
		select {
		case err := <-ended:
			if err == nil || !strings.Contains(err.Error(), "authentication_required") {
				t.Errorf("an open call ended with %v, want authentication_required", err)
			}
		case <-time.After(patience):
			t.Fatal("an open call outlived its token")
		}
	}
	ready.ends(transfer.Cancelled)
	moving.ends(transfer.Cancelled)
	wantNoTemp(t, m.dir)
	m.plant("go", nil)

	again := operator.withToken(operator.addPerson("olga", "operate"))
	again.refuses("approval_wait", Args{"id": request}, "approval_not_found")
	m.wantHTTPStatus("401")
	if got := len(operator.linesWith("person_revoked")) + len(operator.linesWith("grant_revoked")); got != 2 {
		t.Errorf("got %d lines for the token and the grant, want 2", got)
	}
}

// showForm makes the first round of a call, and returns what answers its form.
func (r *rig) showForm(args Args) (schema string, answer func(Args) error) {
	r.t.Helper()
	var form struct {
		RequestState  string
		InputRequests map[string]struct {
			Params struct{ RequestedSchema json.RawMessage }
		}
	}
	params := Args{"name": "xops_ssh_run", "arguments": args}
	check(r.t, r.Answering(Yes).Request(r.t.Context(), "tools/call", params, &form))
	if form.RequestState == "" {
		r.t.Fatalf("%v got no form", args)
	}
	return string(form.InputRequests["approval"].Params.RequestedSchema), func(response Args) error {
		params["requestState"] = form.RequestState
		params["inputResponses"] = Args{"approval": response}
		var result Result
		check(r.t, r.Answering(Yes).Request(r.t.Context(), "tools/call", params, &result))
		return result.Decode(nil)
	}
}

func TestAPersonsNoIsFinal(t *testing.T) {
	t.Parallel()
	node, config := recorder(t)
	r := start(t, "stdio", config)
	r.Form = nil
	_, answer := r.showForm(runOn("web", "touch x"))
	wantText(t, answer(Args{"action": "cancel"}).Error(), "approval_required: ")
	_, answer = r.showForm(runOn("web", "touch x"))
	r.approve(r.pending("ssh_run", runOn("web", "touch x"))) // while the form is open
	wantText(t, answer(Args{"action": "accept", "content": Args{"approved": false, "alsoFor30Minutes": true}}).Error(), "declined: ")
	if requests, _ := r.cli(0, "approvals", "list", "--json"); requests != "[]\n" {
		t.Errorf("got the requests %s, want none", requests)
	}
	if grants, _ := r.cli(0, "grants", "list", "--json"); grants != "[]\n" {
		t.Errorf("got the grants %s, want none", grants)
	}
	r.pending("ssh_run", runOn("web", "touch x"))
	wantRuns(t, node)
}

func TestADenialReachesTheModelAndHoldsHoweverTheCallIsPut(t *testing.T) {
	t.Parallel()
	node, config := recorder(t)
	r := start(t, "stdio", config)
	r.Form = nil
	id := r.pending("ssh_run", Args{"nodeID": "web", "command": "touch x", "reason": "one"})
	r.cli(0, "approvals", "deny", id, "--reason", "not during the sale")
	if got := r.awaitApproval(id, 30); got.State != "denied" || got.Reason != "not during the sale" {
		t.Errorf("got %+v, want the denial and its reason", got)
	}
	r.Form = Yes
	r.grant("--endpoint", "default", "--nodes", "web", "--allow", "moderate")
	for _, args := range []Args{
		{"nodeID": "web", "command": "touch x", "reason": "two"},
		{"nodeID": "web", "command": "touch  x", "waitSeconds": 7},
		{"nodeIDs": []string{"web"}, "command": "touch x"},
	} {
		wantText(t, r.refuses("ssh_run", args, "approval_required"), "not during the sale")
	}
	wantRuns(t, node)
}

func TestALargeRequestGoesToAnOperator(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "")
	r.Form = nil
	args := Args{"nodeID": "web", "path": h.Home + "/large", "content": strings.Repeat("a line of text\n", 10_000) + "the end\n"}
	id := r.pending("write_file", args)
	wantText(t, r.approve(id), "the end")
	r.call("write_file", args, nil)
	wantFile(t, h.Home+"/large", []byte(args["content"].(string)))
	if kept, _ := filepath.Glob(r.Path("approvals/kept/????????*")); kept != nil {
		t.Errorf("%s outlived its request", kept)
	}
}

// Two gateways that differ only in their keys must not log one binding.
func TestABindingCannotBeMadeWithoutTheKey(t *testing.T) {
	t.Parallel()
	_, config := recorder(t)
	r := install(t, config)
	var bindings []string
	for range 2 {
		r.serve("stdio").call("ssh_run", runOn("web", "mysql -p"+"guessable1 -e flush"), nil)
		check(t, r.Stop())
		check(t, os.Remove(r.Path("mask.key")))
		bindings = append(bindings, r.linesWith("intent")[len(bindings)].Binding)
	}
	if bindings[0][:8] == bindings[1][:8] || bindings[0][8:] == bindings[1][8:] {
		t.Errorf("got the bindings %q, want them to differ in both parts", bindings)
	}
}
