package command

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// A sudoStandIn is a node whose sudo counts the passwords that it refuses. It runs nothing.
type sudoStandIn struct {
	*sshx.Node
	accepts atomic.Bool
	refused atomic.Int64
}

func newSudoStandIn(t *testing.T, mode string, accepted func()) *sudoStandIn {
	s, marks := &sudoStandIn{}, regexp.MustCompile(`sudo -S -p '(xops-\w+)`)
	server := sshtest.InProcess(t, sshtest.Options{Exec: func(_ context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
		mark := marks.FindStringSubmatch(line)
		if mark == nil {
			fmt.Fprintln(channel, regexp.MustCompile(`xops-\w+`).FindString(line)+":ready:2:2")
			return 1 // every other way to root fails
		}
		fmt.Fprint(channel, mark[1], ":%:")
		bufio.NewReader(channel).ReadString('\n')
		if !s.accepts.Load() {
			s.refused.Add(1)
			fmt.Fprint(channel, mark[1], ":%:")
			return 1
		}
		accepted()
		fmt.Fprintln(channel, mark[1]+":ready:2:2")
		return 0
	}})
	s.Node = nodetest.Node(t, server.Host, func(n *sshx.Node) { n.SudoMode, n.Password = mode, secretOf(t, "hunter2") })
	return s
}

// crowd makes calls as root at once, and counts those that succeed.
func (s *sudoStandIn) crowd(t *testing.T, p *Runner, calls int) int {
	var wg sync.WaitGroup
	var succeeded atomic.Int64
	for range calls {
		wg.Go(func() {
			_, result := runAs(t, p, s.Node, sshx.Execution{Interpreter: "sh", Dialect: "posix"}, Command{Text: "id", Sudo: true})
			if result.OK() {
				succeeded.Add(1)
			} else if result.Outcome != NotStarted {
				t.Errorf("got %+v", result)
			}
		})
	}
	wg.Wait()
	return int(succeeded.Load())
}

// setVerdicts makes the verdicts on all passwords stand until the given time.
func setVerdicts(p *Runner, until time.Time) {
	for _, entry := range p.trials.Range {
		if last := entry.(*trial).last.Load(); last != nil {
			entry.(*trial).last.Store(&verdict{last.refusal, until})
		}
	}
}

func TestAWrongSudoPasswordIsTriedOnceUntilAReload(t *testing.T) {
	for _, mode := range []string{sudoSudo, sudoAuto} {
		s, p := newSudoStandIn(t, mode, func() {}), runnerFor(t, sshx.PoolOptions{})
		want := func(step string, calls, succeeded int, refused int64) {
			t.Helper()
			if got := s.crowd(t, p, calls); got != succeeded || s.refused.Load() != refused {
				t.Errorf("%s, %s: %d calls succeeded, and %d passwords were refused", mode, step, got, s.refused.Load())
			}
		}
		want("wrong from the start", 20, 0, 1)
		_, err := p.RootChannel(t.Context(), s.Node, []string{"sh"})
		wantFault(t, err, "sudo_failed", "after a reload")
		conn, err := p.pool.Conn(t.Context(), s.Node)
		wantFault(t, err, "")
		conn.Close()
		want("on a new connection", 20, 0, 1)

		s.accepts.Store(true)
		p.Reloaded()
		want("mended", 20, 20, 1)

		s.accepts.Store(false)
		setVerdicts(p, time.Now())
		want("changed on the node", 20, 0, 2)
		setVerdicts(p, time.Now())
		want("some minutes later", 20, 0, 3)
	}
}

func TestARightSudoPasswordMakesNoCallWait(t *testing.T) {
	const calls = 5
	var together atomic.Pointer[sync.WaitGroup]
	s, p := newSudoStandIn(t, sudoSudo, func() {
		if wg := together.Load(); wg != nil {
			wg.Done()
			wg.Wait()
		}
	}), runnerFor(t, sshx.PoolOptions{})
	s.accepts.Store(true)
	s.crowd(t, p, 1)
	setVerdicts(p, time.Now().Add(time.Hour))
	together.Store(new(sync.WaitGroup))
	together.Load().Add(calls)
	if got := s.crowd(t, p, calls); got != calls {
		t.Errorf("%d calls succeeded", got)
	}
}

func TestAStopTriesARefusedPasswordAndSaysHowThatWent(t *testing.T) {
	h := sshtest.Accounts(t)
	for _, c := range [][3]string{{"asked", sudoSudo, sshtest.UserPassword}, {"plain", sudoSu, sshtest.RootPassword}} {
		for _, mended := range []bool{true, false} {
			p, n := runnerFor(t, sshx.PoolOptions{}), rootBy(t, h, c[0], c[1], c[2])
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
