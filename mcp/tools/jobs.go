package tools

import (
	"context"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/sshx/job"
)

// InputTool types into what TerminalTool has started, and is of no use without that.
const (
	InputTool    = "job_input"
	TerminalTool = "ssh_run"
)

func jobTools() []tool.Tool {
	return []tool.Tool{
		tool.DefineAttending(tool.Spec{
			Name: "job_status", Package: "ssh", Access: gate.Both, Hints: mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{"Wait for a command's job and read its result or a page of its output. Without jobID, list the jobs."},
		}, jobStatus),
		tool.DefineAttending(tool.Spec{
			Name: "job_cancel", Package: "ssh", Access: gate.Both, Hints: mcp.Hints{Idempotent: true, Stops: true},
			Description: tool.Sentences{"Stop a job's processes (TERM, then KILL after 5 s). stopConfirmed says whether their end was seen."},
		}, jobCancel),
		tool.Define(tool.Spec{
			Name: InputTool, Package: "ssh", Access: gate.Write, Hints: mcp.Hints{Destructive: true},
			Description: tool.Sentences{`Type into a job that has a tty; needs approval. Returns the output that follows. "\u0003" is Ctrl-C.`},
		}, planInput),
	}
}

type jobStatusInput struct {
	JobID       string `json:"jobID"`
	WaitSeconds *int   `json:"waitSeconds" min:"0" max:"3600" doc:"Longest wait for the job to end. Default 45."`
	Offset      *int64 `json:"offset" min:"0" doc:"Read output from this byte; pass the last nextOffset."`
	NodeID      string `json:"nodeID" doc:"Whose output, in a job on several nodes."`
}

func jobStatus(ctx context.Context, r tool.Request, own *gate.Own, in jobStatusInput) (any, error) {
	if in.JobID == "" {
		return listJobs(own.Jobs()), nil
	}
	j, err := own.Job(in.JobID)
	if err != nil {
		return nil, err
	}
	wait := waitFor(in.WaitSeconds)
	if in.NodeID == "" && in.Offset == nil || j.IsWork {
		return reportKept(own.Await(ctx, j, wait)), nil
	}

	index, err := runIndex(r, j, in.NodeID)
	if err != nil {
		return nil, err
	}
	if in.Offset != nil {
		run := j.Runs()[index]
		size := run.Output.Summary().Size
		if *in.Offset > size && j.HasAllOutput(run) {
			return nil, fault.New(fault.InvalidArguments, "the output has only %d bytes so far; pass the last nextOffset", size)
		}
		if size-*in.Offset >= maxOutputBytes {
			wait = 0 // a full page is there
		}
	}
	j = own.Await(ctx, j, wait)
	result := reportRun(j, j.Runs()[index], in.Offset)
	result.JobID = j.ID
	return result, nil
}

// reportKept gives the result of a whole job to a caller that has its ID.
func reportKept(j *job.Job) any {
	if j.IsWork {
		return reportWork(j)
	}
	result := report(j)
	result.JobID = j.ID
	return result
}

// runIndex finds the run on the named node, or else the job's only run.
func runIndex(r tool.Request, j *job.Job, name string) (int, error) {
	runs := j.Runs()
	if name == "" && len(runs) == 1 {
		return 0, nil
	}
	if name == "" {
		return 0, fault.New(fault.InvalidArguments, "job %s ran on several nodes; give nodeID with offset", j.ID)
	}
	if node, err := r.Node(name); err == nil { // else a reload may have removed it, and its ID still serves
		name = node.ID()
	}
	index := slices.IndexFunc(runs, func(run job.Run) bool { return run.Node.ID == name })
	if index < 0 {
		return 0, fault.New(fault.InvalidArguments, "job %s has no node %.80q; leave nodeID out to see its nodes", j.ID, name)
	}
	return index, nil
}

type jobCancelInput struct {
	JobID string `json:"jobID" required:"true"`
}

func jobCancel(ctx context.Context, _ tool.Request, own *gate.Own, in jobCancelInput) (any, error) {
	j, err := own.Job(in.JobID)
	if err != nil {
		return nil, err
	}
	if err := own.Cancel(j); err != nil {
		return nil, err
	}
	return reportKept(own.Await(ctx, j, defaultWait)), nil
}

// inputWait is short, since a program may read on without a prompt.
const inputWait = 5 * time.Second

type jobInput struct {
	JobID       string `json:"jobID" required:"true"`
	Text        string `json:"text" required:"true"`
	Enter       *bool  `json:"enter" doc:"Default true: end the line."`
	WaitSeconds *int   `json:"waitSeconds" min:"0" max:"3600" hidden:"true"`
}

func planInput(_ tool.Request, in jobInput) (gate.Operation, error) {
	planned, wait := time.Now(), inputWait
	if in.WaitSeconds != nil {
		wait = waitFor(in.WaitSeconds)
	}
	return gate.Operation{
		Effect: gate.Input{JobID: in.JobID, Text: in.Text, Enter: in.Enter == nil || *in.Enter},
		Act: func(ctx context.Context, permit *gate.Permit) (any, error) {
			answered, err := permit.Type(ctx)
			if err != nil {
				return nil, err
			}
			answered.Wait(ctx, waitLeft(wait, planned))
			return reportRun(answered.Job, answered.Runs()[0], &answered.Offset), nil
		},
	}, nil
}

type listedJob struct {
	JobID     string     `json:"jobID"`
	NodeID    string     `json:"nodeID"` // the first
	MoreNodes int        `json:"moreNodes,omitempty"`
	Command   string     `json:"command"`
	Status    job.Status `json:"status"`
	StartedAt time.Time  `json:"startedAt"`
}

type jobList struct {
	Jobs    []listedJob `json:"jobs"` // those that have not ended first, then newest first
	Omitted int         `json:"omittedJobs,omitempty"`
	Status  string      `json:"status"`
}

func listJobs(jobs []job.Listing) jobList {
	open, ended := []listedJob{}, []listedJob{}
	for _, j := range slices.Backward(jobs) {
		listed := listedJob{
			JobID:     j.ID,
			Command:   j.Label,
			Status:    j.Status,
			StartedAt: j.Began.Truncate(time.Second),
		}
		if len(j.Nodes) > 0 {
			listed.NodeID = j.Nodes[0]
			listed.MoreNodes = len(j.Nodes) - 1
		}
		if listed.Status.Ended() {
			ended = append(ended, listed)
		} else {
			open = append(open, listed)
		}
	}
	// An open job is never left out, since it could not be stopped without its ID.
	all := append(open, ended...)
	return fit(len(open), len(all), func(n int) jobList {
		return jobList{Jobs: all[:n], Omitted: len(all) - n, Status: statusSuccess}
	})
}
