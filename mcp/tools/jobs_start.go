package tools

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"xops/internal/base/text"
	"xops/mcp"
	"xops/policy/gate"
	"xops/sshx/job"
)

const (
	defaultWait = 45 * time.Second // clients give up near 60 s
	// leastWait is left to a job whose approval has used up the call's wait.
	leastWait = 10 * time.Second
	// A change that takes this long is kept even if its call has its whole result,
	// since the connection may have died meanwhile without our knowing.
	longChange = 5 * time.Second
)

type action = func(context.Context, *gate.Permit) (any, error)

func waitFor(seconds *int) time.Duration {
	if seconds == nil {
		return defaultWait
	}
	return time.Duration(*seconds) * time.Second
}

// waitLeft counts the time taken by the gate against a call's wait.
func waitLeft(wait time.Duration, planned time.Time) time.Duration {
	return max(wait-time.Since(planned), min(wait, leastWait))
}

// runAsJob starts the admitted command, and reports on it once it has ended or after wait.
func runAsJob(wait time.Duration) action {
	return startAndWait(wait, (*gate.Permit).Start, func(j *job.Job) (any, bool) {
		result := report(j)
		return result, result.JobID != ""
	})
}

// asJob does the same for other work. If that ends in time, its result is the call's.
func asJob(wait time.Duration, work gate.Work) action {
	start := func(permit *gate.Permit) (gate.Started, error) { return permit.StartWork(work) }
	return startAndWait(wait, start, func(j *job.Job) (any, bool) {
		if value := j.Runs()[0].End.Value; value != nil {
			return value, false
		}
		return reportWork(j), true
	})
}

// startAndWait holds a job for as long as its call lasts.
func startAndWait(
	wait time.Duration,
	start func(*gate.Permit) (gate.Started, error),
	report func(*job.Job) (result any, hasJobID bool),
) action {
	planned := time.Now()
	return func(ctx context.Context, permit *gate.Permit) (any, error) {
		started, err := start(permit)
		if err != nil {
			return nil, err
		}
		started.WaitFirst(ctx, waitLeft(wait, planned))
		if ctx.Err() != nil {
			endWithCall(ctx, started)
		}
		keep := mayBeAskedFor(ctx, started.Job)
		if err := started.Refusal(); err != nil {
			started.Leave(started.IsWork && keep)
			return nil, err
		}
		result, hasJobID := report(started.Job)
		started.Leave(hasJobID || keep)
		return result, nil
	}
}

// mayBeAskedFor reports whether anyone may want to know how a job has ended, though
// its call is answered: a caller that has gone, or an operator who has cancelled it.
func mayBeAskedFor(ctx context.Context, j *job.Job) bool {
	if ctx.Err() != nil || mcp.HungUp(ctx) || j.CancelledBy() != "" {
		return true
	}
	return !j.ReadOnly && time.Since(j.Began) > longChange
}

// endWithCall is for a call that is cut short. Only a cancel that the client
// has sent stops a change: a connection that closes may have been cut.
func endWithCall(ctx context.Context, started gate.Started) {
	switch {
	case errors.Is(context.Cause(ctx), mcp.ErrShutdown):
		started.ShutDown()
		<-started.Done()
	case started.ReadOnly, mcp.ToldToCancel(ctx):
		started.Cancel()
	}
}

// reportWork gives the result of a Work with its jobID, or else how far it has come.
func reportWork(j *job.Job) map[string]json.RawMessage {
	run := j.Runs()[0]
	own := describe(run)
	own.JobID = j.ID
	shown := run.End.Value
	if shown == nil {
		shown = j.Progress()
	}
	if !run.Status.Ended() {
		own.Status = job.Running
		own.Next = "Still running: call xops_job_status with jobID, or xops_job_cancel. Do not run it again."
	}
	// Each tool has its own shape, to which our members are added.
	members := map[string]json.RawMessage{}
	json.Unmarshal(shown, &members) // there may be none
	ours, _ := text.JSON(own)
	json.Unmarshal(ours, &members)
	return members
}
