package sshx

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Bulk dials connections that share no TCP socket with commands, and that the
// caller closes. Directly it is one. Inside a jump one connection is one
// window, so there it is up to want.
func (p *Pool) Bulk(ctx context.Context, n *Node, want int) ([]*Conn, error) {
	if err := p.resting(n); err != nil {
		return nil, err
	}
	if early := p.takeEarly(n); early != nil {
		return early.await()
	}
	if n.Jump == nil {
		return p.dialBulk(ctx, n, []*Conn{nil}, 1)
	}
	vias, err := p.Bulk(ctx, n.Jump, want)
	if err != nil {
		return nil, err
	}
	for _, via := range vias {
		defer via.retire() // it ends with the last connection inside it
	}
	return p.dialBulk(ctx, n, vias, want)
}

func (p *Pool) dialBulk(ctx context.Context, n *Node, vias []*Conn, want int) ([]*Conn, error) {
	conns, errs := make([]*Conn, want), make([]error, want)
	var wg sync.WaitGroup
	for i := range conns {
		wg.Go(func() { conns[i], errs[i] = p.dial(ctx, n, vias[i%len(vias)]) })
		if i == 0 && n.Password != nil { // several wrong passwords could lock the account
			if wg.Wait(); errs[0] != nil {
				break
			}
		}
	}
	wg.Wait()
	if conns = slices.DeleteFunc(conns, func(c *Conn) bool { return c == nil }); len(conns) == 0 {
		if penalised(errs[0]) { // any other failure, such as our caller's deadline, is no business of the commands
			p.mu.Lock()
			defer p.mu.Unlock()
			p.peer(n).fail(errs[0])
		}
		return nil, errs[0]
	}
	return conns, nil
}

const (
	earlyDialTimeout = time.Minute
	earlyDialKept    = 5 * time.Second
)

type earlyDial struct{ await func() ([]*Conn, error) }

// takeEarly returns n's early dial, whose connection is then the caller's, or nil.
func (p *Pool) takeEarly(n *Node) *earlyDial {
	found, _ := p.early.LoadAndDelete(n.Digest())
	early, _ := found.(*earlyDial)
	return early
}

// DialEarly starts bulk's first login beside n's own first one. The connection
// closes unless it is soon taken. Two wrong passwords could lock an account.
func (p *Pool) DialEarly(n *Node) {
	first := n
	for first.Jump != nil {
		first = first.Jump
	}
	if first.Password != nil || p.resting(n) != nil || p.resting(first) != nil || p.connected(n) {
		return
	}
	early := &earlyDial{sync.OnceValues(func() ([]*Conn, error) {
		ctx, cancel := context.WithTimeout(p.ctx, earlyDialTimeout)
		defer cancel()
		return p.dialBulk(ctx, first, []*Conn{nil}, 1)
	})}
	if _, begun := p.early.LoadOrStore(first.Digest(), early); begun {
		return
	}
	go func() {
		conns, err := early.await()
		if err == nil {
			time.Sleep(earlyDialKept)
		}
		if p.early.CompareAndDelete(first.Digest(), early) && err == nil {
			conns[0].Close()
		}
	}()
}
