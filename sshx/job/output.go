package job

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"xops/internal/base/panics"
)

const (
	// The most that is kept of one command on one node, and on all of a fleet's.
	maxOutputBytes = 5 << 20
	maxFleetBytes  = 256 << 20
	// How much of that is in memory, and so needs no disk.
	memoryOutputBytes = 64 << 10
	memoryFleetBytes  = 4 << 20

	fileWriteBytes = 32 << 10
)

// An Output keeps the start and the end of what a command prints, without
// terminal codes and as its filter leaves it. Offsets count every byte of that
// text, whether it is kept or not.
type Output struct {
	mu     sync.Mutex
	screen screen // takes what is written, and passes it to filter
	filter Filter // passes it to text
	text   keptText

	filtered  int // the count of a filter that has been closed
	lastWrite time.Time
	answer    answer
	// inherited is set while the text is what an earlier process saved. The node
	// will send all of it again, if it can.
	inherited bool
}

// newOutput is for one run among that many. With no path, all is kept in memory.
func newOutput(runs int, path string) *Output {
	o := &Output{text: newKeptText(runs, path)}
	o.filter = unfiltered{Writer: &o.text}
	o.screen.emit = func(p []byte) { o.filter.Write(p) } // the text takes every write
	return o
}

func (o *Output) write(p []byte) {
	if len(p) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.inherited {
		o.inherited = false
		o.text = newKeptText(o.text.runs, string(o.text.path))
		o.filtered = 0
		o.screen.dropped = 0
	}
	o.lastWrite = time.Now()
	o.filtering(func() { o.screen.write(p) })
}

// withheldAfterFault ends a text whose screen or filter has panicked.
const withheldAfterFault = "\n[the rest of the output is withheld, after a fault in XOps]\n"

// filtering calls f, which uses the screen or the filter. They read whatever a node
// prints, on goroutines of the connection too, so a panic in them costs only the
// rest of this output. The lock is held.
func (o *Output) filtering(f func()) {
	defer func() {
		if value := recover(); value != nil {
			panics.Recovered("the output of a job", value)
			o.screen = screen{emit: func([]byte) {}}
			o.filter = unfiltered{Writer: io.Discard}
			o.text.Write([]byte(withheldAfterFault))
		}
	}()
	f()
}

// flush keeps all that can be shown so far. The lock is held.
func (o *Output) flush() {
	o.filtering(func() {
		o.screen.flush()
		o.filter.Flush()
	})
	o.text.writePending()
}

// end says that nothing more will be written.
func (o *Output) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.filtering(func() {
		o.screen.end()
		o.filter.Close()
	})
	o.filtered += o.filter.Count()
	o.filter = unfiltered{Writer: &o.text} // so that a finished job holds nothing of the filter's
}

// A Summary describes an output so far. Equal outputs have equal summaries.
type Summary struct {
	Size          int64  `json:"size"`
	Hash          string `json:"sha256"`
	TerminalBytes int64  `json:"terminalBytes,omitempty"` // of codes and of redrawn text, which were dropped
	Filtered      int    `json:"masked,omitempty"`        // places that the filter has rewritten
}

// Summary describes all that has been written.
func (o *Output) Summary() Summary {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.summary()
}

func (o *Output) summary() Summary {
	o.flush()
	return Summary{
		Size:          o.text.small.size,
		Hash:          o.text.sum(),
		TerminalBytes: o.screen.dropped,
		Filtered:      o.filtered + o.filter.Count(),
	}
}

// Page returns up to limit bytes from offset on, in whole characters. They
// start later than offset if that was not kept, or lies inside a character.
func (o *Output) Page(offset int64, limit int) (page string, start int64) {
	o.read(func(r *ring) (err error) {
		page, start, err = r.page(offset, limit)
		return err
	})
	return page, start
}

// Ends returns everything as head if that fits in limit bytes. Otherwise it
// returns both ends, and the number of bytes between them.
func (o *Output) Ends(limit int) (head, tail string, omitted int64) {
	o.read(func(r *ring) (err error) {
		head, tail, omitted, err = r.ends(limit)
		return err
	})
	return head, tail, omitted
}

// read uses the ring that has most, of those that work.
func (o *Output) read(from func(*ring) error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
	if o.text.large == nil || from(o.text.large) != nil {
		from(&o.text.small)
	}
}

// A keptText has the two ends of a text in memory. Once it is too long for that,
// a file has much more of it, for as long as the disk allows.
type keptText struct {
	runs int
	path inFile

	memory  *inMemory
	small   ring
	large   *ring  // nil before the small one wraps, and after an error
	pending []byte // for large

	hash     hash.Hash
	savedSum string // in the place of hash, for a text that was read from a record
}

func newKeptText(runs int, path string) keptText {
	t := keptText{runs: runs, path: inFile(path), memory: new(inMemory), hash: sha256.New()}
	t.small = ring{medium: t.memory, capacity: int64(min(memoryOutputBytes, memoryFleetBytes/runs))}
	if path == "" {
		t.small.capacity = max(t.small.capacity, int64(maxOutputBytes/runs))
	}
	return t
}

func (t *keptText) Write(p []byte) (int, error) {
	t.hash.Write(p)
	if t.path != "" && !t.small.wrapped() && t.small.size+int64(len(p)) > t.small.capacity {
		t.large = &ring{medium: t.path, capacity: int64(min(maxOutputBytes, maxFleetBytes/t.runs))}
		t.pending = slices.Clone(*t.memory)
	}
	t.small.write(p)
	if t.large != nil {
		t.pending = append(t.pending, p...)
	}
	if len(t.pending) >= fileWriteBytes {
		t.writePending()
	}
	return len(p), nil
}

func (t *keptText) writePending() {
	if t.large != nil && t.large.write(t.pending) != nil {
		t.dropFile()
	}
	t.pending = nil
}

// dropFile gives the disk its space back. Readers are told of the larger gap.
func (t *keptText) dropFile() {
	t.large = nil
	os.Remove(string(t.path))
}

func (t *keptText) sum() string {
	if t.savedSum != "" {
		return t.savedSum
	}
	return hex.EncodeToString(t.hash.Sum(nil))
}

// A savedOutput is an Output in a record.
type savedOutput struct {
	Summary
	Ring      []byte `json:"ring,omitempty"`      // the small one
	FileBytes int64  `json:"fileBytes,omitempty"` // the size of the large one, if the run has ended
}

// notSaved stands in a record for text that must not be on a disk.
const notSaved = "[this output is not masked, so only the XOps process that followed the job has it]\n"

// save returns the output for a record. Only a final one names its file, since
// nobody else may read that while it is written.
func (o *Output) save(final bool) savedOutput {
	o.mu.Lock()
	defer o.mu.Unlock()
	saved := savedOutput{Summary: o.summary()}
	t := &o.text
	if t.path == "" && saved.Size > 0 {
		return savedOutput{Summary: Summary{Size: int64(len(notSaved)), Hash: "none"}, Ring: []byte(notSaved)}
	}
	saved.Ring = slices.Clone(*t.memory)
	if final && t.large != nil && t.path.sync() == nil {
		saved.FileBytes = min(t.large.size, t.large.capacity)
	}
	return saved
}

// restore makes a new output show what was saved, until it is written to.
func (o *Output) restore(saved savedOutput) {
	if saved.Size < int64(len(saved.Ring)) || len(saved.Ring) == 0 {
		return
	}
	o.inherited = true
	o.filtered = saved.Filtered
	o.screen.dropped = saved.TerminalBytes
	t := &o.text
	t.savedSum = saved.Hash
	*t.memory = saved.Ring
	t.small = ring{medium: t.memory, capacity: int64(len(saved.Ring)), size: saved.Size}
	if saved.FileBytes > 0 {
		t.large = &ring{medium: t.path, capacity: saved.FileBytes, size: saved.Size}
	}
}
