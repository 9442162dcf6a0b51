package sshx

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	reopenPause    = 5 * time.Millisecond // before a refused channel is asked for again
	queuedRequests = 4                    // from the server, such as exit-status, that nobody has read yet
)

// ErrDropped says that a session had closed before a request to start something
// was sent, so the request is safe to make on another. One that was sent and got
// no answer is not: the server may have acted on it.
var ErrDropped = errors.New("the server closed the session before anything was started on it")

// errConnFull marks a refusal that our other sessions on the connection explain.
var errConnFull = errors.New("the connection has no free session")

// A Session is a channel for one command or subsystem.
type Session struct {
	ssh.Channel
	Requests <-chan *ssh.Request // closed when the channel is
	Conn     *Conn

	unhold  func()
	closing sync.Once
	closed  chan struct{} // by us

	// Guarded by pool.mu.
	caller    string
	charged   bool // to the caller's share
	gone      bool // the server's slot is free again
	startSent bool // a command or subsystem has been asked for
}

// Session opens a channel on this very connection, without queueing.
func (c *Conn) Session(ctx context.Context) (*Session, error) {
	c.pool.mu.Lock()
	s := c.takeSpareLocked()
	isOpen := s != nil
	if !isOpen {
		s = c.newSessionLocked()
	}
	s.unhold = c.holdLocked()
	c.pool.mu.Unlock()
	if isOpen {
		return s, nil
	}
	if err := s.open(ctx); err != nil {
		s.Unhold()
		return nil, err
	}
	return s, nil
}

// newSessionLocked counts a session, on which open must then be called.
func (c *Conn) newSessionLocked() *Session {
	c.open++
	return &Session{Conn: c, unhold: func() {}, closed: make(chan struct{})}
}

// chargeLocked counts the session in a caller's share until it ends.
func (s *Session) chargeLocked(caller string) {
	s.caller = caller
	s.charged = true
	s.Conn.group.held[caller]++
}

// freeSlotLocked undoes the counts of a session that was refused or has ended.
func (s *Session) freeSlotLocked() {
	s.gone = true
	s.Conn.open--
	g := s.Conn.group
	if g == nil {
		return
	}
	if s.charged {
		g.held[s.caller]--
		if g.held[s.caller] == 0 {
			delete(g.held, s.caller)
		}
	}
	g.changed.notify()
}

// open asks for the channel. The library's call takes no context, so it is left
// to run, which closes a channel that comes too late.
func (s *Session) open(ctx context.Context) error {
	opened := make(chan error)
	go s.run(ctx, opened)
	select {
	case err := <-opened:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run sees the channel through its whole life.
func (s *Session) run(ctx context.Context, opened chan<- error) {
	requests := make(chan *ssh.Request, queuedRequests)
	defer close(requests)
	s.Requests = requests

	incoming, err := s.openChannel(ctx)
	select {
	case opened <- err:
	case <-ctx.Done():
		if err == nil {
			s.Close()
		}
	}
	if err != nil {
		return
	}

	s.forwardRequests(incoming, requests)
	s.Conn.update(func() {
		s.freeSlotLocked()
		s.Conn.ended++
	})
	s.Conn.refillSpare()
}

// openChannel learns the server's session limit from a refusal.
//
// sshd frees a slot a moment after it closes the channel, but before it reads a
// request that was sent after its next reply. So at a second refusal it held at
// most the sessions that were open at some time since the first request, and the
// limit is never set too low.
func (s *Session) openChannel(ctx context.Context) (<-chan *ssh.Request, error) {
	c := s.Conn
	c.pool.mu.Lock()
	endedBefore := c.ended
	c.pool.mu.Unlock()

	channel, incoming, err := c.OpenChannel("session", nil)
	if isRefusal(err) && sleep(ctx, reopenPause) {
		channel, incoming, err = c.OpenChannel("session", nil)
	}
	if err == nil {
		s.Channel = channel
		return incoming, nil
	}

	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	s.freeSlotLocked()
	others := c.open + c.ended - endedBefore
	if !isRefusal(err) || ctx.Err() != nil || others == 0 || c.group == nil {
		return nil, err
	}
	c.group.sessionLimit = min(c.group.sessionLimit, others)
	return nil, fmt.Errorf("%w: %w", errConnFull, err)
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*ssh.OpenChannelError](err)
	return refused
}

// forwardRequests answers the server's requests and passes them on, until the channel closes.
func (s *Session) forwardRequests(incoming <-chan *ssh.Request, requests chan<- *ssh.Request) {
	for req := range incoming {
		req.Reply(false, nil)
		if strings.HasPrefix(req.Type, "keepalive") {
			continue // these would fill the queue of a spare, which nobody reads
		}
		select {
		case requests <- &ssh.Request{Type: req.Type, Payload: req.Payload}:
		case <-s.closed:
		}
	}
}

// SendRequest is the channel's, except that it can return ErrDropped.
func (s *Session) SendRequest(name string, wantReply bool, payload []byte) (bool, error) {
	isCommand := name == "exec" || name == "shell"
	s.Conn.pool.mu.Lock()
	dropped := s.gone && !s.startSent
	if !dropped && (isCommand || name == "subsystem") {
		s.startSent = true
	}
	if isCommand {
		s.Conn.noteCommandLocked()
	}
	s.Conn.pool.mu.Unlock()

	if dropped {
		return false, ErrDropped
	}
	return s.Channel.SendRequest(name, wantReply, payload)
}

// Close may be called more than once, and can block behind a full socket.
func (s *Session) Close() error {
	s.closing.Do(func() { close(s.closed) })
	defer s.unhold()
	return s.Channel.Close()
}

// Unhold lets the connection be closed as idle or retired although the session stays open.
func (s *Session) Unhold() { s.unhold() }

// TryPark counts a session from the pool that only leftover children hold open.
// It refuses when the node has too many of those, and the session must then be closed.
func (s *Session) TryPark() (unpark func(), ok bool) {
	c := s.Conn
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if !c.group.mayPark() {
		return nil, false
	}
	c.group.parked++
	return sync.OnceFunc(func() {
		c.update(func() { c.group.parked-- })
	}), true
}
