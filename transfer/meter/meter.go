package meter

import (
	"context"
	"sync/atomic"
	"time"
)

// A Meter counts the bytes written to it, and knows when any last moved.
// Its methods may be called from any goroutine.
type Meter struct {
	report  func(total int64)
	created time.Time
	total   atomic.Int64
	active  atomic.Int64 // when bytes last moved, as a time.Duration since created
}

// New returns a Meter that calls report, unless nil, after each Write.
func New(report func(total int64)) *Meter {
	return &Meter{report: report, created: time.Now()}
}

// Write counts p, and never fails.
func (m *Meter) Write(p []byte) (int, error) {
	m.Touch()
	total := m.total.Add(int64(len(p)))
	if m.report != nil {
		m.report(total)
	}
	return len(p), nil
}

// Touch notes progress that is not yet to be counted, such as part of a block.
func (m *Meter) Touch() { m.active.Store(int64(time.Since(m.created))) }

// Total is the count so far.
func (m *Meter) Total() int64 { return m.total.Load() }

// LastActive is the time of the last Write or Touch.
func (m *Meter) LastActive() time.Time { return m.created.Add(time.Duration(m.active.Load())) }

// Watch calls stalled once there has been no Write or Touch for idle, counted
// from now. Calling stop ends the watch.
func (m *Meter) Watch(idle time.Duration, stalled func()) (stop func()) {
	m.Touch()
	watching, stop := context.WithCancel(context.Background())
	go func() {
		for watching.Err() == nil {
			left := idle - time.Since(m.LastActive())
			if left <= 0 {
				stalled()
				return
			}
			select {
			case <-time.After(left):
			case <-watching.Done():
			}
		}
	}()
	return stop
}
