package sshx

// freshFor is the number of keepalive intervals within which the server must
// have been heard, for the spare to be used.
const freshFor = 2

// takeSpareLocked returns the spare, or nil if there is none or the link is in
// doubt. A command sent down a dead link has an unknown outcome, whereas a
// failed open has none.
func (c *Conn) takeSpareLocked() *Session {
	s := c.spare
	if s == nil {
		return nil
	}
	c.spare = nil
	heardLately := c.sock.silence() < freshFor*c.pool.options.Keepalive
	if s.gone || c.sock.broken.Load() || !heardLately {
		go s.Close() // which can block
		return nil
	}
	return s
}

// keepsSpare reports whether the server is known to leave an unused session open.
// Devices with old or no shells are left alone, since some take only one channel.
func (c *Conn) keepsSpare() bool {
	return c.IsOpenSSH() && !c.node.LegacyAlgorithms && !c.node.Execution.Device()
}

// refillSpare starts to open the next spare, if there is none and there is room.
func (c *Conn) refillSpare() {
	if !c.keepsSpare() {
		return
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	takesCalls := c.group != nil && !c.retired && !c.lent
	if !takesCalls || c.spare != nil || c.refilling || !c.group.hasRoom(c) {
		return
	}
	c.refilling = true
	go c.openSpare(c.newSessionLocked())
}

func (c *Conn) openSpare(s *Session) {
	err := s.open(c.pool.ctx)
	c.update(func() {
		c.refilling = false
		if err == nil {
			c.spare = s
		}
		c.group.changed.notify()
	})
}
