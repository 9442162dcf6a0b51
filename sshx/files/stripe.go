package files

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	flushBytes = 8 << 20               // between two fsyncs of a large upload
	lookAgain  = 50 * time.Millisecond // for flows that lag, or whose pause has ended
)

// stripes move the blocks of one file, each on whichever flow has room. A small
// file is one with a single handle, so these are the only copy loops: store here,
// and fetch in stripe_fetch.go.
type stripes struct {
	handles  []handle // all that are open; the first opened the file
	flows    []*flow
	lastFlow *flow         // that was given a block
	wake     chan struct{} // a block was answered, or a lane has joined
	fastest  time.Duration // of all blocks: a round trip, and what the server needs

	oneAtATime bool // for appends to a server that may reorder writes
	tookData   bool // the server has confirmed a write

	// For a file that is spread over lanes.
	joins     *joins
	report    report  // not yet made
	flusher   *handle // carries no data, only fsyncs
	flushing  *call
	unflushed int
}

func newStripes(h handle) *stripes {
	return &stripes{
		handles: []handle{h},
		flows:   []*flow{{handles: []handle{h}, window: firstWindow}},
		wake:    make(chan struct{}, 1),
	}
}

// window bounds what all flows together have in flight, or in memory.
func (s *stripes) window() int {
	most := (len(s.handles) + 1) * firstWindow
	if s.joins != nil {
		return min(most, s.joins.spreading.windowEach())
	}
	return most
}

func (s *stripes) bytesInFlight() (bytes int) {
	for _, f := range s.flows {
		bytes += f.bytes
	}
	return bytes
}

// flowWithRoom returns the emptiest, or nil if the next block must wait.
func (s *stripes) flowWithRoom() (best *flow) {
	if s.oneAtATime && s.bytesInFlight() > 0 {
		return nil
	}
	now := time.Now()
	for _, f := range s.flows {
		if f.hasRoom(now) && (best == nil || f.fill() < best.fill()) {
			best = f
		}
	}
	if best == nil && s.bytesInFlight() == 0 { // nothing else would move
		return s.quickestFlow()
	}
	return best
}

// quickestFlow returns the best of those whose connection has not ended, or else the first.
func (s *stripes) quickestFlow() *flow {
	best := s.flows[0]
	for _, f := range s.flows[1:] {
		quicker := f.inUse() && f.lastTook > 0 && f.lastTook < best.lastTook
		if f.lost == nil && (quicker || best.lost != nil) {
			best = f
		}
	}
	return best
}

// send has the stripes woken by the answer to a block.
func (s *stripes) send(f *flow, size int, request func(handle) *call) *call {
	h := f.nextHandle()
	h.wake = s.wake
	s.lastFlow = f
	sent := request(h)
	f.push(block{call: sent, size: size})
	return sent
}

// collect takes in the lanes that have joined, and the blocks that have been
// answered. It stops at the first error of check.
func (s *stripes) collect(check func(*call) error) error {
	if err := s.takeJoined(); err != nil {
		return err
	}
	for _, f := range s.flows {
		for b, found := f.popAnswered(); found; b, found = f.popAnswered() {
			if err := check(b.call); err != nil {
				return err
			}
			s.account(f, b)
		}
	}
	s.reportProgress()
	return nil
}

// account learns from a block's answer.
func (s *stripes) account(f *flow, b block) {
	if b.call.err != nil {
		f.lost = b.call.err
		return
	}
	if s.fastest == 0 || b.call.took < s.fastest {
		s.fastest = b.call.took
	}
	f.pace(b, b.call.took, s.fastest)
	if f.trunk != nil {
		f.trunk.window.Store(int64(f.window))
	}
	s.report.moved += b.size
}

// await waits until there may be something to collect.
func (s *stripes) await(ctx context.Context) error {
	var again <-chan time.Time
	if len(s.flows) > 1 {
		again = time.After(lookAgain)
	}
	began := time.Now()
	select {
	case <-s.wake:
	case <-again:
	case <-ctx.Done():
		for _, q := range s.busyQueues() {
			q.client.abandoned.Store(true)
		}
		return context.Cause(ctx)
	}
	s.report.waited += time.Since(began)
	return nil
}

func (s *stripes) busyQueues() (busy []*queue) {
	for _, f := range s.flows {
		busy = append(busy, f.queues...)
	}
	return slices.DeleteFunc(busy, func(q *queue) bool { return len(q.blocks) == 0 })
}

// store sends the bytes from at up to end from r. The last replies are still on
// their way when it returns: see settle.
func (s *stripes) store(ctx context.Context, r io.Reader, at, end int64) error {
	defer func() { s.report.left = 0 }()
	_, limit := s.handles[0].client.blockSizes(ctx)
	for at < end {
		s.report.left = end - at
		f, err := s.awaitRoom(ctx)
		if err != nil {
			return err
		}
		size := int(min(int64(f.blockSize(limit)), end-at))
		data, err := readBlock(r, size)
		if err != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := s.flush(ctx, size); err != nil {
			return err
		}
		s.send(f, size, func(h handle) *call { return h.write(at, data) })
		at += int64(size)
	}
	return nil
}

// storeLast sends a small block behind the last one, whatever the windows say.
func (s *stripes) storeLast(at int64, data []byte) {
	s.send(s.lastFlow, len(data), func(h handle) *call { return h.write(at, data) })
}

func (s *stripes) awaitRoom(ctx context.Context) (*flow, error) {
	for {
		if err := s.collectWrites(ctx); err != nil {
			return nil, err
		}
		if f := s.flowWithRoom(); f != nil && s.bytesInFlight() < s.window() {
			return f, nil
		}
		if err := s.await(ctx); err != nil {
			return nil, err
		}
	}
}

// collectWrites fails at any write that did. None is sent again on another lane,
// since the first might still land, after the file has been committed.
func (s *stripes) collectWrites(ctx context.Context) error {
	return s.collect(func(write *call) error {
		err := write.ok(ctx)
		s.tookData = s.tookData || err == nil
		return err
	})
}

func readBlock(r io.Reader, size int) ([]byte, error) {
	data := newBlock(size)
	_, err := io.ReadFull(r, data)
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("reading the source: %w", err)
	}
	return data, nil
}

// flush has the disk work while the link does, so that the last fsync is short.
func (s *stripes) flush(ctx context.Context, moreBytes int) error {
	s.unflushed += moreBytes
	due := s.flusher != nil && s.unflushed >= flushBytes
	busy := s.flushing != nil && !s.flushing.answered()
	if !due || busy {
		return nil
	}
	err := s.flushing.synced(ctx)
	s.flushing = s.flusher.fsync()
	s.unflushed = 0
	return err
}

// settle waits until the server has taken all that was stored.
func (s *stripes) settle(ctx context.Context) error { return s.settleUntil(ctx, 0) }

// settleUntil waits until no more than so many channels have writes in flight.
func (s *stripes) settleUntil(ctx context.Context, channels int) error {
	for {
		if err := s.collectWrites(ctx); err != nil {
			return err
		}
		if len(s.busyQueues()) <= channels {
			return nil
		}
		if err := s.await(ctx); err != nil {
			return err
		}
	}
}

// behindAllWrites returns a handle whose next request OpenSSH takes after all
// that was stored. It keeps the order of one channel's requests, but not of several's.
func (s *stripes) behindAllWrites(ctx context.Context) (handle, error) {
	if err := s.settleUntil(ctx, 1); err != nil {
		return handle{}, err
	}
	for _, q := range s.busyQueues() {
		at := slices.IndexFunc(s.handles, func(h handle) bool { return h.client == q.client })
		return s.handles[at], nil
	}
	return s.quickestFlow().handles[0], nil
}

// close starts to close the handles. Calling it again does nothing.
func (s *stripes) close() (closes []*call) {
	s.endJoins()
	for _, h := range s.handles {
		closes = append(closes, h.close())
	}
	if s.flusher != nil {
		s.flusher.close()
	}
	s.handles = nil
	s.flusher = nil
	return closes
}

// awaitAll returns the first failure among requests that answer with a status.
func awaitAll(ctx context.Context, calls []*call) error {
	for _, c := range calls {
		if err := c.ok(ctx); err != nil {
			return err
		}
	}
	return nil
}
