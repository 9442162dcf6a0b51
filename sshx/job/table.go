package job

import (
	"context"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
)

const maxLabelBytes = 80

// Limits say how many jobs there may be.
type Limits struct {
	Jobs   int  // running or kept, of all owners
	Shared bool // there are other owners, so one may not take every place
}

// A Table holds the jobs that this process follows, and finds all others.
type Table struct {
	dir      directory
	adopting sync.Mutex     // so that no call misses a job that is just being adopted
	working  sync.WaitGroup // one for each job, until it is done and, unless a call holds it, settled

	mu     sync.Mutex
	jobs   []*Job // oldest first; a finished one only if the disk does not have all of it
	closed bool
	// retiring has, for each record that waits for spools to go, its end and the way to give up.
	retiring map[chan struct{}]context.CancelFunc
}

// NewTable returns the table for the records in dir, which it makes at first need.
func NewTable(dir string) *Table {
	return &Table{dir: directory(dir), retiring: map[chan struct{}]context.CancelFunc{}}
}

// CheckRoom returns an error if owner could not start a job now.
func (t *Table) CheckRoom(owner Owner, limits Limits) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkRoom(owner, limits)
}

func (t *Table) checkRoom(owner Owner, limits Limits) error {
	if t.closed {
		return fault.New(fault.ServiceStopping, "nothing ran, because XOps is shutting down; repeat the call once it is back")
	}
	running := t.running()
	own := slices.DeleteFunc(slices.Clone(running), func(j *Job) bool { return j.Owner != owner })
	// No owner can stop another's jobs, so each leaves a quarter to the others.
	if len(running) >= limits.Jobs || limits.Shared && len(own) >= limits.Jobs-limits.Jobs/4 {
		return fault.New(fault.JobLimit, "nothing ran: %d jobs are running, which fills this endpoint's part of mcp.max_jobs; "+
			"wait for one to end, or cancel one", len(running))
	}
	return nil
}

// running returns the jobs that are not done. The lock is held.
func (t *Table) running() []*Job { return slices.DeleteFunc(slices.Clone(t.jobs), (*Job).finished) }

// Start runs a job. The caller holds it until it calls Leave.
func (t *Table) Start(spec Spec, limits Limits) (*Job, error) {
	spec.ID = digest.Random(idBytes)
	spec.Began = time.Now().UTC()
	spec.Label = text.Clip(spec.Label, maxLabelBytes)
	j := newJob(spec.About, t.dir)
	j.followed = true
	j.held = true
	j.sequel = spec.Sequel
	j.progress = spec.Work.encodedProgress
	j.shutdownTimeout = spec.ShutdownTimeout

	j.recording.Lock()
	defer j.recording.Unlock()
	if err := t.add(j, func() error { return t.checkRoom(spec.Owner, limits) }); err != nil {
		return nil, err
	}
	if !j.ReadOnly {
		j.createRecord()
	}
	go t.follow(j, limits, func() { j.runAll(spec) })
	return j, nil
}

// add takes in a job unless check fails. The caller must then call follow.
func (t *Table) add(j *Job, check func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := check(); err != nil {
		return err
	}
	t.jobs = append(t.jobs, j)
	t.working.Add(1)
	return nil
}

// follow runs a job to its end. Whoever waits for that finds it settled.
func (t *Table) follow(j *Job, limits Limits, run func()) {
	defer t.working.Done()
	j.withMarksObeyed(run)
	j.recording.Lock()
	defer j.recording.Unlock()
	defer close(j.done)
	if !j.held {
		t.settle(j, limits)
	}
}

// Leave ends the starting call's hold on a job. Unless it is kept, a job that has
// ended is forgotten.
func (t *Table) Leave(j *Job, keep bool, limits Limits) {
	j.recording.Lock()
	defer j.recording.Unlock()
	j.held = false
	j.kept = keep || !j.finished()
	if j.finished() {
		t.settle(j, limits)
	} else {
		j.keepRunning()
		t.makeRoom(limits, j)
	}
}

// settle moves a job that is done, and that no call holds, out of this process.
func (t *Table) settle(j *Job, limits Limits) {
	onlyHere := t.giveUpRecord(j)
	if j.kept {
		t.makeRoom(limits, j)
	}
	if !onlyHere {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.remove(j)
	}
}

// remove takes a job out of this process. The lock is held.
func (t *Table) remove(j *Job) {
	t.jobs = slices.DeleteFunc(t.jobs, func(other *Job) bool { return other == j })
}

// makeRoom has ended jobs give way, here and on disk, until the newest fits.
func (t *Table) makeRoom(limits Limits, newest *Job) {
	t.mu.Lock()
	var running []string
	var ended []*Job
	for _, j := range t.jobs {
		if j.finished() && j != newest {
			ended = append(ended, j)
		} else {
			running = append(running, j.ID)
		}
	}
	for len(ended) > max(limits.Jobs-len(running), 0) {
		index := oldestOfMost(ended, func(j *Job) Owner { return j.Owner })
		t.remove(ended[index]) // any file of it that has no record is a stray from now on
		ended = slices.Delete(ended, index, index+1)
	}
	t.mu.Unlock()
	t.dir.prune(limits.Jobs, running)
}

// Close shuts every job down, and waits until each is recorded or left to the next process.
func (t *Table) Close() {
	t.mu.Lock()
	t.closed = true
	running := t.running()
	t.mu.Unlock()
	for _, j := range running {
		j.ShutDown()
	}
	t.working.Wait()
}
