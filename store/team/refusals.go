package team

import (
	"fmt"
	"log"
	"sync"
	"time"

	"xops/store"
)

// Anybody can send a token, so a process logs only so many in one period.
const (
	refusalPeriod     = time.Minute
	refusalsPerPeriod = 10
)

// refusals counts the refused tokens of one process.
type refusals struct {
	mu      sync.Mutex
	since   time.Time
	logged  int
	leftOut int
}

// admit reports whether one more gets a line, and what that line must say of the others.
func (r *refusals) admit() (note string, admitted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) >= refusalPeriod {
		r.since = time.Now()
		r.logged = 0
	}
	if r.logged == refusalsPerPeriod {
		r.leftOut++
		return "", false
	}
	r.logged++
	switch {
	case r.leftOut > 0:
		note = fmt.Sprintf("; %d more were refused since the last such line", r.leftOut)
		r.leftOut = 0
	case r.logged == refusalsPerPeriod:
		note = "; any more in this minute are only counted"
	}
	return note, true
}

// A Refusal is a token that was turned away. It never holds the token.
type Refusal struct {
	Door   string // an endpoint, or the console
	From   string // the peer's address
	Person string // if the token is or was somebody's
	Cause  error
}

// LogRefusal writes a line for a refused token, at a bounded rate.
func (t *Team) LogRefusal(r Refusal) {
	note, admitted := t.refusals.admit()
	if !admitted {
		return
	}
	err := t.log(store.Entry{
		Tool:     "token",
		Outcome:  "token_refused",
		Decision: "deny",
		Endpoint: r.Door,
		Person:   r.Person,
		Error:    r.Cause.Error(),
		Details:  "from " + r.From + note,
	})
	if err != nil {
		log.Printf("a refused token from %s is missing from the audit log: %v", r.From, err)
	}
}
