// Package team keeps the records of people, grants and freezes, and writes each
// change of them to the audit log. What they allow is for package gate to decide.
//
// A [Person] is a name with a token, a role, nodes and an expiry. A [Grant] spares
// approvals for a time, and a [Freeze] stops changes. Each is one file, which is
// read whenever it is needed, so a change holds at once in every process.
//
// What widens rights is logged before it is recorded. What narrows them is
// recorded first, since it must work while the log does not.
//
// The package starts no goroutine. Writers hold one file lock, and readers none.
// refusals.mu guards only the count of refused tokens.
package team

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/store"
)

const (
	recordVersion = 1
	idBytes       = 8
	// The log's words for how somebody came to say yes.
	routeOperator = "operator"
	routeForm     = "form"
	// MaxReasonBytes bounds what an operator says of a denial or a freeze.
	MaxReasonBytes = 500
)

// A Team is the directory of these records.
type Team struct {
	dir      string
	audit    *store.Audit
	people   shelf[Person]
	grants   shelf[Grant]
	freezes  shelf[Freeze]
	refusals refusals
}

// New touches no file.
func New(dir string, audit *store.Audit) *Team {
	return &Team{
		dir:     dir,
		audit:   audit,
		people:  shelf[Person]{store.Records{Dir: filepath.Join(dir, "people"), Reserve: revocationRoom}},
		grants:  shelf[Grant]{store.Records{Dir: filepath.Join(dir, "grants")}},
		freezes: shelf[Freeze]{store.Records{Dir: filepath.Join(dir, "freezes")}},
	}
}

// lock keeps every other writer, in any process, from the records.
func (t *Team) lock() (unlock func() error, err error) {
	if err := store.MakeDir(t.dir); err != nil {
		return nil, err
	}
	held, err := store.Lock(filepath.Join(t.dir, "lock"))
	if err != nil {
		return nil, err
	}
	return held.Close, nil
}

// log writes a line that belongs to no call.
func (t *Team) log(entry store.Entry) error {
	entry.OpID = digest.Random(16)
	return t.audit.Write(entry)
}

// logFirst is for what must not happen unless its line is written.
func (t *Team) logFirst(entry store.Entry) error {
	if err := t.log(entry); err != nil {
		return fault.New(fault.AuditUnavailable, "nothing was changed, because the audit log cannot be written: %w", err)
	}
	return nil
}

// logAfter is for what holds already.
func (t *Team) logAfter(entry store.Entry) error {
	if err := t.log(entry); err != nil {
		return fault.New(fault.AuditUnavailable, "that is in effect, but is missing from the audit log: %w", err)
	}
	return nil
}

// A Header starts every record.
type Header struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

func (h Header) header() Header { return h }

func newHeader() Header { return Header{Version: recordVersion, ID: digest.Random(idBytes)} }

// NodeList words a list of node patterns, of which none means every node.
func NodeList(patterns []string) string {
	if len(patterns) == 0 {
		return "all nodes"
	}
	return strings.Join(patterns, ",")
}

// A shelf is the directory of one kind of record.
type shelf[T interface{ header() Header }] struct{ store.Records }

// errTorn is for a record without a whole line, such as a crash can leave.
var errTorn = errors.New("it has no complete line")

// get lays the lines of a record over each other.
func (s shelf[T]) get(id string) (record T, err error) {
	data, err := s.Read(id)
	if err != nil {
		return record, err
	}
	if err := s.checkPrivate(); err != nil {
		return record, err
	}
	if err := decode(id, data, &record); err != nil {
		var none T
		return none, fmt.Errorf("%s.json cannot be read: %w", filepath.Join(s.Dir, id), err)
	}
	return record, nil
}

func decode[T interface{ header() Header }](id string, data []byte, record *T) error {
	lines := store.Lines(data)
	if len(lines) == 0 {
		return errTorn
	}
	for _, line := range lines {
		if err := json.Unmarshal(line, record); err != nil {
			return err
		}
	}
	if h := (*record).header(); h.Version != recordVersion || h.ID != id {
		return fmt.Errorf("version %d with ID %q is not a record that this xops wrote", h.Version, h.ID)
	}
	return nil
}

// all returns the records that can be read, beside an error that names the others.
func (s shelf[T]) all() (records []T, unreadable error) {
	ids, unreadable := s.IDs()
	for _, id := range ids {
		record, err := s.get(id)
		switch {
		case err == nil:
			records = append(records, record)
		case !errors.Is(err, fs.ErrNotExist): // else it was removed since we listed it
			unreadable = errors.Join(unreadable, err)
		}
	}
	return records, unreadable
}

// prepare makes the directory, and removes the torn records in it. The lock is held.
func (s shelf[T]) prepare() error {
	if err := store.MakeDir(s.Dir); err != nil {
		return err
	}
	if err := s.checkPrivate(); err != nil {
		return err
	}
	ids, err := s.IDs()
	for _, id := range ids {
		if _, problem := s.get(id); errors.Is(problem, errTorn) {
			err = errors.Join(err, s.Remove(id))
		}
	}
	return err
}

func (s shelf[T]) checkPrivate() error {
	return errors.Join(store.CheckPrivate(filepath.Dir(s.Dir)), store.CheckPrivate(s.Dir))
}
