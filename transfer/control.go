package transfer

import (
	"time"

	"xops/internal/base/fault"
)

// cancelWait is how long a cancel waits for the run to reach its last state.
const cancelWait = 5 * time.Second

// get returns a task that is still on record, or nil.
func (s *Service) get(id string) *task {
	s.mu.Lock()
	t := s.tasks[id]
	s.mu.Unlock()
	if t == nil {
		return nil
	}
	if s.expire(t); t.Load().outlived(time.Now()) {
		return nil
	}
	return t
}

// owned returns one of an endpoint's tasks. Another's looks like none at all.
func (s *Service) owned(endpoint, id string) (*task, error) {
	if t := s.get(id); t != nil {
		if r := t.Load(); r.legacy() && endpoint == s.opts.DefaultEndpoint || !r.legacy() && endpoint == r.Grant.Endpoint {
			return t, nil
		}
	}
	return nil, fault.New(fault.TransferNotFound, "this endpoint has no such task, or its record is past retention; pass task.transferID from the prepare result")
}

// Status returns one of an endpoint's tasks.
func (s *Service) Status(endpoint, id string) (Status, error) {
	t, err := s.owned(endpoint, id)
	if err != nil {
		return Status{}, err
	}
	return t.status(), nil
}

// Cancel stops one of an endpoint's tasks. If it is too late, a warning says so.
func (s *Service) Cancel(endpoint, id string) (Status, error) {
	t, err := s.owned(endpoint, id)
	if err != nil {
		return Status{}, err
	}
	err = s.cancel(t)
	st := t.status()
	if err != nil {
		st.Warning = err.Error()
	}
	return st, nil
}

var errCancelled = fault.New(fault.Cancelled, "the task was cancelled on request")

func (s *Service) cancel(t *task) error {
	r, err := s.requestCancel(t)
	if r != nil {
		select {
		case <-r.done:
		case <-time.After(cancelWait):
		}
	}
	return err
}

// requestCancel holds the same lock as the commit reservation, so exactly one of
// the two comes first. It returns the run that it stopped.
func (s *Service) requestCancel(t *task) (*run, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.Load()
	switch {
	case next.State == Committing:
		return nil, fault.New(fault.TransferConflict, "the upload is being committed and can no longer be cancelled; check its final status")
	case next.State == Unknown:
		return nil, fault.New(fault.CommitOutcomeUnknown, "it is too late to cancel. %s", t.status().Next())
	case next.State.final() || next.CancelRequested:
		return t.run, nil
	}
	// A failed write shows in the warning; the task stops all the same.
	if next.CancelRequested = true; next.State == Ready {
		next.apply(onCancel, errCancelled)
		s.save(t, next, string(Cancelled))
		return nil, nil
	}
	t.run.stop(errCancelled)
	s.save(t, next, "cancel_requested")
	return t.run, nil
}
