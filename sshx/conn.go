package sshx

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/keyed"
)

const (
	deadAfter        = 10 // keepalive intervals of silence
	keepaliveRequest = "keepalive@openssh.com"
)

// A Conn is one logged-in connection.
type Conn struct {
	*ssh.Client
	pool *Pool
	node *Node
	sock *socket
	via  *Conn // of the jump host, or nil

	// For Remember.
	finding keyed.Mutex[string]
	answers sync.Map

	// Guarded by pool.mu.
	group      *connGroup // nil for a bulk connection
	open       int        // sessions that hold one of the server's slots
	ended      int        // sessions that have given theirs back
	holds      int        // sessions and inner connections that are in use
	lastUsed   time.Time
	retired    bool // it takes no new work, and closes with its last hold
	spare      *Session
	refilling  bool // the next spare is being opened
	ranCommand bool // here, or on a connection inside this one
	lent       bool // to a large transfer; see lend.go
}

func (p *Pool) adopt(n *Node, client *ssh.Client, sock *socket, via *Conn) *Conn {
	c := &Conn{Client: client, pool: p, node: n, sock: sock, via: via, lastUsed: time.Now()}
	p.mu.Lock()
	p.conns[c] = true
	p.mu.Unlock()
	go c.watch()
	return c
}

// Software is the server's version line without the protocol, such as dropbear_2022.83.
func (c *Conn) Software() string {
	afterName := strings.TrimPrefix(string(c.ServerVersion()), "SSH-")
	_, software, _ := strings.Cut(afterName, "-")
	return software
}

// IsOpenSSH reports whether the server's version line is that of OpenSSH.
func (c *Conn) IsOpenSSH() bool { return strings.HasPrefix(c.Software(), "OpenSSH") }

// assumedSessionLimit holds until a refusal shows the limit to be lower.
//
// When a command ends, Dropbear 2022.83 closes the connection's sessions that
// have not started yet. A request that crosses that close is run without an answer,
// and its output crashes the server with all its commands. So each session is alone.
func (c *Conn) assumedSessionLimit() int {
	if strings.HasPrefix(c.Software(), "dropbear") {
		return 1
	}
	return stockSessions
}

// watch sends the connection's keepalives, and closes it when it is idle, silent or ended.
func (c *Conn) watch() {
	defer c.drop()
	ended := make(chan struct{})
	go func() {
		c.Wait()
		close(ended)
	}()

	interval := c.pool.options.Keepalive
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var pinging atomic.Bool
	var heardAtLastTick int64
	// Ticks are counted, not time, so that a standstill of our own ends no connection.
	for silentTicks := 0; silentTicks < deadAfter; {
		select {
		case <-ended:
			return
		case <-c.pool.ctx.Done():
			return
		case <-ticker.C:
		}
		if c.retireIfIdle() {
			return
		}
		silentTicks++
		if heard := c.sock.lastHeard.Load(); heard != heardAtLastTick {
			heardAtLastTick = heard
			silentTicks = 0
		}
		if c.sock.silence() > interval/2 && pinging.CompareAndSwap(false, true) {
			go func() { // ends with the connection at the latest
				c.SendRequest(keepaliveRequest, true, nil) // any answer will do
				pinging.Store(false)
			}()
		}
	}
}

func (c *Conn) retireIfIdle() (idle bool) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	idle = c.holds == 0 && time.Since(c.lastUsed) > c.pool.options.Idle
	if idle {
		c.retired = true
	}
	return idle
}

// Close is for a connection from Bulk, once its sessions are closed or no longer matter.
func (c *Conn) Close() error {
	if !c.giveBack() {
		c.drop()
	}
	return nil
}

// drop closes the connection at once, whatever runs on it.
func (c *Conn) drop() {
	c.pool.mu.Lock()
	delete(c.pool.conns, c)
	c.retired = true
	if c.group != nil {
		c.group.remove(c)
	}
	c.pool.mu.Unlock()
	c.sock.Close()
}

// update runs change under the pool's lock, and then closes the connection if
// it is retired and has no work left.
func (c *Conn) update(change func()) {
	c.pool.mu.Lock()
	change()
	finished := c.retired && c.holds == 0
	c.pool.mu.Unlock()
	if finished {
		c.drop()
	}
}

func (c *Conn) retire() {
	c.update(func() { c.retired = true })
}

// Usable reports whether new work may go to the connection.
func (c *Conn) Usable() bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return !c.retired
}

// Hold keeps the connection from being closed as idle or retired until done is called.
func (c *Conn) Hold() (done func()) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.holdLocked()
}

func (c *Conn) holdLocked() (done func()) {
	c.holds++
	return sync.OnceFunc(func() {
		c.update(func() {
			c.holds--
			c.lastUsed = time.Now()
		})
	})
}
