package sshtest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	chunkBytes      = 256 << 10
	minChunkBytes   = 512
	chunksAhead     = 1024
	chunksPerSecond = 100 // on a link with a rate
)

// The directions of a link.
const (
	toHost = iota
	fromHost
)

// A Link is a Host reached over a long, narrow or failing line.
type Link struct {
	*Host
	Dials atomic.Int64 // connections accepted

	delay  time.Duration
	rate   int
	isDown atomic.Bool

	onChunk atomic.Pointer[func()]

	mu     sync.Mutex
	lines  map[*line]bool
	freeAt [2]time.Time // when each direction has sent all it was given
}

// A line is one connection over the link.
type line struct {
	cut    context.CancelFunc
	frozen atomic.Bool
}

// Via starts a Link for the length of a test. A rate of 0 is unlimited.
func Via(t testing.TB, h *Host, roundTrip time.Duration, bytesPerSecond int) *Link {
	t.Helper()
	l, err := StartLink(h, roundTrip, bytesPerSecond)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

// StartLink is Via without a test. All connections share the rate.
func StartLink(h *Host, roundTrip time.Duration, bytesPerSecond int) (*Link, error) {
	l := &Link{Host: new(*h), delay: roundTrip / 2, rate: bytesPerSecond, lines: map[*line]bool{}}
	port, stop, err := accept(func(ctx context.Context, near net.Conn) { l.serve(ctx, near, h) })
	if err != nil {
		return nil, err
	}
	l.Port = port
	l.Close = stop
	return l, nil
}

// serve joins one connection to the host, until either side or Cut ends it.
func (l *Link) serve(ctx context.Context, near net.Conn, h *Host) {
	l.Dials.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	this := &line{cut: cancel}
	l.mu.Lock()
	l.lines[this] = true
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		delete(l.lines, this)
		l.mu.Unlock()
	}()

	if l.isDown.Load() {
		return
	}
	time.Sleep(2 * l.delay) // TCP's own handshake
	far, err := net.Dial("tcp", h.Addr())
	if err != nil {
		return
	}
	defer far.Close()
	go l.carry(ctx, this, toHost, far, near)
	go l.carry(ctx, this, fromHost, near, far)
	<-ctx.Done()
}

func (l *Link) each(f func(*line)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for one := range l.lines {
		f(one)
	}
}

// Cut closes the connections that exist, and lets no more data through them. New ones work.
func (l *Link) Cut() {
	l.each(func(one *line) {
		one.frozen.Store(true) // the sockets close a moment later
		one.cut()
	})
}

// Down is Cut, and closes every new connection too until restore is called.
func (l *Link) Down() (restore func()) {
	l.isDown.Store(true)
	l.Cut()
	return func() { l.isDown.Store(false) }
}

// AtChunk calls f once, when so many pieces of data have passed either way and
// the next is about to. The result calls that off, and reports whether it was in time.
func (l *Link) AtChunk(passed int64, f func()) (callOff func() bool) {
	var seen atomic.Int64
	var once sync.Once
	l.onChunk.Store(new(func() {
		if seen.Add(1) == passed+1 {
			once.Do(f)
		}
	}))
	return func() (inTime bool) {
		once.Do(func() { inTime = true })
		return inTime
	}
}

// Silence is Down, except that the connections that exist lose their data and
// do not close, as when a cable is pulled.
func (l *Link) Silence() (restore func()) {
	l.isDown.Store(true)
	l.Freeze()
	return func() { l.isDown.Store(false) }
}

// Freeze makes the connections that exist lose all data, without closing. New ones work.
func (l *Link) Freeze() { l.each(func(one *line) { one.frozen.Store(true) }) }

type chunk struct {
	data []byte
	due  time.Time
}

var buffers = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// carry delivers one direction's data, each chunk when it is due.
func (l *Link) carry(ctx context.Context, this *line, direction int, to, from net.Conn) {
	defer this.cut()
	queue := make(chan chunk, chunksAhead)
	go l.readChunks(ctx, direction, from, queue)
	for c := range queue {
		time.Sleep(time.Until(c.due))
		if f := l.onChunk.Load(); f != nil && !this.frozen.Load() {
			(*f)()
		}
		if this.frozen.Load() {
			continue
		}
		if _, err := to.Write(c.data); err != nil {
			return
		}
		if cap(c.data) == chunkBytes {
			buffers.Put((*[chunkBytes]byte)(c.data[:chunkBytes]))
		}
	}
}

func (l *Link) readChunks(ctx context.Context, direction int, from net.Conn, queue chan<- chunk) {
	defer close(queue)
	size := chunkBytes
	if l.rate > 0 {
		size = min(size, max(l.rate/chunksPerSecond, minChunkBytes))
	}
	for {
		buffer := buffers.Get().(*[chunkBytes]byte)
		n, err := from.Read(buffer[:size])
		if err != nil {
			return
		}
		data := buffer[:n]
		if n < chunkBytes/16 { // so that small packets do not each hold a buffer
			data = bytes.Clone(data)
			buffers.Put(buffer)
		}
		sent := l.reserve(direction, n)
		select {
		case queue <- chunk{data: data, due: sent.Add(l.delay)}:
			time.Sleep(time.Until(sent) - time.Second/chunksPerSecond) // the sender feels the rate
		case <-ctx.Done():
			return
		}
	}
}

// reserve returns when n more bytes will have left.
func (l *Link) reserve(direction, n int) time.Time {
	now := time.Now()
	if l.rate == 0 {
		return now
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.freeAt[direction].After(now) {
		now = l.freeAt[direction]
	}
	l.freeAt[direction] = now.Add(time.Duration(n) * time.Second / time.Duration(l.rate))
	return l.freeAt[direction]
}
