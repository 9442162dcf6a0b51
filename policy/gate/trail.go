package gate

import (
	"fmt"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/store"
)

// The words of the audit log, which docs/audit.md explains.
const (
	outcomeRequested = "approval_requested"
	outcomeApproved  = "approved"
	outcomeDenied    = "denied"
	outcomeIntent    = "intent"
	outcomeExecuted  = "executed" // it ran and succeeded
	outcomeFailed    = "failed"   // it ran to its end, with a non-zero exit or a signal
	outcomeError     = "error"    // it did not start, or ended with the error given
	outcomeUnknown   = "unknown"  // it may or may not have taken effect

	decisionAllow        = "allow"
	decisionNeedApproval = "need_approval"
	decisionApproved     = "approved"
	decisionDeny         = "deny"

	routeForm     = "form"
	routeOperator = "operator"
	routeFallback = "no_elicit_fallback"
)

// A trail writes the audit lines of one operation.
type trail struct {
	audit *store.Audit
	entry store.Entry // the fields that all its lines share
	facts []Fact      // of which the intent keeps the diffs
	began time.Time   // when its intent was on disk
	mask  messageMask // for each error that the log or the caller gets
	typed typedMask   // for what the log says of the caller's command
	// hidesContent is hasHiddenContent, worked out at first need. It is nil where
	// the lines are of no call, and have no digests.
	hidesContent func() bool
}

// trail starts the lines of a call, from what is known of it so far.
func (l *Look) trail(binding string) *trail {
	t := newTrail(l.gate.options.Audit, l.summary, binding).maskedBy(l.snapshot, l.summary)
	t.facts = l.summary.Facts
	return t
}

// maskedBy keeps secrets out of all the lines, by the rules for the summary's nodes.
func (t *trail) maskedBy(snapshot *Snapshot, s Summary) *trail {
	t.mask = messageMask{snapshot: snapshot, nodeIDs: s.Nodes}
	t.hidesContent = sync.OnceValue(func() bool { return t.hasHiddenContent(s) })
	t.typed = newTypedMask(t.mask, t.entry.Command)
	t.entry.Command = t.typed.command
	t.entry.Reason = t.typed.text(t.entry.Reason)
	t.entry.Details = t.maskDigests(t.typed.text(t.entry.Details))
	return t
}

func newTrail(audit *store.Audit, s Summary, binding string) *trail {
	entry := store.Entry{
		OpID:     s.OperationID,
		Tool:     s.Tool,
		Endpoint: s.Endpoint,
		Person:   s.Person,
		Client:   s.Client,
		Command:  s.Command,
		Paths:    s.Paths,
		Sudo:     s.Sudo,
		RunAs:    s.RunAs,
		Risk:     s.Risk.String(),
		Reason:   s.Reason,
		Effect:   s.Effect,
		Decision: decisionDeny,
		Details:  s.details(),
		Binding:  binding,
	}
	setNodes(&entry, s.Nodes)
	return &trail{audit: audit, entry: entry, began: time.Now()}
}

func setNodes(entry *store.Entry, nodes []string) {
	entry.Node, entry.Nodes = "", nodes
	if len(nodes) == 1 {
		entry.Node, entry.Nodes = nodes[0], nil
	}
}

func (t *trail) approved(route, by, requestID string) {
	t.entry.Decision = decisionApproved
	t.entry.Route = route
	t.entry.ApprovedBy = by
	t.entry.ApprovalID = requestID
}

// line is the operation's line with one outcome.
func (t *trail) line(outcome string, cause error) store.Entry {
	entry := t.entry
	entry.Outcome = outcome
	if cause != nil {
		entry.Error = t.maskDigests(t.typed.repeated(t.mask.error(cause).Error()))
	}
	return entry
}

// closingLine is a line that tells how the operation ended.
func (t *trail) closingLine(outcome string, cause error, details string) store.Entry {
	entry := t.line(outcome, cause)
	entry.DurationMS = new(time.Since(t.began).Milliseconds())
	entry.Details = t.maskDigests(details)
	return entry
}

// write is for the lines before anything is done. After an error nothing may be.
func (t *trail) write(outcome string, cause error) error {
	if err := t.audit.Write(t.line(outcome, cause)); err != nil {
		return errNoLog(err)
	}
	return nil
}

func errNoLog(cause error) error {
	return fault.New(fault.AuditUnavailable, "nothing ran, because the audit log cannot be written (%w); an operator must repair it", cause)
}

func (t *trail) writeIntent() error {
	line := t.line(outcomeIntent, nil)
	t.keepDiffs(&line)
	if err := t.audit.Write(line); err != nil {
		return errNoLog(err)
	}
	t.began = time.Now()
	return nil
}

// wait logs that the operation waits for approval, and returns the error that ends this call.
func (t *trail) wait(ending error) error {
	if err := t.write(outcomeRequested, nil); err != nil {
		return err
	}
	return t.mask.error(ending)
}

func (t *trail) deny(refusal error) error { return t.refuse(outcomeDenied, refusal) }

// refuse logs a refusal and returns it. A refusal can tell something of a node,
// so without its line the caller learns only that the log is broken.
func (t *trail) refuse(outcome string, refusal error) error {
	t.entry.Decision = decisionDeny
	if err := t.write(outcome, refusal); err != nil {
		return fmt.Errorf("%w. The call was also refused as %s", err, fault.CodeOf(refusal))
	}
	return t.mask.error(refusal)
}

// outcomeOf names the end of an effect that has no exit status.
func outcomeOf(err error) string {
	switch {
	case err == nil:
		return outcomeExecuted
	case fault.EffectOf(err) == fault.UnknownEffect:
		return outcomeUnknown
	}
	return outcomeError
}
