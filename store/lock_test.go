package store

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestAWaiterThatGaveUpDoesNotKeepTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held, err := TryLock(path)
	check(t, err)
	ctx, cancel := context.WithTimeoutCause(t.Context(), 10*time.Millisecond, ErrLocked)
	defer cancel()
	if _, err := LockContext(ctx, path); !errors.Is(err, ErrLocked) {
		t.Fatalf("waiting for a held lock gave %v, want ErrLocked", err)
	}
	held.Close()
	held, err = LockContext(t.Context(), path)
	check(t, err)
	held.Close()
}

func TestEveryWaiterGetsTheLockAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	var holders atomic.Int32
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			held, err := LockContext(t.Context(), path)
			if err != nil {
				t.Error(err)
				return
			}
			defer held.Close()
			defer holders.Add(-1)
			if n := holders.Add(1); n != 1 {
				t.Errorf("%d holders, want 1", n)
			}
			if !Held(path) {
				t.Error("another process could take the lock")
			}
		})
	}
	wg.Wait()
}
