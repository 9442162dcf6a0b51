// Package job keeps the output of commands.
package job

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"xops/internal/base/text"
)

const (
	blockBytes = 16 << 10
	fleetBytes = 4 << 20 // the most that the minimums of one fleet add up to
	minBlocks  = 4       // kept whatever the budget: a first block and two full last ones
	maxBlocks  = 320     // 5 MiB of one command
)

// A Budget is the memory that outputs share. Past Limit, each keeps only its minimum.
type Budget struct {
	Limit int64
	used  atomic.Int64
}

// Used is the number of bytes that outputs hold now.
func (b *Budget) Used() int64 { return b.used.Load() }

var outputSeed = maphash.MakeSeed()

// Output keeps the start and the end of a stream of any length. Offsets count
// every byte written, kept or not.
type Output struct {
	budget *Budget
	block  int64 // bytes in each

	mu     sync.Mutex
	blocks [][]byte // all are full but the last
	head   int      // blocks before the gap
	gap    int64    // bytes dropped after them
	size   int64
	hash   maphash.Hash
}

// NewOutput returns an empty output that draws on budget until Release. It
// is one of a command's outputs on so many nodes: the more, the less each keeps.
func NewOutput(budget *Budget, nodes int) *Output {
	o := &Output{budget: budget, block: int64(min(blockBytes, fleetBytes/minBlocks/nodes))}
	o.hash.SetSeed(outputSeed)
	return o
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.hash.Write(p)
	for rest := p; len(rest) > 0; {
		if o.size%o.block == 0 {
			var block []byte
			if n := len(o.blocks); n >= maxBlocks || n >= minBlocks && (o.gap > 0 || o.budget.Used() >= o.budget.Limit) {
				block = o.drop()[:0]
			} else if n > 0 {
				block = make([]byte, 0, o.block)
			}
			o.blocks = append(o.blocks, block)
		}
		last := &o.blocks[len(o.blocks)-1]
		n := min(len(rest), int(o.block)-len(*last))
		*last, rest = append(*last, rest[:n]...), rest[n:]
		o.size += int64(n)
		o.budget.used.Add(int64(n))
	}
	return len(p), nil
}

// drop widens the gap by one block and returns it. A quarter stays before the gap.
func (o *Output) drop() []byte {
	if o.gap == 0 {
		o.head = len(o.blocks) / 4
	} else if o.head > max(len(o.blocks)/4, 1) {
		o.head--
	}
	block := o.blocks[o.head]
	o.blocks = slices.Delete(o.blocks, o.head, o.head+1)
	o.gap += o.block
	o.budget.used.Add(-o.block)
	return block
}

// Shrink gives back all but the minimum.
func (o *Output) Shrink() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.blocks) > minBlocks {
		o.drop()
	}
}

// Release takes the output off its budget. It can still be read, but no more written.
func (o *Output) Release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.budget.used.Add(o.gap - o.size)
}

// Sum returns the length and a hash of all that was written, to tell equal outputs.
func (o *Output) Sum() (size int64, hash uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size, o.hash.Sum64()
}

// Page returns up to limit kept bytes from offset on, in whole characters, and
// where they start: later than offset if that lies in the gap or in a character.
func (o *Output) Page(offset int64, limit int) (page string, start int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.page(offset, limit)
}

// Ends returns everything as head if that fits in limit bytes, and otherwise
// both ends and the number of bytes between them.
func (o *Output) Ends(limit int) (head, tail string, omitted int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.gap == 0 && o.size <= int64(limit) {
		head, _ = o.page(0, limit)
		return head, "", 0
	}
	head, _ = o.page(0, limit/2)
	tail, start := o.page(max(o.size-int64(limit/2), int64(o.head)*o.block+o.gap), limit/2)
	return head, tail, start - int64(len(head))
}

func (o *Output) page(offset int64, limit int) (string, int64) {
	gapStart := int64(o.head) * o.block
	start, end, shift := min(offset, o.size), o.size, o.gap
	if start+utf8.UTFMax <= gapStart {
		end, shift = gapStart, 0
	} else if o.gap > 0 {
		start = max(start, gapStart+o.gap)
	}
	end = min(end, start+int64(limit))
	data := make([]byte, 0, end-start)
	for at := start - shift; at < end-shift; {
		part := o.blocks[at/o.block][at%o.block:]
		part = part[:min(int64(len(part)), end-shift-at)]
		data, at = append(data, part...), at+int64(len(part))
	}
	if end < o.size {
		data = data[:text.WholeRunes(data)]
	}
	for i := 1; i < utf8.UTFMax && start > 0 && len(data) > 0 && !utf8.RuneStart(data[0]) && o.splits(start); i++ {
		data, start = data[1:], start+1
	}
	return string(data), start
}

// splits reports whether offset may lie inside a character. A stray
// continuation byte of binary output is not inside one, and must be shown.
func (o *Output) splits(offset int64) bool {
	gapEnd := int64(o.head)*o.block + o.gap
	var before []byte
	for at := max(offset-utf8.UTFMax+1, 0); at < offset; at++ {
		kept := at
		if at >= gapEnd {
			kept -= o.gap
		} else if at >= gapEnd-o.gap {
			return true
		}
		before = append(before, o.blocks[kept/o.block][kept%o.block])
	}
	return text.WholeRunes(before) < len(before)
}
