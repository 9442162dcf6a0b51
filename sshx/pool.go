package sshx

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/fault"
)

const (
	stockSessions = 10 // sshd's MaxSessions, until a refusal teaches us less
	maxConns      = 8  // to one node, and
	urgentConns   = 2  // more, to stop commands when all are busy
	openAttempts  = 12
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
	options    PoolOptions
	handshakes sync.Map // address to its semaphore
	sftp       keptChannels
	ctx        context.Context
	cancel     context.CancelFunc

	mu    sync.Mutex       // also guards every peer, and each conn's counts
	peers map[string]*peer // by Node.Digest
	conns map[*conn]bool
}

// A peer is the connections for commands to one version of a node.
type peer struct {
	node    *Node
	conns   []*conn
	limit   int                   // sessions on one connection
	changed chan struct{}         // closed and replaced when it is worth looking again
	drains  []*context.CancelFunc // of channels that only leftover children hold, oldest first

	dialing bool
	failure error // of the last dial
	failed  time.Time
	backoff time.Duration
}

func (pe *peer) notify() {
	close(pe.changed)
	pe.changed = make(chan struct{})
}

// NewPool returns a pool without connections.
func NewPool(o PoolOptions) *Pool {
	p := &Pool{peers: map[string]*peer{}, conns: map[*conn]bool{}, options: PoolOptions{
		cmp.Or(o.DialTimeout, 20*time.Second), cmp.Or(o.QueueTimeout, 2*time.Minute), cmp.Or(o.Keepalive, 3*time.Second), cmp.Or(o.Idle, 5*time.Minute),
	}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *Pool) allConns() []*conn {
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
// work, and then closes them. It forgets failed logins, which may be mended.
func (p *Pool) Retire(current *Inventory) {
	stale := func(n *Node) bool {
		now := current.Get(n.ID)
		return now == nil || now.Digest() != n.Digest()
	}
	for _, c := range p.allConns() {
		if stale(c.node) {
			c.retire()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for digest, pe := range p.peers {
		if pe.backoff = 0; stale(pe.node) {
			pe.notify()
			delete(p.peers, digest)
		}
	}
}

// acquire waits until pick, called under the lock, accepts one of n's
// connections, and dials while there are fewer than most.
func (p *Pool) acquire(ctx context.Context, n *Node, most int, pick func(*conn) bool) (*conn, error) {
	digest, began := n.Digest(), time.Now()
	for {
		if ctx.Err() != nil {
			return nil, waitError(ctx, n)
		}
		p.mu.Lock()
		pe := p.peers[digest]
		if pe == nil {
			pe = &peer{node: n, limit: stockSessions, changed: make(chan struct{})}
			p.peers[digest] = pe
		}
		if i := slices.IndexFunc(pe.conns, pick); i >= 0 {
			defer p.mu.Unlock()
			return pe.conns[i], nil
		}
		resting := time.Since(pe.failed) < pe.backoff
		if pe.failure != nil && len(pe.conns) == 0 && (resting || pe.failed.After(began)) {
			defer p.mu.Unlock()
			return nil, pe.failure
		}
		if !pe.dialing && len(pe.conns) < most && (len(pe.conns) == 0 || time.Since(pe.failed) > max(pe.backoff, firstBackoff)) {
			pe.dialing = true
			go p.grow(pe) // shared, so no one caller's deadline ends it
		}
		changed := pe.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(firstBackoff):
		}
	}
}

func waitError(ctx context.Context, n *Node) error {
	return fault.New("node_busy", "no channel to %s opened in time (%w), so nothing was sent; try again, or first end some of its jobs", n.ID, ctx.Err())
}

func (p *Pool) grow(pe *peer) {
	var c, via *conn
	var err error
	for range 2 { // the jump's connection may turn out to be dead
		if pe.node.Jump != nil {
			if via, err = p.conn(p.ctx, pe.node.Jump); err != nil {
				break
			}
		}
		if c, err = p.dial(p.ctx, pe.node, via); err == nil || via == nil || !via.closed.Load() {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	defer pe.notify()
	pe.dialing, pe.failure = false, err
	switch code := fault.Code(err); {
	case err == nil && !c.closed.Load():
		c.peer, pe.conns, pe.backoff = pe, append(pe.conns, c), 0
	case err == nil:
		pe.failed, pe.failure = time.Now(), dialError(pe.node, errors.New("it closed the connection after the login"))
	case code == codeUnreachable || code == codeCredential:
		pe.failed, pe.backoff = time.Now(), 0
	default: // sshd penalises an address whose logins keep failing
		pe.failed, pe.backoff = time.Now(), min(max(2*pe.backoff, firstBackoff), maxBackoff)
	}
}

// conn returns n's oldest connection.
func (p *Pool) conn(ctx context.Context, n *Node) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.QueueTimeout)
	defer cancel()
	return p.acquire(ctx, n, 1, func(c *conn) bool {
		c.used = time.Now()
		return true
	})
}

// Connect logs in to n, unless that is done.
func (p *Pool) Connect(ctx context.Context, n *Node) error {
	_, err := p.conn(ctx, n)
	return err
}

// session returns a channel on which nothing has been asked yet. So whatever
// fails in here is safe to retry.
func (p *Pool) session(ctx context.Context, n *Node) (*session, error) {
	return p.sessionWithin(ctx, n, maxConns)
}

// urgentSession does not queue behind running commands.
func (p *Pool) urgentSession(ctx context.Context, n *Node) (*session, error) {
	return p.sessionWithin(ctx, n, maxConns+urgentConns)
}

func (p *Pool) sessionWithin(ctx context.Context, n *Node, most int) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, p.options.QueueTimeout)
	defer cancel()
	for failures := 0; ; {
		var s *session
		c, err := p.acquire(ctx, n, most, func(c *conn) bool {
			if slices.Index(c.peer.conns, c) >= most {
				return false
			}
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
			return nil, waitError(ctx, n)
		} else if failures == openAttempts {
			return nil, fault.New("session_refused", "%s opens no session (%q), so nothing was sent; check the account's MaxSessions and shell", n.ID, err)
		}
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
			sleep(ctx, time.Duration(failures)*5*time.Millisecond) // sshd frees a slot a moment after its close
		} else {
			c.Close()
		}
	}
}
