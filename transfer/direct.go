package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"xops/internal/base/fault"
	"xops/store"
)

// busyPause is how often a direct transfer asks again for a slot.
const busyPause = 20 * time.Millisecond

// Direct returns a Service for a process that has the local files itself. Its
// tasks follow the same rules, but live for one call and have no records.
func Direct(o Options) *Service { return newService(o) }

// checkServiceLocks honours the locks in a state directory that is not ours. A commit
// that is on record there is under way, or else its outcome is unknown.
func (s *Service) checkServiceLocks(sp *spec) error {
	if s.lock != nil || sp.Direction != Upload {
		return nil
	}
	records, _, err := s.dir.readAll()
	if err != nil {
		return fault.New(fault.TransferUnavailable, "cannot tell whether the destination is locked: %w", err)
	}
	for _, r := range records {
		r.restart()
		if err := r.checkLock(sp); err != nil {
			return err
		}
	}
	return nil
}

// Send uploads a local file, as it was when seen.
func (s *Service) Send(ctx context.Context, p *Plan, permit store.Entry, local LocalFile, seen fs.FileInfo, report func(int64)) (Status, error) {
	f, err := local.Open(seen)
	if err != nil {
		return Status{}, err
	}
	defer f.Close()
	return s.direct(ctx, p, permit, report, func(r *run) error {
		if err := s.checkServiceLocks(&p.spec); err != nil { // approval may have taken minutes
			r.inMemory(func(next *record) { next.CleanupPending = false })
			return err
		}
		return r.upload(endReader{f, func() error { return local.Unchanged(f, seen) }})
	})
}

// Fetch downloads into a local file.
func (s *Service) Fetch(ctx context.Context, p *Plan, permit store.Entry, local LocalFile, overwrite bool, report func(int64)) (Status, error) {
	return s.direct(ctx, p, permit, report, func(r *run) error {
		leftover, err := local.Save(overwrite, func(w io.Writer) error {
			return r.download(w, func() error { r.meter.Stop(); return nil })
		})
		if leftover != "" {
			r.inMemory(func(next *record) { next.Warning = leftover + " could not be removed" })
		}
		return err
	})
}

// direct waits for a slot, where the data plane would answer that it is busy.
func (s *Service) direct(ctx context.Context, p *Plan, permit store.Entry, report func(int64), move func(*run) error) (Status, error) {
	if p.Refusal != nil {
		return Status{}, p.Refusal
	}
	s.mu.Lock()
	t := s.add(s.newRecord(p, permit))
	s.mu.Unlock()
	defer s.forget(t.Load().ID)
	for {
		t.mu.Lock()
		r, err := s.start(ctx, t, report)
		t.mu.Unlock()
		if fault.Is(err, fault.TransferBusy) {
			select {
			case <-time.After(busyPause):
				continue
			case <-ctx.Done():
				err = fault.New(fault.Cancelled, "nothing moved, while waiting for other transfers to end: %w", context.Cause(ctx))
			}
		}
		if err == nil {
			err = r.do(func() error { return move(r) })
		}
		return t.status(), explain(t.Load(), err)
	}
}

// explain adds to an error what a record would have kept.
func explain(r *record, err error) error {
	switch {
	case err != nil && r.State == Unknown:
		return fault.Unknown("%w; compare %q on the node with SHA-256 %s before sending it again, and remove %q if it remains",
			errors.Unwrap(err), r.Spec.RemotePath, r.SHA256, r.tempPath())
	case err != nil && r.Warning != "":
		return errors.Join(err, errors.New(r.Warning))
	}
	return err
}
