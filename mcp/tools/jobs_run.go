package tools

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	sshjob "xops/sshx/job"
)

var (
	errCancelled = fault.New(fault.Cancelled, "the command was cancelled")
	errStopping  = fault.New(fault.ServiceStopping, "XOps is shutting down")
	errSkipped   = fault.New(fault.Skipped, "nothing ran here, because another node failed and stopOnError is set")
	errStale     = fault.New(fault.BindingStale, "nothing ran here: the configuration of the node or of the policy changed meanwhile; repeat the call for it")
)

// A job is a fleet at work.
type job struct {
	*fleet
	id, label string
	permit    *policy.Permit
	done      chan struct{} // closed once every run has ended and been audited

	// Three ways to cut it short: start no more nodes, also signal the running
	// ones, or stop watching them.
	admitting, stopped, abandoned context.Context
	halt, stop                    context.CancelCauseFunc
	abandon                       context.CancelFunc

	mu       sync.Mutex // also for the state of each run
	attended bool       // the call that started it is still waiting
	refusal  error      // why its one node never started, for that call to return
	auditErr error
}

// A run is a job on one node.
type run struct {
	node      *sshx.Node
	command   command.Command
	unplanned error  // why there is no command
	digest    string // of the command
	output    *sshjob.Output
	state     runState
}

type runState struct {
	started bool
	command.Result
	stopConfirmed *bool // nil unless it was stopped
}

func (s runState) ok() bool { return s.OK() && s.Err == nil }

func (j *job) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *job) owner() string { return j.request.endpoint.Name }

func (j *job) eachOutput(f func(*sshjob.Output)) {
	for _, run := range j.runs {
		f(run.output)
	}
}

// attend waits as the call that started the job.
func (j *job) attend(ctx context.Context, r *request) (any, error) {
	// Planning counts against the wait, but a slow approval must not use it all up.
	timer := time.NewTimer(max(j.wait-time.Since(j.began), min(j.wait, 10*time.Second)))
	defer timer.Stop()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), mcp.ErrShutdown) {
			j.shutDown()
		} else {
			j.stop(errCancelled)
		}
	})()
	select {
	case <-j.done:
	case <-timer.C:
	}
	j.mu.Lock()
	refusal, auditErr := j.refusal, j.auditErr
	j.attended = false
	j.mu.Unlock()

	if refusal != nil {
		<-j.done
		r.svc.Jobs.leave(j, false)
		return nil, refusal
	}
	r.reportAudit(auditErr)
	result := j.report(j.only(), nil)
	// A caller that has gone can still find out how its command ended.
	r.svc.Jobs.leave(j, result.JobID != "" || ctx.Err() != nil)
	return result, nil
}

// shutDown stops a job that only reads, and gives a change time to finish.
func (j *job) shutDown() {
	if j.halt(errStopping); j.readOnly {
		j.stop(errStopping)
	}
	time.AfterFunc(j.request.Limits.ShutdownTimeout, j.abandon)
}

// runAll starts the nodes in order, as many at a time as the plan allows.
func (j *job) runAll() {
	defer close(j.done)
	slots := make(chan struct{}, j.concurrency)
	var running sync.WaitGroup
	for _, run := range j.runs {
		slots <- struct{}{}
		j.mu.Lock()
		run.state.started = true
		j.mu.Unlock()
		if run.unplanned != nil && j.stopOnError { // before the next node can start
			j.halt(errSkipped)
		}
		running.Go(func() {
			state := j.runOne(run)
			if !state.ok() && j.stopOnError {
				j.halt(errSkipped)
			}
			<-slots
			j.record(run, state)
		})
	}
	running.Wait()
}

func (j *job) runOne(run *run) (state runState) {
	r := j.request
	notStarted := func(err error) runState {
		return runState{Result: command.Result{Outcome: command.NotStarted, Err: err}}
	}
	state.Outcome = command.Unknown
	defer recoverInto(&state.Err)
	if run.unplanned != nil {
		return notStarted(run.unplanned)
	} else if j.admitting.Err() != nil {
		return notStarted(context.Cause(j.admitting))
	} else if !r.current(run.node) {
		return notStarted(errStale)
	}

	timeout := fault.New(fault.Timeout, "the command ran past its limit of %v; raise timeoutSeconds if it needs longer", j.timeout)
	limited, cancel := context.WithTimeoutCause(j.stopped, j.timeout, timeout)
	defer cancel()
	starting, cancel := context.WithTimeoutCause(j.admitting, min(j.timeout, r.Limits.ToolTimeout), errToolTimeout)
	defer cancel()
	process, err := r.svc.Commands.Start(starting, run.node, run.command, run.output)
	if err != nil && j.admitting.Err() != nil {
		return notStarted(context.Cause(j.admitting))
	} else if err != nil {
		return notStarted(err)
	}
	defer context.AfterFunc(j.abandoned, process.Abandon)()
	select {
	case <-process.Done():
		return runState{Result: process.Result()}
	case <-limited.Done():
	}
	signalled, confirmed := process.Stop()
	state.Result = process.Result()
	if signalled {
		state.Err, state.stopConfirmed = context.Cause(limited), &confirmed
		if !confirmed {
			state.Err = fmt.Errorf("%w. Its end was not seen, so some of it may still be running; look for its processes", state.Err)
		}
	}
	return state
}

// current reports whether what an approval for n depends on is unchanged.
func (r *request) current(n *sshx.Node) bool {
	now := r.svc.Current()
	if now == r.Snapshot {
		return true
	}
	_, was := r.Lookup(r.endpoint.Name, n.ID)
	_, is := now.Lookup(r.endpoint.Name, n.ID)
	return was == is && now.Offers(r.endpoint.Name, r.tool)
}

// record audits how a run ended, and only then shows it.
func (j *job) record(run *run, state runState) {
	state.started = true
	j.mu.Lock()
	if state.Outcome == command.NotStarted && !j.many && j.attended {
		j.refusal, run.state = state.Err, state // the runner audits an error
		j.mu.Unlock()
		return
	}
	j.mu.Unlock()

	size, _ := run.output.Sum()
	outcome := policy.Outcome{Result: policy.Failed, ExitCode: state.ExitCode, Signal: state.Signal, Err: state.Err, Details: fmt.Sprintf("%d bytes of output", size)}
	switch {
	case state.ok():
		outcome.Result = policy.Executed
	case state.Outcome == command.NotStarted:
		outcome.Result = policy.Errored
	case state.Outcome == command.Unknown:
		outcome.Result = policy.Unknown
	}
	if j.many {
		outcome.Nodes = []string{run.node.ID}
	}
	err := j.permit.Finish(outcome)

	j.mu.Lock()
	defer j.mu.Unlock()
	run.state = state
	run.command = command.Command{} // a kept job need not hold its stdin
	if err != nil {
		j.auditErr = err
		log.Printf("the outcome of operation %s on %s is missing from the audit log: %v", j.permit.OpID(), run.node.ID, err)
	}
}
