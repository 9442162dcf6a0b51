package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/files"
	"xops/store"
)

const (
	sweepEvery   = 30 * time.Second // expiry is also noticed whenever a task is asked for
	restartBatch = 32               // records that are brought up to date side by side
)

// Options are what a Service needs. Only Lookup's answers may change later.
type Options struct {
	Dir       string
	PublicURL string
	Limits    Limits
	Files     *files.Service
	Audit     *store.Audit
	// Lookup returns a node as an endpoint sees it now, or nil, and the digest of
	// the configuration that a task for it is bound to.
	Lookup func(endpoint, nodeID string) (n *sshx.Node, binding string)
	// Offers reports whether an endpoint still has the tool that made a task.
	Offers func(endpoint, tool string) bool
	// DefaultEndpoint owns version 1 and 2 records, which name none.
	DefaultEndpoint string
}

// A Service owns a set of tasks.
type Service struct {
	opts Options
	dir  stateDir
	lock *os.File // nil when tasks have no records

	life context.Context // ends when Close begins
	end  context.CancelCauseFunc
	work sync.WaitGroup

	mu     sync.Mutex // taken after a task's
	tasks  map[string]*task
	broken error // why a record could not be written
}

// A task is a record that can be read without waiting for the disk.
type task struct {
	atomic.Pointer[record]
	moved atomic.Int64

	mu  sync.Mutex // held from reading the record to storing the next
	run *run       // set once it starts
}

func (t *task) status() Status {
	st := t.Load().status()
	st.Bytes = max(st.Bytes, t.moved.Load())
	return st
}

func newService(o Options) *Service {
	s := &Service{opts: o, dir: newStateDir(o.Dir), tasks: map[string]*task{}}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

// Open takes sole charge of the state directory, and settles what the last
// service left unfinished.
func Open(o Options) (*Service, error) {
	s := newService(o)
	if err := s.takeDir(); err != nil {
		return nil, err
	}
	records, incomplete, err := s.dir.readAll()
	if err != nil {
		s.lock.Close()
		return nil, err
	}
	s.dir.Remove(incomplete...) // what stays is skipped again next time
	var group errgroup.Group
	group.SetLimit(restartBatch)
	for _, r := range records {
		if t := s.add(r); !r.State.final() {
			// A failed write shows in the task's warning, and stops new tasks.
			group.Go(func() error { return s.update(t, string(machine[r.State][onRestart]), (*record).restart) })
		}
	}
	group.Wait()
	s.every(min(sweepEvery, max(o.Limits.StartWindow, time.Second)), s.sweep)
	s.every(cleanupEvery, s.retryCleanups)
	return s, nil
}

func (s *Service) takeDir() error {
	dir := s.opts.Dir
	err := store.MakeDir(dir)
	info, statErr := os.Lstat(dir)
	if err := cmp.Or(err, statErr); err != nil {
		return fmt.Errorf("state directory: %w", err)
	}
	if !info.IsDir() || runtime.GOOS != "windows" && info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("state directory %s must be a directory, not a link, that only this account can write to; run `chmod 700` on it, or set mcp.state_dir", dir)
	}
	// A listing holds the lock for an instant, to see whether a service runs.
	for range 10 {
		if s.lock, err = store.TryLock(s.dir.lockPath()); !errors.Is(err, store.ErrLocked) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fault.New(fault.StateDirInUse, "a running xops has %s; stop that service first (each service needs a state directory of its own)", dir)
}

func (s *Service) add(r *record) *task {
	t := new(task)
	t.Store(r)
	s.tasks[r.ID] = t
	return t
}

func (s *Service) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tasks, id)
}

func (s *Service) every(period time.Duration, job func()) {
	s.work.Go(func() {
		for s.life.Err() == nil {
			job()
			select {
			case <-s.life.Done():
			case <-time.After(period):
			}
		}
	})
}

func (s *Service) matching(match func(*record) bool) (tasks []*task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		if match(t.Load()) {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// sweep expires tasks and removes records that are past their retention.
func (s *Service) sweep() {
	now := time.Now()
	for _, t := range s.matching(func(r *record) bool { return r.overdue(now) }) {
		s.expire(t)
	}
	var ids []string
	for _, t := range s.matching(func(r *record) bool { return r.outlived(now) }) {
		r := t.Load()
		if s.forget(r.ID); !r.legacy() {
			ids = append(ids, r.ID)
		}
	}
	s.dir.Remove(ids...) // the next start removes what stays
}

var errExpired = errors.New("the transfer did not start before startBefore; prepare a task with a new requestID, and run it at once")

func (s *Service) expire(t *task) {
	if t.Load().overdue(time.Now()) {
		s.step(t, onExpire, errExpired) // the table refuses if it started after all
	}
}

var errStopping = fault.New(fault.TransferUnavailable, "the service is stopping; prepare a new task once it is back")

// Close cancels the transfers that have not reserved their commit, and waits
// for all to end, or for ctx. The state directory stays locked until the process
// ends, since a request that is still open may yet write to it.
func (s *Service) Close(ctx context.Context) error {
	s.mu.Lock()
	s.end(errStopping)
	s.mu.Unlock()
	done := make(chan struct{})
	go func() {
		s.work.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("transfers were still ending: %w", context.Cause(ctx))
	}
}

// step moves a task by one event, which the audit log names by the new state.
func (s *Service) step(t *task, e event, cause error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return s.stepLocked(t, e, cause)
}

func (s *Service) stepLocked(t *task, e event, cause error) error {
	next := *t.Load()
	if err := next.apply(e, cause); err != nil {
		return err
	}
	return s.save(t, next, string(next.State))
}

// update saves an edited copy of a task's record, unless edit refuses.
func (s *Service) update(t *task, outcome string, edit func(*record) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.Load()
	if err := edit(&next); err != nil {
		return err
	}
	return s.save(t, next, outcome)
}

// save writes the record and its audit line, if any. It shows the
// change even if they fail, because what happened stays true; but after an
// error, nothing that the change was to permit may be done. t.mu is held.
func (s *Service) save(t *task, next record, outcome string) error {
	next.UpdatedAt = time.Now().UTC()
	audited := meanwhile(func() error { return s.audit(&next, outcome) })
	if next.State.final() {
		audited() // the log goes first: a restart logs only tasks whose record has not ended
	}
	var err error
	if s.lock != nil {
		err = s.stopIfUnwritten(s.dir.writeProgress(&next))
	}
	if err = cmp.Or(err, audited()); err != nil {
		next.Warning = clipJSON("shown from memory: "+err.Error(), maxWarning)
	}
	t.Store(&next)
	return err
}

// meanwhile starts f, and returns the function that waits for it.
func meanwhile(f func() error) (wait func() error) {
	var group errgroup.Group
	group.Go(f)
	return group.Wait
}

// stopIfUnwritten stops new tasks after a real failure: what is on disk is then unknown,
// and a later crash could lose a destination's lock.
func (s *Service) stopIfUnwritten(err error) error {
	if err == nil || errors.Is(err, store.ErrTooLarge) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = fault.New(fault.TransferUnavailable, "a transfer record could not be written (%w); an operator must repair the state directory and restart the service", err)
	return s.broken
}

func (s *Service) audit(r *record, outcomes ...string) error {
	if outcomes[0] == "" {
		return nil
	}
	g := r.Grant
	entries := make([]store.Entry, len(outcomes))
	for i, outcome := range outcomes {
		entries[i] = store.Entry{
			OpID: r.OperationID, Tool: g.Tool, Endpoint: g.Endpoint, Client: g.Client, Node: r.Spec.NodeID, Paths: []string{r.Spec.RemotePath},
			Risk: g.Risk, Decision: g.Decision, Route: g.Route, ApprovedBy: g.ApprovedBy, ApprovalID: g.ApprovalID, Binding: g.Binding,
			Outcome: outcome, Error: r.Error, Reason: r.Resolution,
			Details: fmt.Sprintf("transfer %s: %d of %d bytes, sha256 %s", r.ID, r.Bytes, r.Spec.Size, cmp.Or(r.SHA256, r.Spec.SHA256, "not yet known")),
		}
	}
	if err := s.opts.Audit.Write(entries...); err != nil {
		return fault.New(fault.TransferUnavailable, "the audit log cannot be written (%w); an operator must repair it", err)
	}
	return nil
}

// node returns a task's node if all that the task was allowed under still holds.
func (s *Service) node(r *record) (*sshx.Node, error) {
	if r.legacy() {
		return nil, fault.New(fault.TransferBindingStale, "a version %d record is bound to no configuration, so its node is never contacted for it", r.Version)
	}
	if n, binding := s.opts.Lookup(r.Grant.Endpoint, r.Spec.NodeID); n != nil && binding == r.Grant.Binding {
		return n, nil
	}
	return nil, fault.New(fault.TransferBindingStale, "the address, credential, jumps, trust or policy of node %s changed after the task was prepared", r.Spec.NodeID)
}

// currentNode is node for a task that is about to be used.
func (s *Service) currentNode(r *record) (*sshx.Node, error) {
	n, err := s.node(r)
	if err != nil {
		return nil, fmt.Errorf("%w; prepare a task with a new requestID", err)
	}
	if !s.opts.Offers(r.Grant.Endpoint, r.Grant.Tool) {
		return nil, fault.New(fault.TransferBindingStale, "the endpoint no longer has %s; list the tools again", r.Grant.Tool)
	}
	return n, nil
}
