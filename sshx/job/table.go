package job

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
)

const (
	// Each output keeps minOutputBytes whatever the others hold. In a fleet they
	// are smaller if need be, so that they add up to no more than minFleetBytes.
	minOutputBytes = 64 << 10
	minFleetBytes  = 4 << 20
	// maxFleets bounds the sum of those minimums, in fleets of the largest size.
	maxFleets = 16

	maxLabelBytes = 80
)

// Limits say how many jobs there may be.
type Limits struct {
	Jobs   int  // running or kept, of all owners
	Shared bool // there are other owners, so one may not take every place
}

// A Table holds the jobs that are running, and the finished ones whose results
// may still be asked for. The zero value is an empty table.
type Table struct {
	sharedOutput atomic.Int64

	mu     sync.Mutex
	jobs   []*Job // oldest first
	closed bool
}

// CheckRoom returns an error if owner could not start a job now.
func (t *Table) CheckRoom(owner string, limits Limits) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkRoom(owner, limits)
}

func (t *Table) checkRoom(owner string, limits Limits) error {
	if t.closed {
		return fault.New(fault.ServiceStopping, "nothing ran, because XOps is shutting down; repeat the call once it is back")
	}
	running := slices.DeleteFunc(slices.Clone(t.jobs), (*Job).finished)
	own := ownedBy(running, owner)
	// No owner can stop another's jobs, so each leaves a quarter to the others.
	if fills(running, limits.Jobs, maxFleets) || limits.Shared && fills(own, limits.Jobs-limits.Jobs/4, maxFleets-maxFleets/4) {
		return fault.New(fault.JobLimit, "nothing ran: %d jobs are running, which fills this endpoint's part of mcp.max_jobs "+
			"or of the memory for output; wait for one to end, or cancel one", len(running))
	}
	return nil
}

// fills reports whether jobs take up that many places, or the memory of that many fleets.
func fills(jobs []*Job, places, fleets int) bool {
	reserved := 0
	for _, j := range jobs {
		reserved += len(j.runs) * minimumOutput(len(j.runs))
	}
	return len(jobs) >= places || reserved >= max(fleets*minFleetBytes, places*minOutputBytes)
}

func minimumOutput(nodes int) int { return min(minOutputBytes, minFleetBytes/nodes) }

func ownedBy(jobs []*Job, owner string) []*Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *Job) bool { return j.owner != owner })
}

// Start runs a job. The caller then tells Keep or Drop whether anyone has its ID.
func (t *Table) Start(spec Spec, limits Limits) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.checkRoom(spec.Owner, limits); err != nil {
		return nil, err
	}
	t.freeOutput()
	j := &Job{
		ID:              digest.Random(8),
		OperationID:     spec.OperationID,
		Label:           text.Clip(spec.Label, maxLabelBytes),
		Fleet:           spec.Fleet,
		Began:           time.Now(),
		owner:           spec.Owner,
		readOnly:        spec.ReadOnly,
		shutdownTimeout: spec.ShutdownTimeout,
		done:            make(chan struct{}),
		changed:         make(chan struct{}),
	}
	j.mayRun, j.stop = context.WithCancelCause(context.Background())
	j.mayStart, j.startNoMore = context.WithCancelCause(j.mayRun)
	j.watching, j.stopWatching = context.WithCancel(context.Background())
	for _, node := range spec.Nodes {
		output := newOutput(minimumOutput(len(spec.Nodes)), &t.sharedOutput)
		j.runs = append(j.runs, Run{Node: node, Status: Queued, Output: output})
	}
	t.jobs = append(t.jobs, j)
	go j.runAll(spec)
	return j, nil
}

// freeOutput trims finished jobs, oldest first, until one more whole output fits.
func (t *Table) freeOutput() {
	for _, j := range t.jobs {
		if t.sharedOutput.Load() <= sharedBytes-maxOutputBytes {
			return
		}
		if j.finished() {
			j.trim()
		}
	}
}

func (j *Job) trim() {
	for _, run := range j.Runs() {
		run.Output.trim()
	}
}

// Drop forgets a job whose whole result has been given, if it has ended.
func (t *Table) Drop(j *Job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j.finished() {
		t.remove(j)
	}
}

// Keep makes room for a job that will be asked for again. The oldest finished
// job of the owner who has most gives way, so that none pushes out another's results.
func (t *Table) Keep(limits Limits) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for fills(t.jobs, limits.Jobs+1, maxFleets+1) {
		oldest := t.oldestOfMost()
		if oldest == nil {
			return
		}
		t.remove(oldest)
	}
}

func (t *Table) oldestOfMost() (oldest *Job) {
	finished := map[string]int{}
	most := 0
	for _, j := range slices.Backward(t.jobs) {
		if !j.finished() {
			continue
		}
		finished[j.owner]++
		if finished[j.owner] >= most {
			oldest, most = j, finished[j.owner]
		}
	}
	return oldest
}

func (t *Table) remove(j *Job) {
	j.trim()
	t.jobs = slices.DeleteFunc(t.jobs, func(other *Job) bool { return other == j })
}

// List returns an owner's jobs, oldest first.
func (t *Table) List(owner string) []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return ownedBy(t.jobs, owner)
}

// Find returns one of an owner's jobs. Another's looks like none at all.
func (t *Table) Find(owner, id string) (*Job, error) {
	for _, j := range t.List(owner) {
		if j.ID == id {
			return j, nil
		}
	}
	return nil, fault.New(fault.JobNotFound, "no job %.40q is kept; a restart forgets all jobs, and newer ones push out finished ones. "+
		"Its command may have run: check its effects before repeating it", id)
}

// Close shuts every job down, and waits until all have been recorded.
func (t *Table) Close() {
	t.mu.Lock()
	t.closed = true
	jobs := slices.Clone(t.jobs)
	t.mu.Unlock()
	for _, j := range jobs {
		j.ShutDown()
	}
	for _, j := range jobs {
		<-j.done
	}
}
