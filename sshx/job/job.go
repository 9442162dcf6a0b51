package job

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/sshx/command"
)

// A Spec says what a job is to do.
type Spec struct {
	Owner       string // who may see and stop it
	OperationID string
	Label       string // the command, for lists
	Nodes       []Node
	Fleet       bool // it was asked for as a list of nodes, and is answered as one

	ReadOnly    bool // stopping it halfway does no harm
	Concurrency int
	StopOnError bool

	Timeout         time.Duration // for the command on one node
	StartTimeout    time.Duration // for the login and the wait for a session
	ShutdownTimeout func() time.Duration

	// Start sends the command to Nodes[index]. After an error nothing has run.
	Start func(ctx context.Context, index int, output Sink) (*command.Process, error)
	// Conclude is called after a node's last write, and returns how it ended as
	// the record and the readers are to see that.
	Conclude func(index int, end End) End
	// Record is told how each node ended, before any reader is.
	Record func(index int, end End) error
}

// A Node is where one run of a job takes place.
type Node struct {
	ID, Address string
	PlanDigest  string // of the command as it is sent there, if that is known
	Refusal     error  // why nothing may be started there, if so
}

// A Status is how far a job or a run has come.
type Status string

const (
	Queued  Status = "queued" // nothing has been sent yet
	Running Status = "running"
	Success Status = "success"
	Failed  Status = "failed"
	Skipped Status = "skipped" // never started, because another node failed
)

// Ended reports whether the job or run is over.
func (s Status) Ended() bool { return s != Queued && s != Running }

// An End is how a run ended.
type End struct {
	command.Result
	StopConfirmed *bool // nil unless it was stopped
	OutputBytes   int64
}

// A Run is the state of a job on one node, at one moment.
type Run struct {
	Node   Node
	Status Status
	End    End // zero while it is queued or running
	Output *Output
}

// The reasons for which a job is cut short.
var (
	errCancelled    = fault.New(fault.Cancelled, "the command was cancelled")
	errShuttingDown = fault.New(fault.ServiceStopping, "XOps is shutting down")
	errSkipped      = fault.New(fault.Skipped, "nothing ran here, because another node failed and stopOnError is set")
	errSlowStart    = fault.New(fault.ToolTimeout, "the command could not be started in time; try again")
)

// A Job is one command on its nodes.
type Job struct {
	ID          string
	OperationID string
	Label       string
	Fleet       bool
	Began       time.Time

	owner           string
	readOnly        bool
	shutdownTimeout func() time.Duration
	done            chan struct{}

	// A job is cut short in three degrees. Each ends a context.
	mayStart     context.Context // start no more nodes
	startNoMore  context.CancelCauseFunc
	mayRun       context.Context // also signal the running ones
	stop         context.CancelCauseFunc
	watching     context.Context // stop watching the running ones, and leave them alone
	stopWatching context.CancelFunc

	mu        sync.Mutex
	runs      []Run
	changed   chan struct{} // closed and replaced when a run changes its status
	recordErr error
}

// Done is closed once every run has ended and been recorded.
func (j *Job) Done() <-chan struct{} { return j.done }

func (j *Job) finished() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// Runs returns the state of each node. Read an Output afterwards, so that an
// ended run never comes with unfinished output.
func (j *Job) Runs() []Run {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.runs)
}

// StatusOf is the status of the job that has these runs.
func StatusOf(runs []Run) Status {
	count := countStatuses(runs)
	switch {
	case count[Queued] == len(runs):
		return Queued
	case count[Queued]+count[Running] > 0:
		return Running
	case count[Success] == len(runs):
		return Success
	}
	return Failed
}

func countStatuses(runs []Run) map[Status]int {
	count := map[Status]int{}
	for _, run := range runs {
		count[run.Status]++
	}
	return count
}

// RecordError returns the error with which an end could not be recorded, if any.
func (j *Job) RecordError() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.recordErr
}

// Cancel stops the job on every node.
func (j *Job) Cancel() { j.stop(errCancelled) }

// ShutDown stops a job that only reads. A change is never signalled: it gets
// time to finish, and its outcome is unknown after that.
func (j *Job) ShutDown() {
	j.startNoMore(errShuttingDown)
	if j.readOnly {
		j.stop(errShuttingDown)
	}
	time.AfterFunc(j.shutdownTimeout(), j.stopWatching)
}

// runAll starts the nodes in order, as many at a time as the spec allows. The
// spec is not kept in the job, so that a finished job holds no stdin.
func (j *Job) runAll(spec Spec) {
	defer close(j.done)
	places := make(chan struct{}, spec.Concurrency)
	var running sync.WaitGroup
	for index, node := range spec.Nodes {
		places <- struct{}{}
		if node.Refusal != nil && spec.StopOnError { // before the next node can start
			j.startNoMore(errSkipped)
		}
		running.Go(func() {
			end := spec.Conclude(index, j.runOne(spec, index))
			if statusAfter(end) != Success && spec.StopOnError {
				j.startNoMore(errSkipped)
			}
			<-places
			j.finishRun(spec, index, end)
		})
	}
	running.Wait()
}

func (j *Job) runOne(spec Spec, index int) (end End) {
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("a job", value)
			end = End{Result: command.Result{Outcome: command.Unknown, Err: fault.Unknown("the job failed on a fault in XOps; look at the node")}}
		}
	}()
	timeout := fault.New(fault.Timeout, "the command ran past its limit of %v; raise timeoutSeconds if it needs longer", spec.Timeout)
	inTime, cancel := context.WithTimeoutCause(j.mayRun, spec.Timeout, timeout)
	defer cancel()
	mayRun, stop := context.WithCancelCause(inTime)
	defer stop(nil)

	process, err := j.start(spec, index, Sink{output: j.runs[index].Output, stop: stop})
	if err != nil {
		return End{Result: command.Result{Outcome: command.NotStarted, Err: err}}
	}
	j.update(index, Running, End{})
	stopAbandoning := context.AfterFunc(j.watching, process.Abandon)
	defer stopAbandoning()
	select {
	case <-process.Done():
		return End{Result: process.Result()}
	case <-mayRun.Done():
		return stopProcess(process, context.Cause(mayRun))
	}
}

func (j *Job) start(spec Spec, index int, sink Sink) (*command.Process, error) {
	if refusal := spec.Nodes[index].Refusal; refusal != nil {
		return nil, refusal
	}
	if j.mayStart.Err() != nil {
		return nil, context.Cause(j.mayStart)
	}
	ctx, cancel := context.WithTimeoutCause(j.mayStart, min(spec.Timeout, spec.StartTimeout), errSlowStart)
	defer cancel()
	process, err := spec.Start(ctx, index, sink)
	if err != nil && j.mayStart.Err() != nil {
		return nil, context.Cause(j.mayStart)
	}
	return process, err
}

func stopProcess(process *command.Process, cause error) End {
	signalled, confirmed := process.Stop()
	end := End{Result: process.Result()}
	if !signalled {
		return end
	}
	end.StopConfirmed = &confirmed
	end.Err = cause
	if !confirmed {
		end.Err = fmt.Errorf("%w. Its end was not seen, so some of it may still be running; look for its processes", cause)
	}
	return end
}

func statusAfter(end End) Status {
	switch {
	case end.OK() && end.Err == nil:
		return Success
	case end.Err == errSkipped:
		return Skipped
	}
	return Failed
}

// finishRun records how a run ended, and only then shows it.
func (j *Job) finishRun(spec Spec, index int, end End) {
	output := j.runs[index].Output
	output.end()
	end.OutputBytes = output.Summary().Size
	if err := spec.Record(index, end); err != nil {
		j.mu.Lock()
		j.recordErr = err
		j.mu.Unlock()
	}
	j.update(index, statusAfter(end), end)
}

func (j *Job) update(index int, status Status, end End) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.runs[index].Status = status
	j.runs[index].End = end
	close(j.changed)
	j.changed = make(chan struct{})
}
