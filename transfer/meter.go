package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"sync/atomic"
	"time"
)

// A Meter counts the bytes written to it, and notices when they stop coming.
type Meter struct {
	idle   time.Duration
	timer  *time.Timer
	report func(total int64)
	total  atomic.Int64
}

// NewMeter calls report after each Write, and stalled once none has come for idle.
func NewMeter(idle time.Duration, report func(total int64), stalled func()) *Meter {
	return &Meter{idle: idle, timer: time.AfterFunc(idle, stalled), report: report}
}

func (m *Meter) Write(p []byte) (int, error) {
	m.timer.Reset(m.idle)
	m.report(m.total.Add(int64(len(p))))
	return len(p), nil
}

// Total is the count so far.
func (m *Meter) Total() int64 { return m.total.Load() }

// Stop ends the watch until the next Write.
func (m *Meter) Stop() { m.timer.Stop() }

const hashBatch = 512 << 10

// A Hasher is SHA-256 that works on one batch while the next is gathered, so that
// a copy does not wait for it. The zero value is ready, and needs no closing.
type Hasher struct {
	hash         hash.Hash
	batch, spare []byte
	done         chan struct{} // closed when spare is hashed
}

func (h *Hasher) Write(p []byte) (int, error) {
	if h.batch = append(h.batch, p...); len(h.batch) >= hashBatch {
		h.wait()
		h.batch, h.spare, h.done = h.spare[:0], h.batch, make(chan struct{})
		go func() {
			h.hash.Write(h.spare)
			close(h.done)
		}()
	}
	return len(p), nil
}

func (h *Hasher) wait() {
	if h.done != nil {
		<-h.done
	} else if h.hash == nil {
		h.hash = sha256.New()
	}
}

// Sum returns the digest of all that was written, in lower-case hex.
func (h *Hasher) Sum() string {
	h.wait()
	h.hash.Write(h.batch)
	h.batch = h.batch[:0]
	return hex.EncodeToString(h.hash.Sum(nil))
}
