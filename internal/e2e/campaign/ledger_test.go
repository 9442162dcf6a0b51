//go:build linux

package campaign

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// A claim is what a client was told of an operation. Of several, the highest counts.
type claim int

const (
	refused   claim = iota // nothing happened
	unknown                // or there was no answer
	failed                 // the command ran, and exited non-zero
	succeeded              // it happened
)

// An op is one piece of a client's work. Its tag is in its command or path,
// which is how the nodes and the audit log are matched with it.
type op struct {
	id     int
	kind   string
	nodes  []string
	change bool // needs approval

	exit     int           // of a command
	lasts    time.Duration // a command
	padding  int           // bytes that a command prints after its tag
	path     string        // of a file
	task     string        // of an HTTP upload
	old, new string        // digests of the file's two versions; "" for none

	mu       sync.Mutex
	approved bool
	told     map[string]claim // by node
	actions  []action
	ended    map[string]int // exit status, by node
	lies     []string       // answers that were untrue as they arrived
	seen     []string       // digests of the file: after the last answer, and at the end

	beingSearched atomic.Bool // a small download that has not been prepared yet
}

// An action is something that a node was asked to do for an op.
type action struct {
	node     string
	effect   bool  // the change itself, not a step towards it
	approved bool  // by then
	logged   int64 // lines in the audit log by then
}

func (o *op) tag() string { return fmt.Sprintf("op%07d", o.id) }

func (o *op) with(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	f()
}

func (o *op) approve() { o.with(func() { o.approved = true }) }

func (o *op) tell(c claim, nodes ...string) {
	o.with(func() {
		for _, n := range nodes {
			o.told[n] = max(o.told[n], c)
		}
	})
}

func (o *op) lie(format string, args ...any) {
	o.with(func() { o.lies = append(o.lies, fmt.Sprintf(format, args...)) })
}

// output is all that the op's command prints.
func (o *op) output() string { return o.tag() + string(bytes.Repeat([]byte{'.'}, o.padding)) + "\n" }

// content is a version of a file, with no two blocks alike.
func (o *op) content(version string, size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%32s", o.tag()+version))).Read(data)
	for i, b := range data {
		data[i] = "0123456789qxz. \n"[b%16] // these spell nothing that would be masked
	}
	return data
}

// A ledger holds every op.
type ledger struct {
	auditLog string

	mu  sync.Mutex
	ops []*op
}

func (l *ledger) add(o *op) *op {
	l.mu.Lock()
	defer l.mu.Unlock()
	o.id, o.told, o.ended = len(l.ops), map[string]claim{}, map[string]int{}
	l.ops = append(l.ops, o)
	return o
}

var tagPattern = regexp.MustCompile(`/op(\d{7})`)

// find returns the op whose tag is in a command or path, or nil.
func (l *ledger) find(s string) *op {
	m := tagPattern.FindStringSubmatch(s)
	if m == nil {
		return nil
	}
	id, _ := strconv.Atoi(m[1])
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ops[id]
}

func (l *ledger) record(o *op, node string, effect bool) {
	o.with(func() { o.actions = append(o.actions, action{node, effect, o.approved, l.logged()}) })
}

// logged returns the number of the audit log's last line.
func (l *ledger) logged() (seq int64) {
	if f, err := os.Open(l.auditLog); err == nil {
		defer f.Close()
		size, _ := f.Seek(0, 2)
		tail := make([]byte, 8<<10)
		n, _ := f.ReadAt(tail, max(size-int64(len(tail)), 0))
		tail = tail[:bytes.LastIndexByte(tail[:n], '\n')+1]
		if at := bytes.LastIndex(tail, []byte(`,"seq":`)); at >= 0 {
			fmt.Sscanf(string(tail[at:]), `,"seq":%d`, &seq)
			return seq
		}
	}
	// The log has just moved to a file that is named after its last line.
	for _, name := range rotatedLogs(l.auditLog) {
		seq, _ = strconv.ParseInt(name[len(l.auditLog)+1:], 10, 64)
	}
	return seq
}
