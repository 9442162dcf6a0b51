package sshx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/semaphore"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx/hostkey"
)

const (
	maxHandshakes = 8 // to one address; sshd starts dropping at ten
	maxDrops      = 6 // connections in a row that are closed before the key exchange
	dropPause     = 100 * time.Millisecond
	relayBytes    = 64 << 10 // holds a whole packet
)

// A socket carries one SSH connection. Close interrupts reads and writes.
type socket struct {
	net.Conn
	raw     syscall.RawConn // nil inside a jump
	closing sync.Once
	release func()
	heard   atomic.Int64 // since epoch; 0 before the first byte
	broken  atomic.Bool  // known before the connection and its channels have wound up
}

var epoch = time.Now()

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.heard.Store(int64(time.Since(epoch)))
		if s.raw != nil && n < 1024 {
			s.raw.Control(quickAck)
		}
	}
	return n, s.note(err)
}

func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	return n, s.note(err)
}

func (s *socket) note(err error) error {
	if err != nil {
		s.broken.Store(true)
	}
	return err
}

func (s *socket) silence() time.Duration { return time.Since(epoch) - time.Duration(s.heard.Load()) }

func (s *socket) Close() error {
	s.closing.Do(s.release)
	return nil
}

// openSocket reaches n directly, or through via, which it keeps busy.
func openSocket(ctx context.Context, n *Node, via *Conn) (*socket, error) {
	if via == nil {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", n.HostPort())
		if err != nil {
			return nil, err
		}
		raw, _ := c.(*net.TCPConn).SyscallConn()
		return &socket{Conn: c, raw: raw, release: func() { c.Close() }}, nil
	}
	done := via.Hold()
	c, err := via.DialContext(ctx, "tcp", n.HostPort())
	if err != nil {
		done()
		return nil, fmt.Errorf("through %s: %w", n.Jump.ID, err)
	}
	// Closing a channel wakes nobody until the jump host answers; closing a pipe does.
	near, far := net.Pipe()
	relay := func(to io.Writer, from io.Reader) { // ends with the channel
		io.CopyBuffer(to, from, make([]byte, relayBytes))
		far.Close()
	}
	go relay(far, c)
	go relay(c, far)
	return &socket{Conn: near, release: func() {
		near.Close()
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
	} else {
		a.MACs = slices.DeleteFunc(a.MACs, func(mac string) bool { return mac == ssh.HMACSHA1 })
	}
	return &ssh.ClientConfig{
		Config: ssh.Config{KeyExchanges: a.KeyExchanges, Ciphers: a.Ciphers, MACs: a.MACs},
		User:   n.User, HostKeyAlgorithms: n.trust.Prefer(a.HostKeys), ClientVersion: "SSH-2.0-xops",
	}
}

// A door is one sshd, which drops connections while too many are logging in.
type door struct {
	turns  *semaphore.Weighted
	passed atomic.Int64 // logins so far
}

func (p *Pool) door(n *Node) *door {
	var route string // one private address can be many hosts
	for ; n != nil; n = n.Jump {
		route += n.HostPort() + " "
	}
	d, _ := p.doors.LoadOrStore(route, &door{turns: semaphore.NewWeighted(maxHandshakes)})
	return d.(*door)
}

// dial makes a new connection to n, through via if n has a jump host.
func (p *Pool) dial(ctx context.Context, n *Node, via *Conn) (*Conn, error) {
	d := p.door(n)
	turns, passed := int64(1), d.passed.Load()
	for drops := 1; ; drops++ {
		if d.turns.Acquire(ctx, turns) != nil {
			return nil, unreachable(n, context.Cause(ctx))
		}
		c, dropped, err := p.dialOnce(ctx, n, via)
		if err == nil {
			d.passed.Add(1)
		}
		d.turns.Release(turns)
		if now := d.passed.Load(); now != passed {
			drops, passed = 1, now // it is busy with our own logins, not shut
		}
		if !dropped || drops == maxDrops || !sleep(ctx, rand.N(time.Duration(drops)*dropPause)+dropPause/2) {
			return c, err
		}
		turns = maxHandshakes // try again alone
	}
}

func (p *Pool) dialOnce(ctx context.Context, n *Node, via *Conn) (_ *Conn, dropped bool, err error) {
	if p.current.Load().outdates(n) { // its host key may be revoked by now
		return nil, false, errOutdated(n)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.options.DialTimeout, fmt.Errorf("no login within %s", p.options.DialTimeout))
	defer cancel()
	config := n.clientConfig()
	host, passwordSent := &hostkey.Check{Trust: n.trust}, false
	config.HostKeyCallback = host.Verify
	if config.Auth, err = n.auth(ctx, &passwordSent); err != nil {
		return nil, false, err
	}
	sock, err := openSocket(ctx, n, via)
	if err != nil {
		return nil, false, unreachable(n, cmp.Or(context.Cause(ctx), err))
	}
	stop := context.AfterFunc(ctx, func() { sock.Close() }) // the library has no timeout
	c, channels, requests, err := ssh.NewClientConn(sock, n.HostPort(), config)
	if !stop() {
		return nil, false, unreachable(n, context.Cause(ctx))
	}
	if err == nil {
		made := p.adopt(n, ssh.NewClient(c, channels, requests), sock)
		if p.current.Load().outdates(n) { // Retire came too soon to see it
			made.Close()
			return nil, false, errOutdated(n)
		}
		return made, false, nil
	}
	sock.Close()
	_, broken := errors.AsType[*net.OpError](err)
	broken = broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Code == fault.CredentialUnavailable {
		return nil, false, fault.New(fault.LoginFailed, "%s took no key, and for the password %w", n.ID, known.Err)
	} else if ok {
		return nil, false, known
	}
	if _, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return nil, false, fault.New(fault.NodeUnreachable, "%s shares no algorithm with XOps (%s); update it, or set legacy_algorithms for the node", n.ID, shown(err))
	}
	if host.Greeted.Load() && !broken || passwordSent { // some devices refuse a password by hanging up
		return nil, false, fault.New(fault.LoginFailed, "%s refused the login as %s (%s); an operator must check the node's user and credential, "+
			"and choose among an agent's keys with key_fingerprint", n.ID, n.User, shown(err))
	}
	return nil, broken && !host.Greeted.Load(), unreachable(n, err)
}

// shown is for errors whose text is partly the server's.
func shown(err error) string { return text.Visible(text.Clip(err.Error(), 400)) }

func unreachable(n *Node, err error) error {
	return fault.New(fault.NodeUnreachable, "%s at %s cannot be reached (%s); check its address and that its SSH server is up, then try again", n.ID, n.HostPort(), shown(err))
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
