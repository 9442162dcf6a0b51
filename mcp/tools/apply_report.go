package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/internal/base/text"
	"xops/policy/gate"
	"xops/sshx/job"
	"xops/transfer/change"
)

const (
	// maxPassedOutput is what a result shows of a command that succeeded.
	maxPassedOutput = 1 << 10
	// Below this room, a group lists only the step that failed.
	roomForAllSteps = 256
	// maxChangeGroups is the most results that a change tells apart by more than their state and step.
	maxChangeGroups = 50

	afterPartOfChange = "Some nodes may hold part of the change. Look at them before anything else; " +
		"an undo of this changeID tries the way back again."
	afterPartOfUndo = "Some nodes may be only partly undone. Look at them before anything else; " +
		"another undo of %s tries the rest, whereas an undo of this changeID brings that change back."
)

type changeProgress struct {
	ChangeID string                   `json:"changeID"`
	Nodes    map[change.NodeState]int `json:"nodes,omitempty"` // how many are in each state
}

type changeResult struct {
	ChangeID  string        `json:"changeID"`
	Status    job.Status    `json:"status"`
	Results   []changeGroup `json:"results"`
	Truncated bool          `json:"truncated,omitempty"`
	Next      string        `json:"next,omitempty"`
}

// A changeGroup is the nodes of a change with equal results.
type changeGroup struct {
	NodeIDs   []string         `json:"nodeIDs"`
	MoreNodes int              `json:"moreNodes,omitempty"` // whose IDs did not fit
	State     change.NodeState `json:"state"`
	Steps     []stepReport     `json:"steps,omitempty"`

	FailedStep int    `json:"failedStep,omitempty"`
	Error      string `json:"error,omitempty"`
	ExitCode   *int   `json:"exitCode,omitempty"`
	Output     string `json:"output,omitempty"` // of the step that failed
	Masked     int    `json:"masked,omitempty"`

	RollbackError  string `json:"rollbackError,omitempty"`
	RollbackOutput string `json:"rollbackOutput,omitempty"`
	NotUndone      []int  `json:"notUndone,omitempty"` // steps that ran, and have no undoCommand
	Warning        string `json:"warning,omitempty"`
}

type stepReport struct {
	Step   int    `json:"step"`
	Action string `json:"action"`
	Status string `json:"status"`
	Output string `json:"output,omitempty"`
}

const (
	stepDone      = "done"
	stepUnchanged = "unchanged"
	stepFailed    = "failed"
)

func describeChange(result change.NodeResult) changeGroup {
	g := changeGroup{State: result.State, FailedStep: result.Step, NotUndone: result.NotUndone, Warning: strings.Join(result.Warnings, "; ")}
	for _, step := range result.Steps {
		report := stepReport{Step: step.Number, Action: step.Action, Status: stepDone, Output: step.Output}
		switch {
		case step.Failed:
			report.Status, report.Output = stepFailed, ""
		case step.Unchanged:
			report.Status = stepUnchanged
		}
		g.Steps = append(g.Steps, report)
	}
	if result.Err != nil {
		g.Error = result.Err.Error()
	}
	if result.Failing != nil {
		g.ExitCode = result.Failing.ExitCode
		g.Output = result.Failing.Output
	}
	if result.RollbackErr != nil {
		g.RollbackError = result.RollbackErr.Error()
	}
	if result.FailingRollback != nil {
		g.RollbackOutput = result.FailingRollback.Output
	}
	return g
}

// groupChange puts first what needs attention. The output of commands that
// succeeded sets no nodes apart, and is shown only if a whole group has the same.
func groupChange(results []change.NodeResult) (groups []*changeGroup) {
	urgency := func(r change.NodeResult) int {
		order := []change.NodeState{change.Unknown, change.RollbackFailed, change.RolledBack, change.Applied, change.Skipped}
		if r.Err != nil {
			return slices.Index(order, r.State) - len(order)
		}
		return slices.Index(order, r.State)
	}
	results = slices.Clone(results)
	order.Sort(results, func(a, b change.NodeResult) int { return cmp.Compare(urgency(a), urgency(b)) })
	byKey := map[string]*changeGroup{}
	for _, result := range results {
		g := describeChange(result)
		key := g.key(result.Node)
		if byKey[key] == nil && len(groups) >= maxChangeGroups {
			g = changeGroup{State: g.State, Error: fault.CodeOf(result.Err).String()}
			key = g.key(result.Node)
		}
		if byKey[key] == nil {
			byKey[key] = &g
			groups = append(groups, &g)
		}
		byKey[key].join(result.Node, g)
	}
	return groups
}

func (g changeGroup) key(node string) string {
	g.Error = withoutNode(g.Error, job.Node{ID: node, Address: node})
	g.Steps = slices.Clone(g.Steps)
	for i := range g.Steps {
		g.Steps[i].Output = ""
	}
	return digest.Of(g)
}

func (g *changeGroup) join(node string, its changeGroup) {
	g.NodeIDs = append(g.NodeIDs, node)
	if g.Error != its.Error {
		g.Error = withoutNode(its.Error, job.Node{ID: node, Address: node})
	}
	for i := range g.Steps {
		if g.Steps[i].Output != its.Steps[i].Output {
			g.Steps[i].Output = ""
		}
	}
}

// show cuts each part of the group to the room given.
func (g changeGroup) show(room int) (shown changeGroup, truncated bool) {
	cut := func(output string, limit int) string {
		truncated = truncated || len(output) > limit
		return bothEnds(output, limit)
	}
	const leastError = 80
	g.Output = cut(g.Output, room)
	g.RollbackOutput = cut(g.RollbackOutput, room)
	g.Masked = gate.CountMasks(g.Output + g.RollbackOutput)
	g.Error = text.Clip(g.Error, leastError+room*errorWeight)
	g.RollbackError = text.Clip(g.RollbackError, leastError+room*errorWeight)
	g.Warning = text.Clip(g.Warning, leastError+room*errorWeight)
	var steps []stepReport
	for _, step := range g.Steps {
		step.Output = bothEnds(step.Output, min(room/errorWeight, maxPassedOutput))
		if room >= roomForAllSteps || step.Status == stepFailed {
			steps = append(steps, step)
			g.Masked += gate.CountMasks(step.Output)
		}
	}
	g.Steps = steps
	listed := min(len(g.NodeIDs), 1+room)
	g.MoreNodes = len(g.NodeIDs) - listed
	g.NodeIDs = g.NodeIDs[:listed]
	return g, truncated || g.MoreNodes > 0
}

// bothEnds leaves out the middle of a text that is longer than limit.
func bothEnds(output string, limit int) string {
	if len(output) > limit {
		head, tail := output[:limit/4], output[len(output)-limit*3/4:]
		output = head + fmt.Sprintf(gapNote, len(output)-len(head)-len(tail)) + tail
	}
	return strings.ToValidUTF8(output, "\uFFFD")
}

func reportChange(id string, results []change.NodeResult, ifPartial string) changeResult {
	groups := groupChange(results)
	has := func(state change.NodeState) bool {
		return slices.ContainsFunc(results, func(r change.NodeResult) bool { return r.State == state })
	}
	return fit(0, maxOutputBytes, func(room int) changeResult {
		result := changeResult{ChangeID: id, Status: job.Success}
		for _, g := range groups {
			shown, truncated := g.show(room)
			result.Results = append(result.Results, shown)
			result.Truncated = result.Truncated || truncated
			if g.State != change.Applied {
				result.Status = job.Failed
			}
		}
		if has(change.Unknown) || has(change.RollbackFailed) {
			result.Next = ifPartial
		}
		return result
	})
}

type previewResult struct {
	Status        string           `json:"status"`
	DryRun        bool             `json:"dryRun"`
	Risk          string           `json:"risk"`
	Reason        string           `json:"reason"`
	NeedsApproval bool             `json:"needsApproval"`
	Steps         []gate.ShownStep `json:"steps"`
	Masked        int              `json:"masked,omitempty"`
	Truncated     bool             `json:"truncated,omitempty"`
}

func previewChange(_ context.Context, permit *gate.Permit) (any, error) {
	steps, verdict, err := permit.Preview()
	if err != nil {
		return nil, err
	}
	build := func(count, room int) previewResult {
		result := previewResult{
			Status:        statusSuccess,
			DryRun:        true,
			Risk:          verdict.Risk.String(),
			Reason:        verdict.Reason,
			NeedsApproval: verdict.NeedsApproval,
			Truncated:     count < len(steps),
		}
		for _, step := range steps[:count] {
			for _, part := range []*string{&step.Diff, &step.Command, &step.UndoCommand} {
				result.Truncated = result.Truncated || len(*part) > room
				*part = bothEnds(*part, room)
			}
			result.Steps = append(result.Steps, step)
			result.Masked += gate.CountMasks(step.Diff)
		}
		return result
	}
	const leastRoom = 64
	count := len(fit(1, len(steps), func(count int) previewResult { return build(count, leastRoom) }).Steps)
	return fit(leastRoom, maxResultBytes, func(room int) previewResult { return build(count, room) }), nil
}
