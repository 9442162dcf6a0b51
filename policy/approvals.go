package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/store"
)

const (
	approvalVersion = 1
	// ApprovalLifetime runs from the request; an approval must be used within it.
	ApprovalLifetime = 15 * time.Minute
	maxApprovals     = 128 // per endpoint, so that none can crowd out another
	verdictRoom      = 1 << 10
)

// The states of an approval. A spent or expired one has no record.
const (
	Pending  = "pending"
	Approved = "approved"
	Denied   = "denied"
)

// An Approval is a request that waits for an operator outside the client: the
// first line of its record, with the latest Verdict laid over it.
type Approval struct {
	Version   int       `json:"version"`
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	Binding   string    `json:"binding"`
	Verdict
	Summary
}

// A Verdict is a later line of the record.
type Verdict struct {
	State string `json:"state"`
	By    string `json:"by,omitempty"`
}

// Approvals is the directory of requests, shared by all processes under a lock.
type Approvals struct {
	records  store.Records
	turn     chan struct{}                     // this process's calls queue here, since the lock is polled and unfair
	bindings atomic.Pointer[map[string]string] // by ID, as last listed; a record's never changes
}

// NewApprovals touches no file before the first request.
func NewApprovals(dir string) *Approvals {
	return &Approvals{records: store.Records{Dir: dir, Reserve: verdictRoom}, turn: make(chan struct{}, 1)}
}

func (s *Approvals) read(id string) (a Approval, err error) {
	data, err := s.records.Read(id)
	if err != nil {
		return a, err
	}
	lines := store.Lines(data)
	if len(lines) == 0 {
		return Approval{ID: id}, nil // torn while being created: as good as expired
	}
	if err = json.Unmarshal(lines[0], &a); err == nil && (a.Version != approvalVersion || a.ID != id) {
		err = fmt.Errorf("version %d with ID %q is not a record that this xops wrote", a.Version, a.ID)
	}
	for _, line := range lines[1:] {
		err = errors.Join(err, json.Unmarshal(line, &a.Verdict))
	}
	if err != nil {
		return a, fmt.Errorf("approval %s in %s is ignored: %w", id, s.records.Dir, err)
	}
	return a, nil
}

// scan sorts the records into live and expired ones. Those it cannot read
// approve nothing and stay as they are.
func (s *Approvals) scan() (live []Approval, expired []string, unreadable, err error) {
	ids, err := s.records.IDs()
	for _, id := range ids {
		switch a, err := s.read(id); {
		case errors.Is(err, fs.ErrNotExist): // spent since we listed it
		case err != nil:
			unreadable = errors.Join(unreadable, err)
		case time.Now().Before(a.ExpiresAt):
			live = append(live, a)
		default:
			expired = append(expired, id)
		}
	}
	slices.SortFunc(live, func(a, b Approval) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return live, expired, unreadable, err
}

// Waiting returns the pending requests, oldest first, also beside an error.
func (s *Approvals) Waiting() ([]Approval, error) {
	live, _, unreadable, err := s.scan()
	return slices.DeleteFunc(live, func(a Approval) bool { return a.State != Pending }), errors.Join(err, unreadable)
}

// Get returns one request that has been neither spent nor outlived.
func (s *Approvals) Get(id string) (Approval, error) {
	a, err := s.read(id)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !time.Now().Before(a.ExpiresAt) {
		return a, fault.New(fault.ApprovalNotFound, "request %q is unknown, expired or already used; see `xops approvals list`, or have the client repeat the call", text.Clip(id, 80))
	}
	return a, err
}

// private guards the directory: whoever can add a record can approve, and
// whoever can remove one can lift a denial.
func (s *Approvals) private() error {
	if info, err := os.Stat(s.records.Dir); err == nil && info.Mode()&0o022 != 0 && runtime.GOOS != "windows" {
		return fmt.Errorf("other accounts can write to %s; empty it, and run chmod 700 on it", s.records.Dir)
	}
	return nil
}

// locked runs f on the live records while no other process can change them.
func (s *Approvals) locked(f func(live []Approval) error) error {
	if err := store.MakeDir(s.records.Dir); err != nil {
		return err
	}
	if err := s.private(); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-time.After(store.LockWait):
		return fmt.Errorf("%s: %w", s.records.Dir, store.ErrLocked)
	}
	lock, err := store.Lock(filepath.Join(s.records.Dir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	live, expired, _, err := s.scan()
	if err = errors.Join(err, s.records.Remove(expired...)); err != nil {
		return err
	}
	return f(live)
}

// has reports whether a record is for the binding. Most calls have none, and
// learn that without the lock and without reading any record twice.
func (s *Approvals) has(binding string) (found bool, err error) {
	ids, err := s.records.IDs()
	known, listed := *cmp.Or(s.bindings.Load(), new(map[string]string)), make(map[string]string, len(ids))
	for _, id := range ids {
		if listed[id] = known[id]; listed[id] == "" {
			a, _ := s.read(id) // one that cannot be read approves nothing
			listed[id] = a.Binding
		}
		found = found || listed[id] == binding
	}
	s.bindings.Store(&listed)
	return found, cmp.Or(err, s.private())
}

// take removes and returns the record for a binding if it is in one of the
// states, and reports whether a denial stands beside it. Removal is on disk
// before anything runs, so nothing is spent twice.
func (s *Approvals) take(binding string, states ...string) (taken *Approval, denied bool, err error) {
	if found, err := s.has(binding); !found {
		return nil, false, err
	}
	err = s.locked(func(live []Approval) error {
		for _, a := range live {
			if a.Binding != binding {
				continue
			}
			if denied = denied || a.State == Denied; slices.Contains(states, a.State) {
				taken = &a
				return s.records.Remove(a.ID)
			}
		}
		return nil
	})
	return taken, denied, err
}

// request records a pending request, or returns the one that already waits.
func (s *Approvals) request(binding string, sum Summary) (a Approval, err error) {
	err = s.locked(func(live []Approval) error {
		waiting := 0
		for _, a = range live {
			if a.Binding == binding && a.State != Denied {
				return nil
			}
			if a.Endpoint == sum.Endpoint && a.State == Pending {
				waiting++
			}
		}
		if waiting >= maxApprovals {
			return fmt.Errorf("%d requests already wait; have an operator settle them, or let them expire", waiting)
		}
		now := time.Now().UTC()
		a = Approval{approvalVersion, digest.Random(8), now, now.Add(ApprovalLifetime), binding, Verdict{State: Pending}, sum}
		return s.records.Create(a.ID, a)
	})
	if errors.Is(err, store.ErrTooLarge) {
		err = errors.New("it is over the 63 KiB that an operator can be shown; split it into smaller calls")
	}
	return a, err
}

// settle records an operator's verdict, once audit has accepted it. An
// approval can be taken back until it is spent; a denial is final.
func (s *Approvals) settle(id string, v Verdict, audit func(Approval) error) error {
	if _, err := s.Get(id); err != nil {
		return err
	}
	return s.locked(func([]Approval) error {
		a, err := s.Get(id)
		if err != nil {
			return err
		}
		if a.State != Pending && (a.State != Approved || v.State != Denied) {
			return a.Settled()
		}
		if err := audit(a); err != nil {
			return err
		}
		return s.records.Append(id, v)
	})
}

// Settled is the error for a request that is no longer pending.
func (a Approval) Settled() error {
	return fault.New(fault.ApprovalSettled, "request %s is already %s; the client's next move is to repeat the call", a.ID, a.State)
}
