package sshx

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
)

const (
	freshFor  = 2  // keepalive intervals in which the peer must have been heard, for the spare to be used
	deadAfter = 10 // keepalive intervals of silence

	reopenPause = 5 * time.Millisecond // before a refused channel is asked for again
)

// A Conn is one logged-in connection.
type Conn struct {
	*ssh.Client
	pool  *Pool
	node  *Node
	sock  *socket
	memos sync.Map // key to *memo

	// Guarded by pool.mu.
	peer      *peer // nil for a bulk connection
	open      int   // sessions that hold one of the server's slots
	ended     int   // sessions that have given theirs back
	busy      int   // sessions and inner connections in use
	used      time.Time
	retired   bool
	spare     *Session // opened in advance, which saves a command a round trip
	refilling bool
}

func (p *Pool) adopt(n *Node, client *ssh.Client, sock *socket) *Conn {
	c := &Conn{Client: client, pool: p, node: n, sock: sock, used: time.Now()}
	p.mu.Lock()
	p.conns[c] = true
	p.mu.Unlock()
	go c.watch()
	return c
}

// watch owns the connection's keepalives and its end.
func (c *Conn) watch() {
	defer c.Close()
	o, ended := &c.pool.options, make(chan struct{})
	go func() {
		c.Wait()
		close(ended)
	}()
	var asking atomic.Bool
	tick := time.NewTicker(o.Keepalive)
	defer tick.Stop()
	// Ticks are counted, not time, so that our own standstill kills nothing.
	for silent := 0; ; {
		select {
		case <-ended:
			return
		case <-c.pool.ctx.Done():
			return
		case <-tick.C:
		}
		c.pool.mu.Lock()
		idle := c.busy == 0 && time.Since(c.used) > o.Idle
		c.retired = c.retired || idle
		c.pool.mu.Unlock()
		silence := c.sock.silence()
		if silent++; silence < o.Keepalive {
			silent = 0
		}
		switch {
		case idle, silent >= deadAfter:
			return
		case silence > o.Keepalive/2 && !asking.Swap(true):
			go func() { // ends with the connection
				c.SendRequest("keepalive@openssh.com", true, nil)
				asking.Store(false)
			}()
		}
	}
}

// Close drops the connection at once, whatever runs on it.
func (c *Conn) Close() error {
	c.pool.mu.Lock()
	delete(c.pool.conns, c)
	if c.retired = true; c.peer != nil {
		c.peer.conns = slices.DeleteFunc(c.peer.conns, func(other *Conn) bool { return other == c })
		c.peer.notify()
	}
	c.pool.mu.Unlock()
	return c.sock.Close()
}

// update changes the counts, and closes a retired connection that has no work left.
func (c *Conn) update(change func()) {
	c.pool.mu.Lock()
	change()
	finished := c.retired && c.busy == 0
	c.pool.mu.Unlock()
	if finished {
		c.Close()
	}
}

func (c *Conn) retire()  { c.update(func() { c.retired = true }) }
func (c *Conn) release() { c.update(func() { c.busy, c.used = c.busy-1, time.Now() }) }

// Usable reports whether new work may go to the connection.
func (c *Conn) Usable() bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return !c.retired
}

// Hold keeps the connection from idling or retiring until done is called.
func (c *Conn) Hold() (done func()) {
	c.update(func() { c.busy++ })
	return sync.OnceFunc(c.release)
}

// A Session is a channel for one command or subsystem.
type Session struct {
	ssh.Channel
	Requests <-chan *ssh.Request // closed when the channel is
	Conn     *Conn
	done     func()
	discard  context.CancelFunc
	gone     atomic.Bool
	started  atomic.Bool
}

// Close may be called more than once, and can block behind a full socket.
func (s *Session) Close() error {
	s.discard()
	defer s.done()
	return s.Channel.Close()
}

// Session opens a channel on this very connection, without queueing.
func (c *Conn) Session(ctx context.Context) (*Session, error) {
	done := c.Hold()
	c.update(func() { c.open++ })
	s, _, err := c.openCounted(ctx)
	if err != nil {
		done()
		return nil, err
	}
	s.done = done
	return s, nil
}

// openCounted opens a channel that c.open already counts.
func (c *Conn) openCounted(ctx context.Context) (s *Session, crowded bool, err error) {
	type opened struct {
		s       *Session
		crowded bool
		err     error
	}
	result := make(chan opened)
	go func() { // ends with the channel
		defer c.freeSlot()
		channel, incoming, crowded, err := c.claimSlot(ctx)
		got := opened{crowded: crowded, err: err}
		requests := make(chan *ssh.Request, 4)
		defer close(requests)
		wanted, discard := context.WithCancel(context.Background())
		defer discard()
		if err == nil {
			got.s = &Session{Channel: channel, Requests: requests, Conn: c, done: func() {}, discard: discard}
		}
		select {
		case result <- got:
		case <-ctx.Done():
			if err == nil {
				got.s.Close()
			}
		}
		if err != nil {
			return
		}
		for req := range incoming {
			if req.Reply(false, nil); strings.HasPrefix(req.Type, "keepalive") {
				continue // which an unread spare must answer too
			}
			select {
			case requests <- &ssh.Request{Type: req.Type, Payload: req.Payload}:
			case <-wanted.Done():
			}
		}
		got.s.gone.Store(true)
		c.update(func() { c.open, c.ended = c.open-1, c.ended+1 })
		c.refill()
	}()
	select {
	case got := <-result:
		return got.s, got.crowded, got.err
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
}

// claimSlot asks for the channel. A refusal is crowded if our other sessions
// explain it, and then teaches the server's limit.
//
// sshd frees a slot a moment after its close, but before it reads a request sent
// after its next reply. So at a second refusal it held at most the sessions that
// were open at some time since the first request, and the limit is never set too low.
func (c *Conn) claimSlot(ctx context.Context) (channel ssh.Channel, incoming <-chan *ssh.Request, crowded bool, err error) {
	var endedBefore int
	c.update(func() { endedBefore = c.ended })
	if channel, incoming, err = c.OpenChannel("session", nil); isRefusal(err) && sleep(ctx, reopenPause) {
		channel, incoming, err = c.OpenChannel("session", nil)
	}
	if err != nil {
		c.update(func() {
			c.open--
			held := c.open + c.ended - endedBefore
			if crowded = isRefusal(err) && ctx.Err() == nil && held > 0; crowded && c.peer != nil {
				c.peer.limit = min(c.peer.limit, held)
			}
		})
	}
	return channel, incoming, crowded, err
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*ssh.OpenChannelError](err)
	return ok
}

func (c *Conn) freeSlot() {
	c.update(func() {
		if c.peer != nil {
			c.peer.notify()
		}
	})
}

// takeSpare returns the spare if the peer was heard lately. A command sent
// down a dead link has an unknown outcome, whereas a failed open has none.
// The caller holds the lock.
func (c *Conn) takeSpare() *Session {
	s := c.spare
	if c.spare = nil; s == nil || !s.gone.Load() && !c.sock.broken.Load() && c.sock.silence() < freshFor*c.pool.options.Keepalive {
		return s
	}
	go s.Close()
	return nil
}

// refill opens the next spare if there is room. Devices with old or no shells
// are left alone, since some take only one channel.
func (c *Conn) refill() {
	device := c.node.LegacyAlgorithms || c.node.Execution.Device()
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if device || !c.IsOpenSSH() || c.peer == nil || c.retired || c.spare != nil || c.refilling || c.open >= c.peer.limit {
		return
	}
	c.refilling, c.open = true, c.open+1
	go func() {
		s, _, _ := c.openCounted(c.pool.ctx)
		c.update(func() {
			c.spare, c.refilling = s, false
			c.peer.notify()
		})
	}()
}

type memo struct {
	turn  chan struct{} // held while finding out
	known bool
	value any
	err   error
}

// passing are the failures that need not last as long as the connection.
var passing = []fault.Code{fault.NodeUnreachable, fault.HostKeyUnknown, fault.HostKeyChanged, fault.HostKeyRevoked, fault.CredentialUnavailable, fault.LoginFailed, fault.NodeBusy, fault.NodeChanged, fault.SessionRefused, fault.ProbeFailed, fault.SudoUnavailable, fault.SudoFailed}

// Remember runs find once for a connection, or again if it ran out of time or
// met a passing failure.
func Remember[T any](ctx context.Context, c *Conn, key string, find func(context.Context) (T, error), transient ...fault.Code) (value T, err error) {
	entry, _ := c.memos.LoadOrStore(key, &memo{turn: make(chan struct{}, 1)})
	m := entry.(*memo)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return value, WaitError(ctx, c.node)
	}
	if !m.known {
		m.value, m.err = find(ctx)
		m.known = m.err == nil || ctx.Err() == nil && !errors.Is(m.err, context.DeadlineExceeded) && !errors.Is(m.err, context.Canceled) &&
			!fault.Is(m.err, passing...) && !fault.Is(m.err, transient...)
	}
	value, _ = m.value.(T)
	return value, m.err
}

// maxDrains bounds the parked sessions on one node, as does half of its sessions.
const maxDrains = 32

// Park counts a session that only leftover children hold open. When there are
// too many, the oldest one's evict is called.
func (s *Session) Park(evict context.CancelFunc) (unpark func()) {
	pool, peer := s.Conn.pool, s.Conn.peer
	pool.mu.Lock()
	defer pool.mu.Unlock()
	peer.drains = append(peer.drains, &evict)
	if len(peer.drains) > min(maxDrains, peer.limit*maxConns/2) {
		(*peer.drains[0])()
		peer.drains = peer.drains[1:]
	}
	return func() {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		peer.drains = slices.DeleteFunc(peer.drains, func(e *context.CancelFunc) bool { return e == &evict })
	}
}

// Unhold lets the connection idle or retire although the session stays open.
func (s *Session) Unhold() { s.done() }

// TryPark counts a session that only leftover children hold open. It refuses
// when the node has too many of them, and the caller must then close it.
func (s *Session) TryPark() (unpark func(), ok bool) {
	pool, peer := s.Conn.pool, s.Conn.peer
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if peer.parked >= min(maxDrains, peer.limit*maxConns/2) {
		return nil, false
	}
	peer.parked++
	return sync.OnceFunc(func() { s.Conn.update(func() { peer.parked-- }) }), true
}

// IsOpenSSH reports whether the server's version line is that of OpenSSH.
func (c *Conn) IsOpenSSH() bool { return strings.HasPrefix(c.Software(), "OpenSSH") }

// Software is the server's version line without the protocol, such as dropbear_2022.83.
func (c *Conn) Software() string {
	_, software, _ := strings.Cut(strings.TrimPrefix(string(c.ServerVersion()), "SSH-"), "-")
	return software
}

// ErrDropped says that the server closed a session before it started anything.
var ErrDropped = errors.New("the server closed the session before anything was started on it")

// SendRequest is that of the channel, but for ErrDropped.
func (s *Session) SendRequest(name string, wantReply bool, payload []byte) (bool, error) {
	ok, err := s.Channel.SendRequest(name, wantReply, payload)
	if err == nil && (name == "exec" || name == "subsystem") {
		s.started.Store(true)
	}
	if err == nil || s.started.Load() || !strings.HasPrefix(s.Conn.Software(), "dropbear") {
		return ok, err
	}
	if _, _, lost := s.Conn.SendRequest("keepalive@openssh.com", true, nil); lost != nil {
		return ok, err
	}
	return false, ErrDropped
}
