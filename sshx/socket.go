package sshx

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	relayBytes       = 64 << 10 // holds a whole packet
	smallPacketBytes = 1024     // a read below this is a reply, not bulk data
)

// A socket carries one SSH connection. Close interrupts reads and writes.
type socket struct {
	net.Conn
	tcp   syscall.RawConn // nil unless the socket is TCP
	proxy *proxyProcess   // nil unless the socket is a proxy command

	closing  sync.Once
	cleanups []func() // run by Close

	opened    time.Time
	lastHeard atomic.Int64 // the time from opened to the last byte read
	broken    atomic.Bool  // known before the connection and its channels have wound up
}

// openSocket reaches n through via, or by its proxy command, or directly.
func (p *Pool) openSocket(ctx context.Context, n *Node, via *Conn) (*socket, error) {
	if via != nil {
		return openJumpSocket(ctx, n, via)
	}
	if n.ProxyCommand != "" {
		return openProxySocket(n)
	}
	conn, err := p.options.Dial(ctx, "tcp", n.HostPort())
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn, opened: time.Now()}
	if tcp, isTCP := conn.(*net.TCPConn); isTCP {
		s.tcp, _ = tcp.SyscallConn() // without it, acknowledgements are only slower
	}
	return s, nil
}

// openJumpSocket holds via for as long as the socket is open.
func openJumpSocket(ctx context.Context, n *Node, via *Conn) (*socket, error) {
	unhold := via.Hold()
	channel, err := via.DialContext(ctx, "tcp", n.HostPort())
	if err != nil {
		unhold()
		return nil, fmt.Errorf("through %s: %w", n.Jump.ID, err)
	}
	s := relayedSocket(channel, channel)
	s.onClose(func() {
		go channel.Close() // which can block behind a full socket
		go unhold()
	})
	return s, nil
}

// relayedSocket puts a pipe in front of a stream. Closing a channel wakes no
// reader or writer until the jump host answers; closing a pipe does.
func relayedSocket(from io.Reader, to io.Writer) *socket {
	near, far := net.Pipe()
	go relay(to, far)
	go func() {
		relay(far, from)
		far.Close() // only now, so that the other side's last words are read
	}()
	return &socket{Conn: near, opened: time.Now()}
}

func relay(to io.Writer, from io.Reader) {
	io.CopyBuffer(to, from, make([]byte, relayBytes))
}

// onClose must be called before the socket is shared.
func (s *socket) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.lastHeard.Store(int64(time.Since(s.opened)))
	}
	if n > 0 && n < smallPacketBytes && s.tcp != nil {
		s.tcp.Control(quickAck)
	}
	if err != nil {
		s.broken.Store(true)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if err != nil {
		s.broken.Store(true)
	}
	return n, err
}

// silence is the time since the last byte was read.
func (s *socket) silence() time.Duration {
	return time.Since(s.opened) - time.Duration(s.lastHeard.Load())
}

func (s *socket) Close() error {
	s.closing.Do(func() {
		s.Conn.Close()
		for _, cleanup := range s.cleanups {
			cleanup()
		}
	})
	return nil
}
