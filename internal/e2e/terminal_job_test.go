package e2e

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

// asks runs a command on a terminal, and wants it to wait at a question.
func (r *rig) asks(command, question string) (jobID string) {
	r.t.Helper()
	got := r.command("ssh_run", Args{"command": command, "tty": true})
	if !got.WaitingForInput || got.Status != "running" || !strings.HasSuffix(got.Output, question) || got.Durable == nil || *got.Durable {
		r.t.Fatalf("got %+v, want a job that is not durable and asks %q", got, question)
	}
	return got.JobID
}

// wantNowhereOnDisk looks through all that the gateway has written.
func (r *rig) wantNowhereOnDisk(secret string) {
	r.t.Helper()
	check(r.t, filepath.WalkDir(r.Path(""), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		for _, ring := range regexp.MustCompile(`"ring":"([^"]*)"`).FindAllSubmatch(content, -1) {
			content, _ = base64.StdEncoding.AppendDecode(content, ring[1])
		}
		if strings.Contains(string(content), secret) || strings.Contains(string(content), digest.SumString(secret)) {
			r.t.Errorf("%s holds the secret", path)
		}
		return nil
	}))
}

func TestQuestionsOnATerminalAreAnswered(t *testing.T) {
	t.Parallel()
	r, _ := onRealSSH(t, "stdio", "")
	var shown string
	r.Form = func(message string) bool { shown = message; return true }
	password := digest.Random(8)
	id := r.asks(`test -t 1 && echo "Two packages will go."; printf 'Continue? [y/N] '; read a; sleep 1.2; `+
		`stty -echo; printf 'Password: '; read b; stty echo; echo; echo "$a $b ${#b}"; exit 3`, "Continue? [y/N] ")

	got := r.command("job_input", Args{"jobID": id, "text": "y"})
	wantText(t, shown, "Two packages will go.", "Continue? [y/N]", "| y\n", "web")
	if !got.WaitingForInput || got.Output != "y\nPassword: " {
		t.Fatalf("after the first answer: got %+v, want the second question", got)
	}
	got = r.command("job_input", Args{"jobID": id, "text": password + "\n"})
	if got.ExitCode == nil || *got.ExitCode != 3 || !strings.HasSuffix(got.Output, "] 16\n") || got.Masked != 1 {
		t.Errorf("after the password: got %+v, want exit code 3, and the password masked", got)
	}
	if strings.Contains(shown, password) {
		t.Errorf("the form shows the password:\n%s", shown)
	}
	r.wantNowhereOnDisk(password)
	var logged []string
	for _, e := range r.audit() {
		if e.Tool == "xops_job_input" && e.Outcome == "executed" && e.Effect == "change" {
			logged = append(logged, e.Command)
		}
	}
	if want := []string{"y", "(the answer to a password prompt)"}; !slices.Equal(logged, want) {
		t.Errorf("the log has the inputs %q, want %q", logged, want)
	}
	r.refuses("job_input", Args{"jobID": id, "text": "y"}, "no_terminal")
}

func TestAPasswordIsKnownByItsPromptAndMayBeAMask(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "")
	secret := "Zq" + digest.Random(8)
	check(t, os.WriteFile(h.Home+"/app.ini", []byte("password="+secret+"\n"), 0o644))
	masked := strings.TrimSpace(strings.TrimPrefix(r.command("ssh_query", Args{"command": "cat ~/app.ini"}).Output, "password="))
	for prompt, answer := range map[string]string{
		"[sudo] password for ann: ": masked,
		"Enter API token: ":         secret,
		"Enter password:":           secret,
		"Enter passphrase: ":        "a b; " + secret,
	} {
		id := r.asks("cat > ~/prompt <<E\n"+prompt+"\nE\ntr -d '\\n' < ~/prompt; head -n 1 > ~/typed", prompt)
		got := r.command("job_input", Args{"jobID": id, "text": answer})
		if typed, _ := os.ReadFile(h.Home + "/typed"); !strings.HasSuffix(string(typed), secret+"\n") || strings.Contains(got.Output, secret) {
			t.Errorf("%q: the command read %q and the caller got %q, want the secret only in the first", prompt, typed, got.Output)
		}
	}
	r.wantNowhereOnDisk(secret)
}

func TestAnEchoedPasswordIsHiddenAlsoWhereMaskingIsOff(t *testing.T) {
	t.Parallel()
	r, _ := onRealSSH(t, "stdio", "guardrail: {mask_secrets: false}")
	password := digest.Random(8)
	id := r.asks(`printf 'Password: '; read a; echo "it is $a"`, "Password: ")
	if got := r.command("job_input", Args{"jobID": id, "text": password}); got.Status != "success" || got.Masked != 2 {
		t.Errorf("got %+v, want it masked twice", got)
	}
	r.wantNowhereOnDisk(password)
}

func TestAPasswordThatIsSplitOrRepeatedIsNotLogged(t *testing.T) {
	t.Parallel()
	r, _ := onRealSSH(t, "stdio", "")
	var shown string
	r.Form = func(message string) bool { shown = message; return true }
	first, second, mistyped := digest.Random(4), digest.Random(4), digest.Random(8)
	id := r.asks(`stty -echo -icanon; printf 'New password: '; head -c 8 >/dev/null; `+
		`for q in 'Too weak' 'Enter it again:' 'sql>'; do printf '\n%s ' "$q"; read a; done`, "New password: ")
	r.command("job_input", Args{"jobID": id, "text": first, "enter": false, "waitSeconds": 0})
	awaitCondition(t, "the prompt to go", func() bool {
		return strings.HasSuffix(r.command("job_status", Args{"jobID": id, "waitSeconds": 0}).Output, "weak ")
	})
	r.command("job_input", Args{"jobID": id, "text": second})
	r.command("job_input", Args{"jobID": id, "text": mistyped})
	r.command("job_input", Args{"jobID": id, "text": "login " + first + second, "enter": false, "waitSeconds": 0})
	if got := r.command("job_input", Args{"jobID": id, "text": " now"}); got.Status != "success" {
		t.Errorf("got %+v, want success", got)
	}
	wantText(t, shown, "login "+first+second) // it might have been a command
	for _, secret := range []string{first, second, mistyped} {
		r.wantNowhereOnDisk(secret)
	}
}

func TestEachInputPassesTheGate(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "guardrail: {allowed_commands: ['y', 'touch *'], blocked_patterns: ['forbidden-word']}")
	// What is typed only goes into a file.
	id := r.asks(`printf '> '; cat > ~/typed`, "> ")
	input := func(text string, enter bool) Args {
		return Args{"jobID": id, "text": text, "enter": enter, "waitSeconds": 0}
	}
	r.refuses("job_input", input("mkfs.ext4 /dev/sda", true), "blocked")
	r.refuses("job_input", input("a\x7fb", true), "invalid_arguments")
	r.command("job_input", input("it's\n", true))
	r.command("job_input", input("mk", false))
	r.command("job_input", input("fs.e", false))
	r.refuses("job_input", input("xt4 /dev/sda", true), "blocked")
	r.command("job_input", input("\nforbidden-", false))
	r.refuses("job_input", input("word", true), "blocked")
	r.command("job_input", input("", true))

	r.Form = nil
	r.pending("job_input", input("y", true))
	r.pending("ssh_run", Args{"nodeID": "web", "command": "touch ~/x", "tty": true})
	r.refuses("ssh_query", Args{"nodeID": "web", "command": "uptime", "tty": true}, "not_safe")
	r.Form = Yes
	if got := r.command("job_input", Args{"jobID": id, "text": "\x04"}); got.Status != "success" {
		t.Errorf("after Ctrl-D: got %+v, want success", got)
	}
	if got, _ := os.ReadFile(h.Home + "/typed"); string(got) != "it's\nmkfs.e\nforbidden-\n" {
		t.Errorf("the command read %q, want only what was admitted", got)
	}
}

func TestAnAnswerIsNotTypedAtAnotherQuestion(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "")
	id := r.asks(`printf 'Remove the cache? '; `+untilGo+`; printf '\nRemove the data? '; read a; touch ~/answered`, "cache? ")
	r.Form = nil
	answer := Args{"jobID": id, "text": "y"}
	r.approve(r.pending("job_input", answer))
	sayGo(t, h)
	awaitCondition(t, "the second question", func() bool {
		return strings.HasSuffix(r.command("job_status", Args{"jobID": id}).Output, "data? ")
	})
	r.pending("job_input", answer)
	if got := r.command("job_cancel", Args{"jobID": id}); !got.StopConfirmed || isThere(h.Home+"/answered")() {
		t.Errorf("got %+v, want a confirmed stop with the question unanswered", got)
	}
}

func TestOnlyAnEndpointWithCommandsCanType(t *testing.T) {
	config := "nodes:\n" + sshtest.InProcess(t, sshtest.Options{}).YAML("web") + `endpoints:
  run: {auth: none, packages: ['ssh:write']}
  norun: {auth: none, packages: ['ssh:write'], exclude: {ssh: [ssh_run]}}
  read: {auth: none, packages: [ssh]}
`
	r := start(t, "http", config)
	for endpoint, want := range map[string]bool{"run": true, "norun": false, "read": false} {
		tools, err := r.at(endpoint, "").Tools(t.Context())
		if check(t, err); slices.Contains(tools, "xops_job_input") != want {
			t.Errorf("%s has %v; want xops_job_input there: %t", endpoint, tools, want)
		}
	}
}

func TestRunAsIsRatedShownAndLoggedAsSudoIs(t *testing.T) {
	node := sshtest.InProcess(t, sshtest.Options{})
	r := start(t, "stdio", "guardrail: {allowed_commands: ['touch *', 'sudo touch *']}\n"+witnessConfig+node.YAML("web"))
	var shown string
	r.Form = func(message string) bool { shown = message; return false }
	for _, command := range []string{"id", "touch x"} {
		r.pending("ssh_run", Args{"nodeID": "web", "command": command, "runAs": "postgres"})
		wantText(t, shown, "Sudo: YES, as postgres")
		if strings.Contains(shown, "Effect: reads as root") {
			t.Errorf("the form names the wrong account:\n%s", shown)
		}
	}
	if last := r.audit()[len(r.audit())-1]; !last.Sudo || last.RunAs != "postgres" {
		t.Errorf("the log has %+v, want sudo as postgres", last)
	}
	r.refuses("ssh_query", Args{"nodeID": "web", "command": "id", "runAs": "postgres"}, "not_safe")
	for _, name := range []string{"#0", "-s", "a b", "a\nb"} {
		r.refuses("ssh_run", Args{"nodeID": "web", "command": "id", "runAs": name}, "invalid_arguments")
	}
	wantRuns(t, node)
}

func TestRunAsRunsAsThatAccount(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	r := start(t, "stdio", "nodes:\n"+h.As("trusted").YAML("web", "sudo_mode: sudoer"))
	for _, args := range []Args{{"command": "id -un"}, {"command": "sh -c 'id -un'"}, {"command": "id -un", "tty": true}} {
		args["runAs"], args["cwd"] = "plain", "/"
		if got := r.command("ssh_run", args); got.Output != "plain\n" {
			t.Errorf("%v: got %+v, want the account's name", args, got)
		}
	}
}
