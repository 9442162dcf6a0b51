package sshx

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func wantCat(t *testing.T, p *Pool, n *Node) {
	t.Helper()
	_, finish := catOn(t, p, n)
	finish()
}

func spareOf(c *Conn) *Session {
	synctest.Wait()
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.spare
}

func wantConnections(t *testing.T, p *Pool, want int) {
	t.Helper()
	synctest.Wait()
	if got := p.Connections(); got != want {
		t.Errorf("the pool has %d connections, want %d", got, want)
	}
}

func TestCallsShareOneDial(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		network.loginTime = time.Second
		p, n := network.pool(PoolOptions{}), network.node("web")
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err := p.Connect(impatient, n)
		wantFault(t, err, "node_unreachable")
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v hides the deadline", err)
		}
		var calls sync.WaitGroup
		for range 30 {
			calls.Go(func() {
				if err := p.Connect(t.Context(), n); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if got := network.dials.Load(); got != 1 {
			t.Errorf("got %d dials, want 1", got)
		}
	})
}

func TestAServerThatNeverSpeaksIsUnreachable(t *testing.T) {
	onFakeRoutes(t, func(t *testing.T, network *fakeNet, n *Node) {
		p := network.pool(PoolOptions{})
		jumps := int64(0)
		if n.Jump != nil {
			wantFault(t, p.Connect(t.Context(), n.Jump), "")
			jumps = 1
		}
		network.mute = true
		wantFault(t, p.Connect(t.Context(), n), "node_unreachable", "web at web:22", "no login within 20s")
		synctest.Wait()
		if got := network.sockets.Load(); got != jumps {
			t.Errorf("%d sockets are open, want %d", got, jumps)
		}
	})
}

func TestATransferThatGivesUpFailsNoCommand(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		network.loginTime = 10 * time.Second
		p, n := network.pool(PoolOptions{}), network.node("web")
		connected := make(chan error, 1)
		go func() { connected <- p.Connect(t.Context(), n) }()
		synctest.Wait()
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := p.Bulk(gone, n, 1)
		wantFault(t, err, "node_unreachable")
		wantFault(t, <-connected, "")
	})
}

func TestOneSlowLoginDoesNotFailTheOthers(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		network.maxStartups = 1
		network.loginTime = 15 * time.Second // longer than all retries take
		p := network.pool(PoolOptions{})
		go p.Connect(t.Context(), network.node("web", called("slow")))
		synctest.Wait()
		wantCat(t, p, network.node("web"))
	})
}

func TestTheSpareIsRefilledWhileACommandRunsAndUsedOnlyWhenFresh(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		p, n := network.pool(PoolOptions{}), network.node("web")
		first, finish := catOn(t, p, n)
		spare := spareOf(first.Conn)
		next, finishNext := catOn(t, p, n)
		if next != spare {
			t.Error("the spare was passed over")
		}
		finish()
		finishNext()

		synctest.Wait()
		network.freeze()
		time.Sleep((freshFor + 1) * defaultKeepalive)
		last, finish := catOn(t, p, n)
		finish()
		if last.Conn == first.Conn {
			t.Error("a command went down a silent link")
		}
	})
}

func TestOnlyOpenSSHGetsASpare(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		network.version = "SSH-2.0-dropbear_2022.83"
		s, finish := catOn(t, network.pool(PoolOptions{}), network.node("web"))
		finish()
		if spareOf(s.Conn) != nil {
			t.Errorf("%s got a spare", s.Conn.Software())
		}
	})
}

func TestASpareAnswersTheServersKeepalives(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		wantCat(t, network.pool(PoolOptions{}), network.node("web"))
		synctest.Wait()
		spare := network.sessions()[1]
		for i := range 10 * queuedRequests {
			if _, err := spare.SendRequest(keepaliveRequest, true, nil); err != nil {
				t.Fatalf("keepalive %d got %v, want an answer", i, err)
			}
		}
	})
}

func TestOnlyARequestThatWasNeverSentIsSafeToRepeat(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		network.version = "SSH-2.0-other" // which gets no spare
		p, n := network.pool(PoolOptions{}), network.node("web")
		closed, err := p.Session(t.Context(), n)
		wantFault(t, err, "")
		synctest.Wait()
		network.sessions()[0].Close()
		synctest.Wait()
		if _, err := closed.SendRequest("exec", true, nil); !errors.Is(err, ErrDropped) {
			t.Errorf("a request on a closed session gave %v, want ErrDropped", err)
		}

		unanswered, err := p.Session(t.Context(), n)
		wantFault(t, err, "")
		network.freeze()
		for range 2 {
			if _, err := unanswered.SendRequest("exec", true, nil); err == nil || errors.Is(err, ErrDropped) {
				t.Errorf("a request that was sent gave %v, want another error", err)
			}
		}
	})
}

func TestEachSessionOnDropbearHasAConnectionToItself(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		network.version = "SSH-2.0-dropbear_2022.83"
		p := network.pool(PoolOptions{})
		flood(t, p, network.node("web"), "", 3)
		wantConnections(t, p, 3)
	})
}

func TestASilentLinkIsGivenUpButAQuietCommandIsNot(t *testing.T) {
	onFakeRoutes(t, func(t *testing.T, network *fakeNet, n *Node) {
		p := network.pool(PoolOptions{})
		_, finish := catOn(t, p, n)
		time.Sleep(time.Hour)
		finish()

		s, _ := catOn(t, p, n)
		defer s.Close()
		synctest.Wait()
		network.freeze()
		frozen := time.Now()
		io.ReadAll(s)
		if took, most := time.Since(frozen), (deadAfter+2)*defaultKeepalive; took > most {
			t.Errorf("the link was given up after %v, want at most %v", took, most)
		}
		wantCat(t, p, n)
	})
}

func TestOnlyIdleConnectionsAreClosed(t *testing.T) {
	onFakeRoutes(t, func(t *testing.T, network *fakeNet, n *Node) {
		p := network.pool(PoolOptions{})
		_, finish := catOn(t, p, n)
		time.Sleep(3 * defaultIdle)
		finish()
		time.Sleep(3 * defaultIdle) // a jump host is idle only once its inner connection has closed
		wantConnections(t, p, 0)
		wantCat(t, p, n)
	})
}

// flood asks for sessions without end, and returns those that it gets.
func flood(t *testing.T, p *Pool, n *Node, caller string, count int) <-chan *Session {
	got := make(chan *Session, count)
	for range count {
		go func() {
			if s, err := p.Session(WithCaller(t.Context(), caller), n); err == nil {
				got <- s
			}
		}()
	}
	synctest.Wait()
	return got
}

func TestOneCallerCannotTakeAllOfANodesSessions(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		p, n := network.pool(PoolOptions{}), network.node("web")
		first := flood(t, p, n, "first", 300)
		if len(first) != 160 {
			t.Fatalf("a lone caller got %d sessions, want 160", len(first))
		}
		second := flood(t, p, n, "second", 300)
		if len(second) != 32 {
			t.Fatalf("the second caller got %d sessions, want 32", len(second))
		}
		if third := flood(t, p, n, "third", 1); len(third) != 1 {
			t.Fatal("the third caller must wait")
		}

		for range 50 {
			(<-first).Close()
			synctest.Wait()
		}
		if len(first) != 110 {
			t.Errorf("the largest holder has %d sessions after giving back 50, want 110", len(first))
		}
		if len(second) < 70 {
			t.Errorf("the second caller has %d sessions, want most of those given back", len(second))
		}
	})
}

func TestParkingIsRefusedPastItsLimit(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		sessions := flood(t, network.pool(PoolOptions{}), network.node("web"), "", maxParked+1)
		var unpark func()
		for i := range maxParked {
			var ok bool
			if unpark, ok = (<-sessions).TryPark(); !ok {
				t.Fatalf("session %d was refused, want %d parked", i, maxParked)
			}
		}
		last := <-sessions
		if _, ok := last.TryPark(); ok {
			t.Error("a session past the limit was parked")
		}
		unpark()
		if _, ok := last.TryPark(); !ok {
			t.Error("a freed place was not given out")
		}
	})
}

func TestIdleConnectionsGiveWayToNewOnes(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		const budget = 5
		p, nodes := network.pool(PoolOptions{Descriptors: budget}), network.numbered(30)
		nodes = append(nodes, network.node("inner", behind(network.node("jump"))))
		_, finish := catOn(t, p, network.node("busy"))
		var served atomic.Int64
		for range 2 {
			var calls sync.WaitGroup
			for _, n := range nodes {
				calls.Go(func() {
					s, err := p.Session(t.Context(), n)
					if err != nil {
						t.Error(err)
						return
					}
					s.Close()
					served.Add(1)
				})
			}
			calls.Wait()
		}
		finish()
		if got := network.peak.Load(); got > budget {
			t.Errorf("%d sockets were open at once for %d calls, want at most %d", got, served.Load(), budget)
		}
	})
}

func TestAWaitForDescriptorsIsNamed(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		p := network.pool(PoolOptions{Descriptors: 1})
		_, finish := catOn(t, p, network.node("busy"))
		defer finish()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantFault(t, p.Connect(impatient, network.node("web")), "node_busy", "open files")
	})
}

// keptSFTP opens a subsystem, and leaves it as package files does between calls.
func keptSFTP(t *testing.T, p *Pool, n *Node) *Session {
	t.Helper()
	s, err := p.Session(t.Context(), n)
	wantFault(t, err, "")
	_, err = s.SendRequest("subsystem", true, nil)
	wantFault(t, err, "")
	s.Unhold()
	synctest.Wait()
	return s
}

func firstHop(c *Conn) *Conn {
	for c.via != nil {
		c = c.via
	}
	return c
}

func TestAFirstTransferBorrowsTheConnectionAndCommandsGetAnother(t *testing.T) {
	onFakeRoutes(t, func(t *testing.T, network *fakeNet, n *Node) {
		network.loginTime = time.Second
		p := network.pool(PoolOptions{})
		kept := keptSFTP(t, p, n)
		bulk, err := p.Bulk(t.Context(), n, 2)
		wantFault(t, err, "")
		if firstHop(bulk[0]) != firstHop(kept.Conn) {
			t.Fatal("the transfer waited for a socket of its own")
		}
		if !kept.Usable() {
			t.Error("the kept session must move before there is a connection to move to")
		}
		command, finish := catOn(t, p, n)
		finish()
		if firstHop(command.Conn) == firstHop(bulk[0]) {
			t.Error("a command shares the transfer's socket")
		}
		if kept.Usable() {
			t.Error("the kept session stays behind the transfer's data")
		}

		second, err := p.Bulk(t.Context(), n, 2)
		wantFault(t, err, "")
		if firstHop(second[0]) == firstHop(command.Conn) {
			t.Error("a connection that has run a command was lent")
		}
		time.Sleep(3 * defaultIdle)
		wantConnections(t, p, 0)
	})
}

func TestGivingAConnectionBackEndsNoOtherCall(t *testing.T) {
	onFakeNet(t, func(t *testing.T, network *fakeNet) {
		p, n := network.pool(PoolOptions{}), network.node("web")
		done := keptSFTP(t, p, n).Conn.Hold()
		bulk, err := p.Bulk(t.Context(), n, 1)
		wantFault(t, err, "")
		wantConnections(t, p, 2)
		bulk[0].Close()
		wantConnections(t, p, 2)
		done()
		wantConnections(t, p, 1)
	})
}

func TestCommandsShareALentConnectionIfTheServerGivesNoOther(t *testing.T) {
	onFakeRoutes(t, func(t *testing.T, network *fakeNet, n *Node) {
		p := network.pool(PoolOptions{})
		keptSFTP(t, p, n)
		network.maxLogins = network.logins.Load()
		if n.Jump != nil {
			network.maxLogins++ // for the transfer's inner connection
		}
		bulk, err := p.Bulk(t.Context(), n, 1)
		wantFault(t, err, "")
		_, finish := catOn(t, p, n)
		bulk[0].Close()
		finish()
		wantCat(t, p, n)
	})
}
