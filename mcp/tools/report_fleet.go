package tools

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/internal/base/order"
	"xops/internal/base/text"
	"xops/sshx/command"
	"xops/sshx/job"
)

const (
	// maxGroups is the most results that a fleet tells apart by their output.
	maxGroups = 200
	// An error gets this many times the room of an output, since a cause is of
	// little use when it is cut.
	errorWeight = 8
)

// A group is the nodes of a fleet with equal results.
type group struct {
	commandResult
	output *job.Output // nil if there is none, or if its nodes differ in it
	size   int64
}

// reportFleet groups equal results. Every group gets the same room, as much as
// fits; short ones leave what they do not need to long ones.
func reportFleet(j *job.Job) commandResult {
	runs := j.Runs()
	groups := groupRuns(runs)
	most := sort.Search(maxOutputBytes, func(room int) bool { return outputShown(groups, room+1) > maxOutputBytes })
	return fit(0, most, func(room int) commandResult {
		result := commandResult{Status: job.StatusOf(runs), Durable: allDurable(runs)}
		for _, g := range groups {
			shown := g.show(room)
			result.Results = append(result.Results, shown)
			result.Truncated = result.Truncated || shown.Truncated
		}
		switch {
		case !result.Status.Ended() && j.CancelledBy() != "":
			result.JobID = j.ID
			result.Next = cancelPending
		case !result.Status.Ended():
			result.JobID = j.ID
			result.Next = "Not every node has finished: call xops_job_status with jobID, or xops_job_cancel. Do not run it again."
		case result.Truncated:
			result.JobID = j.ID
			result.Next = "For one node's whole result, call xops_job_status with jobID and nodeID."
		}
		return result
	})
}

// allDurable is nil if no run says whether it is.
func allDurable(runs []job.Run) (all *bool) {
	for _, run := range runs {
		if run.Durable != nil && (all == nil || *all) {
			all = run.Durable
		}
	}
	return all
}

func outputShown(groups []*group, room int) (total int64) {
	for _, g := range groups {
		total += min(g.size, int64(room))
	}
	return total
}

// show cuts each part of the group's result to the room given.
func (g *group) show(room int) commandResult {
	result := g.commandResult
	if g.output != nil {
		result.showEnds(g.output, room)
	}
	code, _, _ := strings.Cut(g.Error, " ")
	result.Error = text.Clip(g.Error, len(code)+len("...")+room*errorWeight)

	listed, bytes := 1, len(g.NodeIDs[0])
	for listed < len(g.NodeIDs) && bytes < (room+gapNoteRoom)*errorWeight {
		bytes += len(g.NodeIDs[listed])
		listed++
	}
	result.NodeIDs = g.NodeIDs[:listed]
	result.MoreNodes = len(g.NodeIDs) - listed
	result.Truncated = result.Truncated || result.Error != g.Error || result.MoreNodes > 0
	return result
}

// groupRuns puts failures first, so that they are the last to lose their output.
func groupRuns(runs []job.Run) (groups []*group) {
	runs = slices.Clone(runs)
	order.Sort(runs, func(a, b job.Run) int { return cmp.Compare(a.Status, b.Status) })
	byKey := map[string]*group{}
	for _, run := range runs {
		g := &group{commandResult: describe(run)}
		output := run.Output.Summary()
		if run.Status != job.Queued && run.End.Outcome != command.NotStarted {
			g.output, g.size = run.Output, output.Size
		}
		cause := withoutNode(g.Error, run.Node)
		key := g.key(cause, output)
		if byKey[key] == nil && len(groups) >= maxGroups {
			g.output, g.size, g.Truncated = nil, 0, true
			cause = fault.CodeOf(run.End.Err).String()
			g.Error = cause
			key = g.key(cause, job.Summary{Size: -1})
		}
		if existing := byKey[key]; existing != nil {
			g = existing
			g.Error = cause
		} else {
			byKey[key] = g
			groups = append(groups, g)
		}
		g.NodeIDs = append(g.NodeIDs, run.Node.ID)
	}
	return groups
}

func (g *group) key(cause string, output job.Summary) string {
	return digest.Of(g.Status, g.Outcome, g.ExitCode, g.Signal, g.StopConfirmed, g.OutputOpen, g.Durable, cause, output.Size, output.Hash)
}

var (
	// nameInError is a run of the characters that node IDs and host names have.
	nameInError = lazy.Compile(`[^\s"(),;:]*[^\s"(),;:.]`)
	// numericAddress is an IP address and a port, as the network's own errors have them.
	numericAddress = lazy.Compile(`(\d+\.\d+\.\d+\.\d+|\[[0-9a-f:]+\]):\d+`)
)

// withoutNode takes a node's name and address out of an error, which leaves the
// cause that it may share with others.
func withoutNode(message string, node job.Node) string {
	if message == "" {
		return ""
	}
	message = strings.ReplaceAll(message, node.Address, "ADDRESS")
	message = numericAddress.ReplaceAllString(message, "ADDRESS")
	host := strings.Trim(node.Address[:max(strings.LastIndexByte(node.Address, ':'), 0)], "[]")
	return nameInError.ReplaceAllStringFunc(message, func(name string) string {
		if name == node.ID || name == host {
			return "NODE"
		}
		return name
	})
}
