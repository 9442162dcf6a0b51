package sshx

import (
	"context"
	"slices"
	"sync"
)

// Bulk returns connections that share no TCP socket with commands, and that the
// caller closes. To a node without a jump host that is one connection. Inside a
// jump, each connection is limited to one channel's window, so there it is up to want.
func (p *Pool) Bulk(ctx context.Context, n *Node, want int) ([]*Conn, error) {
	conns, borrowed, err := p.bulkConns(ctx, n, want)
	if borrowed {
		go p.Connect(p.ctx, n) // for commands; the group keeps a failure
	}
	return conns, err
}

// bulkConns also reports whether the first hop was borrowed from the commands.
func (p *Pool) bulkConns(ctx context.Context, n *Node, want int) (conns []*Conn, borrowed bool, err error) {
	if err := p.backoffError(n); err != nil {
		return nil, false, err
	}
	if n.Jump == nil {
		if c := p.borrow(n); c != nil {
			return []*Conn{c}, true, nil
		}
		conns, err = p.dialBulk(ctx, n, nil, 1)
		return conns, false, err
	}

	vias, borrowed, err := p.bulkConns(ctx, n.Jump, want)
	if err != nil {
		return nil, false, err
	}
	conns, err = p.dialBulk(ctx, n, vias, want)
	for _, via := range vias {
		// Each ends with the last connection inside it. A borrowed one may be
		// needed by commands, so it is left to end when it is idle.
		via.update(func() { via.retired = via.retired || !via.lent })
	}
	return conns, borrowed, err
}

// backoffError returns n's last failure while it is too soon to dial again.
func (p *Pool) backoffError(n *Node) error {
	g, unlock := p.lockGroup(n)
	defer unlock()
	if g.backingOff() {
		return g.failure
	}
	return nil
}

// dialBulk dials want connections, spread over vias if n has a jump host.
// It fails only if none could be made.
func (p *Pool) dialBulk(ctx context.Context, n *Node, vias []*Conn, want int) ([]*Conn, error) {
	conns := make([]*Conn, want)
	errs := make([]error, want)
	var dials sync.WaitGroup
	for i := range want {
		var via *Conn
		if len(vias) > 0 {
			via = vias[i%len(vias)]
		}
		dials.Go(func() { conns[i], errs[i] = p.dial(ctx, n, via) })
		if i == 0 && n.Password != nil { // several wrong passwords could lock the account
			dials.Wait()
			if errs[0] != nil {
				break
			}
		}
	}
	dials.Wait()

	conns = slices.DeleteFunc(conns, func(c *Conn) bool { return c == nil })
	if len(conns) > 0 {
		return conns, nil
	}
	// Commands back off too after a refusal, but not after our caller's deadline, say.
	if isPenalised(errs[0]) {
		g, unlock := p.lockGroup(n)
		defer unlock()
		g.recordFailure(errs[0])
	}
	return nil, errs[0]
}
