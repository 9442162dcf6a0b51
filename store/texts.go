package store

import (
	"log"
	"sync"
	"time"
)

// The default [Retention].
const (
	DefaultTextAge   = 30 * 24 * time.Hour
	DefaultTextBytes = 1 << 30
)

const (
	sweepInterval = time.Hour
	// sweepShare of the size limit may be added before the next sweep is due.
	sweepShare = 16
)

// texts are the output and the diffs that audit lines name by digest. Unlike the
// lines, they expire.
type texts struct {
	kept   Kept
	bounds Bounds // set before the first write; zero sweeps nothing

	mu       sync.Mutex
	swept    time.Time
	added    int64 // bytes since then
	sweeping bool
}

func keptBeside(logPath string) Kept { return Kept{Dir: logPath + ".kept"} }

// KeptDir is where the texts lie.
func (l Log) KeptDir() string { return keptBeside(l.Path).Dir }

// A Retention says how long, and up to what total, texts are kept.
type Retention struct {
	Age   time.Duration
	Bytes int64
}

// Retain has texts removed as they expire. Call it before the first Write.
func (a *Audit) Retain(r Retention) {
	a.texts.bounds = Bounds{MaxAge: r.Age, MaxBytes: r.Bytes}
}

// Keep stores a text beside the log, and returns the digest for the line that tells of it.
func (a *Audit) Keep(text string) (sum string, err error) {
	sums, err := a.texts.kept.Put([]byte(text))
	if err != nil {
		return "", err
	}
	a.texts.mu.Lock()
	defer a.texts.mu.Unlock()
	a.texts.added += onDisk(int64(len(text)))
	return sums[0], nil
}

// Text returns what a line's Diff or Output names. If that has expired, the error is fs.ErrNotExist.
func (l Log) Text(sum string) (string, error) {
	content, err := keptBeside(l.Path).Get(sum)
	return string(content), err
}

// sweepIfDue makes no call wait for the sweep.
func (t *texts) sweepIfDue() {
	t.mu.Lock()
	defer t.mu.Unlock()
	isDue := time.Since(t.swept) >= sweepInterval || t.added > t.bounds.MaxBytes/sweepShare
	if !isDue || t.sweeping || t.bounds.MaxAge == 0 {
		return
	}
	t.swept = time.Now()
	t.added = 0
	t.sweeping = true
	go t.sweep()
}

func (t *texts) sweep() {
	if _, err := t.kept.Sweep(t.bounds); err != nil {
		log.Printf("old output could not be removed from %s: %v", t.kept.Dir, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweeping = false
}
