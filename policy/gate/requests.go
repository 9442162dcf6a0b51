package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/store"
)

const (
	requestVersion = 1
	// RequestLifetime runs from the request; an approval must be used within it.
	RequestLifetime = 15 * time.Minute
	maxPending      = 128     // per endpoint, so that none can crowd out another
	answerRoom      = 1 << 10 // bytes of a record that are kept free for its answers
	// A request's ID starts with this many digits of its binding. So a call finds
	// its requests by their file names, and most calls read no record at all.
	bindingDigits = 8
)

// A State is how far a request has come. A spent or expired one has no record.
type State string

const (
	StatePending  State = "pending"
	StateApproved State = "approved"
	StateDenied   State = "denied"
)

// A Request waits for an operator outside the client. It is the first line of
// its record, with the latest Answer laid over it.
type Request struct {
	Version   int       `json:"version"`
	ID        string    `json:"id"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
	Binding   string    `json:"binding"`
	Answer
	Summary
}

// An Answer is an operator's word on a request, and a later line of its record.
type Answer struct {
	State State  `json:"state"`
	By    string `json:"by,omitempty"`
}

func (r Request) expired() bool { return !time.Now().Before(r.ExpiresAt) }

// Settled is the error for a request that is no longer pending.
func (r Request) Settled() error {
	return fault.New(fault.ApprovalSettled, "request %s is already %s; the client's next move is to repeat the call", r.ID, r.State)
}

// Requests is the directory of requests. All processes share it, under a file lock.
type Requests struct {
	records store.Records
}

// NewRequests touches no file before the first request.
func NewRequests(dir string) *Requests {
	return &Requests{records: store.Records{Dir: dir, Reserve: answerRoom}}
}

// Waiting returns the pending requests, oldest first. Its error names the
// records that cannot be read, and comes beside the others.
func (s *Requests) Waiting() ([]Request, error) {
	ids, err := s.records.IDs()
	if err != nil {
		return nil, err
	}
	requests, err := s.readAll(ids)
	return slices.DeleteFunc(requests, func(r Request) bool { return r.expired() || r.State != StatePending }), err
}

// Get returns one request that has been neither spent nor outlived.
func (s *Requests) Get(id string) (Request, error) {
	r, err := s.read(id)
	if errors.Is(err, fs.ErrNotExist) || err == nil && r.expired() {
		return Request{}, fault.New(fault.ApprovalNotFound,
			"request %q is unknown, expired or already used; see `xops approvals list`, or have the client repeat the call", text.Clip(id, 80))
	}
	return r, err
}

// Settle logs an operator's answer, and then records it. An approval can be
// taken back until it is spent; a denial is final.
func (g *Gate) Settle(id string, answer Answer) error {
	s := g.options.Requests
	if _, err := s.Get(id); err != nil { // so that a mistyped ID creates no directory
		return err
	}
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	r, err := s.Get(id)
	if err != nil {
		return err
	}
	takesBack := r.State == StateApproved && answer.State == StateDenied
	if r.State != StatePending && !takesBack {
		return r.Settled()
	}
	if err := g.logAnswer(r, answer); err != nil {
		return err
	}
	return s.records.Append(id, answer)
}

func (g *Gate) logAnswer(r Request, answer Answer) error {
	trail := newTrail(g.options.Audit, r.Summary, r.Binding).maskedBy(g.Current(), r.Nodes)
	if answer.State == StateApproved {
		trail.approved(routeOperator, answer.By, r.ID)
		return trail.write(outcomeApproved, nil)
	}
	trail.entry.Route = routeOperator
	trail.entry.ApprovalID = r.ID
	return trail.write(outcomeDenied, fmt.Errorf("denied by %s", answer.By))
}

// A finding is what the requests say about one call.
type finding struct {
	taken   *Request // its record is gone, so no other call can have it
	pending *Request
	denied  bool
}

// take removes a request for one of the bindings, if it is in one of the states.
// The removal is on disk before anything runs, so nothing is spent twice.
func (s *Requests) take(bindings []string, states ...State) (found finding, err error) {
	if err := s.checkPrivate(); err != nil {
		return found, err
	}
	if requests, err := s.boundTo(bindings); len(requests) == 0 {
		return found, err
	}
	unlock, err := s.lock()
	if err != nil {
		return found, err
	}
	defer unlock()
	requests, err := s.boundTo(bindings)
	for _, r := range requests {
		switch {
		case slices.Contains(states, r.State) && found.taken == nil:
			found.taken = &r
		case r.State == StatePending:
			found.pending = &r
		case r.State == StateDenied:
			found.denied = true
		}
	}
	if found.taken != nil {
		err = s.records.Remove(found.taken.ID)
	}
	return found, err
}

// add records a pending request under the first binding, or returns the one that already waits.
func (s *Requests) add(bindings []string, summary Summary) (Request, error) {
	if summary.factBytes() >= store.MaxRecord {
		return Request{}, errRequestTooLarge // without the cost of encoding it
	}
	unlock, err := s.lock()
	if err != nil {
		return Request{}, err
	}
	defer unlock()
	live, err := s.sweep()
	if err != nil {
		return Request{}, err
	}
	pending := 0
	for _, r := range live {
		if slices.Contains(bindings, r.Binding) && r.State != StateDenied {
			return r, nil
		}
		if r.Endpoint == summary.Endpoint && r.State == StatePending {
			pending++
		}
	}
	if pending >= maxPending {
		return Request{}, fmt.Errorf("%d requests already wait; have an operator settle them, or let them expire", pending)
	}
	now := time.Now().UTC()
	r := Request{
		Version:   requestVersion,
		ID:        bindings[0][:bindingDigits] + digest.Random(4),
		CreatedAt: now,
		ExpiresAt: now.Add(RequestLifetime),
		Binding:   bindings[0],
		Answer:    Answer{State: StatePending},
		Summary:   summary,
	}
	err = s.records.Create(r.ID, r)
	if errors.Is(err, store.ErrTooLarge) {
		return Request{}, errRequestTooLarge
	}
	return r, err
}

var errRequestTooLarge = errors.New("it is over the 63 KiB that an operator can be shown; split it into smaller calls")

func (s Summary) factBytes() (n int) {
	for _, fact := range s.Facts {
		n += len(fact.Value)
	}
	return n
}

// boundTo returns the live requests for any of the bindings.
func (s *Requests) boundTo(bindings []string) ([]Request, error) {
	ids, err := s.records.IDs()
	ids = slices.DeleteFunc(ids, func(id string) bool {
		return !slices.ContainsFunc(bindings, func(binding string) bool { return strings.HasPrefix(id, binding[:bindingDigits]) })
	})
	requests, _ := s.readAll(ids) // one that cannot be read approves nothing
	return slices.DeleteFunc(requests, func(r Request) bool { return r.expired() || !slices.Contains(bindings, r.Binding) }), err
}

// sweep removes the expired requests and returns the others. The lock is held.
func (s *Requests) sweep() (live []Request, err error) {
	ids, err := s.records.IDs()
	if err != nil {
		return nil, err
	}
	requests, _ := s.readAll(ids) // one that cannot be read stays as it is
	var expired []string
	for _, r := range requests {
		if r.expired() {
			expired = append(expired, r.ID)
		} else {
			live = append(live, r)
		}
	}
	return live, s.records.Remove(expired...)
}

// readAll returns the requests that can be read, oldest first.
func (s *Requests) readAll(ids []string) (requests []Request, unreadable error) {
	for _, id := range ids {
		r, err := s.read(id)
		switch {
		case err == nil:
			requests = append(requests, r)
		case !errors.Is(err, fs.ErrNotExist): // else it was spent since we listed it
			unreadable = errors.Join(unreadable, err)
		}
	}
	slices.SortFunc(requests, func(a, b Request) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return requests, unreadable
}

func (s *Requests) read(id string) (Request, error) {
	data, err := s.records.Read(id)
	if err != nil {
		return Request{}, err
	}
	lines := store.Lines(data)
	if len(lines) == 0 {
		return Request{ID: id}, nil // torn while being created: as good as expired
	}
	r, err := decodeRequest(id, lines)
	if err != nil {
		return Request{}, fmt.Errorf("approval %s in %s is ignored: %w", id, s.records.Dir, err)
	}
	return r, nil
}

func decodeRequest(id string, lines [][]byte) (r Request, err error) {
	if err := json.Unmarshal(lines[0], &r); err != nil {
		return r, err
	}
	if r.Version != requestVersion || r.ID != id {
		return r, fmt.Errorf("version %d with ID %q is not a record that this xops wrote", r.Version, r.ID)
	}
	for _, line := range lines[1:] {
		if err := json.Unmarshal(line, &r.Answer); err != nil {
			return r, err
		}
	}
	return r, nil
}

// lock keeps every other call and process from changing the records.
func (s *Requests) lock() (unlock func() error, err error) {
	if err := store.MakeDir(s.records.Dir); err != nil {
		return nil, err
	}
	if err := s.checkPrivate(); err != nil {
		return nil, err
	}
	held, err := store.Lock(filepath.Join(s.records.Dir, "lock"))
	if err != nil {
		return nil, err
	}
	return held.Close, nil
}

// checkPrivate guards the directory: whoever can add a record can approve, and
// whoever can remove one can lift a denial.
func (s *Requests) checkPrivate() error {
	info, err := os.Stat(s.records.Dir)
	if err == nil && info.Mode()&0o022 != 0 && runtime.GOOS != "windows" {
		return fmt.Errorf("other accounts can write to %s; empty it, and run chmod 700 on it", s.records.Dir)
	}
	return nil
}
