package sshx

import (
	"context"
	"errors"
	"time"

	"xops/internal/base/fault"
)

const (
	openAttempts = 4               // for one session, unless our other sessions explain the refusal
	recheckAfter = 2 * time.Second // a waiting call looks again, since pauses end without a signal
)

// Connect logs in to n, unless that is done.
func (p *Pool) Connect(ctx context.Context, n *Node) error {
	_, err := p.Conn(ctx, n)
	return err
}

// Conn returns n's oldest connection.
func (p *Pool) Conn(ctx context.Context, n *Node) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.QueueTimeout)
	defer cancel()
	w := &waiter{node: n, maxConns: 1}
	err := p.acquire(ctx, w)
	return w.conn, err
}

// Session returns a channel on which nothing has been asked yet. So whatever
// fails in here is safe to retry.
func (p *Pool) Session(ctx context.Context, n *Node) (*Session, error) {
	return p.openSession(ctx, waiter{node: n, maxConns: maxConns, wantsSession: true, keepsToShare: true})
}

// UrgentSession does not queue behind running commands. It is for stopping them.
func (p *Pool) UrgentSession(ctx context.Context, n *Node) (*Session, error) {
	return p.openSession(ctx, waiter{node: n, maxConns: maxConns + urgentConns, wantsSession: true})
}

func (p *Pool) openSession(ctx context.Context, want waiter) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.QueueTimeout)
	defer cancel()
	var lastErr error
	for failures := 0; failures < openAttempts; {
		w := want
		if err := p.acquire(ctx, &w); err != nil {
			return nil, err
		}
		if !w.gotSpare {
			lastErr = w.session.open(ctx)
		}
		if w.gotSpare || lastErr == nil {
			w.conn.refillSpare()
			return w.session, nil
		}
		w.session.Unhold()
		if ctx.Err() != nil {
			return nil, WaitError(ctx, w.node)
		}
		if !isRefusal(lastErr) {
			w.conn.drop()
		}
		if !errors.Is(lastErr, errConnFull) {
			failures++
		}
	}
	return nil, fault.New(fault.SessionRefused,
		"%s opens no session (%s), so nothing was sent; check the account's MaxSessions and shell",
		want.node.ID, shown(lastErr.Error()))
}

// A waiter is one call's wait for a connection, or for a session on one.
type waiter struct {
	node         *Node
	maxConns     int // how many of the node's connections it may use
	wantsSession bool
	keepsToShare bool

	// As the waiter last saw them. A reload can replace the group.
	lastGroup    *connGroup
	lastFailures int

	// What acquire found.
	conn     *Conn
	session  *Session // counted, but not yet open unless it is the spare
	gotSpare bool
}

// acquire waits until w has what it wants.
func (p *Pool) acquire(ctx context.Context, w *waiter) error {
	for {
		changed, err := p.tryAcquire(ctx, w)
		if err != nil || w.conn != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(recheckAfter):
		}
	}
}

// tryAcquire serves w, or fails it, or returns what to wait for. It starts a
// dial if another connection would help.
func (p *Pool) tryAcquire(ctx context.Context, w *waiter) (changed <-chan struct{}, err error) {
	outdated := p.outdated(w.node)
	g, unlock := p.lockGroup(w.node)
	defer unlock()
	conns := g.candidates(outdated)
	connected := len(conns) > 0

	if ctx.Err() == context.DeadlineExceeded && !connected {
		return nil, p.errNoLoginInTimeLocked(ctx, w.node)
	}
	if ctx.Err() != nil {
		return nil, WaitError(ctx, w.node)
	}

	caller := CallerOf(ctx)
	mayHave := !w.keepsToShare || g.withinShare(caller)
	if mayHave && w.takeLocked(conns[:min(w.maxConns, len(conns))]) {
		if w.keepsToShare {
			w.session.chargeLocked(caller)
		}
		return nil, nil
	}

	switch {
	case p.ctx.Err() != nil:
		return nil, WaitError(p.ctx, w.node)
	case outdated:
		return nil, errOutdated(w.node)
	case !connected && g.failure != nil && (g.backingOff() || w.failedSinceLastLook(g)):
		return nil, g.failure
	}

	// A server that has just refused a further connection is not asked again at once.
	rested := !connected || time.Since(g.failedAt) > max(g.backoff, firstBackoff)
	if mayHave && rested && !g.dialing && len(conns) < w.maxConns {
		g.dialing = true
		go p.grow(g, w.node)
	}
	w.lastGroup = g
	w.lastFailures = g.failures
	return g.changed.wait(), nil
}

// failedSinceLastLook reports whether a dial failed while w waited.
func (w *waiter) failedSinceLastLook(g *connGroup) bool {
	return w.lastGroup == g && w.lastFailures != g.failures
}

// takeLocked serves w from the first of conns that can, and reports whether one could.
func (w *waiter) takeLocked(conns []*Conn) bool {
	for _, c := range conns {
		if w.wantsSession {
			w.session = c.takeSpareLocked()
			w.gotSpare = w.session != nil
			if !w.gotSpare && !c.group.hasRoom(c) {
				continue
			}
			if !w.gotSpare {
				w.session = c.newSessionLocked()
			}
			w.session.unhold = c.holdLocked()
		}
		c.lastUsed = time.Now()
		w.conn = c
		return true
	}
	return false
}

// grow adds a connection to g. All waiters share it, so no one caller's deadline ends it.
func (p *Pool) grow(g *connGroup, n *Node) {
	ctx, cancel := context.WithTimeout(p.ctx, p.options.QueueTimeout)
	defer cancel()
	c, err := p.dialShared(ctx, n)

	p.mu.Lock()
	defer p.mu.Unlock()
	g.dialing = false
	switch {
	case err != nil:
		g.recordFailure(err)
	case c.retired:
		g.recordFailure(errUnreachable(n, errors.New("the connection ended just after the login")))
	default:
		g.add(c)
	}
	g.changed.notify()
}

// dialShared dials n, through the shared connection of its jump host if it has one.
func (p *Pool) dialShared(ctx context.Context, n *Node) (*Conn, error) {
	if n.Jump == nil {
		return p.dial(ctx, n, nil)
	}
	for retried := false; ; retried = true {
		via, err := p.Conn(ctx, n.Jump)
		if err != nil {
			return nil, err
		}
		c, err := p.dial(ctx, n, via)
		jumpDied := err != nil && !isPenalised(err) && !via.Usable()
		if !jumpDied || retried {
			return c, err
		}
	}
}

// WaitError explains why ctx ended before anything was sent to n.
func WaitError(ctx context.Context, n *Node) error {
	if ctx.Err() == context.Canceled {
		return fault.New(fault.Cancelled, "the call was cancelled, or XOps began to stop, "+
			"before anything was sent to %s (%w); repeat it if it is still wanted", n.ID, ctx.Err())
	}
	return fault.New(fault.NodeBusy, "no channel to %s opened in time (%w), so nothing was sent; "+
		"try again, or first end some of its jobs", n.ID, ctx.Err())
}

func (p *Pool) errNoLoginInTimeLocked(ctx context.Context, n *Node) error {
	if p.awaitingDescriptors[n.ID] > 0 {
		return errNoDescriptor(n)
	}
	return fault.New(fault.NodeUnreachable, "%s at %s gave no login in time (%w), so nothing was sent; "+
		"check that it is up, then try again", n.ID, n.HostPort(), ctx.Err())
}

func errOutdated(n *Node) error {
	return fault.New(fault.NodeChanged, "a reload changed or removed %s during this call, "+
		"so its next step was not sent; make the call again", n.ID)
}
