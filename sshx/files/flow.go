package files

import "time"

// A window is how many bytes of one file may be in flight.
const (
	firstWindow = 2 << 20   // what one SSH channel carries in a round trip
	maxWindow   = 24 << 20  // bounds the memory of one transfer
	startWindow = 512 << 10 // of a large file, whose link is not known yet
	laterWindow = 64 << 10  // of a flow that joins it

	queueSlack = 10 * time.Millisecond // of data that may wait, beside half a round trip's

	// A block is what the flow delivers in blockTime. So replies keep coming on a
	// slow link, and a server that is slow to take each request gets large ones.
	blockTime  = 32 * time.Millisecond
	smallBlock = 16 << 10

	minInFlight = 4    // blocks, which keep TCP busy while it repairs a loss
	maxInFlight = 1024 // should a server's blocks be tiny
)

// A flow is the part of a file that moves on one TCP connection. Each has a
// window of its own, so a slow one takes fewer blocks.
type flow struct {
	trunk   *trunk // nil on the shared channel
	handles []handle
	turn    int

	queues []*queue // one for each handle that has had a block
	blocks int      // in flight
	bytes  int

	window    int
	delivered int64         // bytes, in all
	rate      float64       // bytes per second, while the last block was in flight
	lastTook  time.Duration // zero until a block is answered
	pauseEnds time.Time     // it takes no block until then
	lost      error         // set once its connection has ended
}

// A queue is one channel's blocks in flight, oldest first.
type queue struct {
	client *client
	blocks []block
}

// A block is a read or a write in flight.
type block struct {
	call *call
	size int

	deliveredBefore int64 // by its flow, when it was sent
}

func (f *flow) inUse() bool { return f.lost == nil && (f.trunk == nil || !f.trunk.resting.Load()) }

func (f *flow) hasRoom(now time.Time) bool {
	return f.inUse() && f.fill() < 1 && f.blocks < maxInFlight && !now.Before(f.pauseEnds)
}

// fill is the share of the window that is in flight.
func (f *flow) fill() float64 { return float64(f.bytes) / float64(min(f.window, f.capacity())) }

// capacity is what the flow's channels carry in a round trip, and enough more to keep them busy.
func (f *flow) capacity() int { return len(f.handles)*firstWindow + startWindow }

func (f *flow) blockSize(serverLimit int) int {
	size := f.window / minInFlight
	switch {
	case f.rate > 0:
		size = f.carriesIn(blockTime)
	case f.blocks == 0 && f.window < firstWindow:
		size = smallBlock // whose reply shows the round trip, though TCP starts slowly
	}
	return min(max(size/pageSize*pageSize, smallBlock), serverLimit)
}

// nextHandle keeps to one channel while that carries the window with ease. The
// end of an upload can then follow its last block without a wait.
func (f *flow) nextHandle() handle {
	if f.window > firstWindow/2 {
		f.turn++
	}
	return f.handles[f.turn%len(f.handles)]
}

func (f *flow) push(b block) {
	b.deliveredBefore = f.delivered
	f.blocks++
	f.bytes += b.size
	for _, q := range f.queues {
		if q.client == b.call.client {
			q.blocks = append(q.blocks, b)
			return
		}
	}
	f.queues = append(f.queues, &queue{client: b.call.client, blocks: []block{b}})
}

// popAnswered returns a block that is no longer in flight, if there is one.
func (f *flow) popAnswered() (b block, found bool) {
	for _, q := range f.queues {
		if len(q.blocks) == 0 || !q.blocks[0].call.answered() {
			continue
		}
		b = q.blocks[0]
		q.blocks[0] = block{} // or the slice would keep its reply alive
		q.blocks = q.blocks[1:]
		f.blocks--
		f.bytes -= b.size
		return b, true
	}
	return block{}, false
}

// pace moves the window toward what the flow delivers in a round trip and a
// half. More would only wait in a queue, ahead of commands and keepalives.
func (f *flow) pace(b block, took, roundTrip time.Duration) {
	f.delivered += int64(b.size)
	f.lastTook = took
	f.rate = float64(f.delivered-b.deliveredBefore) / max(took, time.Microsecond).Seconds()
	ahead := roundTrip*3/2 + queueSlack
	if took < roundTrip*5/4 { // nothing queues, so the link may hold much more
		ahead += roundTrip
	}
	least := min(minInFlight*f.blockSize(maxBlock), startWindow)
	target := max(f.carriesIn(ahead), least)
	switch {
	case target > f.window:
		f.window = min(target, f.window+2*b.size)
	case took > ahead: // or else the window was only not filled
		f.window = max(target, f.window-b.size/2)
	}
}

// carriesIn is what the flow delivers in d, up to what its channels can hold.
func (f *flow) carriesIn(d time.Duration) int {
	return int(min(f.rate*d.Seconds(), float64(f.capacity())))
}
