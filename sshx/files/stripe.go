package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"
)

const (
	minBlock    = 512
	minWindow   = 512 << 10
	firstWindow = 2 << 20  // what one SSH channel carries in a round trip
	maxWindow   = 18 << 20 // bounds the memory of one transfer
	maxInFlight = 1024     // requests, should a server's blocks be tiny
	flushBlocks = 32
	queueSlack  = 20 * time.Millisecond
)

// stripes move the blocks of one file, in turn over each of its handles. It is
// the only copy loop: a small file is one with a single handle.
type stripes struct {
	handles []handle
	turn    int

	flying  []block
	bytes   int // in flight
	window  int
	fastest time.Duration
	queued  bool // a block has had to wait

	flusher  *handle // carries no data, only fsyncs
	flushing *sftpCall
}

type block struct {
	*sftpCall
	n int
}

func newStripes(handles ...handle) *stripes { return &stripes{handles: handles, window: firstWindow} }

func (s *stripes) full() bool { return s.bytes >= s.window || len(s.flying) >= maxInFlight }

func (s *stripes) next() handle {
	s.turn++
	return s.handles[s.turn%len(s.handles)]
}

func (s *stripes) push(b block) {
	s.flying = append(s.flying, b)
	s.bytes += b.n
}

func (s *stripes) pop() block {
	b := s.flying[0]
	s.flying[0], s.flying = block{}, s.flying[1:]
	s.bytes -= b.n
	return b
}

// pace widens the window, at first threefold each round trip, until blocks queue.
// More data than the link holds would only delay commands and keepalives.
// Time spent waiting for a slow reader counts too: that queue is our memory.
func (s *stripes) pace(n int, took time.Duration) {
	if s.fastest == 0 || took < s.fastest {
		s.fastest = took
	}
	switch {
	case took > s.fastest*3/2+queueSlack:
		s.window, s.queued = s.window-n/2, true
	case s.queued:
		s.window += n
	default:
		s.window += 2 * n
	}
	s.window = max(min(s.window, maxWindow, (len(s.handles)+1)*firstWindow), minWindow)
}

// fetch writes the bytes from at up to end to w, in order. It stops early at
// the end of the file, and returns the offset it reached.
func (s *stripes) fetch(ctx context.Context, w io.Writer, at, end int64) (int64, error) {
	size, _ := s.handles[0].blocks(ctx)
	for asked := at; at < end; {
		for asked < end && !s.full() {
			n := int(min(int64(size), end-asked))
			s.push(block{s.next().read(asked, n), n})
			asked += int64(n)
		}
		b := s.pop()
		data, err := b.data(ctx, b.n)
		if len(data) == 0 {
			return at, err
		}
		if _, err := w.Write(data); err != nil {
			return at, err
		}
		freeBlock(b.reply)
		s.pace(b.n, time.Since(b.sent))
		if at += int64(len(data)); len(data) < b.n {
			// The server cuts reads short, so the blocks in flight leave gaps.
			// Go on from here, and ask for less.
			asked, size = at, min(size, max(len(data), minBlock))
			s.flying, s.bytes = nil, 0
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
	_, size := s.handles[0].blocks(ctx)
	for at < end {
		for s.full() || len(s.flying) > 0 && s.flying[0].answered() {
			if err := s.stored(ctx); err != nil {
				return err
			}
		}
		data := newBlock(int(min(int64(size), end-at)))
		if _, err := io.ReadFull(r, data); err != nil {
			if err == io.EOF {
				err = io.ErrUnexpectedEOF
			}
			return fmt.Errorf("reading the source: %w", err)
		}
		if err := cmp.Or(context.Cause(ctx), s.flush(ctx)); err != nil {
			return err
		}
		h := s.next()
		s.push(block{h.send(fxpWrite, h.id, at, data), len(data)})
		at += int64(len(data))
	}
	return nil
}

// flush has the disk work while the link does, so that the last fsync is short.
func (s *stripes) flush(ctx context.Context) error {
	if s.flusher == nil || s.turn%flushBlocks != flushBlocks-1 || s.flushing != nil && !s.flushing.answered() {
		return nil
	}
	err := s.flushing.synced(ctx)
	s.flushing = s.flusher.sync()
	return err
}

func (s *stripes) stored(ctx context.Context) error {
	b := s.pop()
	err := b.ok(ctx)
	if err == nil {
		s.pace(b.n, time.Since(b.sent))
	}
	return err
}

// settle waits until the server has taken all that was stored.
func (s *stripes) settle(ctx context.Context) error {
	for len(s.flying) > 0 {
		if err := s.stored(ctx); err != nil {
			return err
		}
	}
	return nil
}

// shut closes the handles without waiting for the replies.
func (s *stripes) shut() {
	for _, h := range s.handles {
		h.shut()
	}
	if s.flusher != nil {
		s.flusher.shut()
	}
	s.handles, s.flusher = nil, nil
}

// openOn starts to open name on each channel.
func openOn(lanes []*sftpClient, name string, flags uint32) (opens []*sftpCall) {
	for _, c := range lanes {
		opens = append(opens, c.send(fxpOpen, name, flags, attrs{}))
	}
	return opens
}

// opened returns the handles of the opens that succeed.
func opened(ctx context.Context, opens []*sftpCall) (handles []handle) {
	for _, open := range opens {
		if h, err := open.handle(ctx); err == nil {
			handles = append(handles, h)
		}
	}
	return handles
}

// each sends one request on every handle.
func (s *stripes) each(request func(handle) *sftpCall) (calls []*sftpCall) {
	for _, h := range s.handles {
		calls = append(calls, request(h))
	}
	return calls
}
