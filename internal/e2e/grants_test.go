//go:build unix

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"xops/sshx/sshtest"
	"xops/transfer"
)

// grant types yes to a grant for an hour, and returns its ID.
func (r *rig) grant(flags ...string) string {
	r.t.Helper()
	screen, err := r.OnTerminal("yes\n", append([]string{"grants", "add", "--for", "1h"}, flags...)...)
	if errors.Is(err, errors.ErrUnsupported) {
		r.t.Skip("typing on a terminal is tested on Linux only")
	}
	if err != nil {
		r.t.Fatalf("granting %q: %v\n%s", flags, err, screen)
	}
	return regexp.MustCompile(`Grant ([0-9a-f]+)`).FindStringSubmatch(screen)[1]
}

func TestAGrantCoversItsScopeAndNoMore(t *testing.T) {
	t.Parallel()
	node, config := twoRecorders(t)
	r := start(t, "http", config+"endpoints: {a: {auth: none, packages: ['ssh:write']}}\n")
	r.Form = nil
	pete := r.withToken(r.addPerson("pete", "propose"))
	named := r.at("a", "")
	named.Form = nil
	never := []Args{
		runOn("web", "cat /etc/shadow"),
		runOn("web", "sudo cat /etc/shadow"),
		runOn("web", "cat /etc/sha'do'w > /tmp/x"),
		runOn("web", "touch x; env"),
		{"nodeID": "web", "command": "touch x", "reveal": true},
		runOn("web", "sh -c 'printenv > x'"),
		{"nodeIDs": []string{"web", "db"}, "command": "touch x"},
	}
	for _, c := range []struct{ allow, covered, outside string }{
		{"touch *", "touch x", "touch x; id"},
		{"systemctl stop app-*", "systemctl stop app-1", "systemctl stop sshd"},
		{"moderate", "touch a b", "systemctl stop nginx"},
	} {
		id := r.grant("--endpoint", "default", "--nodes", "web", "--allow", c.allow)
		sent := len(node.Commands())
		r.call("ssh_run", runOn("web", c.covered), nil)
		if lines := r.linesWith("intent"); lines[len(lines)-1].Route != "grant" || lines[len(lines)-1].ApprovalID != id {
			t.Errorf("%s: got the line %+v, want it to name grant %s", c.allow, lines[len(lines)-1], id)
		}
		for _, args := range append(never, runOn("web", c.outside), runOn("db", c.covered)) {
			r.pending("ssh_run", args)
		}
		r.refuses("ssh_run", runOn("web", "rm -rf /"), "blocked")
		r.refuses("ssh_query", runOn("web", c.covered), "not_safe")
		pete.pending("ssh_run", runOn("web", c.covered))
		named.pending("ssh_run", runOn("web", c.covered))
		r.cli(0, "grants", "revoke", id)
		r.pending("ssh_run", runOn("web", c.covered))
		if got := node.Commands()[sent:]; len(got) != 1 {
			t.Errorf("%s: the node was sent %q, want one command", c.allow, got)
		}
	}
	if screen, err := r.OnTerminal("no\n", "grants", "add", "--person", "pete", "--nodes", "db", "--for", "1h", "--allow", "moderate"); err == nil {
		t.Errorf("a grant was made without a yes:\n%s", screen)
	}
	r.grant("--person", "Pete", "--nodes", "tag:data", "--allow", "moderate")
	pete.call("ssh_run", runOn("db", "touch x"), nil)
	r.pending("ssh_run", runOn("db", "touch x"))
}

var alsoFor30Minutes = Args{"action": "accept", "content": Args{"approved": true, "alsoFor30Minutes": true}}

func TestAFormOffersAGrantForJustThat(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t).As("trusted")
	sshtest.Need(t, "curl")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "up") }))
	defer web.Close()
	nodes := "nodes:\n" + h.YAML("web") + h.YAML("db")
	r := start(t, "stdio", nodes)
	r.Form = nil
	secret := plantLinkToEnv(t, h)
	file := plantOn(t, h, "app.log", "line\n")
	asRoot := func(command string) Args { return Args{"nodeID": "web", "command": command, "sudo": true} }

	for _, args := range []Args{runOn("web", "touch a; touch b"), asRoot("cat /etc/shadow"), {"nodeID": "web", "command": "id", "reveal": true}} {
		schema, answer := r.showForm(args)
		if strings.Contains(schema, "30 minutes") {
			t.Errorf("%v is offered for a time: %s", args, schema)
		}
		check(t, answer(alsoFor30Minutes))
	}
	if grants, _ := r.cli(0, "grants", "list", "--json"); grants != "[]\n" {
		t.Fatalf("a box that was not offered gave %s", grants)
	}
	for _, args := range []Args{asRoot("id"), runOn("web", "curl -s "+web.URL), runOn("web", "touch a")} {
		schema, answer := r.showForm(args)
		wantText(t, schema, "also for 30 minutes")
		check(t, answer(alsoFor30Minutes))
		r.call("ssh_run", args, nil)
	}

	wantText(t, r.command("ssh_query", asRoot("id -u; cat app.log")).Output, "0\nline\n")
	wantText(t, r.command("ssh_query", runOn("web", "curl -s "+web.URL+"/other")).Output, "up")
	r.call("read_file", Args{"nodeID": "web", "path": file, "sudo": true}, nil)
	r.call("inspect", Args{"nodeID": "web", "kind": "facts", "sudo": true}, nil)
	if refusal := r.refuses("ssh_run", asRoot("cat notes.txt"), "approval_required"); strings.Contains(refusal, secret) {
		t.Errorf("a granted read followed a link to a secret: %s", refusal)
	}
	r.pending("read_file", Args{"nodeID": "web", "path": h.Home + "/notes.txt", "sudo": true})
	r.pending("ssh_run", Args{"nodeID": "db", "command": "id", "sudo": true})
	r.pending("ssh_run", runOn("web", "curl -s "+strings.Replace(web.URL, "127.0.0.1", "localhost", 1)))
	r.pending("ssh_run", runOn("web", "touch a b"))
	r.pending("ssh_run", asRoot("touch a"))
	r.pending("ssh_run", Args{"nodeID": "web", "command": "touch a", "env": Args{"A": "b"}})
	r.pending("ssh_run", Args{"nodeID": "web", "command": "touch a", "tty": true})
	r.grant("--endpoint", "default", "--nodes", "db", "--allow", "probes")
	r.call("ssh_query", runOn("db", "curl -s "+strings.Replace(web.URL, "127.0.0.1", "localhost", 1)), nil)

	check(t, r.Configure("guardrail: {approver: operator}\n"+nodes))
	check(t, r.Reload())
	r.pending("ssh_run", asRoot("id"))
}

func TestAFreezeStopsChangesInEveryProcess(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "guardrail: {approval_threshold: dangerous}\n")
	local := (&rig{t: t, Gateway: m.Gateway}).serve("stdio")
	file := m.plant("file", []byte("x"))
	ready := m.prepare(uploadArgs(m.at("ready"), []byte("x"), false))
	moving := m.prepare(uploadArgs(m.at("moving"), []byte("x"), false))
	body, end := moving.stalled()
	wait := "echo >>" + m.at("ran") + "; until [ -e " + m.at("go") + " ] || [ ! -d " + m.dir + " ]; do sleep 0.1; done"
	fleet := m.command("ssh_run", Args{"nodeIDs": []string{"n", "twin"}, "command": wait, "concurrency": 1, "waitSeconds": 0}).JobID
	awaitCondition(t, "the first node's start", isThere(m.at("ran")))

	m.cli(0, "freeze", "--reason", "incident 7")
	for _, r := range []*rig{m.rig, local} {
		wantText(t, r.refuses("ssh_run", runOn("n", "touch "+m.at("new")), "frozen"), "incident 7")
		r.refuses("write_file", Args{"nodeID": "n", "path": file, "content": "y"}, "frozen")
		r.call("ssh_run", runOn("n", "cat "+file), nil)
		r.call("read_file", Args{"nodeID": "n", "path": file}, nil)
	}
	m.prepare(downloadArgs(file)).get().want(t, 200, "")
	ready.put([]byte("x")).want(t, 409, "frozen")
	body.Write([]byte("x"))
	body.Close()
	end()
	moving.ends(transfer.Failed, "frozen")
	m.plant("go", nil)
	wantText(t, fmt.Sprint(m.command("job_status", Args{"jobID": fleet}).Results), "frozen")
	wantFile(t, m.at("ran"), []byte("\n"))
	wantNoTemp(t, m.dir)

	m.cli(0, "freeze", "--lift")
	m.cli(0, "freeze", "--nodes", "tw*", "--reason", "one node")
	m.call("fs_touch", Args{"nodeID": "n", "path": file}, nil)
	m.refuses("fs_touch", Args{"nodeID": "twin", "path": file}, "frozen")
	m.refuses("sync", Args{"fromNodeID": "n", "fromPath": file, "nodeID": "twin", "path": m.at("copy")}, "frozen")
	m.call("sync", Args{"fromNodeID": "twin", "fromPath": file, "nodeID": "n", "path": m.at("copy")}, nil)
	wantFile(t, m.at("copy"), []byte("x"))
	records, _ := filepath.Glob(m.Path("team/freezes/*.json"))
	for _, damage := range []string{"", "garbage\n", `{"version":99,"nodes":["twin"]}` + "\n"} {
		check(t, os.WriteFile(records[0], []byte(damage), 0o600))
		wantText(t, local.refuses("fs_touch", Args{"nodeID": "n", "path": file}, "frozen"), records[0])
		m.cli(1, "freeze", "--lift")
		wantFile(t, records[0], []byte(damage))
	}
	if frozen, lifted := len(m.linesWith("frozen")), len(m.linesWith("freeze_lifted")); frozen != 2 || lifted != 1 {
		t.Errorf("got %d lines for freezes and %d for lifts, want 2 and 1", frozen, lifted)
	}
}

func TestAFreezeAsksNobodyAndSpendsNoApproval(t *testing.T) {
	t.Parallel()
	node, config := recorder(t)
	r := start(t, "stdio", config)
	r.Form = nil
	r.approve(r.pending("ssh_run", runOn("web", "touch x")))
	_, answer := r.showForm(runOn("web", "touch y"))
	r.cli(0, "freeze", "--reason", "why")
	wantText(t, answer(alsoFor30Minutes).Error(), "frozen: ")
	r.refuses("ssh_run", runOn("web", "touch x"), "frozen")
	wantRuns(t, node)
	r.cli(0, "freeze", "--lift")
	r.call("ssh_run", runOn("web", "touch x"), nil)
}

func TestChangeSetsObeyGrantsFreezesAndOwners(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	pete := m.withToken(m.addPerson("pete", "propose"))
	m.grant("--person", "pete", "--nodes", "*", "--allow", "moderate")
	apply := func(steps ...Args) Args { return Args{"nodeID": "n", "steps": steps} }
	write := Args{"action": "write", "path": m.at("file"), "content": "x"}
	run := func(command string) Args { return Args{"action": "run", "command": command} }

	var made struct{ ChangeID string }
	pete.call("apply", apply(write, run("touch "+m.at("other"))), &made)
	m.refuses("undo", Args{"changeID": made.ChangeID}, "change_not_found")
	pete.pending("apply", apply(write, run("cat "+m.at(".env"))))
	pete.pending("apply", apply(write, run("cat "+m.at("*"))))
	pete.pending("apply", apply(Args{"action": "write", "path": m.at(".env"), "content": "x"}))

	pete.pending("ssh_run", runOn("n", "touch "+m.at("other")+"; cat "+m.at("file")))
	pete.call("fs_cp", Args{"nodeID": "n", "srcPath": m.at("file"), "destPath": m.at("copy")}, nil)
	check(t, os.Mkdir(m.at("tree"), 0o755))
	pete.pending("fs_cp", Args{"nodeID": "n", "srcPath": m.at("tree"), "destPath": m.at("second")})

	wait := "echo >>" + m.at("ran") + "; until [ -e " + m.at("go") + " ] || [ ! -d " + m.dir + " ]; do sleep 0.1; done"
	var rollout struct{ JobID string }
	m.call("apply", Args{"nodeIDs": []string{"n", "twin"}, "steps": []Args{run(wait)}, "waitSeconds": 0}, &rollout)
	awaitCondition(t, "the first node's start", isThere(m.at("ran")))
	m.cli(0, "freeze", "--reason", "incident 7")
	m.plant("go", nil)
	var ended json.RawMessage
	m.call("job_status", Args{"jobID": rollout.JobID}, &ended)
	wantText(t, string(ended), "frozen", "skipped")
	wantFile(t, m.at("ran"), []byte("\n"))

	pete.refuses("undo", Args{"changeID": made.ChangeID}, "frozen")
	pete.refuses("apply", apply(write), "frozen")
	pete.call("apply", Args{"nodeID": "n", "steps": []Args{write}, "dryRun": true}, nil)
}
