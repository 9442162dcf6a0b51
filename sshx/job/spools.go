package job

import (
	"context"
	"maps"
	"slices"

	"xops/sshx/command"
	"xops/store"
)

// A job that has ended may still have spools on its nodes. Until they are gone
// its open record, which names them, lies in spools/, where it is no job. If its
// holder dies first, the next process has them removed.

func (d directory) spoolRecord(id string) string { return d.path("spools", id+recordSuffix) }

// A removal is closed when a spool is gone.
type removal = <-chan struct{}

func (j *Job) awaitRemoval(r removal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !isClosed(r) {
		j.removals = append(j.removals, r)
	}
}

// discardSpools has the spools removed of the runs whose end is in the record.
func (r record) discardSpools(adopter Adopter) (removals []removal) {
	for index, run := range r.runs {
		if run.Sent != nil && run.End != nil && run.End.Outcome == command.Completed {
			removals = append(removals, adopter.Discard(r.Nodes[index].ID, run.Sent))
		}
	}
	return removals
}

// retire takes the open record of an ended job away. It does not wait for the removals.
func (t *Table) retire(id string, journal *store.Journal, removals []removal) {
	defer t.dir.removeMarks(id)
	removals = slices.DeleteFunc(removals, isClosed)
	if len(removals) == 0 || journal.Move(t.dir.spoolRecord(id)) != nil {
		journal.Remove() // one that stays is adopted, and found to have ended
		return
	}
	t.removeAfter(journal, removals)
}

func (t *Table) removeAfter(journal *store.Journal, removals []removal) {
	ctx, giveUp := context.WithCancel(context.Background())
	done := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retiring[done] = giveUp
	go func() {
		if awaitAll(ctx, removals) {
			journal.Remove()
		} else {
			journal.Close()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.retiring, done)
		close(done)
	}()
}

func awaitAll(ctx context.Context, removals []removal) bool {
	for _, r := range removals {
		select {
		case <-r:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// adoptSpools sees to those that no process does.
func (t *Table) adoptSpools(adopter Adopter) {
	ids, _ := t.dir.ids("spools")
	for _, id := range ids {
		journal, lines, err := store.ClaimJournal(t.dir.spoolRecord(id))
		if err != nil {
			continue
		}
		r, err := parseRecord(id, lines)
		if err != nil {
			journal.Close()
			continue
		}
		if !t.dir.hasEnded(id) {
			// Its call had the whole result, but its process may have died before it answered.
			r.job(t.dir).writeEndedRecord() // else the log has its end
		}
		t.removeAfter(journal, r.discardSpools(adopter))
	}
}

// AwaitSpools waits until the spools of ended jobs are gone. Those that are not
// when ctx ends are left to the next process.
func (t *Table) AwaitSpools(ctx context.Context) {
	t.mu.Lock()
	retiring := maps.Clone(t.retiring)
	t.mu.Unlock()
	for done, giveUp := range retiring {
		stop := context.AfterFunc(ctx, giveUp)
		<-done
		stop()
	}
}
