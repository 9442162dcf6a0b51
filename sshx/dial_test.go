package sshx

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

// notSSH is a port on which serve answers.
func notSSH(t *testing.T, serve func(net.Conn)) *sshtest.Host {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go func() { serve(c); c.Close() }()
		}
	}()
	key, _ := freshKey(t)
	return &sshtest.Host{Port: l.Addr().(*net.TCPAddr).Port, User: "deploy", KeyPath: key}
}

func behind(jump *Node) func(*Node) { return func(n *Node) { n.Jump = jump } }
func called(id string) func(*Node)  { return func(n *Node) { n.ID = id } }

// eachRoute runs a test with no jump host, and with a real one.
func eachRoute(t *testing.T, test func(t *testing.T, route func(*Node))) {
	t.Run("direct", func(t *testing.T) { test(t, behind(nil)) })
	t.Run("jump", func(t *testing.T) { test(t, behind(nodeOf(t, sshtest.OpenSSH(t), called("jump")))) })
}

func TestAPortThatHangsUpIsUnreachable(t *testing.T) {
	t.Parallel()
	eachRoute(t, func(t *testing.T, route func(*Node)) {
		wantLogin(t, nodeOf(t, notSSH(t, func(c net.Conn) { io.WriteString(c, "HTTP/1.1 400 Bad Request\r\n\r\n") }), route), "node_unreachable", "400 Bad Request")
		wantLogin(t, nodeOf(t, sshtest.Down(t), route), "node_unreachable", "refused")
	})
}

func TestEveryHopOfAChainIsVerified(t *testing.T) {
	hosts := []*sshtest.Host{sshtest.OpenSSH(t), sshtest.OpenSSH(t), sshtest.OpenSSH(t)}
	chain := func(impostor int) (n *Node) {
		for i, h := range hosts {
			n = nodeOf(t, h, behind(n), called(fmt.Sprint("hop-", i)), func(n *Node) {
				if i == impostor {
					n.KnownHosts = []string{hosts[(i+1)%3].KnownHosts}
				}
			})
		}
		return n
	}
	for i := range hosts {
		wantLogin(t, chain(i), "host_key_changed", fmt.Sprint("hop-", i))
	}
	wantEcho(t, poolFor(t, PoolOptions{}), chain(-1))
	closed := nodeOf(t, sshtest.OpenSSH(t, "AllowTcpForwarding no"), called("bastion"))
	wantLogin(t, nodeOf(t, hosts[0], behind(closed)), "node_unreachable", "through bastion", "prohibited")
}

func TestBulkConnectionsShareNoSocketWithCommands(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	for jumps, want := range []int{1, 4, 4} {
		link, p := sshtest.Via(t, h, 0, 0), poolFor(t, PoolOptions{})
		n := nodeOf(t, link.Host)
		for i := range jumps {
			n = nodeOf(t, h, called(fmt.Sprint("hop-", i)), behind(n))
		}
		wantEcho(t, p, n)
		conns, err := p.Bulk(t.Context(), n, 4)
		if err != nil || len(conns) != want || link.Dials.Load() != 2 {
			t.Fatalf("%d jumps: %d connections on %d sockets, %v", jumps, len(conns), link.Dials.Load(), err)
		}
		for _, c := range conns {
			s, err := c.NewSession()
			wantFault(t, err, "")
			data := bytes.Repeat([]byte("0123456789\n"), 300_000) // more than a window
			s.Stdin = bytes.NewReader(data)
			if out, err := s.Output("cat"); !bytes.Equal(out, data) {
				t.Errorf("%d jumps: %d of %d bytes came back, %v", jumps, len(out), len(data), err)
			}
			c.Close()
		}
		soon(t, "only the commands' connections are left", func() bool { return p.Connections() == jumps+1 })
	}
}

func TestClosingInsideAJumpWakesABlockedWriter(t *testing.T) {
	link, p := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0), poolFor(t, PoolOptions{})
	jump := nodeOf(t, link.Host)
	via, err := p.Conn(t.Context(), jump)
	wantFault(t, err, "")
	sock, err := p.openSocket(t.Context(), nodeOf(t, notSSH(t, func(c net.Conn) { io.Copy(io.Discard, c) }), behind(jump)), via)
	wantFault(t, err, "")
	link.Freeze()
	time.AfterFunc(100*time.Millisecond, func() { sock.Close() })
	if _, err := sock.Write(make([]byte, 8<<20)); err == nil || !via.Usable() {
		t.Errorf("the write gave %v, or waited for the jump host's end", err)
	}
}

func TestAFleetIsDialledAtOnce(t *testing.T) {
	t.Parallel()
	fleet := func(t *testing.T, h *sshtest.Host, size int, route func(*Node)) {
		p := poolFor(t, PoolOptions{})
		var wg sync.WaitGroup
		for i := range size {
			n := nodeOf(t, h, route, called(fmt.Sprint("web-", i)))
			wg.Go(func() {
				if _, err := echoOn(t.Context(), p, n, "true"); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
	eachRoute(t, func(t *testing.T, route func(*Node)) {
		fleet(t, sshtest.InProcess(t, sshtest.Options{}).Host, 200, route)
		fleet(t, sshtest.OpenSSH(t, "MaxStartups 1"), 12, route)
	})
}
