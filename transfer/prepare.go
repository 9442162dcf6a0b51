package transfer

import (
	"context"
	"errors"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy/gate"
	"xops/store"
)

// Earlier returns the ID of the task that this request already made, if any.
func (ts *Tasks) Earlier(req Request) (id string, err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.earlierLocked(req.Endpoint, req.RequestID, digest.Of(req))
}

func (ts *Tasks) earlierLocked(endpoint, requestID, requestDigest string) (id string, err error) {
	now := time.Now()
	for id, t := range ts.byID {
		r := t.record()
		sameRequestID := r.Admission.Caller().Key() == endpoint && r.Spec.RequestID == requestID
		if !sameRequestID || r.legacy() || r.outlived(now) {
			continue
		}
		if r.Spec.RequestDigest != requestDigest {
			return "", fault.New(fault.TransferConflict,
				"this requestID made task %s with other arguments; use a new requestID", id)
		}
		return id, nil
	}
	return "", nil
}

// Prepare records a request, whose effect the gate has admitted, as a ready task.
func (ts *Tasks) Prepare(ctx context.Context, req Request, permit *gate.TransferPermit) (Prepared, error) {
	r := ts.newRecord(req, permit)
	credential := r.newCredential()
	t := &task{tasks: ts, permit: permit}
	if r.Spec.Direction == Download {
		from, err := pinSource(ctx, permit, ts.options.Limits)
		if err != nil {
			return Prepared{}, err
		}
		t.source = from
		r.Spec.Size = from.Size
		r.Spec.SourceModTime = from.ModTime.UnixNano()
	}

	t.current.Store(r)
	t.mu.Lock() // a repeat of the request waits here until the record is on disk
	defer t.mu.Unlock()
	earlierID, err := ts.add(t)
	if err != nil {
		return Prepared{}, err
	}
	if earlierID != "" {
		return ts.Reissue(req.Endpoint, earlierID)
	}
	if err := t.createRecordLocked(); err != nil {
		return Prepared{}, err
	}
	return ts.taskFile(t.status(), credential), nil
}

func (ts *Tasks) newRecord(req Request, permit *gate.TransferPermit) *record {
	s := specOf(permit.Terms())
	s.RequestID = req.RequestID
	s.RequestDigest = digest.Of(req)
	now := time.Now().UTC()
	return &record{
		Version:         recordVersion,
		ID:              digest.Random(idBytes),
		OperationID:     permit.OperationID(),
		Spec:            s,
		Admission:       permit.Admission(),
		CreatedAt:       now,
		StartBefore:     now.Add(ts.options.Limits.StartWindow),
		StatusExpiresAt: now.Add(ts.options.Limits.Retention),
		progress:        progress{State: Ready, UpdatedAt: now},
	}
}

// add lists a new task if there is room, unless the same request has just made another.
func (ts *Tasks) add(t *task) (earlierID string, err error) {
	r := t.record()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	earlierID, err = ts.earlierLocked(r.Admission.Caller().Key(), r.Spec.RequestID, r.Spec.RequestDigest)
	if earlierID != "" || err != nil {
		return earlierID, err
	}
	if err := ts.checkRoomToPrepareLocked(r.Admission.Caller().Key(), &r.Spec); err != nil {
		return "", err
	}
	ts.byID[r.ID] = t
	return "", nil
}

// createRecordLocked puts a new task on disk and in the audit log, or fails it.
func (t *task) createRecordLocked() error {
	r := t.record()
	if err := t.tasks.createFile(r); err != nil {
		t.tasks.forget(r.ID)
		failed := *r // for a repeat of the request that has already found the task
		failed.enter(Failed, err)
		t.current.Store(&failed)
		return err
	}
	if err := logSteps(t.permit, r.auditNote(), "authorized", string(Ready)); err != nil {
		t.endLocked(Failed, err)
		return err
	}
	return nil
}

func (ts *Tasks) createFile(r *record) error {
	err := ts.dir.Create(r.ID, r)
	if errors.Is(err, store.ErrTooLarge) {
		return fault.New(fault.RecordTooLarge, "the task's record would pass 64 KiB; use a shorter path")
	}
	if err != nil {
		return ts.markBroken(err)
	}
	return nil
}

// Reissue answers a repeated request. A ready task gets a new credential in
// place of the old one, and no more time.
func (ts *Tasks) Reissue(endpoint, id string) (Prepared, error) {
	t, err := ts.findOwn(endpoint, id)
	if err != nil {
		return Prepared{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	next := *t.record()
	if next.State != Ready {
		return ts.taskFileWithoutCredential(t.status()), nil
	}
	if _, err := t.permit.OpenToStart(); err != nil {
		t.endLocked(Failed, staleTaskError(err))
		return ts.taskFileWithoutCredential(t.status()), nil
	}
	// Repeats must not use up the room that the outcome needs. If the record
	// cannot be read, the write below says why.
	stored, _ := ts.dir.Read(id)
	if len(stored) >= store.MaxRecord-reserve {
		return Prepared{}, fault.New(fault.RecordTooLarge,
			"task %s has no room to record another credential; use the last one, or a new requestID", id)
	}
	credential := next.newCredential()
	if err := t.saveLocked(next, string(Ready)); err != nil {
		return Prepared{}, err
	}
	return ts.taskFile(t.status(), credential), nil
}
