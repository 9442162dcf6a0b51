package job

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/sshx/command"
)

// startGrace is how long a shutdown lets a command that was just sent start.
const startGrace = 2 * time.Second

var (
	errFault       = fault.Unknown("the job failed on a fault in XOps; look at the node")
	errRecordFault = fault.New(fault.InternalError, "the end of the job could not be logged, on a fault in XOps")
)

// withMarksObeyed calls run, and serves other processes meanwhile.
func (j *Job) withMarksObeyed(run func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var obeying sync.WaitGroup
	obeying.Go(func() { j.obeyMarks(ctx) })
	run()
	cancel()
	obeying.Wait()
}

// runAll starts the nodes in order, as many at a time as the spec allows. The
// spec is not kept in the job, so that a finished job holds no stdin.
func (j *Job) runAll(spec Spec) {
	if j.IsWork {
		j.runWork(spec.Work)
		return
	}
	places := make(chan struct{}, spec.Concurrency)
	var running sync.WaitGroup
	for index, node := range spec.Nodes {
		places <- struct{}{}
		if node.Refusal != nil && spec.StopOnError { // before the next node can start
			j.startNoMore(errSkipped)
		}
		running.Go(func() {
			r := &runner{job: j, spec: spec, index: index}
			end := r.await(r.run)
			if statusAfter(end) != Success && spec.StopOnError {
				j.startNoMore(errSkipped)
			}
			<-places
			r.finish(end)
		})
	}
	running.Wait()
}

// resumeAll takes each run of an adopted job on from where its record ends. It
// starts nothing.
func (j *Job) resumeAll(spec Spec, sent []json.RawMessage) {
	var running sync.WaitGroup
	for index, run := range j.Runs() {
		r := &runner{job: j, spec: spec, index: index}
		switch {
		case run.logged:
		case run.Status.Ended():
			running.Go(func() { r.finish(run.End) })
		case j.IsWork:
			running.Go(func() { r.finish(unknownEnd(errWorkCutOff)) })
		case j.ReadOnly:
			running.Go(func() { r.finish(unknownEnd(errReadCutOff)) })
		case sent[index] == nil:
			running.Go(func() { r.finish(notStarted(errNotReached)) })
		default:
			running.Go(func() { r.finish(r.await(r.resume)) })
		}
	}
	running.Wait()
}

func unknownEnd(err error) End {
	return End{Result: command.Result{Outcome: command.Unknown, Err: err}}
}

func notStarted(err error) End {
	return End{Result: command.Result{Outcome: command.NotStarted, Err: err}}
}

// orFault returns an unknown end if f panics.
func orFault(f func() End) (end End) {
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("a job", value)
			end = unknownEnd(errFault)
		}
	}()
	return f()
}

// A runner takes one run to its end, on one goroutine.
type runner struct {
	job   *Job
	spec  Spec
	index int

	process *command.Process // nil unless the command may have been sent
	left    bool             // it goes on without us, and the next process will see its end
}

// await returns the end that follow finds, as readers are to see it.
func (r *runner) await(follow func() End) End {
	end := orFault(follow)
	if r.left {
		return End{}
	}
	return orFault(func() End { return r.spec.Conclude(r.index, end) })
}

func (r *runner) run() End {
	j := r.job
	inTime, cancel := context.WithTimeoutCause(j.mayRun, j.Timeout, j.errTimeout())
	defer cancel()
	mayRun, stop := context.WithCancelCause(inTime)
	defer stop(nil)
	if err := r.start(stop); err != nil {
		return notStarted(err)
	}
	return r.follow(mayRun)
}

// resume has no timer, since the node keeps the time.
func (r *runner) resume() End {
	mayRun, stop := context.WithCancelCause(r.job.mayRun)
	defer stop(nil)
	process, err := r.spec.Start(r.job.watching, r.index, r.sink(stop))
	if err != nil {
		return unknownEnd(err)
	}
	r.process = process
	end := r.follow(mayRun)
	if end.Outcome == command.NotStarted {
		return notStarted(errNotReached)
	}
	return end
}

func (j *Job) errTimeout() error {
	return fault.New(fault.Timeout, "the command ran past its limit of %v; raise timeoutSeconds if it needs longer", j.Timeout)
}

func (r *runner) sink(stop context.CancelCauseFunc) Sink {
	return Sink{job: r.job, index: r.index, output: r.job.run(r.index).Output, stop: stop}
}

func (r *runner) start(stop context.CancelCauseFunc) (err error) {
	j := r.job
	if refusal := j.Nodes[r.index].Refusal; refusal != nil {
		return refusal
	}
	if j.mayStart.Err() != nil {
		return context.Cause(j.mayStart)
	}
	ctx, cancel := context.WithTimeoutCause(j.mayStart, min(j.Timeout, r.spec.StartTimeout), errSlowStart)
	defer cancel()
	r.process, err = r.spec.Start(ctx, r.index, r.sink(stop))
	if err != nil && j.mayStart.Err() != nil {
		return context.Cause(j.mayStart)
	}
	return err
}

// follow waits for the process, and stops it if mayRun ends first.
func (r *runner) follow(mayRun context.Context) (end End) {
	j := r.job
	j.update(r.index, func(run *Run) { run.Status = Running })
	left := make(chan bool, 1)
	keep := context.AfterFunc(j.staying, func() { left <- r.letGo() })
	select {
	case <-r.process.Done():
		end = End{Result: r.process.Result()}
	case <-mayRun.Done():
		end = stopProcess(r.process, context.Cause(mayRun))
	}
	if !keep() {
		r.left = <-left
	}
	if end.TimedOut && end.Err == nil {
		return stoppedEnd(end.Result, j.errTimeout(), end.StopSeen)
	}
	return end
}

// letGo is called at shutdown, and returns once the process is done or has been
// abandoned. It reports whether the next process is to find the end.
func (r *runner) letGo() (left bool) {
	j, process := r.job, r.process
	if !j.adopted {
		select {
		case <-process.Started():
		case <-process.Done():
		case <-j.watching.Done():
		case <-time.After(startGrace):
		}
	}
	durable := j.run(r.index).Durable
	if durable != nil && *durable && !isClosed(process.Done()) {
		process.Abandon()
		return true
	}
	select {
	case <-process.Done():
	case <-j.watching.Done():
		process.Abandon()
	}
	return false
}

func stopProcess(process *command.Process, cause error) End {
	signalled, confirmed := process.Stop()
	if !signalled {
		return End{Result: process.Result()}
	}
	return stoppedEnd(process.Result(), cause, confirmed)
}

func stoppedEnd(result command.Result, cause error, confirmed bool) End {
	end := End{Result: result, StopConfirmed: &confirmed}
	end.Err = cause
	if !confirmed {
		end.Err = fmt.Errorf("%w. Its end was not seen, so some of it may still be running; look for its processes", cause)
	}
	return end
}

func statusAfter(end End) Status {
	switch {
	case end.OK() && end.Err == nil, workSucceeded(end.Value):
		return Success
	case fault.Is(end.Err, fault.Skipped):
		return Skipped
	}
	return Failed
}

// finish logs how the run ended, and only then shows it. The node keeps its own
// copy until one of ours is on disk.
func (r *runner) finish(end End) {
	if r.left {
		return
	}
	j := r.job
	output := j.run(r.index).Output
	output.end()
	end.OutputBytes = output.Summary().Size
	err := r.record(end, output)
	if err != nil {
		j.mu.Lock()
		j.recordErr = err
		j.mu.Unlock()
	}
	j.publish(r.index, end, err == nil)
	if r.process != nil {
		j.awaitRemoval(r.process.Collect())
	}
}

func (r *runner) record(end End, output *Output) (err error) {
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("logging the end of a job", value)
			err = errRecordFault
		}
	}()
	return r.spec.Record(r.index, end, output)
}

// publish puts the end of a run into the record, and shows it.
func (j *Job) publish(index int, end End, logged bool) {
	run := j.run(index)
	run.Status = statusAfter(end)
	run.End = end
	run.logged = logged
	if end.Outcome == command.NotStarted {
		run.Durable = nil
	}

	j.recording.Lock()
	journal := j.journal
	// A call that waits for its only node has the end at once, and the log has it too.
	mustSync := !j.held || j.Fleet || !logged
	var err error
	if journal != nil {
		err = journal.Append(j.endLine(index, run))
	}
	j.update(index, func(shown *Run) { *shown = run })
	j.recording.Unlock()

	if journal != nil && err == nil && mustSync {
		err = journal.Sync()
	}
	if err != nil {
		j.reportUnsaved(err)
	}
}
