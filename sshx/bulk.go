package sshx

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Bulk returns connections that share no TCP socket with commands, and that the
// caller closes. To a node without a jump host that is one connection. Inside a
// jump, each connection is limited to one channel's window, so there it is up to
// want, all on one socket.
func (p *Pool) Bulk(ctx context.Context, n *Node, want int) ([]*Conn, error) {
	request := bulkRequest{pool: p, want: want, began: time.Now()}
	conns, err := request.conns(ctx, n)
	if request.borrowed {
		go p.Connect(p.ctx, n) // for commands; the group keeps a failure
	}
	return conns, err
}

// MoreBulk is Bulk for a caller that has a socket and can do without another.
// It never borrows, and its failure holds no command back. After a refused
// login it does not try again for a minute.
func (p *Pool) MoreBulk(ctx context.Context, n *Node, want int) ([]*Conn, error) {
	if n.Password != nil { // a login for commands may be sending it
		if err := p.Connect(ctx, n); err != nil {
			return nil, err
		}
	}
	request := bulkRequest{pool: p, want: want, began: time.Now().Add(-maxBackoff), optional: true}
	return request.conns(ctx, n)
}

// A bulkRequest is one call of Bulk or MoreBulk, on its way along the jump hosts.
type bulkRequest struct {
	pool     *Pool
	want     int
	began    time.Time // a bulk login that was refused since then ends the request
	optional bool
	borrowed bool // the first hop came from the commands
}

func (r *bulkRequest) conns(ctx context.Context, n *Node) ([]*Conn, error) {
	if err := r.refusal(n); err != nil {
		return nil, err
	}
	if n.Jump == nil {
		return r.firstHop(ctx, n)
	}
	vias, err := r.conns(ctx, n.Jump)
	if err != nil {
		return nil, err
	}
	conns, err := r.dialAll(ctx, n, vias, r.want)
	for _, via := range vias {
		// Each ends with the last connection inside it. A borrowed one may be
		// needed by commands, so it is left to end when it is idle.
		via.update(func() { via.retired = via.retired || !via.lent })
	}
	return conns, err
}

func (r *bulkRequest) firstHop(ctx context.Context, n *Node) ([]*Conn, error) {
	if !r.optional {
		if c := r.pool.borrow(n); c != nil {
			r.borrowed = true
			return []*Conn{c}, nil
		}
	}
	return r.dialAll(ctx, n, nil, 1)
}

// refusal returns n's last failure while it is too soon to dial again.
func (r *bulkRequest) refusal(n *Node) error {
	g, unlock := r.pool.lockGroup(n)
	defer unlock()
	switch {
	case g.backingOff():
		return g.failure
	case g.bulkRefusedAt.After(r.began):
		return g.bulkRefusal
	}
	return nil
}

// dialAll dials count connections, spread over vias if n has a jump host.
// It fails only if none could be made.
func (r *bulkRequest) dialAll(ctx context.Context, n *Node, vias []*Conn, count int) ([]*Conn, error) {
	conns := make([]*Conn, count)
	errs := make([]error, count)
	var dials sync.WaitGroup
	for i := range count {
		var via *Conn
		if len(vias) > 0 {
			via = vias[i%len(vias)]
		}
		dials.Go(func() { conns[i], errs[i] = r.dialOne(ctx, n, via) })
	}
	dials.Wait()

	conns = slices.DeleteFunc(conns, func(c *Conn) bool { return c == nil })
	if len(conns) > 0 {
		return conns, nil
	}
	// Commands back off too after a refusal, but not after our caller's deadline, say.
	if isPenalised(errs[0]) && !r.optional {
		g, unlock := r.pool.lockGroup(n)
		defer unlock()
		g.recordFailure(errs[0])
	}
	return nil, errs[0]
}

// dialOne sends a node's password on one connection at a time, and on none after
// a refusal, since several wrong passwords could lock the account.
func (r *bulkRequest) dialOne(ctx context.Context, n *Node, via *Conn) (*Conn, error) {
	if n.Password != nil {
		unlock, err := r.pool.passwordTurns.Lock(ctx, n.Digest())
		if err != nil {
			return nil, errUnreachable(n, err)
		}
		defer unlock()
		if err := r.refusal(n); err != nil {
			return nil, err
		}
	}
	c, err := r.pool.dial(ctx, n, via)
	if isPenalised(err) {
		g, unlock := r.pool.lockGroup(n)
		defer unlock()
		g.bulkRefusal = err
		g.bulkRefusedAt = time.Now()
	}
	return c, err
}
