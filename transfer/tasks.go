package transfer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/policy/gate"
)

const (
	// A task also expires whenever it is asked for, so sweeps need not be punctual.
	minSweepPeriod = time.Second
	maxSweepPeriod = 30 * time.Second
	// restartBatch is how many records a start brings up to date side by side.
	restartBatch = 32
)

// Options are what Tasks need.
type Options struct {
	Dir       string
	Claim     *Claim // on Dir, if the caller has taken it already
	PublicURL string
	Limits    Limits
	Gate      *gate.Gate // only to resume the permits of stored tasks
	// DefaultEndpoint owns version 1 and 2 records, which name none.
	DefaultEndpoint string
}

// Tasks are the transfers of one HTTP service, and the state directory that
// holds their records.
type Tasks struct {
	options Options
	dir     stateDir
	claim   *Claim
	life    *lifetime

	mu     sync.Mutex
	byID   map[string]*task
	broken error // why a record could not be written
}

// lockTasks takes sole charge of the state directory, and reads nothing yet.
func lockTasks(o Options) (*Tasks, error) {
	claim := o.Claim
	if claim == nil {
		var err error
		claim, err = ClaimDir(o.Dir)
		if err != nil {
			return nil, err
		}
	}
	return &Tasks{
		options: o,
		dir:     newStateDir(o.Dir),
		claim:   claim,
		life:    newLifetime(),
		byID:    map[string]*task{},
	}, nil
}

// Open takes sole charge of the state directory, and settles what the last
// service left unfinished.
func Open(o Options) (*Tasks, error) {
	ts, err := lockTasks(o)
	if err != nil {
		return nil, err
	}
	records, incomplete, err := ts.dir.readAll()
	if err != nil {
		ts.claim.Close()
		return nil, err
	}
	ts.dir.Remove(incomplete...) // what stays is skipped again next time

	var restarts errgroup.Group
	restarts.SetLimit(restartBatch)
	for _, r := range records {
		t := ts.resume(r)
		ts.byID[r.ID] = t
		if !r.State.final() {
			restarts.Go(t.endAfterRestart)
		}
	}
	restarts.Wait() // a failed write shows in the task's warning, and stops new tasks

	ts.life.repeat(min(max(o.Limits.StartWindow, minSweepPeriod), maxSweepPeriod), ts.sweep)
	ts.life.repeat(cleanupPeriod, ts.retryCleanups)
	return ts, nil
}

// resume makes a task of a stored record, under the permit that is stored in it.
func (ts *Tasks) resume(r *record) *task {
	t := &task{tasks: ts, permit: ts.options.Gate.ResumeTransfer(r.OperationID, r.Admission, r.Spec.terms())}
	t.current.Store(r)
	return t
}

// Close cancels the transfers that have not begun to commit, and waits for all to
// end, or for ctx. The state directory stays locked until the process ends, since
// a request that is still open may yet write to it.
func (ts *Tasks) Close(ctx context.Context) error { return ts.life.shutDown(ctx) }

// Status returns one of an endpoint's tasks.
func (ts *Tasks) Status(endpoint, id string) (Status, error) {
	t, err := ts.findOwn(endpoint, id)
	if err != nil {
		return Status{}, err
	}
	return t.status(), nil
}

// Cancel stops one of an endpoint's tasks, even if that cannot be logged or
// recorded. If it is too late, a warning says so.
func (ts *Tasks) Cancel(endpoint, id string) (Status, error) {
	t, err := ts.findOwn(endpoint, id)
	if err != nil {
		return Status{}, err
	}
	tooLate := t.cancel()
	status := t.status()
	if tooLate != nil {
		status.Warning = tooLate.Error()
	}
	return status, nil
}

// CancelAllOf stops every task of a caller, but for those that are being committed.
func (ts *Tasks) CancelAllOf(caller gate.Caller) {
	for _, t := range ts.all() {
		if ts.ownerOf(t.record()) == caller.Key() {
			t.requestCancel()
		}
	}
}

// find returns a task that is still on record, or nil.
func (ts *Tasks) find(id string) *task {
	ts.mu.Lock()
	t := ts.byID[id]
	ts.mu.Unlock()
	if t == nil {
		return nil
	}
	t.expireIfOverdue()
	if t.record().outlived(time.Now()) {
		return nil
	}
	return t
}

// findOwn returns one of an endpoint's tasks. Another's looks like none at all.
func (ts *Tasks) findOwn(endpoint, id string) (*task, error) {
	t := ts.find(id)
	if t == nil || ts.ownerOf(t.record()) != endpoint {
		return nil, fault.New(fault.TransferNotFound, "this endpoint has no such task, "+
			"or its record is past retention; pass task.transferID from the prepare result")
	}
	return t, nil
}

func (ts *Tasks) ownerOf(r *record) string {
	if r.legacy() {
		return ts.options.DefaultEndpoint
	}
	return r.Admission.Caller().Key()
}

func (ts *Tasks) all() []*task {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	all := make([]*task, 0, len(ts.byID))
	for _, t := range ts.byID {
		all = append(all, t)
	}
	return all
}

func (ts *Tasks) forget(id string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.byID, id)
}

// sweep expires tasks, and removes records that are past their retention.
func (ts *Tasks) sweep() {
	var outlived []string
	for _, t := range ts.all() {
		t.expireIfOverdue()
		r := t.record()
		if !r.outlived(time.Now()) {
			continue
		}
		ts.forget(r.ID)
		if !r.legacy() {
			outlived = append(outlived, r.ID)
		}
	}
	ts.dir.Remove(outlived...) // the next start removes what stays
}

// markBroken stops new tasks after a write has failed. What is on disk is then
// unknown, and a later crash could lose a destination's lock.
func (ts *Tasks) markBroken(cause error) error {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.broken = fault.New(fault.TransferUnavailable, "a transfer record could not be written (%w); "+
		"an operator must repair the state directory and restart the service", cause)
	return ts.broken
}
