package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"xops/internal/base/text"
)

const (
	auditVersion = 1
	// DefaultRotateBytes is the size at which the log moves to a numbered file.
	DefaultRotateBytes = 64 << 20
	maxAuditLine       = 2 << 20
	maxAuditError      = 4 << 10
)

// An Entry is one line of the audit log. Write sets Version and Time.
type Entry struct {
	Version    int       `json:"v"`
	Time       time.Time `json:"ts"`
	OpID       string    `json:"op_id"`
	Tool       string    `json:"tool"`
	Endpoint   string    `json:"endpoint,omitempty"`
	Client     string    `json:"client,omitempty"`
	Node       string    `json:"node,omitempty"`
	Nodes      []string  `json:"nodes,omitempty"`
	Command    string    `json:"command,omitempty"`
	Paths      []string  `json:"paths,omitempty"`
	Sudo       bool      `json:"sudo"`
	Risk       string    `json:"risk,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Decision   string    `json:"decision,omitempty"`
	Outcome    string    `json:"outcome"`
	ApprovalID string    `json:"approval_id,omitempty"`
	ApprovedBy string    `json:"approved_by,omitempty"`
	Route      string    `json:"approval_route,omitempty"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	Signal     string    `json:"signal,omitempty"`
	DurationMS *int64    `json:"duration_ms,omitempty"`
	Error      string    `json:"error,omitempty"`
	Details    string    `json:"details,omitempty"`
	Binding    string    `json:"binding,omitempty"`
}

// Audit appends to a log that other processes may share.
type Audit struct {
	path     string
	rotateAt int64

	mu   sync.Mutex
	next *batch // gathers lines while another batch is being written

	writing sync.Mutex
	written fs.FileInfo // the log as this process left it
	head    link        // its last line then
}

// A batch is the lines that share one fsync.
type batch struct {
	bodies [][]byte
	done   chan struct{}
	err    error
}

// NewAudit touches no file before the first Write.
func NewAudit(path string, rotateAt int64) *Audit {
	return &Audit{path: path, rotateAt: rotateAt, head: origin}
}

// Write returns nil once the entries are on disk.
func (a *Audit) Write(entries ...Entry) error {
	bodies := make([][]byte, len(entries))
	for i, e := range entries {
		var err error
		if bodies[i], err = encode(e); err != nil {
			return err
		}
	}
	a.mu.Lock()
	first := a.next == nil
	if first {
		a.next = &batch{done: make(chan struct{})}
	}
	b := a.next
	b.bodies = append(b.bodies, bodies...)
	a.mu.Unlock()

	if first {
		a.writing.Lock()
		a.mu.Lock()
		a.next = nil
		a.mu.Unlock()
		b.err = a.commit(b.bodies)
		a.writing.Unlock()
		close(b.done)
	}
	<-b.done
	return b.err
}

func encode(e Entry) ([]byte, error) {
	e.Version, e.Time, e.Error = auditVersion, time.Now().UTC(), text.Clip(e.Error, maxAuditError)
	body, err := text.JSON(e)
	if len(body) > maxAuditLine-maxSeal {
		return nil, errors.New("the audit line would exceed 2 MiB")
	}
	return body, err
}

func (a *Audit) commit(bodies [][]byte) error {
	if err := MakeDir(filepath.Dir(a.path)); err != nil {
		return err
	}
	lock, err := Lock(a.path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	f, size, err := a.open()
	if err != nil {
		return err
	}
	defer f.Close()
	var out []byte
	head := a.head
	for _, body := range bodies {
		out, head = head.seal(out, body)
	}
	a.written = nil
	if _, err := f.Write(out); err != nil {
		// A full disk must not leave an intent for something that will not run.
		return errors.Join(err, os.Truncate(a.path, size))
	}
	a.head = head
	a.written, _ = f.Stat() // nil only makes the next commit read the head again
	lock.Close()            // others may append while we wait for the disk
	return f.Sync()
}

// open returns the log ready for appending, with a.head its last line.
func (a *Audit) open() (*os.File, int64, error) {
	info, err := os.Stat(a.path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, 0, err
	case err == nil && !info.Mode().IsRegular():
		return nil, 0, fmt.Errorf("%s is not an ordinary file", a.path)
	}
	var size int64
	if err == nil && a.written != nil && os.SameFile(info, a.written) &&
		info.Size() == a.written.Size() && info.ModTime().Equal(a.written.ModTime()) {
		size = info.Size()
	} else if size, err = a.findHead(); err != nil {
		return nil, 0, err
	}
	if size >= a.rotateAt {
		if err := a.rotate(); err != nil {
			return nil, 0, err
		}
		size = 0
	}
	f, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil && size == 0 {
		if err = SyncDir(filepath.Dir(a.path)); err != nil {
			f.Close()
		}
	}
	return f, size, err
}

// findHead reads the head that another process or an earlier run left, and
// returns the size of the log. If all lines are gone we keep the head we
// remember, so that the gap shows.
func (a *Audit) findHead() (int64, error) {
	path := a.path
	line, size, err := lastLine(path)
	if err == nil && size == 0 {
		var old []string
		if old, err = rotated(a.path); len(old) > 0 {
			path = old[len(old)-1]
			line, _, err = lastLine(path)
		}
	}
	if err != nil || line == nil {
		return size, err
	}
	head, _, ok := unseal(line)
	if !ok {
		return 0, fmt.Errorf("the last line of %s is damaged or in another format; check it with `xops audit verify`, then move the file away", path)
	}
	a.head = head
	return size, nil
}

// lastLine returns the last whole line of a file and where it ends. It cuts
// off a torn line after that, for which no Write ever returned nil.
func lastLine(path string) (line []byte, end int64, err error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, 0, err
	}
	for n := int64(4 << 10); n <= 2*maxAuditLine; n *= 4 {
		from := max(info.Size()-n, 0)
		tail := make([]byte, info.Size()-from)
		if _, err := f.ReadAt(tail, from); err != nil {
			return nil, 0, err
		}
		stop := bytes.LastIndexByte(tail, '\n')
		start := bytes.LastIndexByte(tail[:max(stop, 0)], '\n') + 1
		if start == 0 && from > 0 {
			continue
		}
		if stop >= 0 {
			line = tail[start:stop]
		}
		if end = from + int64(stop+1); end < info.Size() {
			if !isTorn(tail[stop+1:]) {
				return nil, 0, fmt.Errorf("%s ends in text that is no audit line; move the file away", path)
			}
			err = os.Truncate(path, end)
		}
		return line, end, err
	}
	return nil, 0, fmt.Errorf("%s ends in a line of over 2 MiB; move the file away", path)
}

// rotate gives the log a name that ends in the number of its last line.
func (a *Audit) rotate() error {
	f, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	// Another process may not have synced the lines that ours will chain to.
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%0*d", a.path, rotatedDigits, a.head.seq)
	if _, err := os.Lstat(name); err == nil {
		return fmt.Errorf("cannot rotate the audit log: %s exists; move it away", name)
	}
	return os.Rename(a.path, name)
}
