package sshx

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	maxHandshakes = 8 // to one server; sshd starts to drop connections at ten
	maxDrops      = 6 // connections in a row that are closed before the key exchange
	dropPause     = 100 * time.Millisecond
)

// A handshakeLimiter bounds our logins at one server, which drops connections
// while too many are logging in.
type handshakeLimiter struct {
	turns  *semaphore.Weighted
	logins atomic.Int64 // that succeeded
}

func (p *Pool) limiterFor(n *Node) *handshakeLimiter {
	machine := n.Machine()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limiters[machine] == nil {
		p.limiters[machine] = &handshakeLimiter{turns: semaphore.NewWeighted(maxHandshakes)}
	}
	return p.limiters[machine]
}

// dial makes a new connection to n, through via if n has a jump host. It tries
// again when the server drops the connection before the key exchange.
func (p *Pool) dial(ctx context.Context, n *Node, via *Conn) (*Conn, error) {
	if via != nil {
		unhold := via.Hold() // or it could give way while we wait for a turn
		defer unhold()
	}
	limiter := p.limiterFor(n)
	turns := int64(1)
	loginsSeen := limiter.logins.Load()
	for drops := 1; ; drops++ {
		if limiter.turns.Acquire(ctx, turns) != nil {
			return nil, errUnreachable(n, context.Cause(ctx))
		}
		attempt := &login{pool: p, node: n}
		c, err := attempt.run(ctx, via)
		if err == nil {
			limiter.logins.Add(1)
		}
		limiter.turns.Release(turns)
		if !attempt.dropped {
			return c, err
		}

		// A server that has let others of ours in meanwhile is only busy.
		if logins := limiter.logins.Load(); logins != loginsSeen {
			loginsSeen = logins
			drops = 1
		}
		pause := dropPause/2 + rand.N(time.Duration(drops)*dropPause)
		if drops == maxDrops || !sleep(ctx, pause) {
			return nil, err
		}
		turns = maxHandshakes // the next attempt goes alone
	}
}
