package job

import (
	"encoding/json"
	"errors"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/store"
)

// adoptionPatience is the least that a call waits for a job that it has adopted,
// so that a short wait does not call one running that ended long ago.
const adoptionPatience = 2 * time.Second

var errReadCutOff = fault.Unknown("XOps stopped before this read had ended; repeat it")

// An Orphan is a job that no process follows.
type Orphan struct {
	About
	Sequel json.RawMessage
	// Sent has, for each run that may have been sent and whose end was not seen,
	// what was given to [Sink.Sending]. For any other it has nil.
	Sent      []json.RawMessage
	Ended     bool // every run has, though some end may not be logged
	Cancelled bool
}

// An Adopter says how orphans are followed to their end.
type Adopter struct {
	// Revive returns the functions of a Spec, or false to leave the job to
	// another process or a later time.
	Revive func(Orphan) (Spec, bool)
	// Discard has a node remove the spool that was named to [Sink.Sending], and
	// closes the channel when no more can be done. It does not wait.
	Discard func(nodeID string, sent json.RawMessage) <-chan struct{}
	Limits  Limits
}

// AdoptOrphans follows each job that no process does. It creates nothing if there is none.
func (t *Table) AdoptOrphans(adopter Adopter) {
	ids, _ := t.dir.ids("open") // a list reports what cannot be read
	for _, id := range ids {
		t.adopt(id, adopter)
	}
	t.adoptSpools(adopter)
}

// Tidy removes the ended jobs that are too old, and what crashes have left.
func (t *Table) Tidy(limits Limits) {
	t.dir.prune(limits.Jobs, nil)
	t.dir.removeStrays()
}

// adopt returns the job if this process follows it, now or already.
func (t *Table) adopt(id string, adopter Adopter) *Job {
	t.adopting.Lock()
	defer t.adopting.Unlock()
	defer func() { // or one record could end every process that starts
		if value := recover(); value != nil {
			panics.Recovered("taking over a job", value)
		}
	}()
	if j := t.ownJob(id); j != nil {
		return j
	}
	path := t.dir.openRecord(id)
	journal, lines, err := store.ClaimJournal(path)
	if err != nil {
		return nil
	}
	r, err := parseRecord(id, lines)
	var j *Job
	switch {
	case errors.Is(err, errEmptyRecord) && isOlder(path, keepStray), err == nil && t.dir.hasEnded(id):
		t.retire(id, journal, r.discardSpools(adopter))
		return nil
	case err == nil:
		t.dir.addView(&r)
		j = t.resume(r, journal, adopter)
	}
	if j == nil {
		journal.Close()
	}
	return j
}

// resume returns nil if the job is not for this process to follow.
func (t *Table) resume(r record, journal *store.Journal, adopter Adopter) *Job {
	j := r.job(t.dir)
	orphan := Orphan{About: r.About, Sequel: r.Sequel, Ended: StatusOf(j.runs).Ended(), Cancelled: j.cancelledBy != ""}
	orphan.Sent = make([]json.RawMessage, len(r.runs))
	for index, run := range r.runs {
		if run.End == nil {
			orphan.Sent[index] = run.Sent
		}
	}
	spec, revived := adopter.Revive(orphan)
	if !revived {
		return nil
	}
	spec.About = r.About
	j.adopted = true
	j.followed = true
	j.kept = true
	j.journal = journal
	j.shutdownTimeout = spec.ShutdownTimeout
	if orphan.Cancelled {
		j.obeyCancel(j.cancelledBy)
	}
	err := t.add(j, func() error {
		if t.closed {
			return errShuttingDown
		}
		return nil
	})
	if err != nil {
		return nil
	}
	j.removals = r.discardSpools(adopter)
	go t.follow(j, adopter.Limits, func() { j.resumeAll(spec, orphan.Sent) })
	return j
}
