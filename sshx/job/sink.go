package job

import (
	"context"
	"io"
)

// A Filter rewrites a run's text after its terminal codes are dropped, and
// before any of it is kept. Its methods are never called at the same time.
type Filter interface {
	io.WriteCloser
	// Flush writes what can be shown of an unfinished line.
	Flush() error
	// Count is the number of places that it has rewritten.
	Count() int
}

// unfiltered is the Filter of an output that was given none.
type unfiltered struct{ io.Writer }

func (unfiltered) Close() error { return nil }
func (unfiltered) Flush() error { return nil }
func (unfiltered) Count() int   { return 0 }

// A Sink is the writing side of one run. Only [Spec.Start] is given it, so those
// who read the job cannot change what is kept.
type Sink struct {
	output *Output
	stop   context.CancelCauseFunc
}

// SetFilter has all text pass through the Filter that newFilter returns. It
// must come before the first Write.
func (s Sink) SetFilter(newFilter func(kept io.Writer) Filter) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	s.output.filter = newFilter(&s.output.text)
}

// WithFilterIdle calls f while nothing else uses the filter.
func (s Sink) WithFilterIdle(f func()) {
	s.output.mu.Lock()
	defer s.output.mu.Unlock()
	f()
}

func (s Sink) Write(p []byte) (int, error) {
	s.output.write(p)
	return len(p), nil
}

// Stop has this run stopped, and not the job's others. It does not wait.
func (s Sink) Stop(cause error) { s.stop(cause) }
