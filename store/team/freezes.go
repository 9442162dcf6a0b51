package team

import (
	"fmt"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/store"
)

// A Freeze refuses every change on some nodes until it is lifted.
type Freeze struct {
	Header
	Nodes     []string  `json:"nodes,omitempty"` // globs of IDs and tag:NAME; none means all
	Reason    string    `json:"reason"`
	CreatedAt time.Time `json:"createdAt"`
	By        string    `json:"by"`
}

// Freeze adds a freeze to those in force.
func (t *Team) Freeze(nodes []string, reason, by string) error {
	if strings.TrimSpace(reason) == "" || len(reason) > MaxReasonBytes {
		return fault.New(fault.InvalidArguments, "a freeze needs a reason, of %d bytes at most", MaxReasonBytes)
	}
	unlock, err := t.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := store.MakeDir(t.freezes.Dir); err != nil {
		return err
	}
	f := Freeze{Header: newHeader(), Nodes: nodes, Reason: reason, CreatedAt: time.Now().UTC(), By: by}
	if err := t.freezes.Create(f.ID, f); err != nil {
		return err
	}
	return t.logAfter(f.entry("frozen", by))
}

func (f Freeze) entry(outcome, by string) store.Entry {
	return store.Entry{
		Tool:       "freeze",
		Outcome:    outcome,
		ApprovedBy: by,
		Route:      routeOperator,
		Reason:     f.Reason,
		Details:    fmt.Sprintf("freeze %s, of %s", f.ID, NodeList(f.Nodes)),
	}
}

// Freezes returns those in force, oldest first. An error comes beside them, and
// means that every node must count as frozen.
func (t *Team) Freezes() ([]Freeze, error) {
	freezes, unreadable := t.freezes.all()
	order.Sort(freezes, func(a, b Freeze) int { return a.CreatedAt.Compare(b.CreatedAt) })
	if unreadable != nil {
		return freezes, fmt.Errorf("every node counts as frozen until an operator repairs or removes this: %w", unreadable)
	}
	return freezes, nil
}

// Lift ends one freeze.
func (t *Team) Lift(id, by string) error {
	unlock, err := t.lock()
	if err != nil {
		return err
	}
	defer unlock()
	f, err := t.freezes.get(id)
	if err != nil {
		return fmt.Errorf("nothing was lifted: %w", err)
	}
	if err := t.logFirst(f.entry("freeze_lifted", by)); err != nil {
		return err
	}
	return t.freezes.Remove(id)
}
