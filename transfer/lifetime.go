package transfer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"xops/internal/base/fault"
)

var errStopping = fault.New(fault.TransferUnavailable, "the service is stopping; start a new transfer once it is back")

// A lifetime counts the work that a shutdown has to wait for.
type lifetime struct {
	ctx  context.Context // ends when the shutdown begins
	stop context.CancelCauseFunc

	mu   sync.Mutex // keeps work from beginning while ctx ends
	work sync.WaitGroup
}

func newLifetime() *lifetime {
	ctx, stop := context.WithCancelCause(context.Background())
	return &lifetime{ctx: ctx, stop: stop}
}

// begin counts one piece of work until done is called, unless the shutdown has begun.
func (l *lifetime) begin() (done func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := context.Cause(l.ctx); err != nil {
		return nil, err
	}
	l.work.Add(1)
	return l.work.Done, nil
}

// repeat runs job now, and then after each period until the shutdown.
func (l *lifetime) repeat(period time.Duration, job func()) {
	l.work.Go(func() {
		for l.ctx.Err() == nil {
			job()
			sleep(l.ctx, period)
		}
	})
}

// shutDown ends l.ctx, and waits until all work is done or ctx ends.
func (l *lifetime) shutDown(ctx context.Context) error {
	l.mu.Lock()
	l.stop(errStopping)
	l.mu.Unlock()

	done := make(chan struct{})
	go func() {
		l.work.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("transfers were still ending: %w", context.Cause(ctx))
	}
}

// sleep returns early if ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
