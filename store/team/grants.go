package team

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/internal/base/shellquote"
	"xops/store"
)

const (
	// MaxGrant is the longest that a grant lasts.
	MaxGrant  = 24 * time.Hour
	maxGrants = 1000
)

// A Kind is the kind of operation that a grant covers.
type Kind string

const (
	RootReads Kind = "root_reads"
	Probes    Kind = "probes"
	Moderate  Kind = "moderate"
	Pattern   Kind = "pattern" // the plain commands that match Words, as for allowed_commands
	Command   Kind = "command" // the one plain command that has these Words
)

// A Scope is what a grant covers.
type Scope struct {
	Kind  Kind     `json:"kind"`
	Hosts []string `json:"hosts,omitempty"` // of Probes; none means any
	Words []string `json:"words,omitempty"`
}

func (s Scope) String() string {
	switch {
	case s.Kind == Pattern:
		return strings.Join(s.Words, " ")
	case s.Kind == Command:
		return "the command " + shellquote.Quote(s.Words...)
	case s.Kind == Probes && s.Hosts != nil:
		return "probes of " + strings.Join(s.Hosts, ", ")
	}
	return string(s.Kind)
}

// A Grant spares one person, or the holders of one endpoint's token, the
// approvals within a scope.
type Grant struct {
	Header
	Person    string    `json:"person,omitempty"`
	Endpoint  string    `json:"endpoint,omitempty"`
	Nodes     []string  `json:"nodes"` // globs of IDs and tag:NAME
	Scope     Scope     `json:"scope"`
	FromForm  bool      `json:"fromForm,omitempty"` // the caller gave it, not an operator
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	By        string    `json:"by"`
}

// Holder names whom the grant is for.
func (g Grant) Holder() string {
	if g.Person != "" {
		return g.Person
	}
	return "endpoint " + g.Endpoint
}

// live also refuses a grant from the future, which a wrong clock would prolong.
func (g Grant) live() bool {
	left := time.Until(g.ExpiresAt)
	return left > 0 && left <= MaxGrant
}

// CheckGrantTime returns an error unless a grant can last that long.
func CheckGrantTime(lasts time.Duration) error {
	if lasts <= 0 || lasts > MaxGrant {
		return fault.New(fault.InvalidArguments, "a grant needs a time, of 24h at most")
	}
	return nil
}

// AddGrant puts g in force from now on, and returns it with its ID.
func (t *Team) AddGrant(g Grant, lasts time.Duration) (Grant, error) {
	if err := CheckGrantTime(lasts); err != nil {
		return Grant{}, err
	}
	unlock, err := t.lock()
	if err != nil {
		return Grant{}, err
	}
	defer unlock()
	if g.Person != "" { // under the lock, so that none is added behind a revocation
		if _, err := t.Agent(g.Person); err != nil {
			return Grant{}, err
		}
	}
	if err := t.makeRoomForGrant(); err != nil {
		return Grant{}, err
	}
	g.Header = newHeader()
	g.CreatedAt = time.Now().UTC()
	g.ExpiresAt = g.CreatedAt.Add(lasts)
	entry := g.entry("grant_added", g.By)
	if g.FromForm {
		entry.Route = routeForm
	}
	if err := t.logFirst(entry); err != nil {
		return Grant{}, err
	}
	return g, t.grants.Create(g.ID, g)
}

// makeRoomForGrant removes the grants that have expired. The lock is held.
func (t *Team) makeRoomForGrant() error {
	if err := t.grants.prepare(); err != nil {
		return err
	}
	all, _ := t.grants.all() // one that cannot be read stays as it is
	var expired []string
	for _, g := range all {
		if !g.live() {
			expired = append(expired, g.ID)
		}
	}
	if len(all)-len(expired) >= maxGrants {
		return fmt.Errorf("%d grants are in force already; revoke some", maxGrants)
	}
	return t.grants.Remove(expired...)
}

func (g Grant) entry(outcome, by string) store.Entry {
	return store.Entry{
		Tool:       "grants",
		Outcome:    outcome,
		Person:     g.Person,
		Endpoint:   g.Endpoint,
		ApprovalID: g.ID,
		ApprovedBy: by,
		Route:      routeOperator,
		Details:    fmt.Sprintf("%s, on %s, until %s", g.Scope, NodeList(g.Nodes), g.ExpiresAt.Format(time.RFC3339)),
	}
}

// Grants returns those in force, oldest first. Its error names the records that
// cannot be read, and comes beside the others.
func (t *Team) Grants() ([]Grant, error) {
	grants, unreadable := t.grants.all()
	grants = slices.DeleteFunc(grants, func(g Grant) bool { return !g.live() })
	order.Sort(grants, func(a, b Grant) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return grants, unreadable
}

// RevokeGrant ends one grant.
func (t *Team) RevokeGrant(id, by string) error {
	unlock, err := t.lock()
	if err != nil {
		return err
	}
	defer unlock()
	ended, err := t.endGrants(by, func(g Grant) bool { return g.ID == id })
	if ended == nil && err == nil {
		return ErrNoGrant(id)
	}
	return err
}

// ErrNoGrant is the error for an ID that names no grant in force.
func ErrNoGrant(id string) error {
	return fault.New(fault.ApprovalNotFound, "grant %.64q is unknown or has expired; see `xops grants list`", id)
}

// endGrants returns the grants that it has removed. The lock is held.
func (t *Team) endGrants(by string, chosen func(Grant) bool) (ended []Grant, problems error) {
	grants, _ := t.Grants() // one that cannot be read covers nothing
	for _, g := range grants {
		if !chosen(g) {
			continue
		}
		err := t.grants.Remove(g.ID)
		if err == nil {
			ended = append(ended, g)
			err = t.logAfter(g.entry("grant_revoked", by))
		}
		problems = errors.Join(problems, err)
	}
	return ended, problems
}
