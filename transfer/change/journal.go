package change

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/store"
)

const (
	journalVersion   = 1
	journalName      = "journal.jsonl"
	maxRecordedError = 2 << 10
)

// A Head is the first line of a journal.
type Head struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Began   time.Time `json:"began"`
	Origin
	Alone          bool         `json:"alone,omitempty"` // it is the one step of a file tool
	ConfirmSeconds int          `json:"confirmSeconds,omitempty"`
	Undoes         string       `json:"undoes,omitempty"` // the ID of another change
	Nodes          []ListedNode `json:"nodes"`
	Steps          []ListedStep `json:"steps"` // those of all nodes, each once
}

// A ListedNode is a node of a change, and the account that its ID stood for.
type ListedNode struct {
	ID      string `json:"id"`
	Account string `json:"account"`
}

// A ListedStep is a step as it was asked for, without any file's content.
type ListedStep struct {
	Step   int    `json:"step"`
	Action string `json:"action"`
	Path   string `json:"path,omitempty"`
	Run    Run    `json:"run,omitzero"`
}

// An event is a later line of a journal.
type event struct {
	Node    string    `json:"node,omitempty"`
	State   NodeState `json:"state,omitempty"`
	Step    int       `json:"step,omitempty"` // that failed
	Errors  []string  `json:"errors,omitempty"`
	Entry   *Entry    `json:"entry,omitempty"`
	Command *Command  `json:"command,omitempty"`
	// UndoneBy is the change that has taken the node back, or "" once that is undone in turn.
	UndoneBy *string `json:"undoneBy,omitempty"`
	// Finished is on the last line, once no node is under way or will start.
	Finished time.Time `json:"finished,omitzero"`
}

// newHead also returns, for each step of each node, its index among the head's.
func newHead(c Change) (head Head, listed [][]int) {
	head = Head{Version: journalVersion, ID: c.Progress.ID(), Began: c.began.UTC(), Origin: c.Origin}
	head.Alone = c.Nodes[0].Plan.outlook.Alone
	head.ConfirmSeconds = c.ConfirmSeconds
	if c.Undoes != nil {
		head.Undoes = c.Undoes.ID
	}
	indexOf := map[ListedStep]int{}
	for _, node := range c.Nodes {
		head.Nodes = append(head.Nodes, ListedNode{ID: node.ID, Account: node.Account})
		var indexes []int
		for i, planned := range node.Plan.Steps {
			step := ListedStep{Step: i + 1, Action: planned.Step.Action(), Path: NamedPath(planned.Step)}
			step.Run, _ = planned.Step.(Run)
			if _, isListed := indexOf[step]; !isListed {
				indexOf[step] = len(head.Steps)
				head.Steps = append(head.Steps, step)
			}
			indexes = append(indexes, indexOf[step])
		}
		listed = append(listed, indexes)
	}
	return head, listed
}

// NamedPath is a step's main place as the caller named it, or "".
func NamedPath(step Step) string {
	places := step.Places()
	if len(places) == 0 {
		return ""
	}
	return places[len(places)-1].Name
}

// A journal is the directory of a change that this process is at work on.
type journal struct {
	kept store.Kept
	file *os.File // locked

	syncing sync.Mutex
	synced  int // writes that are on disk

	mu        sync.Mutex
	writes    int
	broken    error // after a failed write, another could follow a torn line
	room      int64
	allotted  map[string]bool         // by digest
	putting   map[string]func() error // by digest: waits for the one Put of it
	keptBytes int64
}

func errNoJournal(cause error) error {
	return fault.New(fault.JournalUnavailable,
		"nothing more was changed, because the gateway cannot write the change's journal or keep the old content (%w); "+
			"an operator must repair that", cause)
}

func (e *Engine) dirOf(id string) string { return filepath.Join(e.options.Dir, id) }

func (e *Engine) createJournal(head Head, room int64) (*journal, error) {
	dir := e.dirOf(head.ID)
	if err := store.MakeDir(e.options.Dir); err != nil {
		return nil, errNoJournal(err)
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, errNoJournal(err)
	}
	file, err := store.Lock(filepath.Join(dir, journalName))
	if err != nil {
		os.RemoveAll(dir)
		return nil, errNoJournal(err)
	}
	j := &journal{
		kept:     store.Kept{Dir: dir},
		file:     file,
		room:     room,
		allotted: map[string]bool{},
		putting:  map[string]func() error{},
	}
	if err := j.write(head); err != nil {
		j.discard()
		return nil, err
	}
	return j, nil
}

// add writes lines that need not be on disk yet.
func (j *journal) add(events ...event) error {
	lines := make([]any, len(events))
	for i := range events {
		lines[i] = events[i]
	}
	return j.write(lines...)
}

func (j *journal) write(lines ...any) error {
	var encoded bytes.Buffer
	for _, line := range lines {
		data, err := text.JSON(line)
		if err != nil {
			return errNoJournal(err)
		}
		encoded.Write(data)
		encoded.WriteByte('\n')
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.broken == nil && encoded.Len() > 0 {
		_, j.broken = j.file.Write(encoded.Bytes())
		j.writes++
	}
	if j.broken != nil {
		return errNoJournal(j.broken)
	}
	return nil
}

// commit returns once the lines are on disk. Nodes that wait together share one fsync.
func (j *journal) commit(events ...event) error {
	if err := j.add(events...); err != nil {
		return err
	}
	needed, _ := j.status()
	j.syncing.Lock()
	defer j.syncing.Unlock()
	written, broken := j.status()
	if broken == nil && j.synced < needed {
		broken = j.sync()
		j.synced = written
	}
	if broken == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.broken = broken
	return errNoJournal(broken)
}

func (j *journal) status() (writes int, broken error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.writes, j.broken
}

// sync makes the names of the journal and of its directory last too, the first time.
func (j *journal) sync() error {
	if j.synced > 0 {
		return j.file.Sync()
	}
	return errors.Join(j.file.Sync(), store.SyncDir(j.kept.Dir), store.SyncDir(filepath.Dir(j.kept.Dir)))
}

// makeRoom counts content against the change's limit, once.
func (j *journal) makeRoom(sum string, size int64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.allotted[sum] {
		return nil
	}
	if size > j.room {
		return fault.New(fault.TooLarge, "its %d bytes are too large to keep, since the change has room for only %d more", size, j.room)
	}
	j.room -= size
	j.allotted[sum] = true
	return nil
}

// keep returns once the contents are on disk. What many nodes have is written once.
func (j *journal) keep(contents ...[]byte) error {
	var fresh [][]byte
	put := sync.OnceValue(func() error {
		_, err := j.kept.Put(fresh...)
		fresh = nil // the journal holds on to this function
		return err
	})
	waits := []func() error{put}
	sums := make([]string, len(contents))
	for i, content := range contents {
		sums[i] = digest.Sum(content)
	}
	j.mu.Lock()
	for i, sum := range sums {
		if j.putting[sum] == nil {
			j.putting[sum] = put
			j.keptBytes += int64(len(contents[i]))
			fresh = append(fresh, contents[i])
		}
		waits = append(waits, j.putting[sum])
	}
	j.mu.Unlock()
	for _, wait := range waits {
		if err := wait(); err != nil {
			return errNoJournal(err)
		}
	}
	return nil
}

// close needs no fsync: each node's end is on disk, and without the last line the
// change only counts as interrupted.
func (j *journal) close() error {
	defer j.file.Close()
	return j.add(event{Finished: time.Now().UTC()})
}

func (j *journal) discard() {
	j.file.Close()
	os.RemoveAll(j.kept.Dir)
}
