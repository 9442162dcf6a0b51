package change

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/sshx/files"
)

// DefaultBatch is how many nodes go at a time after the first.
const DefaultBatch = 16

const idBytes = 8

// Options are what an Engine works with.
type Options struct {
	// Dir holds a directory for each change. It is made for the first.
	Dir string
	// Reverse gives, for an Entry's Kind, the step that takes it back.
	Reverse map[string]func(Entry) (Step, error)
}

// An Engine carries out the changes of one process, and reads those of all.
type Engine struct {
	options Options
	memory  *semaphore.Weighted // bytes of whole files
	history history

	mu        sync.Mutex // is held for a whole Tidy
	tidied    time.Time
	keptBytes int64 // as of then
	newBytes  int64 // that this process has kept since
}

// New creates nothing.
func New(options Options) *Engine {
	return &Engine{options: options, memory: semaphore.NewWeighted(maxEditBytes)}
}

// reserve waits for a share of the memory, so that its use does not grow with the number of calls.
func (e *Engine) reserve(ctx context.Context, bytes int64) (release func(), err error) {
	if bytes <= smallFile { // which need not queue behind large files
		return func() {}, nil
	}
	share := min(bytes, maxEditBytes)
	if e.memory.Acquire(ctx, share) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { e.memory.Release(share) }, nil
}

// Limits are the settings that bound changes.
type Limits struct {
	Retention   time.Duration
	MaxBytes    int64         // of kept content, for all changes together
	StepTimeout time.Duration // for a step that is no command
}

// room is how much one change may keep.
func (l Limits) room() int64 { return min(MaxKeptChange, l.MaxBytes) }

// A Change is what the gate has admitted.
type Change struct {
	Origin
	Nodes  []Node
	Limits Limits
	Batch  int
	// StopOnly leaves the nodes that are done as they are when another fails.
	StopOnly       bool
	ConfirmSeconds int
	Unasked        bool    // nobody has seen the previews
	Undoes         *Record // nil unless it is an undo
	Progress       *Progress
	// Ended is told how a node has ended, and again if it is rolled back later.
	// Nodes that never started are left out. Several goroutines call it.
	Ended func(NodeResult)
	// MaskError takes the secrets out of an error, for the journal.
	MaskError func(error) error

	began time.Time
}

// An Origin says who made a change, and why.
type Origin struct {
	OperationID string `json:"operationID"`
	Tool        string `json:"tool"`
	Endpoint    string `json:"endpoint"`
	Person      string `json:"person,omitempty"`
	Operator    string `json:"operator,omitempty"` // who ran it from a shell
	Reason      string `json:"reason,omitempty"`
	Sudo        bool   `json:"sudo,omitempty"`
}

// A Node is one node's plan, and the means to carry it out that a permit lends.
type Node struct {
	ID      string
	Account string // user@host:port
	Machine string // the same for all accounts of a host
	Plan    *Plan
	Files   *files.Files
	// Check is asked just before the node starts. Later only a freeze counts: it
	// keeps a step from starting, and a finished node from being rolled back.
	Check func() error
	// Run runs a command that was admitted, once, and waits for its end.
	Run func(context.Context, Launch) Ran
	// Guard is for confirmSeconds.
	Guard GuardMeans
	// OnlyReads says of a step that its command is proven to leave nothing to take back.
	OnlyReads func(step int) bool
	// Attach serves an undo, for the commands of the change that it takes back.
	Attach Attach
}

// A NodeState is how a change stands on a node.
type NodeState string

const (
	Applied        NodeState = "applied"
	RolledBack     NodeState = "rolled_back"
	RollbackFailed NodeState = "rollback_failed"
	Unknown        NodeState = "unknown"
	Skipped        NodeState = "skipped" // nothing was done there

	// These two last only while a process is at work on the change.
	Waiting NodeState = "waiting"
	Running NodeState = "running"
)

// A NodeResult is what came of a change on one node. Its texts are not masked,
// but for the output of commands.
type NodeResult struct {
	Node  string
	State NodeState
	Steps []StepResult // those that were reached

	Step    int   // the one that failed, counted from 1
	Err     error // why it did, or why the node did not start
	Failing *Ran  // if that step was a command

	RollbackErr     error
	FailingRollback *Ran  // the first undoCommand that failed
	NotUndone       []int // steps that a rollback could not take back, as the form said
	Warnings        []string
}

// A StepResult is what came of one step.
type StepResult struct {
	Outcome
	Number int // counted from 1
	Action string
	Failed bool
	Output string // of a command
}

// A Progress gives a change its ID before it starts, and tells how far it has come.
type Progress struct {
	id string

	mu     sync.Mutex
	states map[string]NodeState
}

// NewProgress is for one change.
func NewProgress() *Progress {
	return &Progress{id: digest.Random(idBytes), states: map[string]NodeState{}}
}

// ID is the change's.
func (p *Progress) ID() string { return p.id }

// Counts returns how many nodes are in each state.
func (p *Progress) Counts() map[NodeState]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := map[NodeState]int{}
	for _, state := range p.states {
		counts[state]++
	}
	return counts
}

func (p *Progress) set(node string, state NodeState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.states[node] = state
}
