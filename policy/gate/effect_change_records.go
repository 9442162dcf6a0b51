package gate

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/command"
	"xops/store"
	"xops/transfer/change"
)

// These serve the operator's view of changes. None changes a node.

// checkTool stands in the log for an operator's look, which is no tool call.
const checkTool = "xops changes show --check"

// Changes returns the records of all callers' changes, oldest first and masked, and
// an error for those that it could not read. It connects nowhere.
func (g *Gate) Changes() ([]*change.Record, error) {
	records, unreadable := g.options.Changes.List()
	for _, r := range records {
		g.maskRecord(r)
	}
	return records, unreadable
}

// Change returns one of them.
func (g *Gate) Change(id string) (*change.Record, error) {
	r, err := g.options.Changes.Read(id)
	if err == nil {
		g.maskRecord(r)
	}
	return r, err
}

func (g *Gate) maskOf(r *change.Record) messageMask {
	return messageMask{snapshot: g.Current(), nodeIDs: r.NodeIDs()}
}

// maskRecord masks what the caller typed. The journal's errors are masked already.
func (g *Gate) maskRecord(r *change.Record) {
	masks := g.maskOf(r)
	r.Reason = masks.text(r.Reason)
	for i := range r.Steps {
		run := &r.Steps[i].Run
		run.Command = newTypedMask(masks, run.Command).command
		run.UndoCommand = newTypedMask(masks, run.UndoCommand).command
	}
}

// CheckChange looks, for an operator's shell, at the nodes of a change whose state is unknown.
func (g *Gate) CheckChange(ctx context.Context, op Operator, id string) ([]change.Finding, error) {
	if op.accounts == nil {
		return nil, errNoShell
	}
	r, err := g.options.Changes.Read(id)
	if err != nil {
		return nil, err
	}
	t := &trail{audit: g.options.Audit, entry: store.Entry{
		OpID:       newOperationID(),
		Tool:       checkTool,
		Sudo:       r.Sudo,
		Decision:   decisionAllow,
		ApprovedBy: op.name,
		Details:    "change " + r.ID + " of operation " + r.OperationID,
	}}
	setNodes(&t.entry, r.NodeIDs())
	if err := t.writeIntent(); err != nil {
		return nil, err
	}
	findings, err := g.options.Changes.Check(ctx, r, func(listed change.ListedNode) (change.Witness, error) {
		n := g.Current().Nodes.Get(listed.ID)
		if n == nil || n.Account() != listed.Account {
			return change.Witness{}, fault.New(fault.NodeNotFound, "no node %s is configured as %s any more", listed.ID, listed.Account)
		}
		return change.Witness{Files: g.options.Files.On(n, r.Sudo), Attach: g.attachTo(n), Guard: g.guardMeans(n, r.Sudo, g.maskOf(r))}, nil
	})
	t.record(t.line(outcomeOf(err), err))
	for _, finding := range findings {
		for i, note := range finding.Notes {
			finding.Notes[i] = g.maskOf(r).text(note)
		}
	}
	return findings, err
}

func (g *Gate) attachTo(n *sshx.Node) change.Attach {
	return func(ctx context.Context, handle command.Handle) *command.Process {
		return g.options.Commands.Attach(ctx, n, command.Shield{Handle: handle}, io.Discard)
	}
}

// TendChanges tells of the changes that a crash cut short, and then removes what
// has expired until ctx ends. It reaches no node.
func (g *Gate) TendChanges(ctx context.Context) {
	for _, r := range g.options.Changes.Interrupted(ctx) {
		g.tellOfInterrupted(r)
	}
	for ctx.Err() == nil {
		limits := g.Current().changeLimits()
		g.options.Changes.Tidy(limits)
		select {
		case <-ctx.Done():
		case <-time.After(limits.TidyPause()):
		}
	}
}

func (g *Gate) tellOfInterrupted(r *change.Record) {
	states := fmt.Sprintf("change %s: %s", r.ID, change.CountStates(r.States()))
	log.Printf("%s; it was cut short, and nothing resumes: see `xops changes show %s --check%s`", states, r.ID, g.options.OperatorFlags)
	if !r.Alone && r.Operator == "" { // it was a job, which gets its line as it is adopted
		return
	}
	t := &trail{audit: g.options.Audit, entry: store.Entry{
		OpID:     r.OperationID,
		Tool:     r.Tool,
		Endpoint: r.Endpoint,
		Person:   r.Person,
		Sudo:     r.Sudo,
		Decision: decisionAllow,
		Details:  states,
	}}
	setNodes(&t.entry, r.NodeIDs())
	t.record(t.line(outcomeUnknown, fault.Unknown("the gateway ended during the change, and nothing was resumed")))
}
