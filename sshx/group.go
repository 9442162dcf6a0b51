package sshx

import (
	"slices"
	"time"

	"xops/internal/base/fault"
)

const (
	stockSessions = 10 // sshd's default MaxSessions
	maxConns      = 20 // to one node
	urgentConns   = 2  // more, to stop commands when all are busy

	// A caller may hold this many of a node's sessions for each that is still free.
	// So one caller fills at most 16 of the 20 connections, and sessions that end
	// go to the callers that hold the fewest.
	heldPerFree = 4

	maxParked = 32 // sessions on one node

	firstBackoff = 2 * time.Second // after a refused login; it doubles
	maxBackoff   = time.Minute
)

// A connGroup is the shared connections to one version of a node. The pool's
// lock guards all of it, and all its methods need that lock.
type connGroup struct {
	conns   []*Conn // oldest first
	changed signal  // a waiting call should look again

	sessionLimit int            // of one connection
	held         map[string]int // sessions, by caller
	parked       int            // sessions that only leftover children hold open

	dialing         bool
	failures        int   // dials so far
	failure         error // of the last dial
	failedAt        time.Time
	backoff         time.Duration // from failedAt, in which no dial is made
	needsCredential bool          // the host has refused a login without one

	bulkRefusal   error // of the last bulk login that was refused
	bulkRefusedAt time.Time
}

func newConnGroup() *connGroup {
	return &connGroup{sessionLimit: stockSessions, held: map[string]int{}}
}

func (g *connGroup) add(c *Conn) {
	if len(g.conns) == 0 {
		g.sessionLimit = c.assumedSessionLimit() // the server may have been set up anew
	}
	c.group = g
	g.conns = append(g.conns, c)
	g.failure = nil
	g.backoff = 0
}

func (g *connGroup) remove(c *Conn) {
	g.conns = slices.DeleteFunc(g.conns, func(other *Conn) bool { return other == c })
	g.changed.notify()
}

// candidates returns the connections that may take work. Work that began before
// a reload stays on its retired connections, where its processes and files are.
func (g *connGroup) candidates(outdated bool) []*Conn {
	conns := slices.Clone(g.conns)
	if outdated {
		return conns
	}
	return slices.DeleteFunc(conns, func(c *Conn) bool { return c.retired || c.passedOverLocked() })
}

// hasRoom reports whether another session may be opened on c.
func (g *connGroup) hasRoom(c *Conn) bool { return c.open < g.sessionLimit }

// withinShare reports whether a caller may have another session.
func (g *connGroup) withinShare(caller string) bool {
	free := maxConns * g.sessionLimit
	for _, sessions := range g.held {
		free -= sessions
	}
	return g.held[caller] < heldPerFree*free
}

// mayPark keeps most of a caller's share for sessions that somebody waits for.
func (g *connGroup) mayPark() bool {
	share := maxConns * g.sessionLimit * heldPerFree / (heldPerFree + 1)
	return g.parked < min(maxParked, share/2)
}

func (g *connGroup) recordFailure(err error) {
	g.failures++
	g.failure = err
	g.failedAt = time.Now()
	if isPenalised(err) {
		g.backoff = min(max(2*g.backoff, firstBackoff), maxBackoff)
	} else {
		g.backoff = 0
	}
}

// backingOff reports whether it is too soon after a refused login to dial again.
func (g *connGroup) backingOff() bool { return time.Since(g.failedAt) < g.backoff }

// isPenalised reports whether sshd holds such a failed dial against our address.
func isPenalised(err error) bool {
	return fault.Is(err, fault.LoginFailed, fault.HostKeyUnknown, fault.HostKeyChanged, fault.HostKeyRevoked)
}
