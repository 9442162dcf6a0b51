package policy

import (
	"fmt"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/store"
)

// A Permit lets an operation run once, and takes its outcome.
type Permit struct {
	audit *store.Audit
	entry store.Entry
	start time.Time
}

func (p *Permit) approved(route, by, id string) {
	p.entry.Decision, p.entry.Route, p.entry.ApprovedBy, p.entry.ApprovalID = "approved", route, by, id
}

func (p *Permit) write(outcome string, cause error) error {
	e := p.entry
	if e.Outcome = outcome; cause != nil {
		e.Error = cause.Error()
	}
	if err := p.audit.Write(e); err != nil {
		return fault.New(fault.AuditUnavailable, "nothing ran, because the audit log cannot be written (%w); an operator must repair it", err)
	}
	return nil
}

func (p *Permit) deny(refusal error) error { return p.refuse("denied", refusal) }

// refuse logs a refusal, which stands even if the log cannot be written.
func (p *Permit) refuse(outcome string, refusal error) error {
	p.entry.Decision = "deny"
	if err := p.write(outcome, refusal); err != nil {
		return fmt.Errorf("%w (also %v)", refusal, err)
	}
	return refusal
}

// How an operation ended, as the audit log has it.
const (
	Executed = "executed" // it ran and succeeded
	Failed   = "failed"   // it ran to its end, with a non-zero exit or a signal
	Errored  = "error"    // it did not start, or ended with the error given
	Unknown  = "unknown"  // it may or may not have taken effect
)

// An Outcome is how an operation ended on some of its nodes.
type Outcome struct {
	Nodes    []string // nil for all
	Result   string
	ExitCode *int
	Signal   string
	Err      error
	Details  string // digests and counts, never content
}

// OpID names the operation in the audit log.
func (p *Permit) OpID() string { return p.entry.OpID }

// Entry returns the fields that every audit line of the operation shares.
func (p *Permit) Entry() store.Entry { return p.entry }

// Finish writes outcomes. It may be called again, and from any goroutine, as
// further nodes end.
func (p *Permit) Finish(outcomes ...Outcome) error {
	took := time.Since(p.start).Milliseconds()
	entries := make([]store.Entry, len(outcomes))
	for i, o := range outcomes {
		e := p.entry
		if o.Nodes != nil {
			setNodes(&e, o.Nodes)
			e.Command = text.Clip(e.Command, maxRepeatedCommand)
		}
		if o.Err != nil {
			e.Error = o.Err.Error()
		}
		e.Outcome, e.ExitCode, e.Signal, e.DurationMS, e.Details = o.Result, o.ExitCode, o.Signal, &took, o.Details
		entries[i] = e
	}
	return p.audit.Write(entries...)
}

// maxRepeatedCommand keeps a fleet's lines from repeating a long script once
// for each node; the intent has all of it.
const maxRepeatedCommand = 1 << 10
