package sshx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/fault"
	"xops/internal/text"
)

const (
	codeUnreachable = "node_unreachable"
	codeLogin       = "login_failed"

	maxHandshakes = 8 // to one address; sshd starts dropping at ten
	maxDrops      = 8 // connections closed before the banner, as under MaxStartups
)

// A socket carries one SSH connection. Close interrupts a read, also inside a jump.
type socket struct {
	net.Conn
	reader  io.Reader
	raw     syscall.RawConn // nil inside a jump
	closing sync.Once
	release func()
	heard   atomic.Int64 // since epoch; 0 before the first byte
}

var epoch = time.Now()

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.reader.Read(p)
	if n > 0 {
		s.heard.Store(int64(time.Since(epoch)))
		if s.raw != nil && n < 1024 {
			s.raw.Control(quickAck)
		}
	}
	return n, err
}

func (s *socket) silence() time.Duration { return time.Since(epoch) - time.Duration(s.heard.Load()) }

func (s *socket) Close() error {
	s.closing.Do(s.release)
	return nil
}

// openSocket reaches n directly, or through via, which it keeps busy.
func openSocket(ctx context.Context, n *Node, via *conn) (*socket, error) {
	if via == nil {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", n.HostPort())
		if err != nil {
			return nil, err
		}
		raw, _ := c.(*net.TCPConn).SyscallConn()
		return &socket{Conn: c, reader: c, raw: raw, release: func() { c.Close() }}, nil
	}
	c, err := via.DialContext(ctx, "tcp", n.HostPort())
	if err != nil {
		return nil, fmt.Errorf("through %s: %w", n.Jump.ID, err)
	}
	r, w := io.Pipe()
	go func() { // ends with the channel
		_, err := io.Copy(w, c)
		w.CloseWithError(err)
	}()
	done := via.hold()
	return &socket{Conn: c, reader: r, release: func() {
		r.Close()
		go c.Close() // which can block behind a full socket
		go done()
	}}, nil
}

func (n *Node) clientConfig() *ssh.ClientConfig {
	n.Digest() // which works out the trust
	a := ssh.SupportedAlgorithms()
	if old := ssh.InsecureAlgorithms(); n.LegacyAlgorithms {
		a.KeyExchanges, a.Ciphers = slices.Concat(a.KeyExchanges, old.KeyExchanges), slices.Concat(a.Ciphers, old.Ciphers)
		a.MACs, a.HostKeys = slices.Concat(a.MACs, old.MACs), slices.Concat(a.HostKeys, old.HostKeys)
	}
	return &ssh.ClientConfig{
		Config: ssh.Config{KeyExchanges: a.KeyExchanges, Ciphers: a.Ciphers, MACs: a.MACs},
		User:   n.User, HostKeyCallback: n.checkHostKey, HostKeyAlgorithms: n.trust.prefer(a.HostKeys), ClientVersion: "SSH-2.0-xops",
	}
}

// dial makes a new connection to n, through via if n has a jump host.
func (p *Pool) dial(ctx context.Context, n *Node, via *conn) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.options.DialTimeout, fmt.Errorf("no login within %s", p.options.DialTimeout))
	defer cancel()
	config := n.clientConfig()
	var err error
	if config.Auth, err = n.auth(ctx); err != nil {
		return nil, err
	}
	turns, _ := p.handshakes.LoadOrStore(n.HostPort(), make(chan struct{}, maxHandshakes))
	select {
	case turns.(chan struct{}) <- struct{}{}:
		defer func() { <-turns.(chan struct{}) }()
	case <-ctx.Done():
		return nil, dialError(n, context.Cause(ctx))
	}
	for drops := 1; ; drops++ {
		sock, err := openSocket(ctx, n, via)
		if err != nil {
			return nil, dialError(n, err)
		}
		greeted, attempt := false, *config
		attempt.HostKeyCallback = func(host string, addr net.Addr, key ssh.PublicKey) error {
			greeted = true
			return n.checkHostKey(host, addr, key)
		}
		stop := context.AfterFunc(ctx, func() { sock.Close() }) // the library has no timeout
		c, channels, requests, err := ssh.NewClientConn(sock, n.HostPort(), &attempt)
		if !stop() {
			err = context.Cause(ctx)
		}
		if err == nil {
			return p.adopt(n, ssh.NewClient(c, channels, requests), sock), nil
		}
		sock.Close()
		dropped := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
		if !dropped || greeted || drops == maxDrops || !sleep(ctx, rand.N(time.Duration(drops)*100*time.Millisecond)) {
			return nil, dialError(n, err)
		}
	}
}

func dialError(n *Node, err error) error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	cause := text.Visible(text.Clip(err.Error(), 400)) // part of it is the server's
	if _, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return fault.New(codeUnreachable, "%s shares no algorithm with XOps (%s); update it, or set legacy_algorithms for the node", n.ID, cause)
	}
	if strings.Contains(cause, "unable to authenticate") || strings.Contains(cause, "authentication failures") {
		return fault.New(codeLogin, "%s refused the login as %s (%s); an operator must check the node's user and credential", n.ID, n.User, cause)
	}
	return fault.New(codeUnreachable, "%s at %s cannot be reached (%s); check that it is up, then try again", n.ID, n.HostPort(), cause)
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// bulk dials connections that share no TCP socket with commands, and that the
// caller closes. Directly it is one. Inside a jump one connection is one
// window, so there it is up to want.
func (p *Pool) bulk(ctx context.Context, n *Node, want int) ([]*conn, error) {
	var via *conn
	if n.Jump == nil {
		want = 1
	} else {
		outer, err := p.bulk(ctx, n.Jump, 1)
		if err != nil {
			return nil, err
		}
		via = outer[0]
		defer via.retire() // it ends with the last connection inside it
	}
	conns, errs := make([]*conn, want), make([]error, want)
	var wg sync.WaitGroup
	for i := range conns {
		wg.Go(func() { conns[i], errs[i] = p.dial(ctx, n, via) })
	}
	wg.Wait()
	if conns = slices.DeleteFunc(conns, func(c *conn) bool { return c == nil }); len(conns) == 0 {
		return nil, errs[0]
	}
	return conns, nil
}
