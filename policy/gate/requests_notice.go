package gate

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"xops/internal/base/text"
	"xops/policy"
)

// These tell others of a request. They decide nothing.

const (
	// pollInterval is how soon a waiting caller hears of an answer from another process.
	pollInterval = 100 * time.Millisecond

	maxNoticeText  = 4 << 10
	maxNoticePaths = 16
)

// A Notice announces a new request. Its text is always masked.
type Notice struct {
	ID, Link         string // Link is empty without a console
	Person, Endpoint string
	Tool             string
	Nodes            []string
	Sudo             bool
	RunAs            string // as in a Summary
	Risk             policy.Risk
	Does, Why        string // the effect, and the caller's reason
	Command          string
	Paths            []string // the first few
	ExpiresAt        time.Time
}

// link is where the console shows a request, or "".
func (s *Snapshot) link(requestID string) string {
	if s.ConsoleURL == "" {
		return ""
	}
	return s.ConsoleURL + "/requests/" + requestID
}

func (a *approval) announce(r Request) {
	onRequest := a.look.gate.options.OnRequest
	if onRequest == nil {
		return
	}
	summary := a.look.summary
	masked := func(said string) string { return text.Clip(a.trail.maskAlways(said), maxNoticeText) }
	notice := Notice{
		ID:        r.ID,
		Link:      a.look.snapshot.link(r.ID),
		Person:    summary.Person,
		Endpoint:  summary.Endpoint,
		Tool:      summary.Tool,
		Nodes:     summary.Nodes,
		Sudo:      summary.Sudo,
		RunAs:     summary.RunAs,
		Risk:      summary.Risk,
		Does:      masked(summary.Does),
		Why:       masked(summary.Why()),
		Command:   masked(a.trail.typed.command),
		ExpiresAt: r.ExpiresAt,
	}
	for _, path := range summary.Paths[:min(len(summary.Paths), maxNoticePaths)] {
		notice.Paths = append(notice.Paths, masked(path))
	}
	onRequest(notice)
}

// StateExpired is told of a request that has outlived its time, or has gone
// while it was awaited. No record has it.
const StateExpired State = "expired"

// A Standing is what a caller may know of its own request.
type Standing struct {
	State        State
	By           string
	DenialReason string
	ExpiresAt    time.Time
	Link         string
}

// AwaitRequest returns once a request of the caller's is no longer pending, or
// after the wait. Another's request looks like none at all.
func (o *Own) AwaitRequest(ctx context.Context, id string, wait time.Duration) (Standing, error) {
	requests := o.gate.options.Requests
	r, err := requests.read(id)
	if errors.Is(err, fs.ErrNotExist) || err == nil && r.caller() != o.call.Caller {
		return Standing{}, errNoRequest(id)
	}
	if err != nil {
		return Standing{}, err
	}
	o.Note("request", r.ID+" of operation "+r.OperationID)

	deadline := time.Now().Add(wait)
	for r.State == StatePending && !r.expired() && time.Now().Before(deadline) {
		select {
		case <-ctx.Done():
			return Standing{}, context.Cause(ctx)
		case <-time.After(pollInterval):
		}
		r, err = requests.read(id) // one that has gone is as good as expired
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Standing{}, err
		}
	}
	if _, err := o.gate.personOf(o.call.Caller); err != nil {
		return Standing{}, err
	}
	if r.expired() {
		return Standing{State: StateExpired}, nil
	}
	return Standing{State: r.State, By: r.By, DenialReason: r.DenialReason, ExpiresAt: r.ExpiresAt, Link: o.snapshot.link(id)}, nil
}
