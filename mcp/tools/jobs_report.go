package tools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/sshx/command"
	sshjob "xops/sshx/job"
)

const (
	maxOutput = 32000 // bytes of output in one result, so also characters
	maxGroups = 200   // past these, a fleet's results are grouped without their output
	gapNote   = "\n[... %d bytes left out ...]\n"
	minShare  = 2 * len(gapNote)

	statusSuccess = "success"
	statusFailed  = "failed"
	statusRunning = "running"
	statusQueued  = "queued"
	statusSkipped = "skipped"
)

// A commandResult is one node's result, a group of equal ones, or a fleet's list of groups.
type commandResult struct {
	NodeIDs       []string        `json:"nodeIDs,omitempty"`
	Status        string          `json:"status"`
	Outcome       string          `json:"outcome,omitempty"`
	ExitCode      *int            `json:"exitCode,omitempty"`
	Signal        string          `json:"signal,omitempty"`
	Error         string          `json:"error,omitempty"`
	StopConfirmed *bool           `json:"stopConfirmed,omitempty"`
	JobID         string          `json:"jobID,omitempty"`
	Next          string          `json:"next,omitempty"`
	Output        *string         `json:"output,omitempty"`
	InvalidUTF8   bool            `json:"invalidUTF8,omitempty"`
	Truncated     bool            `json:"truncated,omitempty"`
	OmittedBytes  int64           `json:"omittedBytes,omitempty"`
	NextOffset    *int64          `json:"nextOffset,omitempty"`
	PlanDigest    string          `json:"planDigest,omitempty"`
	Results       []commandResult `json:"results,omitempty"`
}

func (s runState) status() string {
	switch {
	case !s.started:
		return statusQueued
	case s.Outcome == "":
		return statusRunning
	case s.ok():
		return statusSuccess
	case s.Err == errSkipped:
		return statusSkipped
	}
	return statusFailed
}

func (j *job) status() string {
	if !j.finished() {
		return statusRunning
	}
	if slices.ContainsFunc(j.runs, func(run *run) bool { return !run.state.ok() }) {
		return statusFailed
	}
	return statusSuccess
}

// describe returns a run's state. Read its output afterwards, so that a
// finished state never comes with unfinished output.
func (j *job) describe(run *run) commandResult {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := run.state
	result := commandResult{Status: s.status(), Outcome: s.Outcome, ExitCode: s.ExitCode, Signal: s.Signal, StopConfirmed: s.stopConfirmed}
	if s.Err != nil {
		result.Error = s.Err.Error()
	} else if s.Cut {
		result.Error = "connection_lost: the command ended as shown, but the connection was lost then, so the end of its output may be missing"
	}
	return result
}

// report gives one run's result, from offset if that is set, or else the fleet's.
func (j *job) report(one *run, offset *int64) commandResult {
	return fit(maxOutput, maxOutput/8, func(limit int) commandResult {
		if one == nil {
			return j.reportAll(limit)
		}
		return j.reportOne(one, offset, limit)
	})
}

func (j *job) reportOne(run *run, offset *int64, limit int) commandResult {
	result := j.describe(run)
	if !j.many {
		result.PlanDigest = run.digest
		if result.Status == statusQueued {
			result.Status = statusRunning
		}
	}
	var next int64
	if offset == nil {
		next = result.showEnds(run.output, limit)
	} else {
		page, start := run.output.Page(*offset, limit)
		size, _ := run.output.Sum()
		next = start + int64(len(page))
		result.setOutput(page)
		result.OmittedBytes, result.Truncated = start-*offset, next < size
	}
	switch {
	case result.Outcome == "":
		result.Next = "Still running: call xops_job_status with jobID and offset=nextOffset, or xops_job_cancel. Do not run it again."
	case result.Truncated && offset != nil:
		result.Next = "More output: call xops_job_status with jobID and offset=nextOffset."
	case result.Truncated:
		result.Next = "For what was left out, call xops_job_status with jobID and offset=nextOffset."
		head, _ := run.output.Page(0, (limit-minShare)/2)
		next = int64(len(head))
	}
	if result.Next != "" || offset != nil {
		result.JobID, result.NextOffset = j.id, &next
	}
	return result
}

// showEnds sets the output, or its two ends, and returns the offset after it.
func (r *commandResult) showEnds(output *sshjob.Output, limit int) int64 {
	head, tail, omitted := output.Ends(limit)
	if omitted > 0 {
		head, tail, omitted = output.Ends(max(limit-minShare, 0))
		r.Truncated, r.OmittedBytes = true, omitted
		r.setOutput(head + fmt.Sprintf(gapNote, omitted) + tail)
	} else {
		r.setOutput(head)
	}
	return int64(len(head)+len(tail)) + omitted
}

func (r *commandResult) setOutput(s string) {
	r.InvalidUTF8, r.Output = !utf8.ValidString(s), new(strings.ToValidUTF8(s, "\uFFFD"))
}

// A group is the nodes of a fleet with equal results.
type group struct {
	commandResult
	output *sshjob.Output // nil if they differ in it
	size   int64
}

func (j *job) groups() (groups []*group) {
	type key struct {
		state, err string
		size       int64
		hash       uint64
	}
	index := map[key]*group{}
	// Failures come first, so that they are the last to lose their output.
	runs := slices.Clone(j.runs)
	states := map[*run]commandResult{}
	for _, run := range runs {
		states[run] = j.describe(run)
	}
	slices.SortStableFunc(runs, func(a, b *run) int { return cmp.Compare(states[a].Status, states[b].Status) })
	for _, run := range runs {
		g := &group{commandResult: states[run], output: run.output}
		k := key{state: digest.Of(g.Status, g.Outcome, g.ExitCode, g.Signal, g.StopConfirmed), err: g.Error}
		k.size, k.hash = run.output.Sum()
		if g.size = k.size; index[k] == nil && len(groups) >= maxGroups {
			g.Error, _, _ = strings.Cut(g.Error, ":")
			g.output, g.size, g.Truncated = nil, 0, true
			k.err, k.size, k.hash = g.Error, -1, 0
		}
		if index[k] == nil {
			index[k], groups = g, append(groups, g)
		}
		index[k].NodeIDs = append(index[k].NodeIDs, run.node.ID)
	}
	return groups
}

func (j *job) reportAll(limit int) commandResult {
	result := commandResult{Status: j.status()}
	groups := j.groups()
	// Short results are shown whole, and leave what they do not need to long ones.
	need := func(g *group) int64 { return g.size + int64(len(g.Error)) }
	for i, g := range slices.SortedStableFunc(slices.Values(groups), func(a, b *group) int { return cmp.Compare(need(a), need(b)) }) {
		share := max(limit/(len(groups)-i), minShare)
		if len(g.Error) > share {
			g.Error, g.Truncated = text.Clip(g.Error, share), true
		}
		limit, share = limit-len(g.Error), share-len(g.Error)
		if g.output != nil && g.Outcome != command.NotStarted {
			g.showEnds(g.output, share)
			limit -= len(*g.Output)
		}
	}
	for _, g := range groups {
		result.Results = append(result.Results, g.commandResult)
		result.Truncated = result.Truncated || g.Truncated
	}
	if result.Status == statusRunning {
		result.JobID, result.Next = j.id, "Still running: call xops_job_status with jobID, or xops_job_cancel. Do not run it again."
	} else if result.Truncated {
		result.JobID, result.Next = j.id, "For one node's whole result, call xops_job_status with jobID and nodeID."
	}
	return result
}
