package tools

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"xops/policy/gate"
	"xops/sshx/command"
	"xops/sshx/job"
)

const (
	// maxOutputBytes is the output in one result, unless its escapes leave room for less.
	maxOutputBytes = 32000
	gapNote        = "\n[... %d bytes left out ...]\n"
	gapNoteRoom    = 2 * len(gapNote)

	cancelPending = "The cancel stands, and is delivered as soon as the node answers: call xops_job_status with jobID."
)

// A commandResult is one node's result, a group of equal ones, or a fleet's list of groups.
type commandResult struct {
	NodeIDs       []string        `json:"nodeIDs,omitempty"`
	MoreNodes     int             `json:"moreNodes,omitempty"` // of the group, whose IDs did not fit
	Status        job.Status      `json:"status"`
	Outcome       command.Outcome `json:"outcome,omitempty"`
	ExitCode      *int            `json:"exitCode,omitempty"`
	Signal        string          `json:"signal,omitempty"`
	Error         string          `json:"error,omitempty"`
	StopConfirmed *bool           `json:"stopConfirmed,omitempty"`
	Durable       *bool           `json:"durable,omitempty"`
	Asks          bool            `json:"waitingForInput,omitempty"`
	JobID         string          `json:"jobID,omitempty"`
	Next          string          `json:"next,omitempty"`
	Output        *string         `json:"output,omitempty"`
	Masked        int             `json:"masked,omitempty"` // secrets in the output shown
	OutputOpen    bool            `json:"outputOpen,omitempty"`
	InvalidUTF8   bool            `json:"invalidUTF8,omitempty"`
	TerminalBytes int64           `json:"droppedTerminalBytes,omitempty"`
	Truncated     bool            `json:"truncated,omitempty"`
	OmittedBytes  int64           `json:"omittedBytes,omitempty"`
	NextOffset    *int64          `json:"nextOffset,omitempty"`
	PlanDigest    string          `json:"planDigest,omitempty"`
	Results       []commandResult `json:"results,omitempty"`
}

// report gives the result of a whole job.
func report(j *job.Job) commandResult {
	if j.Fleet {
		return reportFleet(j)
	}
	return reportRun(j, j.Runs()[0], nil)
}

// describe gives all of a run's result but its output.
func describe(run job.Run) commandResult {
	end := run.End
	result := commandResult{
		Status:        run.Status,
		Outcome:       end.Outcome,
		OutputOpen:    end.OutputOpen,
		ExitCode:      end.ExitCode,
		Signal:        end.Signal,
		StopConfirmed: end.StopConfirmed,
		Durable:       run.Durable,
	}
	switch {
	case end.Err != nil:
		result.Error = end.Err.Error()
	case end.DroppedBytes > 0:
		result.Error = fmt.Sprintf("connection_lost: the command ended as shown, but %d bytes of its output "+
			"did not fit on the node while nobody was connected", end.DroppedBytes)
	case end.Cut:
		result.Error = "connection_lost: the command ended as shown, but the connection was lost then, so the end of its output may be missing"
	}
	return result
}

// reportRun gives one node's result, with both ends of its output or with the page at offset.
func reportRun(j *job.Job, run job.Run, offset *int64) commandResult {
	asks := run.Status == job.Running && j.Asks()
	return fit(gapNoteRoom, maxOutputBytes, func(limit int) commandResult {
		result := describe(run)
		result.PlanDigest = run.Node.PlanDigest
		var next int64
		if offset == nil {
			next = result.showEnds(run.Output, limit)
		} else {
			next = result.showPage(run.Output, *offset, limit)
		}
		switch {
		case !run.Status.Ended() && j.CancelledBy() != "":
			result.Next = cancelPending
		case asks:
			result.Asks = true
			result.Next = "It seems to wait for an answer: call xops_job_input with jobID and text, or xops_job_cancel. Do not run it again."
		case run.Status == job.Queued:
			result.Next = "Not started yet: it waits for a login or a free session on the node. " +
				"Call xops_job_status with jobID, or xops_job_cancel. Do not run it again."
		case run.Status == job.Running:
			result.Next = "Still running: call xops_job_status with jobID and offset=nextOffset, or xops_job_cancel. Do not run it again."
		case result.Truncated && offset != nil:
			result.Next = "More output: call xops_job_status with jobID and offset=nextOffset."
		case result.Truncated:
			result.Next = "For what was left out, call xops_job_status with jobID and offset=nextOffset."
			head, _, _ := run.Output.Ends(limit - gapNoteRoom)
			next = int64(len(head))
		}
		if result.Next != "" || offset != nil {
			result.JobID = j.ID
			result.NextOffset = &next
		}
		return result
	})
}

// showEnds sets the output, or its two ends, and returns the offset after it.
func (r *commandResult) showEnds(output *job.Output, limit int) (next int64) {
	head, tail, omitted := output.Ends(limit)
	shown := head + tail
	if omitted > 0 {
		head, tail, omitted = output.Ends(max(limit-gapNoteRoom, 0))
		shown = head + fmt.Sprintf(gapNote, omitted) + tail
		r.Truncated = true
		r.OmittedBytes = omitted
	}
	r.setOutput(shown, output.Summary())
	return int64(len(head)+len(tail)) + omitted
}

// showPage sets the output from offset on, and returns the offset after it.
func (r *commandResult) showPage(output *job.Output, offset int64, limit int) (next int64) {
	page, start := output.Page(offset, limit)
	start = max(start, offset) // the output of an adopted job may not have come that far again
	summary := output.Summary()
	next = start + int64(len(page))
	r.setOutput(page, summary)
	r.OmittedBytes = start - offset
	r.Truncated = next < summary.Size
	return next
}

func (r *commandResult) setOutput(shown string, whole job.Summary) {
	r.Output = new(strings.ToValidUTF8(shown, "\uFFFD"))
	r.InvalidUTF8 = !utf8.ValidString(shown)
	r.Masked = min(gate.CountMasks(shown), whole.Filtered) // a node may print what looks like one
	r.TerminalBytes = whole.TerminalBytes
}
