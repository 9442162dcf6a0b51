package command

import (
	"context"
	"io"
	"maps"
	"slices"

	"xops/sshx"
)

// Collect has the spool removed. Call it after Done, once the end is recorded.
// It does not wait, and does nothing for a command that may still be running.
//
// The channel is closed when the spool is gone or has been left to the sweep. It
// stays open if the pool closes first: the next process may then call Discard.
func (p *Process) Collect() <-chan struct{} {
	s := p.shielded
	if s == nil || !isClosed(p.done) || !isClosed(s.stream.exited) {
		nothing := make(chan struct{})
		close(nothing)
		return nothing
	}
	s.collect.Do(s.startCollecting)
	return s.collected
}

// Discard is Collect for a command whose end an earlier process has recorded.
// ctx only names the caller.
func (r *Runner) Discard(ctx context.Context, n *sshx.Node, h Handle) <-chan struct{} {
	s := newShielded(newProcess(r, nil, sshx.CallerOf(ctx), io.Discard), n, Shield{Handle: h}, io.Discard)
	close(s.finished)
	s.isCollected = h.Attached || h.validate() != nil
	s.startCollecting()
	return s.collected
}

// AwaitCollected waits until every Collect so far has reached its node, or ctx ends.
func (r *Runner) AwaitCollected(ctx context.Context) {
	r.mu.Lock()
	pending := slices.Collect(maps.Keys(r.collecting))
	r.mu.Unlock()
	for _, s := range pending {
		select {
		case <-s.collected:
		case <-r.pool.Context().Done():
		case <-ctx.Done():
		}
	}
}

func (s *shielded) startCollecting() {
	r := s.process.runner
	r.mu.Lock()
	r.collecting[s] = true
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
		if s.isCollected || r.pool.Context().Err() == nil {
			close(s.collected)
		}
	}()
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
	for pause := firstRetryPause; ctx.Err() == nil; pause = min(2*pause, maxRetryPause) {
		run := s.runOwn(ctx, req, io.Discard)
		s.isCollected = run.OK()
		if run.isRefused() || s.isFinal(run.Err) {
			return
		}
		awaitAny(pause, ctx.Done(), nil)
	}
}
