package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// DefaultRotateBytes is the size at which the log moves to a numbered file.
const DefaultRotateBytes = 64 << 20

// Audit appends to a log that other processes may share.
type Audit struct {
	path     string
	rotateAt int64
	latest   atomic.Pointer[batch] // the last one that was written, or that failed
	texts    texts

	mu        sync.Mutex // guards gathering
	gathering *batch     // takes new lines while another batch is being written

	writing sync.Mutex // held for a commit; guards lastOwn
	lastOwn position   // the last line that this process wrote
}

// A batch is the lines that share one fsync.
type batch struct {
	bodies [][]byte
	done   chan struct{} // closed once err is set
	err    error
}

// NewAudit touches no file before the first Write.
func NewAudit(path string, rotateAt int64) *Audit {
	return &Audit{path: path, rotateAt: rotateAt, lastOwn: chainStart, texts: texts{kept: keptBeside(path)}}
}

// Write returns nil once the entries are on disk.
func (a *Audit) Write(entries ...Entry) error {
	var bodies [][]byte
	for _, e := range entries {
		body, err := encodeEntry(e)
		if err != nil {
			return err
		}
		bodies = append(bodies, body)
	}
	b, isFirst := a.join(bodies)
	if isFirst {
		a.writeBatch(b)
		a.texts.sweepIfDue()
	}
	<-b.done
	return b.err
}

// join adds lines to the next batch. The first caller to join must write it.
func (a *Audit) join(bodies [][]byte) (b *batch, isFirst bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	isFirst = a.gathering == nil
	if isFirst {
		a.gathering = &batch{done: make(chan struct{})}
	}
	a.gathering.bodies = append(a.gathering.bodies, bodies...)
	return a.gathering, isFirst
}

// writeBatch waits for the batch before b, during which others may still join b.
func (a *Audit) writeBatch(b *batch) {
	a.writing.Lock()
	defer a.writing.Unlock()

	a.mu.Lock()
	a.gathering = nil
	a.mu.Unlock()

	b.err = a.commit(b.bodies)
	b.bodies = nil
	a.latest.Store(b)
	close(b.done)
}

// lastError is how the latest batch ended.
func (a *Audit) lastError() error {
	if b := a.latest.Load(); b != nil {
		return b.err
	}
	return nil
}

func (a *Audit) commit(bodies [][]byte) error {
	if err := MakeDir(filepath.Dir(a.path)); err != nil {
		return err
	}
	lock, err := Lock(lockPath(a.path))
	if err != nil {
		return err
	}
	defer lock.Close()
	log, head, err := a.openForAppend(lock)
	if err != nil {
		return err
	}
	defer log.Close()

	var lines []byte
	for _, body := range bodies {
		var line []byte
		line, head = seal(body, head)
		lines = append(lines, line...)
	}
	written, err := log.Write(lines)
	if err == nil {
		err = noteHead(lock, head)
	}
	if err != nil {
		// A full disk must not leave an intent for something that will not run.
		return errors.Join(err, takeBack(log, written))
	}
	a.lastOwn = head
	lock.Close() // others may append while we wait for the disk
	return log.Sync()
}

// openForAppend returns the log and the head that the next line must follow.
// The caller holds the lock.
func (a *Audit) openForAppend(lock *os.File) (*os.File, position, error) {
	log, err := openIfExists(a.path)
	if err != nil {
		return nil, position{}, err
	}
	if log == nil {
		return a.startFile(a.headWithoutLog(lock))
	}
	end, err := readEnd(log)
	if err == nil && end.torn {
		err = os.Truncate(a.path, end.size)
	}
	switch {
	case err != nil:
		log.Close()
		return nil, position{}, err
	case end.size == 0:
		log.Close()
		return a.startFile(a.headWithoutLog(lock))
	case end.size >= a.rotateAt:
		if err := rotate(log, end.head); err != nil {
			return nil, position{}, err
		}
		return a.startFile(end.head)
	}
	return log, end.head, nil
}

// headWithoutLog finds the head when the log is missing or empty. Each source
// can lag: the note after a crash, the rotated files once they are archived, and
// our memory when another process wrote since. If lines are gone for good, the
// chain still goes on from them, so that the gap shows.
func (a *Audit) headWithoutLog(lock *os.File) position {
	known := []position{notedHead(lock), rotatedHead(a.path), a.lastOwn}
	return slices.MaxFunc(known, func(p, q position) int { return cmp.Compare(p.seq, q.seq) })
}

// startFile opens a log that has no line yet, and makes its name durable.
func (a *Audit) startFile(head position) (*os.File, position, error) {
	log, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, privateFile)
	if err != nil {
		return nil, position{}, err
	}
	if err := SyncDir(filepath.Dir(a.path)); err != nil {
		log.Close()
		return nil, position{}, err
	}
	return log, head, nil
}

// rotate closes the log, and renames it.
func rotate(log *os.File, head position) error {
	// Another process may not have synced the lines that ours will chain to.
	err := log.Sync()
	log.Close()
	if err != nil {
		return err
	}
	name, err := rotatedName(log.Name(), head)
	if err != nil {
		return err
	}
	return os.Rename(log.Name(), name)
}

// rotatedName ends in the number of the log's last line, and must be free.
func rotatedName(path string, head position) (string, error) {
	name := fmt.Sprintf("%s.%0*d", path, rotatedDigits, head.seq)
	if exists(name) {
		return "", fmt.Errorf("cannot rotate the audit log: %s exists; move it away", name)
	}
	return name, nil
}

// takeBack removes the last n bytes of the log.
func takeBack(log *os.File, n int) error {
	if n == 0 {
		return nil
	}
	info, err := log.Stat()
	if err != nil {
		return err
	}
	size := max(info.Size()-int64(n), 0)
	if log.Truncate(size) == nil {
		return nil
	}
	return os.Truncate(log.Name(), size) // Windows truncates nothing through a handle that appends
}
