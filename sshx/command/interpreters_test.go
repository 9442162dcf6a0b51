package command

import (
	"context"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// runAs plans c and runs it.
func runAs(t *testing.T, p *Runner, n *sshx.Node, e sshx.Execution, c Command) (string, Result) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var err error
	if c.Shell, err = p.Shell(ctx, n, e); err != nil {
		t.Fatal(err)
	}
	return p.Run(ctx, n, c)
}

func putFile(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

// clearHome removes what another account's shell has left.
func clearHome(h *sshtest.Host) {
	for _, dir := range []string{".local", ".config", ".cache"} {
		os.RemoveAll(filepath.Join(h.Home, dir))
	}
}

var awkward = []string{"'", `"`, `\`, `\\`, `\'`, "$x", "$(id)", "`", "\n", "\r\n", "\t", " ", "!", "*", "~", "#", ";", "&", "|", "(", "{a,b}", "%s", "‘", "’", "世", "😀", "-", "a"}

// printer is a script that prints s, in the interpreter's own quoting.
func printer(interpreter, s string) string {
	if interpreter == "fish" {
		return "printf %s '" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(s) + "'"
	}
	return `printf %s '` + strings.ReplaceAll(s, `'`, `'"'"'`) + `'`
}

func TestScriptsRunByteForByte(t *testing.T) {
	shells := []string{"bash", "dash", "zsh", "fish", "tcsh"}
	h, p := sshtest.Accounts(t, shells...), runnerFor(t, sshx.PoolOptions{})
	rng := rand.New(rand.NewPCG(5, 5))
	for _, shell := range shells {
		n := nodetest.Node(t, h.As(shell))
		clearHome(h)
		plan, err := p.Shell(t.Context(), n, sshx.Execution{})
		if want := strings.Replace(shell, "dash", "sh", 1); err != nil || plan.Interpreter != want || !plan.Vouched {
			t.Fatalf("the probe of %s gave %+v, %v", shell, plan, err)
		}
		for _, interpreter := range []string{"bash", "sh", "zsh", "fish"} {
			for round := range 6 {
				want := randomText(rng, awkward, 60)
				c := Command{Text: printer(interpreter, want), Sudo: round == 5 && interpreter != "fish"}
				if round == 4 {
					c.Cwd = "/"
				}
				if got, result := runAs(t, p, n, sshx.Execution{Interpreter: interpreter}, c); got != want || !result.OK() {
					t.Fatalf("%s under %s, round %d: %+v\n got %q\nwant %q", interpreter, shell, round, result, got, want)
				}
			}
		}
	}
}

func TestPowerShell(t *testing.T) {
	h, p := sshtest.Accounts(t, "pwsh", "fish"), runnerFor(t, sshx.PoolOptions{})
	want := "a" + randomText(rand.New(rand.NewPCG(6, 6)), awkward, 400) + "z"
	for _, account := range []string{"pwsh", "trusted", "fish"} {
		clearHome(h)
		n, e := nodetest.Node(t, h.As(account)), sshx.Execution{Interpreter: "pwsh"}
		plan, err := p.Shell(t.Context(), n, sshx.Execution{})
		// Each probe starts pwsh anew, which on a cold or busy machine can outlast their limit.
		for try := 0; try < 5 && errors.Is(err, context.DeadlineExceeded); try++ {
			plan, err = p.Shell(t.Context(), n, sshx.Execution{})
		}
		if account == "pwsh" && plan != (Shell{Interpreter: "pwsh", Dialect: "powershell", Vouched: true, Probed: true}) {
			t.Fatalf("the probe gave %+v, %v", plan, err)
		}
		// A here-string is literal, and Base64 keeps the outer shell from reflowing it.
		got, result := runAs(t, p, n, e, Command{Cwd: "/usr", Text: "[Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes(@'\n" + want + "\n'@))\n$PWD.Path; sh -c 'exit 7'"})
		if got != base64.StdEncoding.EncodeToString([]byte(want))+"\n/usr\n" || result.ExitCode == nil || *result.ExitCode != 7 {
			t.Errorf("under %s: %+v, %q", account, result, got)
		}
		if account == "trusted" {
			got, result = runAs(t, p, n, e, Command{Text: "'世'; Get-Item /no/such; 'after'"})
			if !strings.HasPrefix(got, "世\n") || !strings.Contains(got, "/no/such") || strings.Contains(got, "after") || result.OK() {
				t.Errorf("an error did not stop the script: %+v, %q", result, got)
			}
		}
	}
}

func TestLoginScripts(t *testing.T) {
	h, p := sshtest.Accounts(t), runnerFor(t, sshx.PoolOptions{})
	putFile(t, filepath.Join(h.Home, ".bashrc"), "seq 30000; echo complaint >&2; printf 'no newline'")
	putFile(t, filepath.Join(h.Home, ".profile"), "export FROM_PROFILE=yes")
	n := nodetest.Node(t, h.As("plain"))
	for login, want := range map[bool]string{false: "[]\n", true: "[yes]\n"} {
		if got, result := runAs(t, p, n, sshx.Execution{Login: &login}, Command{Text: `echo "[$FROM_PROFILE]"`}); got != want || !result.OK() {
			t.Errorf("login %t: %+v, %.80q", login, result, got)
		}
	}
}

func TestDevicesGetNoProbeAndNoWrapper(t *testing.T) {
	s := sshtest.InProcess(t, sshtest.Options{Exec: func(_ context.Context, _ *sshtest.Host, _ string, channel ssh.Channel) int {
		channel.Write([]byte("% Invalid input\n"))
		return 0
	}})
	p := runnerFor(t, sshx.PoolOptions{})
	device := nodetest.Node(t, s.Host, func(n *sshx.Node) { n.Execution.Interpreter = "server" })
	runAs(t, p, device, sshx.Execution{}, Command{Text: "show 'version'"})
	if _, err := p.Shell(t.Context(), device, sshx.Execution{Interpreter: "sh"}); fault.CodeOf(err).String() != "invalid_execution" {
		t.Errorf("a caller could have the device probed: %v", err)
	}
	if got := s.Commands(); len(got) != 1 || got[0] != "show 'version'" {
		t.Errorf("the device got %q", got)
	}

	unknown := nodetest.Node(t, s.Host)
	for range 2 {
		if _, err := p.Shell(t.Context(), unknown, sshx.Execution{}); fault.CodeOf(err).String() != "shell_unknown" {
			t.Errorf("got %v", err)
		}
	}
	if _, err := p.Shell(t.Context(), unknown, sshx.Execution{Interpreter: "cmd", Dialect: "cmd"}); fault.CodeOf(err).String() != "shell_unknown" {
		t.Errorf("cmd's quoting could be sent to an unknown shell: %v", err)
	}
	if got := len(s.Commands()) - 1; got != len(unixProbes)+len(windowsProbes) {
		t.Errorf("two plans sent %d probe lines", got)
	}
	if _, result := runAs(t, p, unknown, sshx.Execution{Interpreter: "bash", Dialect: "posix"}, Command{Text: "true"}); result.Outcome != Unknown {
		t.Errorf("exit 0 without a sign of our command gave %+v", result)
	}
}

func TestCancelledProbeIsRetried(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := sshtest.InProcess(t, sshtest.Options{Exec: func(served context.Context, h *sshtest.Host, line string, channel ssh.Channel) int {
		if ctx.Err() == nil {
			cancel()
			<-served.Done()
			return 1
		}
		return sshtest.Shell(served, h, line, channel)
	}})
	p, n := runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, s.Host)
	if _, err := p.Shell(ctx, n, sshx.Execution{}); fault.CodeOf(err).String() != "probe_failed" {
		t.Errorf("got %v", err)
	}
	if plan, err := p.Shell(t.Context(), n, sshx.Execution{}); err != nil || plan.Dialect != "posix" {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func TestALinkCutDuringTheProbeIsNotBlamedOnTheShell(t *testing.T) {
	links := make(chan *sshtest.Link, 1)
	s := sshtest.InProcess(t, sshtest.Options{Exec: func(served context.Context, h *sshtest.Host, line string, channel ssh.Channel) int {
		select {
		case link := <-links:
			link.Cut()
			<-served.Done()
			return 1
		default:
			return sshtest.Shell(served, h, line, channel)
		}
	}})
	link := sshtest.Via(t, s.Host, 0, 0)
	links <- link
	_, err := runnerFor(t, sshx.PoolOptions{}).Shell(t.Context(), nodetest.Node(t, link.Host), sshx.Execution{})
	wantFault(t, err, "probe_failed", "try again")
}

func TestARequestThatNeedsNoProbeBeatsAConfiguredServer(t *testing.T) {
	s := sshtest.InProcess(t, sshtest.Options{})
	p := runnerFor(t, sshx.PoolOptions{})
	for _, dialect := range []string{"", "posix", "unknown"} {
		n := nodetest.Node(t, s.Host, func(n *sshx.Node) { n.Execution = sshx.Execution{Interpreter: "server", Dialect: dialect} })
		plan, err := p.Shell(t.Context(), n, sshx.Execution{Interpreter: "fish", Dialect: "fish", Login: new(false)})
		if want := (Shell{Interpreter: "fish", Dialect: "fish"}); err != nil || plan != want {
			t.Errorf("over the dialect %q: got %+v, %v", dialect, plan, err)
		}
		if _, err := p.Shell(t.Context(), n, sshx.Execution{Interpreter: "cmd", Dialect: "cmd"}); fault.CodeOf(err).String() != "invalid_execution" {
			t.Errorf("cmd over the dialect %q: got %v", dialect, err)
		}
	}
	if got := s.Commands(); len(got) != 0 {
		t.Errorf("the node got %q", got)
	}
}

func TestLoginOffSuitsAnInterpreterThatNobodyNamed(t *testing.T) {
	p := runnerFor(t, sshx.PoolOptions{})
	n := nodetest.Node(t, sshtest.InProcess(t, sshtest.Options{}).Host, func(n *sshx.Node) { n.Execution = sshx.Execution{Dialect: "posix", Login: new(false)} })
	if plan, err := p.Shell(t.Context(), n, sshx.Execution{}); err != nil || plan.Interpreter != "server" {
		t.Errorf("got %+v, %v", plan, err)
	}
	if _, err := p.Shell(t.Context(), n, sshx.Execution{Login: new(true)}); fault.CodeOf(err).String() != "invalid_execution" {
		t.Errorf("a login that was asked for is dropped: %v", err)
	}
}
