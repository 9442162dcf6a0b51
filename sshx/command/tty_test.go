package command

import (
	"io"
	"strings"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// wantDialogue types a line into one command and interrupts another.
func wantDialogue(t *testing.T, n *sshx.Node, c Command, wantUser string) {
	t.Helper()
	r := runnerFor(t, sshx.PoolOptions{})
	c.Terminal = true
	c.Text = `sh -c 'id -un; read a </dev/tty; test -t 0 && test -t 1 && echo "got $a$X"'`
	var err error
	c.Shell, err = r.Shell(t.Context(), n, sshx.Execution{})
	wantFault(t, err, "")
	output := new(recording)
	process, err := r.Start(t.Context(), n, c, output)
	wantFault(t, err, "")
	for !strings.HasSuffix(output.String(), "\n") && !awaitAny(settlePause, process.Done(), nil) {
	}
	wantFault(t, process.Type(t.Context(), "yes\n"), "")
	result := process.resultWithin(t.Context())
	wantOutput(t, output.String(), result, wantUser+"\nyes\ngot yes"+c.Env["X"]+"\n")
	wantFault(t, process.Type(t.Context(), "more\n"), "no_terminal")

	c.Text = "echo up; sleep 50"
	process, _ = started(t, r, n, sshx.Execution{}, c)
	if needed, confirmed := process.Stop(); !needed || !confirmed {
		t.Errorf("the stop was needed: %t, and confirmed: %t; want both", needed, confirmed)
	}

	got, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "sh -c 'test -t 1 || echo none'"})
	wantOutput(t, got, result, "none\n")
}

func TestATerminalIsAnOrdinaryOne(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	wantDialogue(t, nodetest.Node(t, h), Command{Env: map[string]string{"X": "!"}}, h.User)
}

func TestARefusedTerminalRunsNothing(t *testing.T) {
	t.Parallel()
	r, n := runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, sshtest.OpenSSH(t, "PermitTTY no"))
	got, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "echo ran", Terminal: true})
	wantFault(t, result.Err, "no_terminal", "PermitTTY")
	if got != "" || result.Outcome != NotStarted {
		t.Errorf("got %q and %s, want nothing started", got, result.Outcome)
	}
	_, err := r.Start(t.Context(), n, Command{Text: "cat", Stdin: "x", Terminal: true}, io.Discard)
	wantFault(t, err, "invalid_command", "stdin")
}

func TestHostsTerminalsWorkInEveryShellAndWayToRoot(t *testing.T) {
	slowTest(t)
	t.Parallel()
	shells := []string{"bash", "dash", "zsh", "ksh", "tcsh", "fish", "ash"}
	h := sshtest.Accounts(t, shells...)
	for _, shell := range shells {
		t.Run(shell, func(t *testing.T) { wantDialogue(t, nodetest.Node(t, h.As(shell)), Command{}, shell) })
	}
	for name, n := range map[string]*sshx.Node{
		"sudoer":     rootBy(t, h, "trusted", "sudoer", ""),
		"sudo":       rootBy(t, h, "asked", "sudo", sshtest.UserPassword),
		"requiretty": rootBy(t, h, "ttyasked", "sudo", sshtest.UserPassword),
		"su":         rootBy(t, h, "plain", "su", sshtest.RootPassword),
		"doas":       rootBy(t, sshtest.Doas(t), "asked", "doas", sshtest.UserPassword),
	} {
		t.Run(name, func(t *testing.T) { wantDialogue(t, n, Command{Sudo: true}, "root") })
	}
	for name, h := range map[string]*sshtest.Host{"Dropbear": sshtest.Dropbear(t), "BusyBox": sshtest.BusyBox(t)} {
		t.Run(name, func(t *testing.T) { wantDialogue(t, nodetest.Node(t, h.As("plain")), Command{}, "plain") })
	}
}
