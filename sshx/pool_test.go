package sshx

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx/sshtest"
)

// echoOn runs a line on a bare session.
func echoOn(ctx context.Context, p *Pool, n *Node, line string) (string, error) {
	s, err := p.Session(ctx, n)
	if err != nil {
		return "", err
	}
	defer s.Close()
	if ok, err := s.SendRequest("exec", true, ssh.Marshal(struct{ Line string }{line})); !ok {
		return "", fmt.Errorf("exec was refused: %w", err)
	}
	out, err := io.ReadAll(s)
	return string(out), err
}

func TestSixtyParallelCallsAllSucceed(t *testing.T) {
	for name, config := range map[string][]string{"stock": nil, "tight": {"MaxSessions 2", "MaxStartups 1"}, "single": {"MaxSessions 1"}} {
		t.Run(name, func(t *testing.T) {
			h, p := sshtest.OpenSSH(t, config...), poolFor(t, PoolOptions{})
			jump := nodeOf(t, h, func(n *Node) { n.ID = "jump" })
			nodes := []*Node{nodeOf(t, h), nodeOf(t, sshtest.OpenSSH(t, config...), func(n *Node) { n.ID, n.Jump = "inner", jump })}
			var wg sync.WaitGroup
			for i := range 120 {
				wg.Go(func() {
					if out, err := echoOn(t.Context(), p, nodes[i%2], fmt.Sprintf("sleep 0.05; echo %d", i)); out != fmt.Sprintln(i) {
						t.Errorf("call %d: %q, %v", i, out, err)
					}
				})
			}
			wg.Wait()
		})
	}
}

func wantEcho(t *testing.T, p *Pool, n *Node) {
	t.Helper()
	if out, err := echoOn(t.Context(), p, n, "echo hello"); out != "hello\n" {
		t.Fatalf("got %q, %v", out, err)
	}
}

func soon(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func reload(t *testing.T, p *Pool, nodes ...*Node) {
	t.Helper()
	inv, err := NewInventory(nodes)
	wantFault(t, err, "")
	p.Retire(inv)
}

// catOn starts a command that runs until finish, which checks that it still works.
func catOn(t *testing.T, p *Pool, n *Node) (s *Session, finish func()) {
	t.Helper()
	s, err := p.Session(t.Context(), n)
	wantFault(t, err, "")
	s.SendRequest("exec", true, ssh.Marshal(struct{ Line string }{"cat"}))
	return s, func() {
		t.Helper()
		defer s.Close()
		io.WriteString(s, "alive")
		s.CloseWrite()
		if out, err := io.ReadAll(s); string(out) != "alive" {
			t.Errorf("the running command gave %q, %v", out, err)
		}
	}
}

func awaitSpare(t *testing.T, p *Pool, n *Node) (c *Conn, spare *Session) {
	t.Helper()
	c, err := p.Conn(t.Context(), n)
	wantFault(t, err, "")
	soon(t, "there is a spare", func() bool {
		c.update(func() { spare = c.spare })
		return spare != nil
	})
	return c, spare
}

func TestAHostThatRebootsBetweenCallsIsDialledAgain(t *testing.T) {
	link, p := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0), poolFor(t, PoolOptions{})
	jump := nodeOf(t, link.Host, called("jump"))
	for _, n := range []*Node{jump, nodeOf(t, link.Host, behind(jump))} {
		for range 3 {
			wantEcho(t, p, n)
			link.Cut()
			soon(t, "the pool is empty", func() bool { return p.Connections() == 0 })
		}
	}
}

func TestAFullNodeQueuesCallsButNotStops(t *testing.T) {
	p, n := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.OpenSSH(t, "MaxSessions 1"))
	var running []func()
	for range maxConns * heldPerFree / (heldPerFree + 1) {
		_, finish := catOn(t, p, n)
		running = append(running, finish)
	}
	impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := p.Session(impatient, n)
	wantFault(t, err, "node_busy", "nothing was sent")
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = p.Session(gone, n)
	wantFault(t, err, "cancelled", "before anything was sent")
	urgent, err := p.UrgentSession(t.Context(), n)
	wantFault(t, err, "")
	defer urgent.Close()
	running[0]()
	wantEcho(t, p, n)
	for _, finish := range running[1:] {
		finish()
	}
}

func TestAServerWithoutSessionsIsNamed(t *testing.T) {
	p, jump := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.OpenSSH(t, "MaxSessions 0"), called("jump"))
	_, err := p.Session(t.Context(), jump)
	wantFault(t, err, "session_refused", "MaxSessions")
	wantEcho(t, p, nodeOf(t, sshtest.OpenSSH(t), behind(jump)))
}

func limitOf(p *Pool, n *Node) int {
	g, unlock := p.lockGroup(n)
	defer unlock()
	return g.sessionLimit
}

func TestChurnNeverTeachesTooLowASessionLimit(t *testing.T) {
	for _, limit := range []int{3, stockSessions} {
		p, n := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.OpenSSH(t, fmt.Sprint("MaxSessions ", limit)))
		var wg sync.WaitGroup
		for range 40 {
			wg.Go(func() {
				for range 10 {
					if _, err := echoOn(t.Context(), p, n, "true"); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if wg.Wait(); limitOf(p, n) < limit {
			t.Errorf("MaxSessions %d was taken for %d", limit, limitOf(p, n))
		}
	}
}

func TestAFullConnectionTeachesTheExactSessionLimit(t *testing.T) {
	p, n := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.OpenSSH(t, "MaxSessions 3"))
	for range 4 {
		_, finish := catOn(t, p, n)
		defer finish()
	}
	soon(t, "the limit is 3", func() bool { return limitOf(p, n) == 3 })
}

func TestAReloadRetiresOnlyWhatChangedAndLetsItFinish(t *testing.T) {
	eachRoute(t, func(t *testing.T, route func(*Node)) {
		h, p := sshtest.OpenSSH(t), poolFor(t, PoolOptions{})
		old, same, removed := nodeOf(t, h, route), nodeOf(t, h, called("same")), nodeOf(t, h, called("removed"))
		running, finish := catOn(t, p, old)
		kept, _ := p.Conn(t.Context(), same)
		dropped, _ := p.Conn(t.Context(), removed)

		revoked := nodeOf(t, h, route, trusting(t, keyLine("@revoked *", publicOf(t, filepath.Join(h.Dir, "host_key")))))
		reload(t, p, revoked, nodeOf(t, h, called("same")))
		if !kept.Usable() || dropped.Usable() || running.Conn.Usable() {
			t.Error("the wrong connections were retired")
		}
		wantEcho(t, p, same)
		wantFault(t, p.Connect(t.Context(), removed), "node_changed")
		stop, err := p.UrgentSession(t.Context(), old)
		if wantFault(t, err, ""); stop.Conn != running.Conn {
			t.Error("a stop left its command's connection")
		}
		stop.Close()
		finish()
		soon(t, "the old connections have closed", func() bool { return p.Connections() == 1 })
		wantFault(t, p.Connect(t.Context(), old), "node_changed")
		_, err = p.Bulk(t.Context(), old, 1)
		wantFault(t, err, "node_changed")
		wantFault(t, p.Connect(t.Context(), nodeOf(t, h, func(n *Node) { n.KnownHosts = revoked.KnownHosts })), "host_key_revoked")
	})
}

func TestRememberKeepsAnswersButNotMishaps(t *testing.T) {
	p, n := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.InProcess(t, sshtest.Options{}).Host)
	c, err := p.Conn(t.Context(), n)
	wantFault(t, err, "")
	for first, want := range map[error]int{nil: 1, io.EOF: 1, context.DeadlineExceeded: 2, errUnreachable(n, io.EOF): 2,
		fault.New(fault.ExecRefused, "named as transient"): 2, fault.New(fault.InvalidCwd, "not named"): 1} {
		runs := 0
		for range 2 {
			Remember(t.Context(), c, fmt.Sprint(first), func(context.Context) (any, error) { runs++; return nil, first }, fault.ExecRefused)
		}
		if runs != want {
			t.Errorf("after %v: %d runs, want %d", first, runs, want)
		}
	}
}

func TestAClosedPoolLeavesNothingRunning(t *testing.T) {
	eachRoute(t, func(t *testing.T, route func(*Node)) {
		p, n := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.OpenSSH(t), route)
		before := runtime.NumGoroutine()
		s, _ := catOn(t, p, n)
		p.Close()
		io.ReadAll(s)
		wantFault(t, p.Connect(t.Context(), n), "cancelled")
		soon(t, "its goroutines have ended", func() bool { return runtime.NumGoroutine() <= before })
	})
}

func BenchmarkWarmCommandAt40ms(b *testing.B) {
	h := sshtest.OpenSSH(b)
	far := nodeOf(b, sshtest.Via(b, h, 40*time.Millisecond, 0).Host, called("far"))
	for name, n := range map[string]*Node{"direct": far, "jump": nodeOf(b, h, behind(far))} {
		b.Run(name, func(b *testing.B) {
			p := NewPool(PoolOptions{})
			defer p.Close()
			echoOn(b.Context(), p, n, "true")
			for b.Loop() {
				if _, err := echoOn(b.Context(), p, n, "echo hello"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkFirstCommandOnLoopback(b *testing.B) {
	h := sshtest.OpenSSH(b)
	near := nodeOf(b, h, called("near"))
	for name, n := range map[string]*Node{"direct": near, "jump": nodeOf(b, h, behind(near))} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p := NewPool(PoolOptions{})
				if _, err := echoOn(b.Context(), p, n, "echo hello"); err != nil {
					b.Fatal(err)
				}
				p.Close()
			}
		})
	}
}

func TestALoginThatAReloadOvertakesIsDropped(t *testing.T) {
	arrived, resume := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(arrived); <-resume })
	h := sshtest.InProcess(t, sshtest.Options{Configure: func(c *ssh.ServerConfig) {
		c.AuthLogCallback = func(ssh.ConnMetadata, string, error) { hold() } // the host key has passed by now
	}}).Host
	p, old := poolFor(t, PoolOptions{}), nodeOf(t, h)
	failed := make(chan error, 1)
	go func() {
		_, err := p.Bulk(t.Context(), old, 1)
		failed <- err
	}()
	<-arrived
	reload(t, p, nodeOf(t, h, trusting(t, keyLine("@revoked *", publicOf(t, filepath.Join(h.Dir, "host_key"))))))
	close(resume)
	wantFault(t, <-failed, "node_changed")
	if p.Connections() > 0 {
		t.Error("its connection stays open")
	}
}

func TestNoSpareIsTakenOnceTheSocketHasFailed(t *testing.T) {
	p, n := poolFor(t, PoolOptions{}), nodeOf(t, sshtest.OpenSSH(t))
	wantEcho(t, p, n)
	c, spare := awaitSpare(t, p, n)
	c.update(func() { // the lock keeps the connection from winding up
		c.sock.Conn.SetWriteDeadline(time.Now().Add(-time.Second))
		if _, err := c.sock.Write([]byte{0}); err == nil || c.takeSpareLocked() == spare {
			t.Errorf("the spare is used after %v", err)
		}
	})
	wantEcho(t, p, n)
}
