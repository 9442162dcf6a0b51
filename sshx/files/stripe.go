package files

import (
	"context"
	"fmt"
	"io"
	"time"
)

// The window is how many bytes of one file may be in flight.
const (
	firstWindow = 2 << 20   // what one SSH channel carries in a round trip
	maxWindow   = 18 << 20  // bounds the memory of one transfer
	minWindow   = 512 << 10 // ordinary queueing narrows it no further
	slowWindow  = 128 << 10 // nor does a slow link

	queueSlack = 20 * time.Millisecond // a block this late has not yet queued
	slowReply  = 3 * time.Second       // a block this late shows a slow link

	minBlock    = 512
	maxInFlight = 1024 // requests, should a server's blocks be tiny
	flushBlocks = 32   // between two fsyncs of a large upload
)

// stripes move the blocks of one file, in turn over each of its handles. It is
// the only copy loop: a small file is one with a single handle.
type stripes struct {
	handles []handle
	turn    int

	inFlight      []block
	bytesInFlight int
	oneAtATime    bool // for appends to a server that may reorder writes
	tookData      bool // the server has confirmed a write

	window  int
	fastest time.Duration
	queued  bool // a block has had to wait

	flusher  *handle // carries no data, only fsyncs
	flushing *call
}

// A block is a read or a write in flight.
type block struct {
	call *call
	size int
}

func newStripes(handles ...handle) *stripes { return &stripes{handles: handles, window: firstWindow} }

func (s *stripes) full() bool {
	if s.oneAtATime {
		return len(s.inFlight) > 0
	}
	return s.bytesInFlight >= s.window || len(s.inFlight) >= maxInFlight
}

// nextSize is the size of the next block, with left bytes to go. A slow link gets
// small ones, so that replies keep coming.
func (s *stripes) nextSize(serverLimit int, left int64) int {
	if s.window < minWindow {
		serverLimit = min(serverLimit, safeBlock)
	}
	return int(min(int64(serverLimit), left))
}

func (s *stripes) nextHandle() handle {
	s.turn++
	return s.handles[s.turn%len(s.handles)]
}

func (s *stripes) push(b block) {
	s.inFlight = append(s.inFlight, b)
	s.bytesInFlight += b.size
}

func (s *stripes) pop() block {
	b := s.inFlight[0]
	s.inFlight[0] = block{} // or the slice would keep its reply alive
	s.inFlight = s.inFlight[1:]
	s.bytesInFlight -= b.size
	return b
}

// pace widens the window, at first threefold each round trip, until blocks queue.
// More data than the link holds would only delay commands and keepalives.
// Time spent waiting for a slow reader counts too: that queue is our memory.
func (s *stripes) pace(size int, took time.Duration) {
	if s.fastest == 0 || took < s.fastest {
		s.fastest = took
	}
	switch {
	case took > slowReply:
		s.queued = true
		s.window = max(s.window/2, slowWindow)
	case took > s.fastest*3/2+queueSlack:
		s.queued = true
		s.window = max(s.window-size/2, min(s.window, minWindow))
	case s.queued:
		s.window += size
	default:
		s.window += 2 * size
	}
	s.window = min(s.window, maxWindow, (len(s.handles)+1)*firstWindow)
}

// fetch writes the bytes from at up to end to w, in order. It stops early at
// the end of the file, and returns the offset it reached.
func (s *stripes) fetch(ctx context.Context, w io.Writer, at, end int64) (int64, error) {
	limit, _ := s.handles[0].client.blockSizes(ctx)
	asked := at
	for at < end {
		for asked < end && !s.full() {
			size := s.nextSize(limit, end-asked)
			s.push(block{call: s.nextHandle().read(asked, size), size: size})
			asked += int64(size)
		}
		b := s.pop()
		data, err := b.call.data(ctx, b.size)
		if len(data) == 0 {
			return at, err
		}
		if _, err := w.Write(data); err != nil {
			return at, err
		}
		freeBlock(b.call.reply)
		s.pace(b.size, time.Since(b.call.sent))
		at += int64(len(data))
		if len(data) < b.size {
			// The server cuts reads short, so the blocks in flight leave gaps.
			// Go on from here, and ask for less.
			asked = at
			limit = min(limit, max(len(data), minBlock))
			s.inFlight = nil
			s.bytesInFlight = 0
		}
		if err := context.Cause(ctx); err != nil {
			return at, err
		}
	}
	return at, nil
}

// store sends the bytes from at up to end from r. The last replies are still on
// their way when it returns: see settle.
func (s *stripes) store(ctx context.Context, r io.Reader, at, end int64) error {
	_, limit := s.handles[0].client.blockSizes(ctx)
	for at < end {
		for s.full() || len(s.inFlight) > 0 && s.inFlight[0].call.answered() {
			if err := s.settleOldest(ctx); err != nil {
				return err
			}
		}
		size := s.nextSize(limit, end-at)
		data, err := readBlock(r, size)
		if err != nil {
			return err
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
		s.push(block{call: s.nextHandle().write(at, data), size: size})
		at += int64(size)
	}
	return nil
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
func (s *stripes) flush(ctx context.Context) error {
	due := s.flusher != nil && s.turn%flushBlocks == flushBlocks-1
	busy := s.flushing != nil && !s.flushing.answered()
	if !due || busy {
		return nil
	}
	err := s.flushing.synced(ctx)
	s.flushing = s.flusher.fsync()
	return err
}

func (s *stripes) settleOldest(ctx context.Context) error {
	b := s.pop()
	if err := b.call.ok(ctx); err != nil {
		return err
	}
	s.tookData = true
	s.pace(b.size, time.Since(b.call.sent))
	return nil
}

// settle waits until the server has taken all that was stored.
func (s *stripes) settle(ctx context.Context) error {
	for len(s.inFlight) > 0 {
		if err := s.settleOldest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// close starts to close the handles. Calling it again does nothing.
func (s *stripes) close() (closes []*call) {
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

// openOn starts to open name on each channel.
func openOn(lanes []*client, name string, flags openFlags) (opens []opening) {
	for _, c := range lanes {
		opens = append(opens, c.open(name, flags, attrs{}))
	}
	return opens
}

// opened returns the handles of the opens that succeed.
func opened(ctx context.Context, opens []opening, progress func()) (handles []handle) {
	for _, open := range opens {
		if h, err := open.handle(ctx); err == nil {
			h.progress = progress
			handles = append(handles, h)
		}
	}
	return handles
}
