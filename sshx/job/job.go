package job

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/store"
)

// The reasons for which a job is cut short.
var (
	errShuttingDown = fault.New(fault.ServiceStopping, "XOps is shutting down")
	errSkipped      = fault.New(fault.Skipped, "nothing ran here, because another node failed and stopOnError is set")
	errNotReached   = fault.New(fault.Skipped, "nothing ran here, because XOps stopped before the command had started; repeat the call for this node")
	errSlowStart    = fault.New(fault.ToolTimeout, "the command could not be started in time; try again")
)

// A Job is one command on its nodes. One that this process does not follow is a
// reading of its record, and never changes.
type Job struct {
	About

	dir             directory
	followed        bool // by this process
	adopted         bool // after another had started it
	sequel          json.RawMessage
	progress        func() json.RawMessage
	shutdownTimeout func() time.Duration
	done            chan struct{}

	// A job is cut short in degrees. Each ends a context.
	mayStart     context.Context // start no more nodes
	startNoMore  context.CancelCauseFunc
	mayRun       context.Context // also signal the running ones
	stop         context.CancelCauseFunc
	staying      context.Context // leave the durable ones to the next process
	leave        context.CancelFunc
	watching     context.Context // stop watching all others, and leave them alone
	stopWatching context.CancelFunc

	recording sync.Mutex
	journal   *store.Journal // nil while the job has no record, and once it is settled
	held      bool           // by the call that started it
	kept      bool           // somebody may ask for it again

	mu          sync.Mutex
	runs        []Run
	changed     chan struct{} // closed and replaced when a run changes its status
	recordErr   error
	cancelledBy string
	removals    []removal // of its spools
}

func newJob(about About, dir directory) *Job {
	j := &Job{About: about, dir: dir, done: make(chan struct{}), changed: make(chan struct{})}
	j.mayRun, j.stop = context.WithCancelCause(context.Background())
	j.mayStart, j.startNoMore = context.WithCancelCause(j.mayRun)
	j.watching, j.stopWatching = context.WithCancel(context.Background())
	j.staying, j.leave = context.WithCancel(j.watching)
	j.runs = make([]Run, about.countRuns())
	for index := range j.runs {
		path := dir.outputFile(about.ID, index)
		if about.Revealed {
			path = ""
		}
		j.runs[index] = Run{Status: Queued, Output: newOutput(len(j.runs), path)}
		if !about.IsWork {
			j.runs[index].Node = about.Nodes[index]
		}
	}
	return j
}

// Done is closed once every run has ended and been recorded, or has been left
// to the next process.
func (j *Job) Done() <-chan struct{} { return j.done }

func (j *Job) finished() bool { return isClosed(j.done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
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

// HasAllOutput reports whether the run shows all that any process has shown of it.
// A reading of a record may lag, and an adopted job fetches its output anew.
func (j *Job) HasAllOutput(run Run) bool {
	return j.followed && !j.adopted || !j.followed && run.Status.Ended()
}

// Progress returns what a Work shows of itself before it has a result, or nil.
func (j *Job) Progress() json.RawMessage {
	if j.progress == nil {
		return nil
	}
	return j.progress()
}

// RecordError returns the error with which an end could not be recorded, if any.
func (j *Job) RecordError() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.recordErr
}

// CancelledBy says who has asked for the job to be stopped, if anyone has.
func (j *Job) CancelledBy() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.cancelledBy
}

// Cancel has the job stopped on every node, by whichever process follows it now
// or later. It does not wait, and fails only if nobody could be told.
func (j *Job) Cancel(by string) error {
	if StatusOf(j.Runs()).Ended() {
		return nil
	}
	if !j.followed {
		return j.dir.markCancel(j.ID, by)
	}
	j.recording.Lock()
	if j.journal != nil {
		j.dir.markCancel(j.ID, by) // without it, only a restart would forget the cancel
	}
	j.recording.Unlock()
	j.obeyCancel(by)
	return nil
}

func (j *Job) obeyCancel(by string) {
	j.mu.Lock()
	if j.cancelledBy == "" {
		j.cancelledBy = by
	}
	j.mu.Unlock()
	j.stop(fault.New(fault.Cancelled, "the job was cancelled by %s", by))
}

// ShutDown stops a read or a Work. A change is never signalled: a durable one is
// left to the next process, and any other gets time to finish, after which its
// outcome is unknown.
func (j *Job) ShutDown() {
	if j.Fleet && !j.ReadOnly {
		j.startNoMore(errNotReached)
	}
	j.startNoMore(errShuttingDown)
	if j.ReadOnly || j.IsWork {
		j.stop(errShuttingDown)
	}
	j.leave()
	time.AfterFunc(j.shutdownTimeout(), j.stopWatching)
}

// update changes a run, and tells those who wait.
func (j *Job) update(index int, change func(*Run)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.runs[index])
	close(j.changed)
	j.changed = make(chan struct{})
}

func (j *Job) run(index int) Run {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.runs[index]
}
