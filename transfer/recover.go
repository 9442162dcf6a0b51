package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/store"
)

// A Report is what an operator is told of one task.
type Report struct {
	Task              Status `json:"task"`
	TemporaryPath     string `json:"temporaryPath,omitempty"`
	Verified          bool   `json:"verified"`
	DestinationExists bool   `json:"destinationExists"`
	ActualSize        *int64 `json:"actualSize,omitempty"`
	ActualSHA256      string `json:"actualSHA256,omitempty"`
	MatchesExpected   bool   `json:"matchesExpected"`
	Resolution        string `json:"resolution,omitempty"`
	Next              string `json:"next,omitempty"` // the operator's next step
}

func (rep *Report) describe(r *record) {
	rep.Task, rep.Resolution, rep.TemporaryPath = r.status(), r.Resolution, ""
	if r.CleanupPending {
		rep.TemporaryPath = r.tempPath()
	}
	switch {
	case !r.State.final():
		rep.Next = "none: the running service has it"
	case r.inDoubt() && r.legacy():
		rep.Next = "check the file by hand, then --resolve-unknown --reason TEXT"
	case r.inDoubt() && !rep.Verified:
		rep.Next = "--verify, then --resolve-unknown --reason TEXT"
	case r.inDoubt():
		rep.Next = "--resolve-unknown --reason TEXT"
	case r.CleanupPending && r.legacy():
		rep.Next = "remove the temporary file by hand, then the record"
	case r.CleanupPending && !r.TempOwned:
		rep.Next = "inspect the temporary file, then --cleanup --reason TEXT"
	case r.CleanupPending:
		rep.Next = "--cleanup"
	}
}

// List reports on one task, or on all if id is empty, and changes nothing. Beside
// a running service it gives states as recorded, and otherwise as a restart would
// find them. It returns what it could read also beside an error.
func List(dir, id string) (reports []Report, err error) {
	state := newStateDir(dir)
	live := store.Held(state.lockPath())
	records := make([]*record, 1)
	if id == "" {
		records, _, err = state.readAll()
	} else if records[0], err = state.readByID(id); err != nil {
		return nil, err
	}
	live = live || store.Held(state.lockPath()) // one may have started meanwhile
	reports = make([]Report, len(records))
	for i, r := range records {
		if !live || r.legacy() {
			r.restart() // the table refuses it for a task that had ended
		}
		reports[i].describe(r)
	}
	return reports, err
}

// Actions are what an operator asks for on one task. They run in this order.
type Actions struct {
	Verify, Resolve, Cleanup bool
	Reason                   string
}

// Validate checks what can be told without the record.
func (a Actions) Validate() error {
	switch {
	case a.Resolve && strings.TrimSpace(a.Reason) == "":
		return errors.New("--resolve-unknown needs --reason: say what you found at the destination")
	case a.Reason != "" && !a.Resolve && !a.Cleanup:
		return errors.New("--reason goes with --resolve-unknown or --cleanup")
	case jsonSize(a.Reason) > MaxReason:
		return fmt.Errorf("--reason takes over %d bytes as JSON; shorten it", MaxReason)
	}
	return nil
}

// Recover acts on one task while no service runs. It refuses before doing
// anything if one of the actions is not allowed.
func Recover(ctx context.Context, o Options, id string, a Actions) (rep Report, err error) {
	s := newService(o)
	if _, err := os.Lstat(o.Dir); err != nil {
		return rep, fmt.Errorf("state directory: %w", err)
	}
	if err := s.takeDir(); err != nil {
		return rep, err
	}
	defer s.lock.Close()
	r, err := s.dir.readByID(id)
	if err != nil {
		return rep, err
	}
	r.restart() // in memory; the line of a resolution or cleanup then holds it too
	remote, err := s.allow(r, a)
	if err != nil {
		return rep, err
	}
	t := s.add(r)
	defer func() { rep.describe(t.Load()) }()
	if a.Verify {
		if err := s.verify(ctx, r, remote, &rep); err != nil {
			return rep, err
		}
	}
	if a.Resolve && !r.Resolved {
		if err := s.audited(t, a, "recovery_resolution_intent", "recovery_resolved", func(next *record) error {
			next.Resolved, next.Resolution = true, a.Reason
			return nil
		}); err != nil {
			return rep, err
		}
	}
	if !a.Cleanup || !r.CleanupPending {
		return rep, nil
	}
	return rep, s.audited(t, a, "recovery_cleanup_intent", "recovery_cleaned", func(next *record) error {
		ctx, cancel := context.WithTimeout(ctx, o.Limits.Idle)
		defer cancel()
		next.Resolution = cmp.Or(next.Resolution, a.Reason)
		return cmp.Or(remote.Remove(ctx, next.tempPath()), next.cleaned())
	})
}

// allow checks the actions against the record, and returns the node's files if
// they are needed.
func (s *Service) allow(r *record, a Actions) (*files.Files, error) {
	cleanup := a.Cleanup && r.CleanupPending
	switch {
	case a.Resolve && r.State != Unknown:
		return nil, fault.New(fault.TransferConflict, "the task is %s, not unknown; there is nothing to resolve", r.State)
	case a.Resolve && r.Resolved && a.Reason != r.Resolution:
		return nil, fault.New(fault.TransferConflict, "the task is already resolved (%q); leave out --resolve-unknown", r.Resolution)
	case cleanup && r.inDoubt() && !a.Resolve:
		return nil, fault.New(fault.TransferConflict, "the temporary file is evidence while the outcome is unknown; use --verify and --resolve-unknown first")
	case !a.Verify && !cleanup:
		return nil, nil
	}
	n, err := s.node(r)
	if err != nil {
		return nil, fmt.Errorf("%w; check the original host by hand (--resolve-unknown still works)", err)
	}
	if cleanup && !r.TempOwned && strings.TrimSpace(a.Reason) == "" {
		return nil, fault.New(fault.OwnershipUnconfirmed, "XOps never saw %q created; inspect it, then give --reason to say why it is this task's", r.tempPath())
	}
	return s.opts.Files.On(n, false), nil
}

// audited logs an operator's action, with its reason, before and after.
func (s *Service) audited(t *task, a Actions, intent, outcome string, act func(*record) error) error {
	planned := *t.Load()
	planned.Resolution = a.Reason
	if err := s.audit(&planned, intent); err != nil {
		return err
	}
	return s.update(t, outcome, act)
}

// verify reads the remote file back. A mismatch is a finding, not an error.
func (s *Service) verify(ctx context.Context, r *record, remote *files.Files, rep *Report) error {
	limits := s.opts.Limits
	ctx, cancel := context.WithTimeout(ctx, limits.Timeout)
	defer cancel()
	meter := NewMeter(limits.Idle, func(int64) {}, cancel)
	defer meter.Stop()
	loc, err := remote.Recheck(ctx, r.Spec.RemotePath)
	if err != nil {
		return err
	}
	if rep.DestinationExists = loc.Info != nil; rep.DestinationExists {
		if err := cmp.Or(loc.Regular(), s.checkSize(loc.Info.Size)); err != nil {
			return err
		}
		var hash Hasher
		if err := remote.Download(ctx, loc.Path, loc.Info.Size, loc.Info.ModTime, io.MultiWriter(&hash, meter)); err != nil {
			return err
		}
		rep.ActualSize, rep.ActualSHA256 = &loc.Info.Size, hash.Sum()
		rep.MatchesExpected = loc.Info.Size == r.Spec.Size && rep.ActualSHA256 == cmp.Or(r.Spec.SHA256, r.SHA256)
	}
	rep.Verified = true
	return nil
}
