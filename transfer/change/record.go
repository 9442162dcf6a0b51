package change

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/localfile"
	"xops/internal/base/order"
	"xops/store"
)

const (
	// maxJournalBytes is above what the most steps on the most nodes write.
	maxJournalBytes = 256 << 20
	// claimPatience outlasts another process's look at whether a journal is locked.
	claimPatience = time.Second
)

// A Record is what the journal of a change says. Its texts are not masked.
type Record struct {
	Head
	Results  []*NodeRecord // in the order of Nodes
	Running  bool          // a process is at work on it
	Finished time.Time     // zero while it runs, and after a crash until the next start
	Updated  time.Time     // its retention counts from here

	dir    string
	length int64 // of its whole lines
}

// A NodeRecord is how a change stands on one node.
type NodeRecord struct {
	ListedNode
	State    NodeState  `json:"state"`
	Step     int        `json:"failedStep,omitempty"`
	Errors   []string   `json:"errors,omitempty"`
	UndoneBy string     `json:"undoneBy,omitempty"`
	Entries  []*Entry   `json:"entries,omitempty"`
	Commands []*Command `json:"commands,omitempty"`

	hadEnded bool // it has had a state other than Running
}

// Stands is the node's state, which an undo has turned into RolledBack.
func (n *NodeRecord) Stands() NodeState {
	if n.UndoneBy != "" {
		return RolledBack
	}
	return n.State
}

// ErrNoChange is also what another's change looks like.
func ErrNoChange(id string) error {
	return fault.New(fault.ChangeNotFound, "there is no change %.64q, or it has expired, or it is another caller's; check the changeID", id)
}

func isID(name string) bool {
	return len(name) == 2*idBytes && strings.Trim(name, "0123456789abcdef") == ""
}

// Read returns the record of one change. It connects nowhere and writes nothing.
func (e *Engine) Read(id string) (*Record, error) {
	if !isID(id) {
		return nil, ErrNoChange(id)
	}
	path := filepath.Join(e.dirOf(id), journalName)
	running := store.Held(path) // first, so that a change which ends meanwhile has its last line
	r, err := readJournal(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoChange(id)
	}
	if err != nil {
		return nil, fault.New(fault.JournalUnavailable, "the journal of change %s cannot be read: %w", id, err)
	}
	r.Running = running && r.Finished.IsZero()
	for _, n := range r.Results {
		n.State = r.stateOf(n)
	}
	return r, nil
}

// ReadEnded is Read for a change that should have ended. It outwaits a process that
// holds the journal of an interrupted one for a moment, which looks like running.
func (e *Engine) ReadEnded(ctx context.Context, id string) (*Record, error) {
	const tries, pause = 10, 20 * time.Millisecond
	r, err := e.Read(id)
	if err != nil || !r.Running {
		return r, err
	}
	for try := 0; try < tries && sleep(ctx, pause); try++ {
		if !store.Held(filepath.Join(r.dir, journalName)) {
			break
		}
	}
	return e.Read(id)
}

// stateOf says what a node's last line means, now that it may have stayed the last.
func (r *Record) stateOf(n *NodeRecord) NodeState {
	switch {
	case r.Running || n.State != Waiting && n.State != Running:
		return n.State
	case slices.ContainsFunc(n.Entries, (*Entry).stands) || n.Commands != nil:
		return Unknown
	case slices.ContainsFunc(n.Entries, func(entry *Entry) bool { return entry.Stage == Restored }):
		return RolledBack
	}
	return Skipped // nothing is done before its line is on disk
}

func readJournal(path string) (*Record, error) {
	data, err := localfile.Read(path, maxJournalBytes)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	lines := store.Lines(data)
	if len(lines) == 0 { // its making was cut short, so nothing was done
		return nil, fs.ErrNotExist
	}
	r := &Record{dir: filepath.Dir(path), Updated: info.ModTime(), length: int64(bytes.LastIndexByte(data, '\n') + 1)}
	if err := checkVersion(lines[0]); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(lines[0], &r.Head); err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	if len(r.Steps) == 0 {
		return nil, errors.New("line 1 has no steps")
	}
	byID := map[string]*NodeRecord{}
	for _, listed := range r.Nodes {
		byID[listed.ID] = &NodeRecord{ListedNode: listed, State: Waiting}
		r.Results = append(r.Results, byID[listed.ID])
	}
	for i, line := range lines[1:] {
		if err := r.take(line, byID); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+2, err)
		}
	}
	return r, nil
}

func checkVersion(head []byte) error {
	var versioned struct{ Version int }
	if err := json.Unmarshal(head, &versioned); err != nil {
		return fmt.Errorf("line 1: %w", err)
	}
	if versioned.Version != journalVersion {
		return fmt.Errorf("it has version %d, which this release does not know; use the release that wrote it", versioned.Version)
	}
	return nil
}

var errDamaged = errors.New("it does not fit the lines before it")

func (r *Record) take(line []byte, byID map[string]*NodeRecord) error {
	var ev event
	if err := json.Unmarshal(line, &ev); err != nil {
		return err
	}
	n := byID[ev.Node]
	switch {
	case !ev.Finished.IsZero():
		r.Finished = ev.Finished
	case n == nil:
		return errDamaged
	case ev.Entry != nil:
		return n.takeEntry(ev.Entry)
	case ev.Command != nil:
		if ev.Command.Run < 0 || ev.Command.Run >= len(r.Steps) {
			return errDamaged
		}
		n.Commands = slices.DeleteFunc(n.Commands, func(old *Command) bool { return old.Step == ev.Command.Step })
		n.Commands = append(n.Commands, ev.Command)
		order.Sort(n.Commands, func(a, b *Command) int { return a.Step - b.Step })
	case ev.UndoneBy != nil:
		n.UndoneBy = *ev.UndoneBy
	default:
		n.State, n.Step, n.Errors = ev.State, ev.Step, ev.Errors
		n.hadEnded = n.hadEnded || ev.State != Running
	}
	return nil
}

func (n *NodeRecord) takeEntry(entry *Entry) error {
	needsAccess := entry.Before.Kind != Absent && entry.Before.Kind != Special && entry.Kind == ""
	switch {
	case needsAccess && entry.Before.Access == nil:
		return errDamaged
	case entry.Number == len(n.Entries)+1:
		n.Entries = append(n.Entries, entry)
	case entry.Number >= 1 && entry.Number <= len(n.Entries):
		n.Entries[entry.Number-1] = entry
	default:
		return errDamaged
	}
	return nil
}

// kept returns content that the change has kept.
func (r *Record) kept(sum string) ([]byte, error) {
	content, err := store.Kept{Dir: r.dir}.Get(sum)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.CannotUndo, "the old content has expired: it made room for newer changes, within mcp.max_change_bytes")
	}
	if err != nil {
		return nil, fault.New(fault.CannotUndo, "the old content cannot be used: %w", err)
	}
	return content, nil
}

// List returns the records of all changes, oldest first, and an error for those
// that it could not read.
func (e *Engine) List() (records []*Record, unreadable error) {
	ids, unreadable := e.ids()
	for _, id := range ids {
		r, err := e.Read(id)
		if err == nil {
			records = append(records, r)
		} else if !fault.Is(err, fault.ChangeNotFound) {
			unreadable = errors.Join(unreadable, err)
		}
	}
	order.Sort(records, func(a, b *Record) int { return a.Began.Compare(b.Began) })
	return records, unreadable
}

func (e *Engine) ids() (ids []string, err error) {
	listed, err := os.ReadDir(e.options.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range listed {
		if entry.IsDir() && isID(entry.Name()) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}

var errChangeBusy = fault.New(fault.CannotUndo, "the change is still running, or is being undone; wait for its end, or cancel its job")

// claim locks the journal of a change that has ended, if that is still as it was read.
func (e *Engine) claim(ctx context.Context, r *Record) (release func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, claimPatience)
	defer cancel()
	path := filepath.Join(r.dir, journalName)
	file, err := store.LockContext(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoChange(r.ID)
	}
	if err != nil {
		return nil, errChangeBusy
	}
	now, err := readJournal(path)
	if err != nil || !slices.EqualFunc(now.Results, r.Results, func(a, b *NodeRecord) bool { return a.UndoneBy == b.UndoneBy }) {
		file.Close()
		return nil, fault.New(fault.CannotUndo, "the change was undone meanwhile, or has expired; nothing was done")
	}
	r.length = now.length
	r.Finished = now.Finished
	return func() { file.Close() }, nil
}

// amend adds lines to a journal that has been claimed, in the place of a torn last
// one. The last line again says that the change is finished.
func (r *Record) amend(events ...event) error {
	file, err := os.OpenFile(filepath.Join(r.dir, journalName), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Truncate(r.length); err != nil {
		return err
	}
	if r.Finished.IsZero() {
		r.Finished = time.Now().UTC()
	}
	j := &journal{kept: store.Kept{Dir: r.dir}, file: file}
	if err := j.commit(append(events, event{Finished: r.Finished})...); err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil {
		r.length = info.Size()
	}
	return err
}

// NodeIDs lists the change's nodes.
func (r *Record) NodeIDs() (ids []string) {
	for _, n := range r.Nodes {
		ids = append(ids, n.ID)
	}
	return ids
}

// States returns how the change stands on each node.
func (r *Record) States() (states []NodeState) {
	for _, n := range r.Results {
		states = append(states, n.Stands())
	}
	return states
}

// CountStates words a list of states, such as "2 applied, 1 skipped".
func CountStates(states []NodeState) string {
	counts := map[NodeState]int{}
	for _, state := range states {
		counts[state]++
	}
	var words []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		words = append(words, fmt.Sprintf("%d %s", counts[state], state))
	}
	return strings.Join(words, ", ")
}
