package e2e

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
	"xops/store"
)

func onEachUnixServer(t *testing.T, test func(t *testing.T, h *sshtest.Host)) {
	for name, server := range map[string]func(testing.TB) *sshtest.Host{
		"OpenSSH":  func(t testing.TB) *sshtest.Host { return sshtest.Accounts(t) },
		"BusyBox":  sshtest.BusyBox,
		"Dropbear": sshtest.Dropbear,
	} {
		t.Run(name, func(t *testing.T) { test(t, server(t)) })
	}
}

// plantKeyOn writes a new private key, and returns the lines of its body that differ from key to key.
func plantKeyOn(t *testing.T, h *sshtest.Host, name string) []string {
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	content := string(pem.EncodeToMemory(block))
	plantOn(t, h, name, content)
	lines := strings.Split(content, "\n")
	return lines[3 : len(lines)-2]
}

// plantLinkToEnv makes notes.txt a link to .env, and returns what that holds.
func plantLinkToEnv(t *testing.T, h *sshtest.Host) string {
	const content = "COLOUR=mauve-and-teal\n"
	check(t, os.Symlink(plantOn(t, h, "app/.env", content), filepath.Join(h.Home, "notes.txt")))
	return content
}

func TestProvenReadsRunUnaskedAndFreeNoSecret(t *testing.T) {
	onEachUnixServer(t, func(t *testing.T, h *sshtest.Host) {
		r := start(t, "stdio", "nodes:\n"+h.YAML("web"))
		r.Form = nil
		password := madeUpPassword()
		plantOn(t, h, "app.ini", "user = app\npassword = "+password+"\n")
		plantOn(t, h, "logs/a.log", "one\ntwo\n")
		plantOn(t, h, "logs/b.log", "three\n")
		body := plantKeyOn(t, h, "deploy")
		for _, tool := range []string{"ssh_query", "ssh_run"} {
			for command, want := range map[string]string{
				`grep -hE 'one|three' logs/*.log`:                 "one\nthree\n",
				`for f in logs/*.log; do wc -l <"$f"; done`:       "2\n1\n",
				`grep password app.ini | cut -d= -f2`:             " MASK\n",
				`grep -cF '[secret:00000000]' app.ini || echo no`: "0\nno\n",
			} {
				got := anyMask.ReplaceAllString(r.command(tool, Args{"command": command}).Output, "MASK")
				if got != want {
					t.Errorf("%s %s: got %q, want %q", tool, command, got, want)
				}
			}
		}
		tail := r.command("ssh_query", Args{"command": "tail -n 4 deploy"}).Output
		wantText(t, tail, "[secret:")
		for _, line := range body {
			wantNoPartOf(t, line, tail)
		}
		for _, command := range []string{"rev app.ini", "base64 app.ini", "cat app.ini | base64"} {
			wantText(t, r.refuses("ssh_query", Args{"nodeID": "web", "command": command}, "not_safe"), "secret")
		}
		if got := r.audit()[0].Effect; got != "read" {
			t.Errorf("the log has the effect %q, want read", got)
		}
	})
}

func TestInspectFreesNoLineOfAKey(t *testing.T) {
	r, h := inOwnHome(t)
	for _, line := range plantKeyOn(t, h, "deploy") {
		pattern := "^" + strings.ReplaceAll(line[:6], "+", `\+`)
		args := Args{"kind": "search", "path": filepath.Join(h.Home, "deploy"), "pattern": pattern}
		wantNoPartOf(t, line, r.command("inspect", args).Output)
	}
}

func TestAFailedCheckAsksAsTheSameOperation(t *testing.T) {
	onEachUnixServer(t, func(t *testing.T, h *sshtest.Host) {
		r := start(t, "stdio", "nodes:\n"+h.YAML("web"))
		content := plantLinkToEnv(t, h)
		args := Args{"nodeID": "web", "command": "cat notes.txt"}
		wantOneOperation := func(from int, want ...string) {
			t.Helper()
			entries := r.audit()[from:]
			var outcomes []string
			for _, e := range entries {
				outcomes = append(outcomes, e.Outcome)
				if e.OpID != entries[0].OpID {
					t.Errorf("the line %s has the ID %s, want %s", e.Outcome, e.OpID, entries[0].OpID)
				}
			}
			if !slices.Equal(outcomes, want) {
				t.Errorf("logged %q, want %q", outcomes, want)
			}
		}

		refusal := r.refuses("ssh_query", args, "not_safe")
		wantText(t, refusal, ".env")
		wantNoPartOf(t, content, refusal)
		wantOneOperation(0, "intent", "error", "denied")

		forms := r.keepForms()
		wantText(t, r.command("ssh_run", args).Output, content)
		wantText(t, strings.Join(*forms, ""), "Effect: reads a secret path", ".env")
		wantOneOperation(3, "intent", "error", "approval_requested", "intent", "executed")

		r.Form = nil
		wantText(t, r.approve(r.pending("ssh_run", args)), "Effect: reads a secret path", ".env")
		wantText(t, r.command("ssh_run", args).Output, content)
		wantOneOperation(8, "intent", "error", "approval_requested", "approved", "intent", "executed")
	})
}

func TestAGlobMeetsNoOptionAndNoSecret(t *testing.T) {
	onEachUnixServer(t, func(t *testing.T, h *sshtest.Host) {
		r := start(t, "stdio", "nodes:\n"+h.YAML("web"))
		r.Form = nil
		plantOn(t, h, "odd/-oout", "")
		plantOn(t, h, "odd/data", "b\na\n")
		r.pending("ssh_run", Args{"nodeID": "web", "command": "sort *", "cwd": filepath.Join(h.Home, "odd")})
		if isThere(filepath.Join(h.Home, "odd/out"))() {
			t.Error("a file's name acted as an option")
		}
		plantOn(t, h, "conf/a", "plain\n")
		plantOn(t, h, "conf/id_rsa", "mauve-and-teal\n")
		refusal := r.refuses("ssh_query", Args{"nodeID": "web", "command": "cat conf/*"}, "not_safe")
		wantNoPartOf(t, "mauve-and-teal", refusal)
	})
}

func TestAFailedCheckFailsItsNodeInAFleetAndInAJob(t *testing.T) {
	linked, plain := sshtest.Accounts(t), sshtest.Accounts(t)
	r := start(t, "stdio", "nodes:\n"+linked.YAML("web")+plain.YAML("db"))
	r.Form = nil
	content := plantLinkToEnv(t, linked)
	plantOn(t, plain, "notes.txt", "harmless\n")
	wantWithheld := func(got commandResult) {
		t.Helper()
		wantText(t, got.Status+" "+got.Error, "failed not_safe:", "for this node alone")
		wantNoPartOf(t, content, got.Output)
		if got.ExitCode != nil {
			t.Errorf("got the exit code %d, want none", *got.ExitCode)
		}
	}

	fleet := r.command("ssh_run", Args{"nodeIDs": []string{"web", "db"}, "command": "cat notes.txt"})
	wantWithheld(fleet.Results[0])
	wantText(t, fleet.Results[1].Output, "harmless")

	command := "while [ ! -e go ]; do sleep 0.05; done; cat notes.txt; sleep 60"
	job := r.command("ssh_run", Args{"command": command, "waitSeconds": 0, "timeoutSeconds": 30})
	sayGo(t, linked)
	wantWithheld(r.command("job_status", Args{"jobID": job.JobID}))
}

func TestTheKeysDecideWhatRunsUnasked(t *testing.T) {
	h := sshtest.Accounts(t).As("trusted")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "up") }))
	defer web.Close()
	sshtest.Need(t, "curl")
	file := plantOn(t, h, "app.log", "line\n")
	calls := map[string]Args{
		"read":    {"command": "grep 'l.ne' app.log"},
		"sudo":    {"command": "cat " + file, "sudo": true},
		"typed":   {"command": "sudo cat " + file},
		"probe":   {"command": "curl -s " + web.URL},
		"secret":  {"command": "env"},
		"change":  {"command": "touch made"},
		"inspect": {"kind": "search", "path": file, "pattern": "line", "sudo": true},
	}
	for rules, unasked := range map[string]string{
		"{}":                  "read",
		"{proven_reads: ask}": "",
		"{root_reads: allow, probe_targets: [127.0.0.1]}": "read sudo typed probe inspect",
		"{approval_threshold: dangerous}":                 "read",
	} {
		r := start(t, "stdio", "guardrail: "+rules+"\nnodes:\n"+h.YAML("web"))
		r.Form = nil
		for name, args := range calls {
			tool := "xops_ssh_query"
			if name == "inspect" {
				tool = "xops_inspect"
			}
			args["nodeID"] = "web"
			var got commandResult
			err := r.Call(t.Context(), tool, args, &got)
			want := slices.Contains(strings.Fields(unasked), name) || name == "inspect" && strings.Contains(rules, "dangerous")
			if (got.Status == "success") != want {
				t.Errorf("%s under %s: got %+v and %v, want it to run: %t", name, rules, got, err, want)
			}
		}
	}
}

func TestFormsSayTheEffect(t *testing.T) {
	node := sshtest.InProcess(t, sshtest.Options{})
	const sh = "execution: {interpreter: sh, launch_dialect: posix}"
	r := start(t, "stdio", "nodes:\n"+node.YAML("a", sh)+node.YAML("b", sh))
	var form string
	r.Form = func(message string) bool {
		form = message
		return false
	}
	for _, c := range []struct {
		args Args
		want []string
	}{
		{Args{"nodeIDs": []string{"a", "b"}, "command": "systemctl restart nginx", "sudo": true, "reason": "it hangs"},
			[]string{"Effect: restarts nginx, as root, on 2 nodes\n", "reason, in its own words:\n  | it hangs\n"}},
		{Args{"nodeID": "a", "command": "sudo id"}, []string{"Effect: reads as root"}},
		{Args{"nodeID": "a", "command": "curl -I http://example.com/"}, []string{"Effect: asks example.com a question"}},
		{Args{"nodeID": "a", "command": "cat /etc/shadow"}, []string{"Effect: reads a secret path"}},
		{Args{"nodeID": "a", "command": "uptime\npsql -c 'select 1'\n"},
			[]string{"Effect: runs psql, which XOps cannot judge\n", "  | uptime\n  | psql -c", "not a proven read:\n  | psql"}},
	} {
		id := r.pending("ssh_run", c.args)
		wantText(t, form, c.want...)
		wantText(t, strings.ReplaceAll(r.approve(id), "\r", ""), c.want...)
	}
	refusal := r.refuses("ssh_query", Args{"nodeID": "a", "command": "uptime; find . -execdir ls {} +"}, "not_safe")
	wantText(t, refusal, "the unproven part is `find", "in its place, use -exec")
	r.refuses("ssh_run", Args{"nodeID": "a", "command": "id", "reason": strings.Repeat("x", 501)}, "invalid_arguments")
	if got := node.Commands(); len(got) != 0 {
		t.Errorf("the node got %q, want nothing", got)
	}
}

func TestPolicyCheckGivesTheEffect(t *testing.T) {
	r := install(t, "nodes: {}\n")
	cmd := r.Command("policy", "check", "--jsonl")
	cmd.Stdin = strings.NewReader(`{"command":"du -sh /var/log/*"}` + "\n" + `{"command":"sudo id"}` + "\n" +
		`{"command":"env"}` + "\n" + `{"command":"touch x"}`)
	out, err := cmd.Output()
	check(t, err)
	var got []string
	for line := range strings.Lines(string(out)) {
		var verdict struct {
			Effect, Decision string
			CheckedOnNode    bool
		}
		check(t, json.Unmarshal([]byte(line), &verdict))
		got = append(got, fmt.Sprint(verdict))
	}
	want := []string{"{read allow true}", "{root_read ask false}", "{secret ask false}", "{change ask false}"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAWarmReadWithGlobsTakesOneRoundTrip(t *testing.T) {
	const roundTrip = 400 * time.Millisecond
	h := sshtest.Accounts(t)
	plantOn(t, h, "logs/a.log", "one\n")
	r := start(t, "stdio", "nodes:\n"+sshtest.Via(t, h, roundTrip, 0).YAML("web"))
	best := time.Hour
	// The first call logs in, and a later one may find no spare session yet or a stalled machine.
	for try := 0; try < 20 && best >= 2*roundTrip; try++ {
		began := time.Now()
		wantText(t, r.command("ssh_query", Args{"command": "grep -h 'o.e' logs/*.log"}).Output, "one")
		best = min(best, time.Since(began))
	}
	t.Logf("%.2f round trips", best.Seconds()/roundTrip.Seconds())
	if best >= 2*roundTrip {
		t.Errorf("it took %v at best, want less than two round trips of %v", best, roundTrip)
	}
}

func TestAReadEndpointTakesProvenReadsAndNothingElse(t *testing.T) {
	h := sshtest.Accounts(t)
	plantOn(t, h, "a.log", "one\n")
	plantLinkToEnv(t, h)
	r := install(t, "guardrail: {enabled: false, allowed_commands: [touch made]}\nnodes:\n"+h.YAML("web")+
		"endpoints:\n  observe: {packages: [ssh], token_env: OBSERVE_TOKEN}\n")
	r.Env = []string{"OBSERVE_TOKEN=" + observeToken}
	observe := r.serve("http").at("observe", observeToken)
	wantText(t, observe.command("ssh_query", Args{"command": "grep 'o.e' *.log"}).Output, "one")
	for _, args := range []Args{
		{"command": "touch made"},
		{"command": "touch made | wc -l"},
		{"command": "cat app/.env"},
		{"command": "cat notes.txt"},
		{"command": "id", "sudo": true},
		{"command": "id", "env": Args{"A": "b"}},
	} {
		args["nodeID"] = "web"
		observe.refuses("ssh_query", args, "not_safe")
	}
	observe.pending("inspect", Args{"nodeID": "web", "kind": "facts", "reveal": true})
	if isThere(filepath.Join(h.Home, "made"))() {
		t.Error("a read endpoint changed the node")
	}
}

func TestAProvenReadHasTheLimitsOfARead(t *testing.T) {
	h := sshtest.Accounts(t)
	plantOn(t, h, "a.log", "one\n")
	r := start(t, "stdio", "nodes:\n"+h.YAML("web")+silentNode(t).YAML("silent"))
	fleet := r.command("ssh_run", Args{"nodeIDs": []string{"web", "silent"}, "command": "grep 'o.e' *.log"})
	if got := fleet.Results[0].Status + " " + fleet.Results[1].Status; got != "queued success" {
		t.Errorf("got %q, want the silent node queued beside the answer", got)
	}

	if got := r.command("ssh_run", Args{"command": "tail -f 'a.log'", "waitSeconds": 1}); got.Output == "" {
		awaitCondition(t, "the read to start", func() bool { return r.command("job_status", Args{"jobID": got.JobID}).Output != "" })
	}
	check(t, r.Stop())
	stopped := slices.ContainsFunc(r.audit(), func(e store.Entry) bool {
		return e.Command == "tail -f 'a.log'" && strings.HasPrefix(e.Error, "service_stopping")
	})
	if !stopped {
		t.Error("the read was not stopped at shutdown")
	}
}

func TestARootReadAsksWhereSudoersNamesItsCommands(t *testing.T) {
	h := sshtest.Accounts(t).As("named")
	r := start(t, "stdio", "guardrail: {root_reads: allow}\nnodes:\n"+h.YAML("web"))
	forms := r.keepForms()
	got := r.command("ssh_run", Args{"command": "cat " + plantOn(t, h, "a.log", "one\n"), "sudo": true})
	wantText(t, got.Output, "one")
	wantText(t, strings.Join(*forms, ""), "sudo did not start the script")
}

func TestReadsAreCheckedOnAccountsWithOtherShells(t *testing.T) {
	shells := []string{"zsh", "fish", "tcsh"}
	h := sshtest.Accounts(t, shells...)
	plantOn(t, h, "a.log", "one\n")
	plantLinkToEnv(t, h)
	for _, shell := range shells {
		r := start(t, "stdio", "nodes:\n"+h.As(shell).YAML("web"))
		if got := r.command("ssh_query", Args{"command": "grep 'o.e' *.log"}).Output; got != "one\n" {
			t.Errorf("%s: got %q, want the line", shell, got)
		}
		r.refuses("ssh_query", Args{"nodeID": "web", "command": "cat notes.txt"}, "not_safe")
	}
}

func TestTheListOfToolsStaysSmall(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		r := start(t, transport, "nodes: {}\n")
		var list json.RawMessage
		check(t, r.Request(t.Context(), "tools/list", Args{}, &list))
		t.Logf("%d bytes", len(list))
		if len(list) > 22_000 {
			t.Errorf("tools/list has %d bytes, want at most 22,000", len(list))
		}
	})
}
