package files

import (
	"context"
	"io"
	"time"
)

const (
	minBlock = 512
	minAhead = 2 * firstWindow

	// A read lags once it takes this many times as long as another flow's, and this much more.
	lagFactor = 3
	lagSlack  = 100 * time.Millisecond

	// A flow that lags, and has less than this share of another's rate, costs more
	// than it gives. It pauses for so many times as long as it has held the others up.
	uselessShare = 1.0 / 32
	pauseFactor  = 20
)

// A piece is a range of a file that has been asked for, and not yet passed on.
type piece struct {
	at    int64
	size  int
	reads []*call // more than one if a flow lagged
	flow  *flow   // of the last read
}

// answer returns the read that has settled the piece, or nil. One that was lost
// with its connection does not.
func (p *piece) answer() *call {
	for _, read := range p.reads {
		if read.answered() && read.err == nil {
			return read
		}
	}
	return nil
}

func (p *piece) lastRead() *call { return p.reads[len(p.reads)-1] }

// A fetching is one call of fetch.
type fetching struct {
	*stripes
	pieces []*piece // in the file's order
	at     int64    // how far the file has been passed on
	asked  int64
	end    int64
	limit  int // of one read
	ahead  int // how far asked may be beyond at; it grows only while the reader has to wait
}

// fetch writes the bytes from at up to end to w, in order. It stops early at
// the end of the file, and returns the offset it reached.
func (s *stripes) fetch(ctx context.Context, w io.Writer, at, end int64) (int64, error) {
	limit, _ := s.handles[0].client.blockSizes(ctx)
	f := &fetching{stripes: s, at: at, asked: at, end: end, limit: limit, ahead: minAhead}
	for f.at < end {
		s.report.left = end - f.at
		read, err := f.awaitNext(ctx)
		if err != nil {
			return f.at, err
		}
		data, err := read.data(ctx, f.pieces[0].size)
		if len(data) == 0 {
			return f.at, err
		}
		if _, err := w.Write(data); err != nil {
			return f.at, err
		}
		freeBlock(read.reply)
		f.advance(len(data))
		if err := context.Cause(ctx); err != nil {
			return f.at, err
		}
	}
	return f.at, nil
}

// awaitNext keeps the flows busy until the first piece has come.
func (f *fetching) awaitNext(ctx context.Context) (*call, error) {
	for {
		// A read's error counts only when its piece is due.
		if err := f.collect(func(*call) error { return nil }); err != nil {
			return nil, err
		}
		f.askAhead()
		if len(f.pieces) > 0 {
			next := f.pieces[0]
			if read := next.answer(); read != nil {
				return read, nil
			}
			if next.flow.lost != nil && f.quickestFlow().lost != nil {
				return nil, next.flow.lost
			}
			f.ahead = min(f.ahead+4*next.size, f.window())
			f.askAhead()
			f.askAgain()
		}
		if err := f.await(ctx); err != nil {
			return nil, err
		}
	}
}

// askAhead counts the pieces that wait for a slow reader too: they are our memory.
func (f *fetching) askAhead() {
	for f.asked < f.end && f.asked-f.at < int64(min(f.ahead, f.window())) && len(f.pieces) < 2*maxInFlight {
		with := f.flowWithRoom()
		if with == nil {
			return
		}
		p := &piece{at: f.asked, size: int(min(int64(with.blockSize(f.limit)), f.end-f.asked))}
		f.ask(with, p)
		f.pieces = append(f.pieces, p)
		f.asked += int64(p.size)
	}
}

func (f *fetching) ask(with *flow, p *piece) {
	p.flow = with
	p.reads = append(p.reads, f.send(with, p.size, func(h handle) *call { return h.read(p.at, p.size) }))
}

// askAgain gives the pieces of flows that lag or are lost to those that have
// nothing else to do, so that one connection cannot hold up the others.
func (f *fetching) askAgain() {
	if len(f.flows) == 1 {
		return
	}
	now := time.Now()
	for _, p := range f.pieces {
		with := f.standIn(p.flow, now)
		if with == nil || p.answer() != nil {
			continue
		}
		waited := now.Sub(p.lastRead().sent)
		if p.flow.lost == nil && waited < lagFactor*with.lastTook+lagSlack {
			continue
		}
		if p.flow.rate < with.rate*uselessShare {
			p.flow.pauseEnds = now.Add(pauseFactor * waited)
		}
		f.ask(with, p)
	}
}

// standIn returns the quickest other flow that has room, or nil.
func (f *fetching) standIn(slow *flow, now time.Time) (best *flow) {
	for _, other := range f.flows {
		idle := other.lost == nil && other.blocks == 0 && slow.lost != nil
		if other == slow || !other.hasRoom(now) && !idle {
			continue
		}
		if best == nil || other.lastTook < best.lastTook {
			best = other
		}
	}
	return best
}

// advance notes that n bytes of the first piece were passed on.
func (f *fetching) advance(n int) {
	size := f.pieces[0].size
	f.pieces[0] = nil // or the slice would keep its reply alive
	f.pieces = f.pieces[1:]
	f.at += int64(n)
	f.ahead = max(f.ahead-n/16, minAhead)
	if n < size {
		// The server cuts reads short, so the other pieces leave gaps.
		// Go on from here, and ask for less.
		f.pieces = nil
		f.asked = f.at
		f.limit = min(f.limit, max(n, minBlock))
	}
}
