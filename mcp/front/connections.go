package front

import (
	"net"
	"net/http"
	"sync"
)

const (
	// connectionsPerRequest covers the quotas that grow with max_requests: two
	// readers, and one each of ordinary, control and waiting requests.
	connectionsPerRequest = 5
	// extraConnections may be open beyond those.
	extraConnections = 1024
)

func maxConnections(o Options) int { return connectionsPerRequest*o.MaxRequests + extraConnections }

// connections bounds how many are open. At the limit, one without a request is
// closed, so that neither silent strangers nor idle clients keep a new client out.
type connections struct {
	limit int

	mu     sync.Mutex
	open   int
	unused map[net.Conn]bool // before their first request
	idle   map[net.Conn]bool // between requests
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, unused: map[net.Conn]bool{}, idle: map[net.Conn]bool{}}
}

// track is the ConnState hook of net/http.
func (c *connections) track(conn net.Conn, state http.ConnState) {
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
func (c *connections) closeOneWithoutRequest() bool {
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

// closeUnused saves a shutdown the five seconds that net/http would wait for them.
func (c *connections) closeUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.unused {
		conn.Close()
	}
}
