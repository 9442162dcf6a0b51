package command

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

var configuredSh = sshx.Execution{Interpreter: "sh", Dialect: "posix"}

func wantOutput(t *testing.T, got string, result Result, want string) {
	t.Helper()
	if !result.OK() {
		t.Errorf("got %+v, want success", result)
	}
	if got != want {
		t.Errorf("got the output %.200q, want %.200q", got, want)
	}
}

// echoThrough sends data through cat on a Channel.
func echoThrough(t *testing.T, r *Runner, n *sshx.Node, sudo bool, data string) error {
	t.Helper()
	channel, err := r.Channel(t.Context(), n, sudo, []string{"cat"})
	if err != nil {
		return err
	}
	defer channel.Close()
	go io.WriteString(channel, data)
	got := make([]byte, len(data))
	if _, err := io.ReadFull(channel, got); err != nil {
		return err
	}
	if string(got) != data {
		t.Errorf("the stream gave %.100q, want %.100q", got, data)
	}
	return nil
}

func TestStdinNeverReachesAShellThatAStartupFileStarted(t *testing.T) {
	t.Parallel()
	// fish reads all of stdin before it runs any of it.
	for _, other := range []string{"zsh", "fish"} {
		t.Run(other, func(t *testing.T) {
			t.Parallel()
			h := sshtest.Accounts(t)
			r := runnerFor(t, sshx.PoolOptions{})
			ran := filepath.Join(h.Home, "ran")
			putFile(t, filepath.Join(h.Home, ".bash_profile"), "echo switching; exec "+sshtest.Need(t, other)+" -l")
			n := rootBy(t, h, "asked", "sudo", sshtest.UserPassword)
			for _, c := range []Command{
				{Text: "cat >notes", Stdin: "touch " + ran + "\n"},
				{Text: "cat >notes", Stdin: "touch " + ran + "\n", Sudo: true},
				{Text: "touch " + ran},
			} {
				_, result := runAs(t, r, n, sshx.Execution{Login: new(true)}, c)
				wantFault(t, result.Err, "shell_unknown", ".bash_profile", "switching", "nothing was run")
				if os.Remove(ran) == nil {
					t.Errorf("%+v: the other shell ran it", c)
				}
			}
		})
	}
}

func TestNoPasswordOrScriptReachesWhatAStartupFileStarted(t *testing.T) {
	t.Parallel()
	h := sshtest.Dropbear(t)
	r := runnerFor(t, sshx.PoolOptions{})
	got := filepath.Join(h.Home, "got")
	putFile(t, got, "")
	wantFault(t, os.Chmod(got, 0o666), "")
	putFile(t, filepath.Join(h.Home, ".bashrc"), "exec cat >>"+got)
	n := rootBy(t, h, "asked", "sudo", sshtest.UserPassword)
	for _, c := range []Command{{Text: "id", Sudo: true}, {Text: "# private" + strings.Repeat(".", 20_000)}} {
		_, result := runAs(t, r, n, configuredSh, c)
		if result.Err == nil || !strings.Contains(result.Err.Error(), ".bashrc") {
			t.Errorf("got %+v, want an error that names .bashrc", result)
		}
	}
	received, err := os.ReadFile(got)
	wantFault(t, err, "")
	for _, private := range []string{sshtest.UserPassword, "private"} {
		if strings.Contains(string(received), private) {
			t.Errorf("the start-up file read %q", private)
		}
	}
}

func TestHostsAStartupFileThatAsksTakesNeitherStdinNorThePassword(t *testing.T) {
	slowTest(t)
	t.Parallel()
	h := sshtest.Accounts(t)
	r := runnerFor(t, sshx.PoolOptions{})
	putFile(t, filepath.Join(h.Home, ".bashrc"), `read -r -p "Ticket? " ticket; read -r -n 1 key`)
	putFile(t, filepath.Join(h.Home, ".profile"), `read -r more`)
	const input = "first\nsecond"
	n := rootBy(t, h, "asked", "sudo", sshtest.UserPassword)
	for _, sudo := range []bool{false, true} {
		for _, login := range []bool{false, true} {
			got, result := runAs(t, r, n, sshx.Execution{Login: &login}, Command{Text: "cat", Stdin: input, Sudo: sudo})
			wantOutput(t, got, result, input)
		}
		wantFault(t, echoThrough(t, r, n, sudo, input), "")
	}
	bySu := rootBy(t, h, "plain", "su", sshtest.RootPassword)
	got, result := runAs(t, r, bySu, sshx.Execution{}, Command{Text: "id -u", Sudo: true})
	wantOutput(t, got, result, "0\n")
}

func TestHostsAStartupFileThatReadsAllInputIsNamed(t *testing.T) {
	slowTest(t)
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), "echo type on; cat >/dev/null")
	err := echoThrough(t, runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, h.As("plain")), false, "data")
	wantFault(t, err, "shell_unknown", ".bashrc", "waits for input", "type on")
}

func TestHostsASlowStartupFileIsWaitedForAndRunsTheCommandOnce(t *testing.T) {
	slowTest(t)
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), "sleep 2.5")
	c := Command{Text: "cat >>log; echo ran >>log; cat log", Stdin: "input\n"}
	got, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, h.As("plain")), configuredSh, c)
	wantOutput(t, got, result, "input\nran\n")
}

func TestTheAccountsRealShellReadsTheTextWithItsFunctions(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), `export SHELL=/usr/bin/zsh
		greet() { echo "hello from ${BASH_VERSION:+bash} in $PWD"; }
		cd() { echo no; }; printf() { echo no; }; exec() { echo no; }; sh() { echo no; }`)
	r := runnerFor(t, sshx.PoolOptions{})
	for _, stdin := range []string{"", "input"} {
		c := Command{Text: "greet", Cwd: "/usr", Stdin: stdin}
		got, result := runAs(t, r, nodetest.Node(t, h.As("plain")), sshx.Execution{}, c)
		wantOutput(t, got, result, "hello from bash in /usr\n")
	}
}

func TestARestrictedShellIsToldToUseServer(t *testing.T) {
	t.Parallel()
	n := nodetest.Node(t, sshtest.Accounts(t, "rbash").As("rbash"))
	r := runnerFor(t, sshx.PoolOptions{})
	_, err := r.Shell(t.Context(), n, sshx.Execution{})
	wantFault(t, err, "shell_unknown", "restricted", "server")

	_, result := runAs(t, r, n, configuredSh, Command{Text: "echo ok"})
	wantFault(t, result.Err, fault.OutcomeUnknown.String(), "restricted", "server")

	got, result := runAs(t, r, n, sshx.Execution{Interpreter: "server"}, Command{Text: "echo ok"})
	wantOutput(t, got, result, "ok\n")
}

func TestOutputBehindASlowFilterIsMarkedAsOpen(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	r := runnerFor(t, sshx.PoolOptions{})
	n := nodetest.Node(t, h.As("plain"))
	const filter = `for i in $(seq 600); do [ -e go ] && break; sleep 0.05; done; cat`
	_, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "exec > >(" + filter + ") 2>&1; seq 200; echo LAST"})
	putFile(t, filepath.Join(h.Home, "go"), "")
	if !result.OutputOpen {
		t.Errorf("got %+v, want the output marked as open", result)
	}
	if _, result = runAs(t, r, n, sshx.Execution{}, Command{Text: "seq 200"}); result.OutputOpen {
		t.Errorf("without a filter: got %+v, want the output closed", result)
	}
}
