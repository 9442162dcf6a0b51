package sshx

import "slices"

// A node's first call is often a large transfer. It has logged in to look at the
// path, and a second login would add seven round trips before the first byte. So
// Bulk borrows that connection, and commands, which nobody waits for yet, get a
// new one. A lent connection stays in its group, where calls pass over it unless
// the server refuses the new one.

// borrow marks n's connection as lent and returns it, or returns nil if it has
// none that commands can do without.
func (p *Pool) borrow(n *Node) *Conn {
	g, unlock := p.lockGroup(n)
	defer unlock()
	if g.failure != nil || g.sessionLimit < stockSessions {
		return nil // the server is short of logins or sessions
	}
	for _, c := range g.candidates(false) {
		// Two holds are the transfer's own: its look, and its first blocks.
		// Other servers may mishandle a second SFTP channel.
		if !c.ranCommand && c.holds <= 2 && c.IsOpenSSH() {
			c.lent = true
			return c
		}
	}
	return nil
}

// noteCommandLocked keeps c, and the jump hosts' connections under it, from being lent.
func (c *Conn) noteCommandLocked() {
	for hop := c; hop != nil; hop = hop.via {
		hop.ranCommand = true
	}
}

// passedOverLocked reports whether c runs on a lent socket, and another can be had.
func (c *Conn) passedOverLocked() bool {
	for hop := c; hop != nil && hop.group != nil; hop = hop.via {
		if hop.group.failure != nil {
			return false
		}
		if hop.lent {
			return true
		}
	}
	return false
}

// replacedLocked reports whether calls that would have used c have another connection by now.
func (c *Conn) replacedLocked() bool {
	return slices.ContainsFunc(c.group.candidates(false), func(other *Conn) bool { return other != c })
}

// giveBack ends a loan, and reports whether there was one. Other calls may be at
// work on the connection, so it is only retired, and not even that if they have no other.
func (c *Conn) giveBack() (wasLent bool) {
	c.update(func() {
		wasLent = c.lent
		if wasLent {
			c.retired = c.retired || c.replacedLocked()
			c.lent = false
			c.group.changed.notify()
		}
	})
	return wasLent
}

// Usable reports whether new work should go to a session that is kept open. One
// from the pool should move once its connection is lent and has been replaced.
func (s *Session) Usable() bool {
	c := s.Conn
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	shouldMove := s.charged && c.passedOverLocked() && c.replacedLocked()
	return !c.retired && !shouldMove
}
