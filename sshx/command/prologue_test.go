package command

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/internal/base/shellquote"
	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

func TestNothingStartsUnannouncedOrThroughAShutGate(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		sshtest.Lacks(t, "/dev/full")
	}
	for _, shell := range []Shell{
		{Interpreter: "sh", Dialect: "posix"},
		{Interpreter: "sh", Dialect: "posix", Own: true},
		{Interpreter: "bash", Dialect: "posix", Own: true},
		{Interpreter: "bash", Dialect: "posix", Own: true, Bash51: true},
		{Interpreter: "zsh", Dialect: "posix", Own: true},
		{Interpreter: "fish", Dialect: "fish", Own: true},
		{Interpreter: "tcsh", Dialect: "csh", Own: true},
	} {
		program := sshtest.Need(t, shell.Interpreter)
		if !lineRuns(t, program, Command{Shell: shell}, os.DevNull) {
			t.Errorf("%+v: the command did not run although nothing was wrong", shell)
		}
		if lineRuns(t, program, Command{Shell: shell, Cwd: "/no/such"}, os.DevNull) {
			t.Errorf("%+v: the command ran although its cwd is missing", shell)
		}
		// Writes fail without a signal, as they do on a terminal that was hung up.
		if lineRuns(t, program, Command{Shell: shell}, "/dev/full") {
			t.Errorf("%+v: the command ran although its mark could not be printed", shell)
		}
		if lineRuns(t, program, Command{Shell: shell, Stdin: "never sent"}, os.DevNull) {
			t.Errorf("%+v: the command ran although stdin ended at the gate", shell)
		}
	}
}

func TestQuotedTextStaysTextUnderAWrongDialect(t *testing.T) {
	for _, account := range []string{"dash", "zsh", "fish", "tcsh"} {
		home := t.TempDir()
		const text = "cat <<'E'\necho !ran; echo ran\nE"
		c := Command{Shell: Shell{Interpreter: "sh", Dialect: "posix", Vouched: true}, Text: text}
		l, err := newLaunch(request{Command: c}, method{mode: sudoRoot}, server{isOpenSSH: true})
		wantFault(t, err, "")
		run := exec.Command(sshtest.Need(t, account), "-c", l.line)
		run.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		output, _ := run.Output()
		found, _ := findAnnouncement(output, l.mark)
		if want := "echo !ran; echo ran\n"; string(found.after) != want {
			t.Errorf("under %s: got %q, want the mark and %q", account, output, want)
		}
	}
}

// lineRuns hands the line for c to a local shell, with no input, and reports whether its text ran.
func lineRuns(t *testing.T, shell string, c Command, stdout string) bool {
	t.Helper()
	home := t.TempDir()
	ran := filepath.Join(home, "ran")
	c.Text = "touch " + shellquote.Quote(ran)
	l, err := newLaunch(request{Command: c}, method{mode: sudoRoot}, server{isOpenSSH: true})
	wantFault(t, err, "")
	output, err := os.OpenFile(stdout, os.O_WRONLY, 0)
	wantFault(t, err, "")
	defer output.Close()

	run := exec.Command(shell, "-c", l.line)
	run.Env = []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	run.Stdout = output
	run.Run()
	return os.Remove(ran) == nil
}

func TestDivertedOutputIsNotTakenForARefusal(t *testing.T) {
	h, p := sshtest.Accounts(t), runnerFor(t, sshx.PoolOptions{})
	putFile(t, filepath.Join(h.Home, ".bashrc"), "echo this is logged >&2; exec >/dev/null")
	for _, sudo := range []bool{false, true} {
		_, result := runAs(t, p, rootBy(t, h, "trusted", "sudoer", ""), sshx.Execution{Interpreter: "sh", Dialect: "posix"}, Command{Text: "touch " + h.Home + "/ran; exit 3", Sudo: sudo})
		if err := os.Remove(h.Home + "/ran"); err != nil || result.Outcome != Unknown {
			t.Errorf("sudo %t: %+v, %v", sudo, result, err)
		}
	}
}

func TestRootsLoginScriptIsNotASecondPrompt(t *testing.T) {
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".profile"), "printf 'Password expires: '; sleep 0.3; echo never")
	got, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), rootBy(t, h, "plain", "su", sshtest.RootPassword), sshx.Execution{}, Command{Text: "id -u", Sudo: true})
	if got != "0\n" || !result.OK() {
		t.Errorf("%+v, %q", result, got)
	}
}

func TestAnEchoedPasswordReachesNoError(t *testing.T) {
	password := sshtest.UserPassword
	s := sshtest.InProcess(t, sshtest.Options{Exec: func(_ context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
		mark := regexp.MustCompile(`xops-\w+`).FindString(line)
		fmt.Fprint(channel, mark, ":account:0:0\n", mark, ":%:")
		typed, _ := bufio.NewReader(channel).ReadString('\n')
		fmt.Fprint(channel, typed, "not in sudoers")
		return 1
	}})
	n := nodetest.Node(t, s.Host, func(n *sshx.Node) { n.SudoMode, n.PrivilegePassword = "sudo", secretOf(t, password) })
	_, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), n, sshx.Execution{Interpreter: "sh", Dialect: "posix"}, Command{Text: "id; id", Sudo: true})
	if said := fmt.Sprint(result.Err); fault.CodeOf(result.Err).String() != "sudo_failed" || strings.Contains(said, password) || !strings.Contains(said, "not in sudoers") {
		t.Errorf("got %s", said)
	}
}

func TestAChildOutlivesTheTerminalOfSu(t *testing.T) {
	h := sshtest.Accounts(t)
	runAs(t, runnerFor(t, sshx.PoolOptions{}), rootBy(t, h, "plain", "su", sshtest.RootPassword), sshx.Execution{}, Command{Text: "(sleep 0.5; echo late; touch ~/lived) &", Sudo: true})
	for began := time.Now(); os.Remove(h.Home+"/lived") != nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 20*time.Second {
			t.Fatal("the child was ended")
		}
	}
}

func TestALoginScriptThatReadsStdinStallsNothing(t *testing.T) {
	h, p := sshtest.Accounts(t), runnerFor(t, sshx.PoolOptions{})
	putFile(t, filepath.Join(h.Home, ".bashrc"), "read -r answer")
	n := rootBy(t, h, "trusted", "sudoer", "")
	for _, sudo := range []bool{false, true} {
		if got, result := runAs(t, p, n, sshx.Execution{}, Command{Text: "echo ran", Sudo: sudo}); got != "ran\n" || !result.OK() {
			t.Errorf("sudo %t: %+v, %q", sudo, result, got)
		}
	}
	process, _ := started(t, p, n, sshx.Execution{}, Command{Text: "echo began; sleep 50"})
	if _, confirmed := process.Stop(); !confirmed {
		t.Error("the stop was not confirmed")
	}
}
