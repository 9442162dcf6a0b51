package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/internal/base/text"
	"xops/store"
	"xops/store/team"
)

const (
	requestVersion = 1
	// RequestLifetime runs from the request. An answer lasts until then, or for
	// answerLifetime if that is longer.
	RequestLifetime = 15 * time.Minute
	answerLifetime  = 5 * time.Minute
	maxPending      = 128     // per caller, so that none can crowd out another
	answerRoom      = 8 << 10 // bytes of a record that are kept free for its answers
	// A request's ID starts with this many digits of its binding. So a call that
	// runs unasked can tell by the file names that no record is for it.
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
	// Subject is the digest of what would be done, however the call puts it.
	Subject string      `json:"subject,omitempty"`
	Offer   *team.Scope `json:"offer,omitempty"` // what can be approved for a time
	Kept    string      `json:"kept,omitempty"`  // the digest of the summary of a large request
	Answer
	Summary
}

// An Answer is an operator's word on a request, and a later line of its record.
type Answer struct {
	State        State  `json:"state"`
	By           string `json:"by,omitempty"`
	DenialReason string `json:"denialReason,omitempty"`
}

// An answerLine is an Answer as its record has it.
type answerLine struct {
	Answer
	ExpiresAt time.Time `json:"expiresAt"`
}

func (a Answer) denial() string {
	if a.DenialReason == "" {
		return "denied by " + a.By
	}
	return fmt.Sprintf("denied by %s, who says: %s", a.By, a.DenialReason)
}

func (r Request) expired() bool { return !time.Now().Before(r.ExpiresAt) }

func (r Request) caller() Caller { return Caller{Endpoint: r.Endpoint, Person: r.Person} }

// Shown is the digest of all that an approver is shown of a request.
func (r Request) Shown() string { return digest.Of(r.ID, r.Binding, r.Offer, r.Summary) }

// Settled is the error for a request that is no longer pending.
func (r Request) Settled() error {
	return fault.New(fault.ApprovalSettled, "request %s is already %s; the client's next move is to repeat the call", r.ID, r.State)
}

// Requests is the directory of requests. All processes share it, under a file lock.
type Requests struct {
	records store.Records
	kept    store.Kept
}

// NewRequests touches no file before the first request.
func NewRequests(dir string) *Requests {
	return &Requests{
		records: store.Records{Dir: dir, Reserve: answerRoom},
		kept:    store.Kept{Dir: filepath.Join(dir, "kept")},
	}
}

// Waiting returns the pending requests, oldest first, and the large ones abridged.
// Its error names the records that cannot be read, and comes beside the others.
func (s *Requests) Waiting() ([]Request, error) {
	requests, unreadable, err := s.all()
	requests = slices.DeleteFunc(requests, func(r Request) bool { return r.expired() || r.State != StatePending })
	return requests, errors.Join(err, unreadable)
}

// Get returns the whole of one request that has been neither spent nor outlived.
func (s *Requests) Get(id string) (Request, error) {
	r, err := s.live(id)
	if err != nil {
		return Request{}, err
	}
	return s.whole(r)
}

func (s *Requests) live(id string) (Request, error) {
	r, err := s.read(id)
	if errors.Is(err, fs.ErrNotExist) || err == nil && r.expired() {
		return Request{}, errNoRequest(id)
	}
	return r, err
}

func errNoRequest(id string) error {
	return fault.New(fault.ApprovalNotFound,
		"request %q is unknown, expired or already used; see `xops approvals list`, or have the client repeat the call", text.Clip(id, 80))
}

// answer records an operator's word, and leaves the caller time to act on it. The lock is held.
func (s *Requests) answer(r Request, answer Answer) error {
	line := answerLine{Answer: answer, ExpiresAt: time.Now().UTC().Add(answerLifetime)}
	if r.ExpiresAt.After(line.ExpiresAt) {
		line.ExpiresAt = r.ExpiresAt
	}
	return s.records.Append(r.ID, line)
}

// A claim is what a call looks for among the requests.
type claim struct {
	bindings []string // the first is the present one; a yes to any of them counts
	subject  string   // a no to this counts too
}

func (c claim) concerns(r Request) bool {
	return !r.expired() && (slices.Contains(c.bindings, r.Binding) || r.State == StateDenied && r.Subject == c.subject)
}

// A finding is what the requests say about one call.
type finding struct {
	taken   *Request // its record is gone, so no other call can have it
	pending *Request
	denied  *Request // the latest
}

// take removes a request for one of the bindings, if it is in one of the states.
// The removal is on disk before anything runs, so nothing is spent twice.
func (s *Requests) take(c claim, states ...State) (found finding, err error) {
	if err := store.CheckPrivate(s.records.Dir); err != nil {
		return found, err
	}
	if requests, err := s.where(c.concerns); len(requests) == 0 {
		return found, err
	}
	unlock, err := s.lock()
	if err != nil {
		return found, err
	}
	defer unlock()
	requests, err := s.where(c.concerns)
	for _, r := range requests {
		switch {
		case slices.Contains(states, r.State) && found.taken == nil:
			found.taken = &r
		case r.State == StatePending:
			found.pending = &r
		case r.State == StateDenied:
			found.denied = &r
		}
	}
	if found.taken != nil {
		err = s.remove(*found.taken)
	}
	return found, err
}

// add records a pending request under the first binding, or returns the one that already waits.
func (s *Requests) add(c claim, summary Summary, offer *team.Scope) (r Request, isNew bool, err error) {
	unlock, err := s.lock()
	if err != nil {
		return Request{}, false, err
	}
	defer unlock()
	live, err := s.sweep()
	if err != nil {
		return Request{}, false, err
	}
	now := time.Now().UTC()
	r = Request{
		Version:   requestVersion,
		ID:        c.bindings[0][:bindingDigits] + digest.Random(4),
		CreatedAt: now,
		ExpiresAt: now.Add(RequestLifetime),
		Binding:   c.bindings[0],
		Subject:   c.subject,
		Offer:     offer,
		Answer:    Answer{State: StatePending},
		Summary:   summary,
	}
	pending := 0
	for _, other := range live {
		if c.concerns(other) && other.State != StateDenied {
			return other, false, nil
		}
		if other.caller() == r.caller() && other.State == StatePending {
			pending++
		}
	}
	if pending >= maxPending {
		return Request{}, false, fmt.Errorf("%d requests already wait; have an operator settle them, or let them expire", pending)
	}
	return r, true, s.create(r)
}

// removeAll removes the live requests that are chosen, and returns them.
func (s *Requests) removeAll(chosen func(Request) bool) ([]Request, error) {
	unlock, err := s.lock()
	if err != nil {
		return nil, err
	}
	defer unlock()
	requests, err := s.where(func(r Request) bool { return !r.expired() && chosen(r) })
	return requests, errors.Join(err, s.remove(requests...))
}

// where returns the requests that are chosen. One that cannot be read approves nothing.
func (s *Requests) where(chosen func(Request) bool) ([]Request, error) {
	requests, _, err := s.all()
	return slices.DeleteFunc(requests, func(r Request) bool { return !chosen(r) }), err
}

func (s *Requests) all() (requests []Request, unreadable, err error) {
	ids, err := s.records.IDs()
	requests, unreadable = s.readAll(ids)
	return requests, unreadable, err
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
	order.Sort(requests, func(a, b Request) int { return a.CreatedAt.Compare(b.CreatedAt) })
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
	if r.Version != requestVersion && r.Version != largeRequestVersion || r.ID != id {
		return r, fmt.Errorf("version %d with ID %q is not a record that this xops wrote", r.Version, r.ID)
	}
	for _, line := range lines[1:] {
		later := answerLine{ExpiresAt: r.ExpiresAt}
		if err := json.Unmarshal(line, &later); err != nil {
			return r, err
		}
		r.Answer = later.Answer
		r.ExpiresAt = later.ExpiresAt
	}
	return r, nil
}

// lock keeps every other call and process from changing the records.
func (s *Requests) lock() (unlock func() error, err error) {
	if err := store.MakeDir(s.records.Dir); err != nil {
		return nil, err
	}
	if err := store.CheckPrivate(s.records.Dir); err != nil {
		return nil, err
	}
	held, err := store.Lock(filepath.Join(s.records.Dir, "lock"))
	if err != nil {
		return nil, err
	}
	return held.Close, nil
}
