package sshx

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/keyed"
)

const (
	defaultDialTimeout  = 20 * time.Second
	defaultQueueTimeout = 2 * time.Minute
	defaultKeepalive    = 3 * time.Second
	defaultIdle         = 5 * time.Minute
)

// PoolOptions are what tests change. Zero selects the default.
type PoolOptions struct {
	DialTimeout  time.Duration // one hop's connection, handshake and login
	QueueTimeout time.Duration // all that comes before a channel is open
	Keepalive    time.Duration // ten of these without a byte end a connection
	Idle         time.Duration // without work, after which a connection is closed
	Descriptors  int           // that connections may use; the default follows the process's limit

	// Dial makes the connection to a node that has no jump host or proxy command.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

func (o PoolOptions) withDefaults() PoolOptions {
	o.DialTimeout = cmp.Or(o.DialTimeout, defaultDialTimeout)
	o.QueueTimeout = cmp.Or(o.QueueTimeout, defaultQueueTimeout)
	o.Keepalive = cmp.Or(o.Keepalive, defaultKeepalive)
	o.Idle = cmp.Or(o.Idle, defaultIdle)
	if o.Dial == nil {
		o.Dial = new(net.Dialer).DialContext
	}
	return o
}

// A Pool shares connections among calls. It dials only when asked.
type Pool struct {
	options PoolOptions
	current atomic.Pointer[Inventory] // as Retire last saw it
	ctx     context.Context
	cancel  context.CancelFunc

	passwordTurns keyed.Mutex[string] // of bulk logins, by Node.Digest

	mu       sync.Mutex
	conns    map[*Conn]bool               // all that are open, bulk ones too
	groups   map[string]*connGroup        // by Node.Digest
	limiters map[string]*handshakeLimiter // by Node.Machine

	descriptors         int            // in use by sockets
	awaitingDescriptors map[string]int // dials, by node ID
	descriptorFreed     signal
}

// NewPool returns a pool without connections.
func NewPool(o PoolOptions) *Pool {
	ctx, cancel := context.WithCancel(context.Background())
	return &Pool{
		options:  o.withDefaults(),
		ctx:      ctx,
		cancel:   cancel,
		conns:    map[*Conn]bool{},
		groups:   map[string]*connGroup{},
		limiters: map[string]*handshakeLimiter{},

		awaitingDescriptors: map[string]int{},
	}
}

// Context ends when the pool is closed. It is for work that several calls share.
func (p *Pool) Context() context.Context { return p.ctx }

// Connections counts the open connections, bulk ones included.
func (p *Pool) Connections() int { return len(p.allConns()) }

func (p *Pool) allConns() []*Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.conns))
}

// Close drops every connection.
func (p *Pool) Close() {
	p.cancel()
	for _, c := range p.allConns() {
		c.drop()
	}
}

// Retire lets the connections to nodes that have changed or gone finish their
// work, and then closes them; no more are made. It forgets failed logins,
// which may have been mended.
func (p *Pool) Retire(current *Inventory) {
	p.current.Store(current)
	for _, c := range p.allConns() {
		if p.outdated(c.node) {
			c.retire()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for digest, g := range p.groups {
		g.backoff = 0
		g.bulkRefusedAt = time.Time{}
		if len(g.conns) == 0 && !g.dialing {
			delete(p.groups, digest)
		}
		g.changed.notify()
	}
}

func (p *Pool) outdated(n *Node) bool { return p.current.Load().outdates(n) }

// lockGroup takes the pool's lock, and finds or adds n's group.
func (p *Pool) lockGroup(n *Node) (g *connGroup, unlock func()) {
	digest := n.Digest() // slow at first, so not under the lock
	p.mu.Lock()
	if p.groups[digest] == nil {
		p.groups[digest] = newConnGroup()
	}
	return p.groups[digest], p.mu.Unlock
}

// A signal wakes all who wait for a change of what the pool's lock guards.
// Both methods need that lock.
type signal struct{ next chan struct{} }

// wait returns a channel that the next notify closes.
func (s *signal) wait() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) notify() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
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
