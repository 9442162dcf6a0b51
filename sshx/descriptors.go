package sshx

import (
	"context"
	"sync"
	"time"

	"xops/internal/base/fault"
)

const (
	tcpDescriptors   = 1
	proxyDescriptors = 4 // three pipes and the process

	// Connections leave two thirds of the process's descriptors, and at most this
	// many, to listeners, clients, the audit log, and the files and agent of a login.
	maxReservedDescriptors = 256

	// A connection gives way only after this long without work, so that a call
	// does not lose it between the login and its first session.
	minIdleToGiveWay = 250 * time.Millisecond
)

// descriptorBudget is how many descriptors connections may use.
func (p *Pool) descriptorBudget() int {
	if p.options.Descriptors > 0 {
		return p.options.Descriptors
	}
	limit := descriptorLimit()
	return limit - min(limit*2/3, maxReservedDescriptors)
}

// reserveDescriptors waits until the budget has room for a socket to n. To make
// room, it closes the connections that have been idle for longest.
func (p *Pool) reserveDescriptors(ctx context.Context, n *Node) (release func(), err error) {
	need := n.descriptorsNeeded()
	budget := p.descriptorBudget()
	p.countAwaiting(n, +1)
	defer p.countAwaiting(n, -1)
	for {
		p.mu.Lock()
		if need == 0 || p.descriptors == 0 || p.descriptors+need <= budget {
			p.descriptors += need
			p.mu.Unlock()
			return sync.OnceFunc(func() { p.releaseDescriptors(need) }), nil
		}
		idlest := p.retireIdlestLocked()
		freed := p.descriptorFreed.wait()
		p.mu.Unlock()

		if idlest != nil {
			idlest.drop()
			continue
		}
		select {
		case <-freed:
		case <-time.After(minIdleToGiveWay):
		case <-ctx.Done():
			return nil, errNoDescriptor(n)
		}
	}
}

// countAwaiting lets a call that runs out of time blame the right thing.
func (p *Pool) countAwaiting(n *Node, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.awaitingDescriptors[n.ID] += change
}

func errNoDescriptor(n *Node) error {
	return fault.New(fault.NodeBusy, "all file descriptors that XOps has for connections are at work, "+
		"so nothing was sent to %s; try again, or have an operator raise the limit on open files", n.ID)
}

func (n *Node) descriptorsNeeded() int {
	switch {
	case n.Jump != nil:
		return 0
	case n.ProxyCommand != "":
		return proxyDescriptors
	}
	return tcpDescriptors
}

func (p *Pool) releaseDescriptors(count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.descriptors -= count
	p.descriptorFreed.notify()
}

// retireIdlestLocked returns the connection that the caller is to close, or nil.
// One inside a jump has no descriptor, but it holds its jump host's.
func (p *Pool) retireIdlestLocked() *Conn {
	var idlest *Conn
	for c := range p.conns {
		if c.retired || c.holds > 0 || time.Since(c.lastUsed) < minIdleToGiveWay {
			continue
		}
		if idlest == nil || c.lastUsed.Before(idlest.lastUsed) {
			idlest = c
		}
	}
	if idlest != nil {
		idlest.retired = true
	}
	return idlest
}
