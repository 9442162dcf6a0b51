package web

import (
	"net"
	"net/http"
	"sync"
)

// Connections bounds how many are open. At the limit, one without a request is
// closed, so that neither silent strangers nor idle clients keep a new client out.
type Connections struct {
	limit int

	mu     sync.Mutex
	open   int
	unused map[net.Conn]bool // before their first request
	idle   map[net.Conn]bool // between requests
}

// NewConnections is for one server.
func NewConnections(limit int) *Connections {
	return &Connections{limit: limit, unused: map[net.Conn]bool{}, idle: map[net.Conn]bool{}}
}

// Track is the ConnState hook of net/http.
func (c *Connections) Track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unused, conn)
	delete(c.idle, conn)
	switch state {
	case http.StateNew:
		c.open++
		if c.open > c.limit && !c.closeOneWithoutRequest() {
			conn.Close()
			return
		}
		c.unused[conn] = true
	case http.StateIdle:
		c.idle[conn] = true
	case http.StateClosed, http.StateHijacked:
		c.open--
	}
}

// closeOneWithoutRequest picks from the larger set, and reports false if both are empty.
func (c *Connections) closeOneWithoutRequest() bool {
	candidates := c.unused
	if len(c.idle) > len(c.unused) {
		candidates = c.idle
	}
	for conn := range candidates {
		delete(candidates, conn)
		conn.Close()
		return true
	}
	return false
}

// CloseUnused saves a shutdown the five seconds that net/http would wait for them.
func (c *Connections) CloseUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.unused {
		conn.Close()
	}
}
