package gate

import (
	"slices"
	"sync"
	"time"
)

// answerWait is how long a form lasts.
const answerWait = 2 * time.Minute

// A formMemory keeps what was seen on the nodes for the latest form, since its answer
// may come in a call of its own. To lose that costs only a second look.
type formMemory[T any] struct {
	mu          sync.Mutex
	operationID string // "" if nothing is kept
	snapshot    *Snapshot
	nodes       []string
	seen        T
	expiry      *time.Timer
}

func (m *formMemory[T]) keep(look *Look, seen T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	operationID := look.summary.OperationID
	m.operationID = operationID
	m.snapshot = look.snapshot
	m.nodes = slices.Clone(look.summary.Nodes)
	m.seen = seen
	if m.expiry != nil {
		m.expiry.Stop()
	}
	m.expiry = time.AfterFunc(answerWait, func() { m.forget(operationID) })
}

// take returns what was kept for the form that a call answers, once, or else the zero
// value. Only a ticket of the same caller and arguments gives a call an earlier
// operation's ID.
func (m *formMemory[T]) take(look *Look) (seen T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.operationID != look.summary.OperationID {
		return seen
	}
	if m.snapshot == look.snapshot && slices.Equal(m.nodes, look.summary.Nodes) {
		seen = m.seen
	}
	m.clearLocked()
	return seen
}

// forget is for an operation that needs no answer any more.
func (m *formMemory[T]) forget(operationID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.operationID == operationID {
		m.clearLocked()
	}
}

func (m *formMemory[T]) clearLocked() {
	var nothing T
	m.operationID = ""
	m.snapshot = nil
	m.nodes = nil
	m.seen = nothing
}
