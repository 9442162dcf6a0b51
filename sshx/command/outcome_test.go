package command

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

func TestACommandRunsAfterAShellThatAStartupFileStartedHasEnded(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bash_profile"), "sh")
	n := nodetest.Node(t, h.As("plain"))
	got, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), n, sshx.Execution{Login: new(true)}, Command{Text: "echo ran"})
	wantOutput(t, got, result, "ran\n")
}

var markInLine = regexp.MustCompile(markPrefix + `[0-9a-f]+`)

// The exit status of a command can overtake its output, and with it the sign
// that sudo let it run.
func TestAnExitWithoutItsOutputIsNotARefusalOfSudo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		said     string
		status   uint32
		linkLost bool
	}{
		"success":   {said: "a lecture\n", status: 0},
		"silence":   {status: 1},
		"lost link": {said: "a lecture\n", status: 1, linkLost: true},
	} {
		t.Run(name, func(t *testing.T) {
			links := make(chan *sshtest.Link, 1)
			exec := func(_ context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
				fmt.Fprintf(channel, "%s:%s:0:0\n%s", markInLine.FindString(line), eventAccount, c.said)
				select {
				case link := <-links:
					channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{Status: c.status}))
					channel.SendRequest(keepaliveRequest, true, nil) // the answer shows that all has arrived
					link.Cut()
				default:
				}
				return int(c.status)
			}
			s := sshtest.InProcess(t, sshtest.Options{Exec: exec})
			link := sshtest.Via(t, s.Host, 0, 0)
			if c.linkLost {
				links <- link
			}
			n := nodetest.Node(t, link.Host, func(n *sshx.Node) { n.SudoMode = sudoSudoer })
			_, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), n, configuredSh, Command{Text: "true", Sudo: true})
			if result.Outcome != Unknown {
				t.Errorf("got %+v, want the outcome %s", result, Unknown)
			}
			if got := len(s.Commands()); got != 1 {
				t.Errorf("the command was sent %d times, want once", got)
			}
		})
	}
}

func TestTheProbesErrorSaysWhatTheNodeSaidAndNotOurScript(t *testing.T) {
	t.Parallel()
	n := nodetest.Node(t, sshtest.Rclone(t))
	_, err := runnerFor(t, sshx.PoolOptions{}).Shell(t.Context(), n, sshx.Execution{})
	wantFault(t, err, "shell_unknown", "not implemented")
	if strings.Contains(err.Error(), "xops_facts") {
		t.Errorf("the error quotes our script: %v", err)
	}
}

func TestAStopThatCannotFindItsProcessesIsNotConfirmed(t *testing.T) {
	t.Parallel()
	n := nodetest.Node(t, sshtest.Accounts(t).As("plain"))
	r := runnerFor(t, sshx.PoolOptions{})
	c := Command{Text: `trap '' TERM; sleep 50 >/dev/null 2>&1 & trap - TERM; echo $!; wait`}
	process, child := started(t, r, n, sshx.Execution{}, c)
	defer runAs(t, r, n, sshx.Execution{}, Command{Text: "kill -KILL " + child})
	process.attempt().process.parent = 0 // so that only the server's signal is left
	if _, confirmed := process.Stop(); confirmed {
		t.Errorf("the stop was confirmed; the child lives: %t", alive(child))
	}
}
