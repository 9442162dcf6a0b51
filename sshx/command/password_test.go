package command

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx"
	"xops/sshx/secret"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// A sudoStandIn is a node whose sudo counts the passwords that it refuses. It runs nothing.
type sudoStandIn struct {
	*sshx.Node
	accepts    atomic.Bool
	needsNone  atomic.Bool
	refused    atomic.Int64
	onAccepted atomic.Pointer[func()]
}

var markPattern = regexp.MustCompile(`xops-\w+`)

func newSudoStandIn(t *testing.T, id, mode string, password *secret.Secret) *sudoStandIn {
	s := &sudoStandIn{}
	server := sshtest.InProcess(t, sshtest.Options{Exec: s.exec})
	s.Node = nodetest.Node(t, server.Host, func(n *sshx.Node) {
		n.ID = id
		n.SudoMode = mode
		n.Password = password
	})
	return s
}

func (s *sudoStandIn) exec(_ context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
	mark := markPattern.FindString(line)
	announce := func(e event) { fmt.Fprintf(channel, "%s:%s:2:2\n", mark, e) }
	if strings.Contains(line, "doas_said") {
		announce(eventReady)
		return foundSudo
	}
	announce(eventAccount)
	if !s.needsNone.Load() {
		if !strings.Contains(line, "sudo -S -p '"+mark) {
			fmt.Fprintln(channel, "sudo: a password is required")
			return 1
		}
		fmt.Fprint(channel, mark, ":%:")
		if _, err := bufio.NewReader(channel).ReadString('\n'); err != nil || !s.accepts.Load() {
			s.refused.Add(1) // as PAM counts a prompt that is left unanswered
			fmt.Fprint(channel, "Sorry, try again.\n", mark, ":%:")
			return 1
		}
	}
	if accepted := s.onAccepted.Load(); accepted != nil {
		(*accepted)()
	}
	announce(eventRoot)
	announce(eventReady)
	return 0
}

// callAll makes calls as root to each node at once, and counts those that succeed.
func callAll(t *testing.T, r *Runner, calls int, nodes ...*sudoStandIn) int {
	var wg sync.WaitGroup
	var succeeded atomic.Int64
	c := Command{Shell: Shell{Interpreter: "sh", Dialect: "posix"}, Text: "id; id", Sudo: true}
	for _, node := range nodes {
		for range calls {
			wg.Go(func() {
				_, result := r.Run(t.Context(), node.Node, c)
				if result.OK() {
					succeeded.Add(1)
				} else if result.Outcome != NotStarted {
					t.Errorf("got %+v, want success or nothing started", result)
				}
			})
		}
	}
	wg.Wait()
	return int(succeeded.Load())
}

// stopClock makes the guard's time pass only by the function that it returns.
func stopClock(r *Runner) (advance func(time.Duration)) {
	began := time.Now()
	var passed atomic.Int64
	r.passwords.now = func() time.Time { return began.Add(time.Duration(passed.Load())) }
	return func(d time.Duration) { passed.Add(int64(d)) }
}

func wantCalls(t *testing.T, step string, r *Runner, calls, succeeded, refused int, nodes ...*sudoStandIn) {
	t.Helper()
	if got := callAll(t, r, calls, nodes...); got != succeeded {
		t.Errorf("%s: %d calls succeeded, want %d", step, got, succeeded)
	}
	got := 0
	for _, node := range nodes {
		got += int(node.refused.Swap(0))
	}
	if got != refused {
		t.Errorf("%s: %d passwords were refused, want %d", step, got, refused)
	}
}

func TestAWrongSudoPasswordIsTriedOnceUntilAReload(t *testing.T) {
	for _, mode := range []string{sudoSudo, sudoAuto} {
		t.Run(mode, func(t *testing.T) {
			s := newSudoStandIn(t, "web", mode, secretOf(t, sshtest.UserPassword))
			r := runnerFor(t, sshx.PoolOptions{})
			advance := stopClock(r)
			wantCalls(t, "wrong from the start", r, 20, 0, 1, s)
			_, err := r.Channel(t.Context(), s.Node, true, []string{"sh"})
			wantFault(t, err, "sudo_failed", "after a reload", "Sorry, try again")

			conn, err := r.pool.Conn(t.Context(), s.Node)
			wantFault(t, err, "")
			conn.Close()
			wantCalls(t, "on a new connection", r, 20, 0, 0, s)

			s.accepts.Store(true)
			r.Reloaded()
			wantCalls(t, "mended", r, 20, 20, 0, s)

			s.accepts.Store(false)
			advance(trustedFor)
			wantCalls(t, "changed on the node", r, 20, 0, 1, s)
			advance(nodeHold)
			wantCalls(t, "some minutes later", r, 20, 0, 1, s)
		})
	}
}

func fleetOf(t *testing.T, size int, accepts bool) []*sudoStandIn {
	password := secretOf(t, sshtest.UserPassword)
	var fleet []*sudoStandIn
	for i := range size {
		node := newSudoStandIn(t, fmt.Sprint("web-", i), sudoSudo, password)
		node.accepts.Store(accepts)
		fleet = append(fleet, node)
	}
	return fleet
}

func TestAWrongPasswordOfAFleetIsTriedOnOneNode(t *testing.T) {
	fleet := fleetOf(t, 8, false)
	r := runnerFor(t, sshx.PoolOptions{})
	advance := stopClock(r)
	wantCalls(t, "wrong from the start", r, 2, 0, 1, fleet...)
	wantCalls(t, "at once again", r, 2, 0, 0, fleet...)
	advance(firstAccountHold)
	wantCalls(t, "after the first hold", r, 2, 0, 1, fleet...)
	advance(firstAccountHold)
	wantCalls(t, "within the second, longer hold", r, 2, 0, 0, fleet...)

	r.Reloaded()
	for _, node := range fleet {
		node.accepts.Store(true)
	}
	wantCalls(t, "mended", r, 2, 16, 0, fleet...)
	advance(trustedFor)
	for _, node := range fleet {
		node.accepts.Store(false)
	}
	wantCalls(t, "changed centrally", r, 2, 0, 1, fleet...)
}

func TestAPasswordThatIsWrongOnOneNodeHoldsTheOthersBriefly(t *testing.T) {
	fleet := fleetOf(t, 5, true)
	odd, free, rest := fleet[0], fleet[1], fleet[2:]
	odd.accepts.Store(false)
	free.needsNone.Store(true)
	r := runnerFor(t, sshx.PoolOptions{})
	advance := stopClock(r)

	wantCalls(t, "the odd node", r, 1, 0, 1, odd)
	wantCalls(t, "a node that asks for none", r, 1, 1, 0, free)
	wantCalls(t, "the others at once", r, 1, 0, 0, rest...)
	advance(firstAccountHold)
	wantCalls(t, "all after the hold", r, 1, 4, 0, fleet...)

	advance(nodeHold)
	wantCalls(t, "the odd node again", r, 1, 0, 1, odd)
	wantCalls(t, "nodes that have accepted it", r, 1, 3, 0, rest...)
}

func TestARightSudoPasswordMakesNoCallWait(t *testing.T) {
	const calls = 5
	fleet := fleetOf(t, 2, true)
	r := runnerFor(t, sshx.PoolOptions{})
	stopClock(r)
	wantCalls(t, "the first calls", r, 1, 2, 0, fleet...)

	var together sync.WaitGroup
	together.Add(calls * len(fleet))
	for _, node := range fleet {
		node.onAccepted.Store(new(func() {
			together.Done()
			together.Wait()
		}))
	}
	wantCalls(t, "calls that must all be under way at once", r, calls, calls*len(fleet), 0, fleet...)
}

func TestAStopTriesARefusedPasswordAndSaysHowThatWent(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	for _, c := range [][3]string{{"asked", sudoSudo, sshtest.UserPassword}, {"plain", sudoSu, sshtest.RootPassword}} {
		for _, mended := range []bool{true, false} {
			p, n := runnerFor(t, sshx.PoolOptions{}), rootBy(t, h, c[0], c[1], c[2])
			p.killAfter = time.Second
			secret := filepath.Join(n.PrivilegePassword.Store.Path, n.PrivilegePassword.Item)
			job, pid := started(t, p, n, sshx.Execution{}, Command{Text: "sleep 50 >/dev/null 2>&1 & echo $!; wait", Sudo: true})
			putFile(t, secret, "wrong")
			_, result := runAs(t, p, n, sshx.Execution{}, Command{Text: "id", Sudo: true})
			wantFault(t, result.Err, "sudo_failed", "after a reload")
			if mended {
				putFile(t, secret, c[2])
			}
			_, confirmed := job.Stop()
			lives := alive(pid)
			if lives {
				exec.Command("kill", pid).Run()
			}
			if confirmed != mended || mended && lives {
				t.Errorf("%s, mended %t: confirmed %t, and the child lives: %t", c[1], mended, confirmed, lives)
			}
		}
	}
}
