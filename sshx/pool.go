package sshx

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/fault"
)

const (
	stockSessions = 10 // sshd's MaxSessions, until a refusal teaches us less
	maxConns      = 16 // to one node, and
	urgentConns   = 2  // more, to stop commands when all are busy
	openAttempts  = 4
	firstBackoff  = 2 * time.Second // after a failed login; doubles up to
	maxBackoff    = time.Minute
)

// PoolOptions are times that tests shorten. Zero selects the default.
type PoolOptions struct {
	DialTimeout  time.Duration // one hop's connection, handshake and login: 20 s
	QueueTimeout time.Duration // all that comes before a channel is open: 2 min
	Keepalive    time.Duration // 3 s; ten of these without a byte end a connection
	Idle         time.Duration // 5 min
}

// A Pool shares connections among calls. It dials only when asked.
type Pool struct {
	options PoolOptions
	doors   sync.Map                  // route to *door
	early   sync.Map                  // Node.Digest to *earlyDial
	current atomic.Pointer[Inventory] // as Retire last saw it
	ctx     context.Context
	cancel  context.CancelFunc

	mu    sync.Mutex       // also guards every peer, and each conn's counts
	peers map[string]*peer // by Node.Digest
	conns map[*Conn]bool
}

// A peer is the connections for commands to one version of a node.
type peer struct {
	conns   []*Conn               // oldest first
	limit   int                   // sessions on one connection
	changed chan struct{}         // closed and replaced when it is worth looking again
	drains  []*context.CancelFunc // of channels that only leftover children hold, oldest first
	parked  int

	dialing bool
	failure error // of the last dial
	failed  time.Time
	backoff time.Duration
}

func (pe *peer) notify() {
	close(pe.changed)
	pe.changed = make(chan struct{})
}

// fail records a failed dial. The caller holds the lock.
func (pe *peer) fail(err error) {
	pe.failure, pe.failed = err, time.Now()
	if pe.backoff = min(max(2*pe.backoff, firstBackoff), maxBackoff); !penalised(err) {
		pe.backoff = 0
	}
}

// penalised reports whether sshd holds such a failed dial against our address.
func penalised(err error) bool {
	return !slices.Contains([]fault.Code{fault.NodeUnreachable, fault.CredentialUnavailable, fault.NodeChanged}, fault.CodeOf(err))
}

// peer finds or adds n's peer. The caller holds the lock.
func (p *Pool) peer(n *Node) *peer {
	pe := p.peers[n.Digest()]
	if pe == nil {
		pe = &peer{limit: stockSessions, changed: make(chan struct{})}
		p.peers[n.Digest()] = pe
	}
	return pe
}

// resting returns the last failure while it is too soon to dial again.
func (p *Pool) resting(n *Node) error {
	n.Digest() // slow at first, so not under the lock
	p.mu.Lock()
	defer p.mu.Unlock()
	if pe := p.peer(n); time.Since(pe.failed) < pe.backoff {
		return pe.failure
	}
	return nil
}

func (p *Pool) connected(n *Node) bool {
	n.Digest() // slow at first, so not under the lock
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.peer(n).conns) > 0
}

// NewPool returns a pool without connections.
func NewPool(o PoolOptions) *Pool {
	p := &Pool{peers: map[string]*peer{}, conns: map[*Conn]bool{}, options: PoolOptions{
		cmp.Or(o.DialTimeout, 20*time.Second), cmp.Or(o.QueueTimeout, 2*time.Minute), cmp.Or(o.Keepalive, 3*time.Second), cmp.Or(o.Idle, 5*time.Minute),
	}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *Pool) allConns() []*Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.conns))
}

// Close drops every connection.
func (p *Pool) Close() {
	p.cancel()
	for _, c := range p.allConns() {
		c.Close()
	}
}

// Retire lets the connections to nodes that have changed or gone finish their
// work, and then closes them; no more are made. It forgets failed logins,
// which may be mended.
func (p *Pool) Retire(current *Inventory) {
	p.current.Store(current)
	for _, c := range p.allConns() {
		if current.outdates(c.node) {
			c.retire()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for digest, pe := range p.peers {
		if pe.backoff = 0; len(pe.conns) == 0 && !pe.dialing {
			delete(p.peers, digest)
		}
		pe.notify()
	}
}

func errOutdated(n *Node) error {
	return fault.New(fault.NodeChanged, "a reload changed or removed %s during this call, so its next step was not sent; make the call again", n.ID)
}

// acquire waits until pick, called under the lock, accepts one of n's
// connections, and dials while there are fewer than most. Work begun before a
// reload stays on its old connections, where its processes and files are.
func (p *Pool) acquire(ctx context.Context, n *Node, most int, pick func(*Conn) bool) (*Conn, error) {
	n.Digest() // slow at first, so not under the lock
	for began := time.Now(); ; {
		outdated := p.current.Load().outdates(n)
		p.mu.Lock()
		pe := p.peer(n)
		conns := slices.DeleteFunc(slices.Clone(pe.conns), func(c *Conn) bool { return c.retired && !outdated })
		if ctx.Err() == nil {
			if i := slices.IndexFunc(conns[:min(most, len(conns))], pick); i >= 0 {
				p.mu.Unlock()
				return conns[i], nil
			}
		}
		var err error
		switch rested := time.Since(pe.failed); {
		case ctx.Err() == context.DeadlineExceeded && len(conns) == 0:
			err = fault.New(fault.NodeUnreachable, "%s at %s gave no login in time (%w), so nothing was sent; check that it is up, then try again", n.ID, n.HostPort(), ctx.Err())
		case ctx.Err() != nil:
			err = WaitError(ctx, n)
		case p.ctx.Err() != nil:
			err = WaitError(p.ctx, n)
		case outdated:
			err = errOutdated(n)
		case len(conns) == 0 && pe.failure != nil && (rested < pe.backoff || pe.failed.After(began)):
			err = pe.failure
		case !pe.dialing && len(conns) < most && (len(conns) == 0 || rested > max(pe.backoff, firstBackoff)):
			pe.dialing = true
			go p.grow(pe, n) // shared, so no one caller's deadline ends it
		}
		changed := pe.changed
		p.mu.Unlock()
		if err != nil {
			return nil, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(firstBackoff):
		}
	}
}

// WaitError explains why ctx ended before anything was sent to n.
func WaitError(ctx context.Context, n *Node) error {
	if ctx.Err() == context.Canceled {
		return fault.New(fault.Cancelled, "the call was cancelled, or XOps began to stop, before anything was sent to %s (%w); repeat it if it is still wanted", n.ID, ctx.Err())
	}
	return fault.New(fault.NodeBusy, "no channel to %s opened in time (%w), so nothing was sent; try again, or first end some of its jobs", n.ID, ctx.Err())
}

func (p *Pool) grow(pe *peer, n *Node) {
	ctx, cancel := context.WithTimeout(p.ctx, p.options.QueueTimeout)
	defer cancel()
	var c, via *Conn
	var err error
	for range 2 { // the jump's connection may turn out to be dead
		if n.Jump != nil {
			if via, err = p.Conn(ctx, n.Jump); err != nil {
				break
			}
		}
		if c, err = p.dial(ctx, n, via); err == nil || penalised(err) || via == nil || via.Usable() {
			break
		}
	}
	if err != nil { // an early login may have taken the only place that the server gives
		if early := p.takeEarly(n); early != nil {
			if conns, failed := early.await(); failed == nil {
				c, err = conns[0], nil
			}
		}
	}
	p.mu.Lock()
	switch pe.dialing = false; {
	case err != nil:
		pe.fail(err)
	case c.retired:
		pe.fail(unreachable(n, errors.New("the connection ended just after the login")))
	default:
		if len(pe.conns) == 0 {
			pe.limit = stockSessions // the server may have been set up anew
		}
		c.peer, pe.conns, pe.failure, pe.backoff = pe, append(pe.conns, c), nil, 0
	}
	pe.notify()
	p.mu.Unlock()
}

// Conn returns n's oldest connection.
func (p *Pool) Conn(ctx context.Context, n *Node) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.QueueTimeout)
	defer cancel()
	return p.acquire(ctx, n, 1, func(c *Conn) bool {
		c.used = time.Now()
		return true
	})
}

// Connect logs in to n, unless that is done.
func (p *Pool) Connect(ctx context.Context, n *Node) error {
	_, err := p.Conn(ctx, n)
	return err
}

// Session returns a channel on which nothing has been asked yet. So whatever
// fails in here is safe to retry.
func (p *Pool) Session(ctx context.Context, n *Node) (*Session, error) {
	return p.sessionWithin(ctx, n, maxConns)
}

// UrgentSession does not queue behind running commands.
func (p *Pool) UrgentSession(ctx context.Context, n *Node) (*Session, error) {
	return p.sessionWithin(ctx, n, maxConns+urgentConns)
}

func (p *Pool) sessionWithin(ctx context.Context, n *Node, most int) (*Session, error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.QueueTimeout)
	defer cancel()
	for failures := 0; ; {
		var s *Session
		c, err := p.acquire(ctx, n, most, func(c *Conn) bool {
			if s = c.takeSpare(); s == nil && c.open >= c.peer.limit {
				return false
			}
			if c.busy++; s == nil {
				c.open++
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		crowded := false
		if s == nil {
			s, crowded, err = c.openCounted(ctx)
		}
		if err == nil {
			s.done = sync.OnceFunc(c.release)
			c.refill()
			return s, nil
		}
		c.release()
		if crowded {
			continue
		}
		if failures++; ctx.Err() != nil {
			return nil, WaitError(ctx, n)
		} else if failures == openAttempts {
			return nil, fault.New(fault.SessionRefused, "%s opens no session (%s), so nothing was sent; check the account's MaxSessions and shell", n.ID, shown(err))
		}
		if !isRefusal(err) {
			c.Close()
		}
	}
}

// Context ends when the pool is closed. It is for work that several calls share.
func (p *Pool) Context() context.Context { return p.ctx }
