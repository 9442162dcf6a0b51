package sshtest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	chunkBytes  = 256 << 10
	chunksAhead = 1024
)

// A Link is a Host reached over a long, narrow or failing line.
type Link struct {
	*Host
	Dials atomic.Int64 // connections accepted

	delay time.Duration
	rate  int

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
func StartLink(h *Host, roundTrip time.Duration, bytesPerSecond int) (l *Link, err error) {
	l = &Link{Host: new(*h), delay: roundTrip / 2, rate: bytesPerSecond, lines: map[*line]bool{}}
	l.Port, l.Close, err = accept(func(ctx context.Context, near net.Conn) {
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
		time.Sleep(roundTrip) // TCP's own handshake
		far, err := net.Dial("tcp", h.Addr())
		if err != nil {
			return
		}
		defer far.Close()
		go l.carry(ctx, this, 0, far, near)
		go l.carry(ctx, this, 1, near, far)
		<-ctx.Done()
	})
	return l, err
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

// Freeze makes the connections that exist lose all data, without closing. New ones work.
func (l *Link) Freeze() { l.each(func(one *line) { one.frozen.Store(true) }) }

type chunk struct {
	data []byte
	due  time.Time
}

var buffers = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

func (l *Link) carry(ctx context.Context, this *line, direction int, to, from net.Conn) {
	defer this.cut()
	queue := make(chan chunk, chunksAhead)
	go func() {
		defer close(queue)
		size := chunkBytes
		if l.rate > 0 {
			size = min(size, max(l.rate/100, 512))
		}
		for {
			buf := buffers.Get().(*[chunkBytes]byte)
			n, err := from.Read(buf[:size])
			if err != nil {
				return
			}
			data := buf[:n]
			if n < chunkBytes/16 { // so that small packets do not each hold a buffer
				data = append([]byte(nil), data...)
				buffers.Put(buf)
			}
			sent := l.reserve(direction, n)
			select {
			case queue <- chunk{data, sent.Add(l.delay)}:
				time.Sleep(time.Until(sent) - 10*time.Millisecond) // the sender feels the rate
			case <-ctx.Done():
				return
			}
		}
	}()
	for c := range queue {
		if time.Sleep(time.Until(c.due)); this.frozen.Load() {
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
