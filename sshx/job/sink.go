package job

import (
	"context"
	"encoding/json"
	"io"

	"xops/internal/base/fault"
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
	job    *Job
	index  int
	output *Output
	stop   context.CancelCauseFunc
}

// SetFilter has all text pass through the Filter that newFilter returns. It
// must come before the first Write, or replace a filter that holds nothing back.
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

// Sending must come before a change is sent, and again whenever note changes. The
// note is what a later process needs to find the command, which it can only if
// that is shielded. After an error the command must not be sent.
func (s Sink) Sending(note any, shielded bool) error {
	j := s.job
	j.recording.Lock()
	journal := j.journal
	j.recording.Unlock()
	durable := shielded && journal != nil
	j.update(s.index, func(run *Run) { run.Durable = &durable })
	if journal == nil {
		return nil
	}
	encoded, err := json.Marshal(note)
	if err == nil {
		err = journal.Append(line{Run: s.index, Sent: encoded, Durable: &durable})
	}
	if err == nil {
		err = journal.Sync()
	}
	if err != nil {
		return fault.New(fault.JobUnrecorded, "nothing ran, because the job's record cannot be written (%w); an operator must repair it", err)
	}
	return nil
}

// JobID names the job that the run belongs to.
func (s Sink) JobID() string { return s.job.ID }
