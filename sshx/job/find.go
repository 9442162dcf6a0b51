package job

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/sshx/command"
	"xops/store"
)

// A Listing is a job in a list.
type Listing struct {
	ID          string `json:"jobID"`
	OperationID string `json:"operationID"`
	Owner
	Tool   string    `json:"tool"`
	Label  string    `json:"command"`
	Nodes  []string  `json:"nodes"`
	Status Status    `json:"status"`
	Began  time.Time `json:"startedAt"`
	Ended  time.Time `json:"endedAt,omitzero"`
	// Followed is set while some process follows the job. Otherwise the status of
	// one that has not ended is the last that was seen.
	Followed        bool `json:"followed"`
	CancelRequested bool `json:"cancelRequested,omitempty"` // and the job has not ended yet
	// Unconfirmed says that it is over for XOps, but may still be running on a node.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func (a About) listing(status Status) Listing {
	l := Listing{ID: a.ID, OperationID: a.OperationID, Owner: a.Owner, Tool: a.Tool, Label: a.Label, Status: status, Began: a.Began}
	for _, node := range a.Nodes {
		l.Nodes = append(l.Nodes, node.ID)
	}
	return l
}

// Listing returns the job as it is now.
func (j *Job) Listing() Listing {
	runs := j.Runs()
	l := j.listing(StatusOf(runs))
	l.Unconfirmed = anyUnconfirmed(runs)
	if !l.Status.Ended() {
		l.Followed = j.followed && !j.finished() || store.Held(j.dir.openRecord(j.ID))
		l.CancelRequested = j.CancelledBy() != ""
	}
	return l
}

func anyUnconfirmed(runs []Run) bool {
	return slices.ContainsFunc(runs, func(run Run) bool {
		if run.End.StopConfirmed != nil {
			return !*run.End.StopConfirmed
		}
		return run.End.Outcome == command.Unknown
	})
}

// List returns the jobs of all owners and processes, oldest first, and an error
// for the records that it could not read. It changes nothing.
func (t *Table) List() ([]Listing, error) {
	// The order is that in which a job moves, so that none is missed on its way.
	byID := map[string]Listing{}
	for _, j := range t.own() {
		byID[j.ID] = j.Listing()
	}
	open, err := t.dir.ids("open")
	for _, id := range open {
		if _, isOwn := byID[id]; isOwn {
			continue
		}
		r, readErr := readRecord(id, t.dir.openRecord(id))
		if readErr == nil {
			byID[id] = r.job(t.dir).Listing()
		} else if !isAbsent(readErr) {
			err = errors.Join(err, readErr)
		}
	}
	ended, endedErr := t.dir.endedHeaders()
	for _, h := range ended {
		l := h.listing(h.Status)
		l.Ended = h.Ended
		l.Unconfirmed = h.Unconfirmed
		byID[h.ID] = l
	}
	all := order.Sorted(slices.Collect(maps.Values(byID)), func(a, b Listing) int { return a.Began.Compare(b.Began) })
	return all, errors.Join(err, endedErr)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errEmptyRecord)
}

func (t *Table) own() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.jobs)
}

func (t *Table) ownJob(id string) *Job {
	for _, j := range t.own() {
		if j.ID == id {
			return j
		}
	}
	return nil
}

// NotFound is the error for a job that is not there, or is another's.
func NotFound(id string) error {
	return fault.New(fault.JobNotFound, "no job %.40q is kept; finished ones are forgotten after 7 days, or when newer ones push them out. "+
		"Its command may have run: check its effects before repeating it", id)
}

// Find returns a job of any owner. It changes nothing.
func (t *Table) Find(id string) (*Job, error) {
	if j := t.ownJob(id); j != nil {
		return j, nil
	}
	if !isID(id) {
		return nil, NotFound(id)
	}
	r, err := t.dir.read(id)
	if isAbsent(err) {
		return nil, NotFound(id)
	}
	if err != nil {
		return nil, fault.New(fault.JobNotFound, "%w; tell an operator", err)
	}
	return r.job(t.dir), nil
}

// Await returns the job as it is once it has ended or asks a question, once ctx
// has ended, or after limit. Whenever nobody follows it, it is adopted.
func (t *Table) Await(ctx context.Context, j *Job, limit time.Duration, adopter Adopter) *Job {
	deadline := time.Now().Add(limit)
	for !j.followed && !StatusOf(j.Runs()).Ended() {
		if own := t.adopt(j.ID, adopter); own != nil {
			own.Wait(ctx, max(time.Until(deadline), adoptionPatience))
			return own
		}
		if !exists(t.dir.openRecord(j.ID)) || ctx.Err() != nil || time.Now().After(deadline) {
			return t.readAgain(ctx, j)
		}
		pause(ctx, answerInterval)
	}
	if j.followed {
		j.Wait(ctx, time.Until(deadline))
	}
	return j
}

// readAgain returns the latest of a job that this process does not follow.
func (t *Table) readAgain(ctx context.Context, j *Job) *Job {
	t.dir.askForView(ctx, j.ID)
	latest, err := t.Find(j.ID)
	if err != nil {
		return j
	}
	return latest
}
