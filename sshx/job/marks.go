package job

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"xops/internal/base/localfile"
	"xops/internal/base/text"
	"xops/store"
)

const (
	markInterval   = 200 * time.Millisecond // between a follower's looks for marks
	answerInterval = 50 * time.Millisecond  // between another process's looks for the answer
	viewPatience   = 2 * time.Second
	maxNameBytes   = 200
)

func (d directory) cancelMark(id string) string { return d.path("open", id+".cancel") }
func (d directory) viewMark(id string) string   { return d.path("open", id+".wanted") }
func (d directory) view(id string) string       { return d.path("open", id+".view") }

// markCancel leaves a cancel until the job ends. An empty file counts too, so
// that a job can be stopped while the disk is full.
func (d directory) markCancel(id, by string) error {
	file, err := os.OpenFile(d.cancelMark(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	file.WriteString(text.Clip(by, maxNameBytes))
	return store.SyncDir(d.path("open"))
}

// cancelledBy is empty unless the job has a cancel mark.
func (d directory) cancelledBy(id string) string {
	by, _ := localfile.Read(d.cancelMark(id), 2*maxNameBytes)
	if by == nil && !exists(d.cancelMark(id)) {
		return ""
	}
	return cmp.Or(string(by), "another process")
}

// askForView has a job's follower save the output so far, and waits a little for that.
func (d directory) askForView(ctx context.Context, id string) {
	if !store.Held(d.openRecord(id)) || os.WriteFile(d.viewMark(id), nil, privateFile) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, viewPatience)
	defer cancel()
	for exists(d.viewMark(id)) && exists(d.openRecord(id)) && ctx.Err() == nil {
		pause(ctx, answerInterval)
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// addView adds the last view to a record. Without one, it only shows less.
func (d directory) addView(r *record) {
	lines, err := store.ReadJournal(d.view(r.ID))
	if err == nil {
		r.add(lines)
	}
}

func (d directory) removeMarks(id string) {
	os.Remove(d.cancelMark(id))
	os.Remove(d.viewMark(id))
	os.Remove(d.view(id))
}

// obeyMarks serves other processes until ctx ends.
func (j *Job) obeyMarks(ctx context.Context) {
	for {
		pause(ctx, markInterval)
		if ctx.Err() != nil {
			return
		}
		if by := j.dir.cancelledBy(j.ID); by != "" {
			j.obeyCancel(by)
		}
		if exists(j.dir.viewMark(j.ID)) {
			j.recording.Lock()
			j.saveView()
			j.recording.Unlock()
			os.Remove(j.dir.viewMark(j.ID))
		}
	}
}

// saveView saves what the record does not tell of the runs that are under way.
// Job.recording is held.
func (j *Job) saveView() {
	var lines []any
	for index, run := range j.Runs() {
		if run.Status == Running {
			lines = append(lines, line{Run: index, Durable: run.Durable, Output: new(run.Output.save(false)), Progress: j.Progress()})
		}
	}
	if lines != nil && j.journal != nil {
		store.WriteJournal(j.dir.view(j.ID), lines...) // else readers get the last one
	}
}
