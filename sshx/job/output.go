package job

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"xops/internal/base/text"
)

const (
	// maxOutputBytes is the most that is kept of one command on one node.
	maxOutputBytes = 5 << 20
	// sharedBytes is what all outputs together may keep beyond their own minimum.
	sharedBytes = 15 << 20
)

// hashSeed is the same for all outputs, so that equal ones have equal hashes.
var hashSeed = maphash.MakeSeed()

// An Output keeps the start and the end of what a command prints, without
// terminal codes and as its filter leaves it. Offsets count every byte of that
// text, whether it is kept or not.
type Output struct {
	mu     sync.Mutex
	screen screen // takes what is written, and passes it to filter
	filter Filter // passes it to text
	text   ring

	filtered int // the count of a filter that has been closed
}

// newOutput keeps at least minimum bytes, and more while shared has room.
func newOutput(minimum int, shared *atomic.Int64) *Output {
	o := &Output{text: ring{minimum: minimum, shared: shared}}
	o.text.hash.SetSeed(hashSeed)
	o.filter = unfiltered{Writer: &o.text}
	o.screen.emit = func(p []byte) { o.filter.Write(p) } // a ring takes every write
	return o
}

func (o *Output) write(p []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.screen.write(p)
}

// flush keeps all that can be shown so far. The lock is held.
func (o *Output) flush() {
	o.screen.flush()
	o.filter.Flush()
}

// end says that nothing more will be written.
func (o *Output) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.screen.end()
	o.filter.Close()
	o.filtered = o.filter.Count()
	o.filter = unfiltered{Writer: &o.text} // so that a finished job holds nothing of the filter's
}

// trim gives back all memory but the minimum.
func (o *Output) trim() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text.trim()
}

// A Summary describes an output so far. Equal outputs have equal summaries.
type Summary struct {
	Size          int64
	Hash          uint64
	TerminalBytes int64 // of codes and of redrawn text, which were dropped
	Filtered      int   // places that the filter has rewritten
}

// Summary describes all that has been written.
func (o *Output) Summary() Summary {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
	return Summary{
		Size:          o.text.size,
		Hash:          o.text.hash.Sum64(),
		TerminalBytes: o.screen.dropped,
		Filtered:      o.filtered + o.filter.Count(),
	}
}

// Page returns up to limit bytes from offset on, in whole characters. They
// start later than offset if that was not kept, or lies inside a character.
func (o *Output) Page(offset int64, limit int) (page string, start int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
	return o.text.page(offset, limit)
}

// Ends returns everything as head if that fits in limit bytes. Otherwise it
// returns both ends, and the number of bytes between them.
func (o *Output) Ends(limit int) (head, tail string, omitted int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
	r := &o.text
	if !r.wrapped() && r.size <= int64(limit) {
		head, _ = r.page(0, limit)
		return head, "", 0
	}
	head, _ = r.page(0, limit/2)
	tailOffset := r.size - int64(limit/2)
	if r.wrapped() {
		tailOffset = max(tailOffset, r.tailStart())
	}
	tail, start := r.page(tailOffset, limit/2)
	return head, tail, start - int64(len(head))
}

// A ring keeps all of a stream until it can grow no more. From then on the
// first quarter of data stays as it is, and the rest holds the latest bytes.
type ring struct {
	data    []byte
	size    int64 // of the whole stream
	hash    maphash.Hash
	minimum int
	shared  *atomic.Int64 // the bytes that all rings hold beyond their minimum
}

func (r *ring) wrapped() bool    { return r.size > int64(len(r.data)) }
func (r *ring) headSize() int64  { return int64(len(r.data) / 4) }
func (r *ring) tailSize() int64  { return int64(len(r.data)) - r.headSize() }
func (r *ring) tailStart() int64 { return r.size - r.tailSize() }

// at returns the data from a stream offset up to the place where the ring wraps.
func (r *ring) at(offset int64) []byte {
	if offset < r.headSize() {
		return r.data[offset:]
	}
	return r.data[r.headSize()+(offset-r.headSize())%r.tailSize():]
}

func (r *ring) Write(p []byte) (int, error) {
	r.write(p)
	return len(p), nil
}

func (r *ring) write(p []byte) {
	r.hash.Write(p)
	if !r.wrapped() {
		r.grow(len(r.data) + len(p))
		n := min(len(p), cap(r.data)-len(r.data))
		r.data = append(r.data, p[:n]...)
		r.size += int64(n)
		p = p[n:]
	}
	for len(p) > 0 {
		n := copy(r.at(r.size), p)
		r.size += int64(n)
		p = p[n:]
	}
}

// grow makes room for needed bytes, as far as the limits allow.
func (r *ring) grow(needed int) {
	if needed <= cap(r.data) {
		return
	}
	capacity := max(needed, 2*cap(r.data))
	if capacity > maxOutputBytes/4 { // more steps would only leave more garbage behind
		capacity = maxOutputBytes
	}
	more := r.borrowed(capacity) - r.borrowed(cap(r.data))
	if r.shared.Add(more) > sharedBytes && more > 0 {
		r.shared.Add(-more)
		capacity = r.minimum
	}
	if capacity > cap(r.data) {
		r.data = append(make([]byte, 0, capacity), r.data...)
	}
}

// borrowed is the part of a capacity that counts against sharedBytes.
func (r *ring) borrowed(capacity int) int64 { return int64(max(capacity-r.minimum, 0)) }

// trim is for a stream that has ended.
func (r *ring) trim() {
	borrowed := r.borrowed(cap(r.data))
	if borrowed == 0 {
		return
	}
	small := ring{data: make([]byte, min(len(r.data), r.minimum)), size: r.size}
	copy(small.data, r.data[:small.headSize()])
	for offset := small.tailStart(); offset < r.size; {
		from := r.at(offset)
		from = from[:min(int64(len(from)), r.size-offset)]
		offset += int64(copy(small.at(offset), from))
	}
	r.data = small.data
	r.shared.Add(-borrowed)
}

// page is Output.Page. It never reaches across the bytes that were not kept.
func (r *ring) page(offset int64, limit int) (page string, start int64) {
	start = min(offset, r.size)
	keptFrom, keptTo := int64(0), r.size
	if r.wrapped() && start+utf8.UTFMax <= r.headSize() {
		keptTo = r.headSize()
	} else if r.wrapped() {
		keptFrom = r.tailStart()
		start = max(start, keptFrom)
	}
	end := min(keptTo, start+int64(limit))
	data := r.read(start, end)
	if end < r.size {
		data = data[:text.WholeRunes(data)]
	}
	// A stray continuation byte of binary output lies in no character, and must be shown.
	before := r.read(max(start-utf8.UTFMax+1, keptFrom), start)
	afterGap := keptFrom > 0 && start == keptFrom
	if afterGap || text.WholeRunes(before) < len(before) {
		skipped := text.RuneRest(data)
		return string(data[skipped:]), start + int64(skipped)
	}
	return string(data), start
}

// read copies a range that is kept.
func (r *ring) read(from, to int64) []byte {
	data := make([]byte, to-from)
	for n := 0; n < len(data); {
		n += copy(data[n:], r.at(from+int64(n)))
	}
	return data
}
