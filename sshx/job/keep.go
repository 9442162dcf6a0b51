package job

import (
	"log"
	"os"
	"slices"
	"time"

	"xops/store"
)

// These methods keep a job's record up to date. Job.recording is held in each.

// createRecord gives the job its record. Without one, it goes on for as long as
// this process does, and says that it is not durable.
func (j *Job) createRecord() {
	journal, err := store.CreateJournal(j.dir.openRecord(j.ID))
	if err != nil {
		j.reportUnsaved(err)
		return
	}
	first := header{Version: recordVersion, About: j.About, Sequel: j.sequel}
	if err := journal.Append(append([]any{first}, j.endLines(j.Runs())...)...); err != nil {
		journal.Remove()
		j.reportUnsaved(err)
		return
	}
	j.journal = journal
}

func (j *Job) reportUnsaved(err error) {
	log.Printf("the record of job %s cannot be written, so other processes may not find it: %v", j.ID, err)
}

func (j *Job) endLines(runs []Run) (lines []any) {
	for index, run := range runs {
		if run.Status.Ended() {
			lines = append(lines, j.endLine(index, run))
		}
	}
	return lines
}

// keepRunning is for a job whose ID is about to be given out.
func (j *Job) keepRunning() {
	if j.journal == nil && j.ReadOnly {
		j.createRecord()
	}
	if j.journal == nil {
		return
	}
	if err := j.journal.Sync(); err != nil {
		j.reportUnsaved(err)
	}
	j.saveView()
}

// giveUpRecord is for a job that is done, and that no call holds. It
// reports whether what may yet be asked for is in this process alone.
func (t *Table) giveUpRecord(j *Job) (onlyHere bool) {
	defer func() { j.journal = nil }()
	retire := func() {
		if j.journal != nil {
			t.retire(j.ID, j.journal, j.removals)
		}
	}
	unfinished := slices.ContainsFunc(j.Runs(), func(run Run) bool { return !run.logged })
	switch {
	case unfinished && j.journal != nil:
		j.keepRunning()
		j.journal.Close()
		return false
	case !j.kept:
		retire()
		os.RemoveAll(j.dir.outputs(j.ID))
		return false
	}

	err := j.writeEndedRecord()
	if err != nil && j.journal != nil {
		j.journal.Close() // the open record has all the ends, and whoever adopts it tries again
		return true
	}
	retire()
	return err != nil || j.Revealed
}

func (j *Job) writeEndedRecord() error {
	runs := j.Runs()
	first := header{Version: recordVersion, About: j.About, Status: StatusOf(runs), Ended: time.Now().UTC()}
	first.Unconfirmed = anyUnconfirmed(runs)
	for _, run := range runs {
		first.DiskBytes += min(run.End.OutputBytes, maxOutputBytes, int64(maxFleetBytes/len(runs)))
	}
	return store.WriteJournal(j.dir.endedRecord(j.ID), append([]any{first}, j.endLines(runs)...)...)
}
