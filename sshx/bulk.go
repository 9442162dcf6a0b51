package sshx

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	earlyDialTimeout = time.Minute
	earlyDialKept    = 5 * time.Second // for Bulk to take it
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
	early, err := p.takeEarly(n)
	if err != nil {
		return nil, false, err
	}
	if early != nil {
		return []*Conn{early}, false, nil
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

// An earlyDial is a bulk login that began before anybody asked for it.
type earlyDial struct {
	done chan struct{} // closed when the other fields are set
	conn *Conn
	err  error
}

// DialEarly starts the first login of a later Bulk beside n's own first login.
// The connection closes unless it is soon taken.
func (p *Pool) DialEarly(n *Node) {
	firstHop := n
	for firstHop.Jump != nil {
		firstHop = firstHop.Jump
	}
	if firstHop.Password != nil { // two wrong passwords could lock the account
		return
	}
	if p.backoffError(n) != nil || p.backoffError(firstHop) != nil {
		return
	}

	digest := firstHop.Digest()
	g, unlock := p.lockGroup(n)
	defer unlock()
	if len(g.conns) > 0 || p.early[digest] != nil {
		return
	}
	early := &earlyDial{done: make(chan struct{})}
	p.early[digest] = early
	go func() {
		p.dialEarly(firstHop, early)
		p.expireEarly(digest, early)
	}()
}

func (p *Pool) dialEarly(n *Node, early *earlyDial) {
	defer close(early.done)
	ctx, cancel := context.WithTimeout(p.ctx, earlyDialTimeout)
	defer cancel()
	conns, err := p.dialBulk(ctx, n, nil, 1)
	if err != nil {
		early.err = err
		return
	}
	early.conn = conns[0]
}

// expireEarly forgets a finished early dial, and closes its connection, unless it is taken in time.
func (p *Pool) expireEarly(digest string, early *earlyDial) {
	if early.conn != nil {
		sleep(p.ctx, earlyDialKept)
	}
	p.mu.Lock()
	unused := p.early[digest] == early
	if unused {
		delete(p.early, digest)
	}
	p.mu.Unlock()
	if unused && early.conn != nil {
		early.conn.Close()
	}
}

// takeEarly waits for n's early dial, whose connection is then the caller's.
// Both results are nil if there is none, or if its connection has been closed.
func (p *Pool) takeEarly(n *Node) (*Conn, error) {
	digest := n.Digest()
	p.mu.Lock()
	early := p.early[digest]
	delete(p.early, digest)
	p.mu.Unlock()
	if early == nil {
		return nil, nil
	}
	<-early.done
	if early.err != nil || !early.conn.Usable() {
		return nil, early.err
	}
	return early.conn, nil
}
