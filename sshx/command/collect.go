package command

import (
	"context"
	"io"
	"maps"
	"slices"
	"time"
)

// Collect has the spool removed. Call it after Done, once the end is recorded.
// It does not wait, and does nothing for a command that may still be running.
func (p *Process) Collect() {
	s := p.shielded
	if s == nil || !isClosed(p.done) || !isClosed(s.stream.exited) {
		return
	}
	s.collect.Do(func() {
		r := p.runner
		over := make(chan struct{})
		r.mu.Lock()
		r.collecting[s] = over
		r.mu.Unlock()
		close(s.collectNow)
		go func() {
			<-s.finished
			if !s.isCollected {
				s.collectAnew()
			}
			r.mu.Lock()
			delete(r.collecting, s)
			r.mu.Unlock()
			close(over)
		}()
	})
}

// AwaitCollected waits until every Collect so far has reached its node, or ctx ends.
func (r *Runner) AwaitCollected(ctx context.Context) {
	r.mu.Lock()
	pending := slices.Collect(maps.Values(r.collecting))
	r.mu.Unlock()
	for _, over := range pending {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
}

// collectOn tells the shield that still listens on the command's own channel.
func (s *shielded) collectOn(live *attempt) {
	ctx, cancel := context.WithTimeout(context.Background(), collectPatience)
	defer cancel()
	go io.WriteString(live.session, "\ncollect-"+s.handle.ID+"\n") // which can block
	s.isCollected = live.awaitExit(ctx) && live.exit.OK()
}

// collectAnew uses a session of its own. What it cannot remove is swept later.
func (s *shielded) collectAnew() {
	ctx, cancel := context.WithTimeout(s.callerContext(), s.process.runner.awayLimit)
	defer cancel()
	req := s.ownRequest(scriptArgv(collectScript(), s.handle.ID))
	for pause := firstRetryPause; ctx.Err() == nil; pause = min(2*pause, time.Minute) {
		run := s.runOwn(ctx, req, io.Discard)
		if run.shellEnded || s.isFinal(run.Err) {
			return
		}
		awaitAny(pause, ctx.Done(), nil)
	}
}
