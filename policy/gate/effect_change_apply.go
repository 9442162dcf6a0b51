package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/text"
	"xops/store"
	"xops/transfer/change"
)

// Preview returns the steps of an admitted dry run as a form would show them.
func (p *Permit) Preview() ([]ShownStep, ChangeVerdict, error) {
	c, err := spend[*changeProposal](p)
	if err != nil {
		return nil, ChangeVerdict{}, err
	}
	if !c.DryRun {
		p.finish(p.trail.closingLine(outcomeError, errWrongPermit, ""))
		return nil, ChangeVerdict{}, errWrongPermit
	}
	p.finish(p.trail.closingLine(outcomeExecuted, nil, "dry run"))
	return c.shown, c.verdict, nil
}

// Change carries out an admitted [Change] or [Undo], and writes each node's
// outcome to the log. After an error nothing was done. All text is masked.
func (p *Permit) Change(ctx context.Context, progress *change.Progress) (results []change.NodeResult, err error) {
	c, err := spend[*changeProposal](p)
	if err != nil {
		return nil, err
	}
	err = errPanic // unless Apply returns
	defer func() {
		if err != nil {
			p.finish(p.trail.closingLine(outcomeOf(err), err, ""))
		}
	}()
	if c.DryRun {
		return nil, errWrongPermit
	}
	p.gate.changeForm.forget(c.look.summary.OperationID)
	defer c.closeSyncs()
	if err := c.confirmSyncs(ctx, p); err != nil {
		return nil, p.trail.mask.error(err)
	}
	results, err = p.gate.options.Changes.Apply(ctx, p.lend(c, progress))
	if err != nil {
		return nil, p.trail.mask.error(err)
	}
	if len(results) > 1 {
		p.finish(p.wholeLine(progress.ID(), results))
	}
	for i := range results {
		p.maskResult(&results[i])
	}
	return results, nil
}

// lend gives the engine the means to do what was admitted.
func (p *Permit) lend(c *changeProposal, progress *change.Progress) change.Change {
	entry := p.trail.entry
	admitted := change.Change{
		Origin: change.Origin{
			OperationID: entry.OpID,
			Tool:        entry.Tool,
			Endpoint:    p.call.Caller.Endpoint,
			Person:      p.call.Caller.Person,
			Operator:    c.operator,
			Reason:      c.Reason,
			Sudo:        c.Sudo,
		},
		Limits:         p.snapshot.changeLimits(),
		Batch:          cmp.Or(c.Batch, change.DefaultBatch),
		StopOnly:       c.StopOnly,
		ConfirmSeconds: c.ConfirmSeconds,
		Unasked:        p.unasked && !c.Sudo,
		Undoes:         c.undoes,
		Progress:       progress,
		Ended:          func(result change.NodeResult) { p.finish(p.nodeLine(progress.ID(), result, len(c.members) > 1)) },
		MaskError:      p.trail.mask.error,
	}
	for _, m := range c.members {
		admitted.Nodes = append(admitted.Nodes, change.Node{
			ID:        m.node.ID,
			Account:   m.node.Account(),
			Machine:   m.node.Machine(),
			Plan:      m.plan,
			Files:     p.gate.options.Files.On(m.node, c.Sudo),
			Guard:     p.guardMeans(m, c.Sudo),
			Attach:    p.gate.attachTo(m.node),
			OnlyReads: m.onlyReadsIn,
			Check:     func() error { return p.checkCurrent(m.node) },
			Run:       func(ctx context.Context, launch change.Launch) change.Ran { return p.runStep(ctx, m, launch) },
		})
	}
	return admitted
}

func (p *Permit) maskResult(result *change.NodeResult) {
	masks := p.trail.mask
	masks.nodeIDs = []string{result.Node}
	result.Err = masks.error(result.Err)
	result.RollbackErr = masks.error(result.RollbackErr)
	for i, warning := range result.Warnings {
		result.Warnings[i] = masks.text(warning)
	}
}

func joinWarnings(warnings []string) string { return strings.Join(warnings, "; ") }

// nodeLine tells how a change has ended on one node.
func (p *Permit) nodeLine(id string, result change.NodeResult, oneOfMany bool) store.Entry {
	outcome := outcomeFailed
	switch {
	case result.State == change.Applied:
		outcome = outcomeExecuted
	case result.State == change.Unknown:
		outcome = outcomeUnknown
	case result.State == change.Skipped, p.open.(*changeProposal).alone:
		outcome = outcomeError
	}
	details := []string{fmt.Sprintf("change %s: %s", id, result.State)}
	var output strings.Builder
	for _, step := range result.Steps {
		if step.Details != "" && !step.Failed {
			details = append(details, fmt.Sprintf("step %d: %s", step.Number, step.Details))
		}
		if step.Output != "" {
			fmt.Fprintf(&output, "# step %d\n%s\n", step.Number, strings.TrimSuffix(step.Output, "\n"))
		}
	}
	if result.Err != nil && len(result.Steps) > 1 {
		details = append(details, fmt.Sprintf("step %d failed", result.Step))
	}
	line := p.trail.closingLine(outcome, errors.Join(result.Err, result.RollbackErr), strings.Join(details, "; "))
	if result.Failing != nil {
		line.ExitCode = result.Failing.ExitCode
		line.Signal = result.Failing.Signal
	}
	if oneOfMany {
		setNodes(&line, []string{result.Node})
		line.Command = text.Clip(line.Command, maxRepeatedCommand)
		line.Paths = nil // the intent has those of all nodes
	}
	p.trail.keepOutput(&line, output.String())
	return line
}

// wholeLine closes a change on several nodes.
func (p *Permit) wholeLine(id string, results []change.NodeResult) store.Entry {
	var states []change.NodeState
	for _, result := range results {
		states = append(states, result.State)
	}
	outcome := outcomeExecuted
	switch {
	case slices.Contains(states, change.Unknown):
		outcome = outcomeUnknown
	case slices.ContainsFunc(states, func(state change.NodeState) bool { return state != change.Applied }):
		outcome = outcomeFailed
	}
	return p.trail.closingLine(outcome, nil, fmt.Sprintf("change %s: %s", id, change.CountStates(states)))
}
