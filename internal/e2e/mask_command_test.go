package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

var anyMask = regexp.MustCompile(`\[secret:[0-9a-f]{8}\]`)

// madeUpPassword is new each time, so that nothing like a credential is committed.
func madeUpPassword() string { return "Zq7" + strings.ToLower(rand.Text()[:13]) }

// plantOn writes a file into the node's home, and returns its path.
func plantOn(t *testing.T, h *sshtest.Host, name, content string) string {
	t.Helper()
	path := filepath.Join(h.Home, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// wantNoPartOf fails if got holds any 8 bytes in a row of the secret.
func wantNoPartOf(t *testing.T, secret, got string) {
	t.Helper()
	for i := 0; i+8 <= len(secret); i++ {
		if strings.Contains(got, secret[i:i+8]) {
			t.Errorf("%q of a secret shows in:\n%.2000s", secret[i:i+8], got)
			return
		}
	}
}

// keptText is all that the gateway has written: its log, its records and its stderr.
func (r *rig) keptText() string {
	r.t.Helper()
	kept := r.Log()
	check(r.t, filepath.WalkDir(r.Path(""), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		kept += string(content)
		return err
	}))
	return kept
}

// keepForms has the client approve every form, and returns those it has been shown.
func (r *rig) keepForms() *[]string {
	forms := new([]string)
	r.Form = func(message string) bool {
		*forms = append(*forms, message)
		return true
	}
	return forms
}

type maskedResult struct {
	commandResult
	Masked int
}

func (r *rig) maskedRun(tool string, args Args) (result maskedResult) {
	r.t.Helper()
	args["nodeID"] = "web"
	r.call(tool, args, &result)
	return result
}

func TestTheOutputOfCommandsIsMasked(t *testing.T) {
	r, h := inOwnHome(t)
	password := madeUpPassword()
	plantOn(t, h, "app.ini", "user = app\npassword = "+password+"\n")
	log := plantOn(t, h, "logs/app.log", "GET /v1 Authorization: Bearer "+password+"\n")
	for name, command := range map[string]string{
		"a file":                  "cat app.ini",
		"a colour code inside":    "grep --color=always q7 app.ini; true >x",
		"a token in a log":        "tail -n 5 logs/app.log",
		"a token in ps":           "sh -c 'ps -o args= -p $$; true' sh --token=$(sed -n 's/password = //p' app.ini)",
		"an error":                "cat app.ini >&2; exit 3",
		"an unfinished last line": `printf %s "$(cat app.ini)" | tee x`,
	} {
		got := r.maskedRun("ssh_run", Args{"command": command})
		wantNoPartOf(t, password, got.Output)
		if got.Masked != 1 || !anyMask.MatchString(got.Output) {
			t.Errorf("%s: got masked %d and %q, want one mask", name, got.Masked, got.Output)
		}
	}
	found := r.maskedRun("inspect", Args{"kind": "search", "path": log, "pattern": "GET"})
	wantNoPartOf(t, password, found.Output)
	wantText(t, found.Output, "GET /v1", "[secret:")
	wantNoPartOf(t, password, r.keptText())
}

func TestPagesOfAJobAddUpToTheMaskedWhole(t *testing.T) {
	r, h := inOwnHome(t)
	password := madeUpPassword()
	plantOn(t, h, "app.ini", strings.Repeat("password = "+password+"\n", 3000))
	first := r.command("ssh_query", Args{"command": "cat app.ini"})
	wantNoPartOf(t, password, first.Output)
	want := strings.Repeat("password = "+anyMask.FindString(first.Output)+"\n", 3000)

	for _, offset := range []int{0, 15} {
		var got string
		for next := offset; next < len(want); {
			page := r.command("job_status", Args{"jobID": first.JobID, "offset": next})
			if page.Output == "" {
				break
			}
			got += page.Output
			next = page.NextOffset
		}
		if got != want[offset:] {
			t.Errorf("the pages from %d have %d bytes, want the %d of the masked text", offset, len(got), len(want)-offset)
		}
	}
}

func TestAPollShowsNoStartOfASecret(t *testing.T) {
	r, h := inOwnHome(t)
	password := madeUpPassword()
	plantOn(t, h, "start", "ready\npassword = "+password[:10])
	plantOn(t, h, "rest", password[10:]+"\n")
	job := r.command("ssh_run", Args{"command": "cat start; " + untilGo + "; cat rest", "waitSeconds": 0})
	poll := Args{"jobID": job.JobID, "offset": 0, "waitSeconds": 0}
	awaitCondition(t, "the first line", func() bool { return strings.Contains(r.command("job_status", poll).Output, "ready") })
	wantNoPartOf(t, password, r.command("job_status", poll).Output)
	sayGo(t, h)
	got := r.command("job_status", Args{"jobID": job.JobID}).Output
	if got := anyMask.ReplaceAllString(got, "MASK"); got != "ready\npassword = MASK\n" {
		t.Errorf("got %q, want one mask for the whole value", got)
	}
}

func TestAFleetGroupsMaskedOutput(t *testing.T) {
	h := sshtest.Accounts(t)
	r := start(t, "stdio", "nodes:\n"+h.YAML("a")+h.YAML("b"))
	password := madeUpPassword()
	plantOn(t, h, "app.ini", "password = "+password+"\n")
	got := r.command("ssh_query", Args{"nodeIDs": []string{"a", "b"}, "command": "cat app.ini"})
	if len(got.Results) != 1 || !anyMask.MatchString(got.Results[0].Output) {
		t.Errorf("got %+v, want one group with a mask", got.Results)
	}
}

func TestWhatAStartUpFileSaysIsMaskedInErrors(t *testing.T) {
	r, h := inOwnHome(t)
	password := madeUpPassword()
	plantOn(t, h, ".bash_profile", "echo password="+password+"; exit 1\n")
	args := Args{"nodeIDs": []string{"web"}, "command": "id", "execution": Args{"interpreter": "bash", "login": true}}
	got := r.command("ssh_run", args).Results[0].Error
	wantText(t, got, "[secret:")
	wantNoPartOf(t, password, got+r.keptText())
}

func TestRevealAlwaysNeedsAnApprovalThatSaysSo(t *testing.T) {
	h := sshtest.Accounts(t)
	password := madeUpPassword()
	path := plantOn(t, h, "app.ini", "password = "+password+"\n")
	for _, rules := range []string{
		"{approval_threshold: dangerous, no_elicit_fallback: allow, allowed_commands: [cat app.ini]}",
		"{enabled: false}",
	} {
		r := start(t, "stdio", "guardrail: "+rules+"\nnodes:\n"+h.YAML("web"))
		for tool, args := range map[string]Args{
			"ssh_run": {"nodeID": "web", "command": "cat app.ini", "reveal": true},
			"inspect": {"nodeID": "web", "kind": "search", "path": path, "pattern": "pass", "reveal": true},
		} {
			forms := r.keepForms()
			wantText(t, r.command(tool, args).Output, password)
			wantText(t, strings.Join(*forms, ""), "Reveals secrets", "the output is not masked")
			r.Form = nil
			r.pending(tool, args)
		}
		refusal := r.refuses("ssh_query", Args{"nodeID": "web", "command": "cat app.ini", "reveal": true}, "not_safe")
		wantText(t, refusal, "reveal", "need approval")
	}
}

func TestEnvUsesASecretThatTheCallerNeverSees(t *testing.T) {
	for name, server := range map[string]func(testing.TB) *sshtest.Host{
		"OpenSSH":  func(t testing.TB) *sshtest.Host { return sshtest.Accounts(t).As("trusted") },
		"BusyBox":  sshtest.BusyBox,
		"Dropbear": sshtest.Dropbear,
	} {
		t.Run(name, func(t *testing.T) {
			h := server(t)
			sudo := name == "OpenSSH"
			r := start(t, "stdio", "guardrail: {approval_threshold: dangerous}\nnodes:\n"+h.YAML("web"))
			password, literal := madeUpPassword(), madeUpPassword()
			plantOn(t, h, "app.ini", "password = "+password+"\n")
			masked := anyMask.FindString(r.command("ssh_query", Args{"command": "cat app.ini"}).Output)

			forms := r.keepForms()
			args := Args{
				"command": `printf '%s\n' "$URL" "$OWN" >used; cat /proc/[0-9]*/cmdline >argv 2>&-; echo "got $URL"; cat`,
				"env":     Args{"URL": "x/" + masked + "/y", "OWN": literal},
				"stdin":   "the input\n",
				"sudo":    sudo,
			}
			got := r.command("ssh_run", args)
			if want := "got x/" + masked + "/y\nthe input\n"; got.Output != want {
				t.Errorf("got the output %q, want %q", got.Output, want)
			}
			used, err := os.ReadFile(filepath.Join(h.Home, "used"))
			check(t, err)
			wantText(t, string(used), "x/"+password+"/y\n"+literal+"\n")
			form := strings.Join(*forms, "")
			wantText(t, form, "URL: the secret "+masked+", from the ", "app.ini", "OWN: 16 bytes", literal)
			wantNoPartOf(t, literal, r.keptText()) // the approver must see it, and the log must not keep it

			r.Form = nil
			r.pending("ssh_run", args)
			argv, err := os.ReadFile(filepath.Join(h.Home, "argv"))
			check(t, err)
			wantNoPartOf(t, password, form+string(argv)+r.keptText())
			wantNoPartOf(t, literal, string(argv))
		})
	}
}

func TestAMaskIsUsedOnlyThroughEnvAndWhereItWasSeen(t *testing.T) {
	h := sshtest.Accounts(t)
	r := start(t, "stdio", "nodes:\n"+h.YAML("web")+h.YAML("db"))
	plantOn(t, h, "app.ini", "password = "+madeUpPassword()+"\n")
	masked := anyMask.FindString(r.command("ssh_query", Args{"command": "cat app.ini"}).Output)
	for _, c := range []struct {
		args       Args
		code, says string
	}{
		{Args{"nodeID": "db", "command": "id", "env": Args{"PW": masked}}, "unknown_mask", "read it there again"},
		{Args{"command": "id", "env": Args{"PW": "[secret:00000000]"}}, "unknown_mask", "read it there again"},
		{Args{"command": "echo '" + masked + "' >out"}, "invalid_command", "env"},
		{Args{"command": "tee out", "stdin": masked}, "invalid_command", "env"},
		{Args{"command": "id", "env": Args{"LD_PRELOAD": "x.so"}}, "invalid_arguments", "set it in the command"},
		{Args{"command": "id", "env": Args{"A B": "x"}}, "invalid_arguments", "letters"},
		{Args{"command": "id", "env": Args{"A": 1}}, "invalid_arguments", "object of strings"},
	} {
		if c.args["nodeID"] == nil {
			c.args["nodeID"] = "web"
		}
		wantText(t, r.refuses("ssh_run", c.args, c.code), c.says)
	}
	if isThere(filepath.Join(h.Home, "out"))() {
		t.Error("a mask was written")
	}
	r.command("ssh_run", Args{"command": `grep -c '\[secret:' app.ini`})
}

func TestEnvCannotCarryABlockedCommand(t *testing.T) {
	node := sshtest.InProcess(t, sshtest.Options{})
	r := start(t, "stdio", "nodes:\n"+node.YAML("web", "execution: {interpreter: sh, launch_dialect: posix}"))
	r.refuses("ssh_run", Args{"nodeID": "web", "command": `rm -rf "$DIR"`, "env": Args{"DIR": "/"}}, "blocked")
	if got := node.Commands(); len(got) != 0 {
		t.Errorf("the node got %q, want nothing", got)
	}
}

func TestTheLogMasksTypedSecretsAndTheApproverSeesThem(t *testing.T) {
	r, _ := inOwnHome(t)
	password := madeUpPassword()
	command := fmt.Sprintf("DB_PASSWORD=%s true; PASSWORD=$(touch made) true; %s", password, untilGo)
	args := Args{"nodeID": "web", "command": command, "waitSeconds": 0}
	r.Form = nil
	r.refuses("ssh_query", args, "not_safe")
	wantText(t, r.approve(r.pending("ssh_run", args)), password)
	job := r.command("ssh_run", args)
	label := r.command("job_status", Args{}).Jobs[0].Command
	r.command("job_cancel", Args{"jobID": job.JobID})

	logged, err := json.Marshal(r.audit())
	check(t, err)
	wantNoPartOf(t, password, string(logged)+label)
	wantText(t, string(logged), "DB_PASSWORD=[secret:", "PASSWORD=$(touch made) true")
}

// inOwnHome serves a node whose commands start in the test's own home, so that relative paths stay there.
func inOwnHome(t *testing.T) (*rig, *sshtest.Host) {
	h := sshtest.Accounts(t)
	return start(t, "stdio", "nodes:\n"+h.YAML("web")), h
}
