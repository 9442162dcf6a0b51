package change

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"xops/internal/base/order"
	"xops/store"
)

const (
	// longestTidyPause bounds how long content outlasts its retention.
	longestTidyPause = time.Hour
	// Other processes keep content too, so each counts again after this share of the limit.
	recountShare = 16
	// lastLineBytes hold the line that says that a change is finished.
	lastLineBytes = 64
)

// TidyPause is how often Tidy should be called.
func (l Limits) TidyPause() time.Duration {
	return max(min(l.Retention, longestTidyPause), time.Second)
}

// A stored is the directory of one change.
type stored struct {
	dir     string
	updated time.Time
	content []string // names of the files in it
	bytes   int64    // of those
}

// Tidy removes the changes that have expired, and the content of the oldest while
// there is too much. It leaves alone what is in use, or of an unknown version.
func (e *Engine) Tidy(limits Limits) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tidy(limits)
}

func (e *Engine) tidyIfDue(limits Limits, added int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.newBytes += added
	isFull := e.keptBytes+e.newBytes > limits.MaxBytes || e.newBytes > limits.MaxBytes/recountShare
	if isFull || time.Since(e.tidied) > limits.TidyPause() {
		e.tidy(limits)
	}
}

func (e *Engine) tidy(limits Limits) {
	ids, err := e.ids()
	var all []stored
	var total int64
	for _, id := range ids {
		s := measure(e.dirOf(id))
		all = append(all, s)
		total += s.bytes
	}
	order.Sort(all, func(a, b stored) int { return a.updated.Compare(b.updated) })
	goal := limits.MaxBytes
	if total > goal {
		goal -= goal / recountShare // or each change from now on would have to count
	}
	for i, s := range all {
		hasExpired := time.Since(s.updated) > limits.Retention
		isNewest := i == len(all)-1 // whose approver was told that it can be undone
		if !hasExpired && (total <= goal || s.bytes == 0 || isNewest) {
			continue
		}
		removed, removeErr := s.remove(hasExpired)
		err = errors.Join(err, removeErr)
		if removed {
			total -= s.bytes
		}
	}
	if err != nil {
		log.Printf("old changes could not be removed: %v", err)
	}
	e.tidied, e.keptBytes, e.newBytes = time.Now(), total, 0
}

// measure passes over what another process removes meanwhile.
func measure(dir string) stored {
	s := stored{dir: dir, updated: time.Now()}
	if info, err := os.Stat(dir); err == nil {
		s.updated = info.ModTime()
	}
	listed, _ := os.ReadDir(dir)
	for _, entry := range listed {
		info, err := entry.Info()
		switch {
		case err != nil:
		case entry.Name() == journalName:
			s.updated = info.ModTime()
		default:
			s.content = append(s.content, entry.Name())
			s.bytes += info.Size()
		}
	}
	return s
}

// remove takes away the content, and the journal too if asked.
func (s stored) remove(withJournal bool) (removed bool, err error) {
	journal, err := store.TryLock(filepath.Join(s.dir, journalName))
	if errors.Is(err, store.ErrLocked) || errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer journal.Close()
	head, readErr := bufio.NewReader(journal).ReadBytes('\n')
	if readErr == nil && checkVersion(head) != nil {
		return false, nil
	}
	for _, name := range s.content {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, name)))
	}
	if withJournal {
		journal.Close() // Windows removes no open file
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err == nil, err
}

// Interrupted closes the journals that a crash has left open, and returns their
// records. Each is returned once, to one process. Nothing is done on a node.
func (e *Engine) Interrupted(ctx context.Context) (records []*Record) {
	ids, _ := e.ids() // Tidy reports a directory that cannot be read
	for _, id := range ids {
		if isFinished(filepath.Join(e.dirOf(id), journalName)) {
			continue
		}
		r, err := e.Read(id)
		if err == nil && !r.Running && e.closeInterrupted(ctx, r) {
			records = append(records, r)
		}
	}
	return records
}

func (e *Engine) closeInterrupted(ctx context.Context, r *Record) bool {
	release, err := e.claim(ctx, r)
	if err != nil {
		return false
	}
	defer release()
	return r.Finished.IsZero() && r.amend() == nil
}

// isFinished reads only the end of a journal.
func isFinished(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	file.Seek(-lastLineBytes, io.SeekEnd) // a shorter one is read whole
	end, _ := io.ReadAll(file)
	return bytes.Contains(end, []byte("\n"+`{"finished":`)) && bytes.HasSuffix(end, []byte("\n"))
}
