// Package keyed lets one goroutine at a time work on each key.
package keyed

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// A Mutex is a lock for each key. Waiters are served in the order they came,
// and a key that nobody holds or waits for takes no memory. The zero value is
// ready to use.
type Mutex[K comparable] struct {
	mu    sync.Mutex // guards locks, and the users of each
	locks map[K]*lock
}

type lock struct {
	held  *semaphore.Weighted
	users int // the holder and the waiters
}

// Lock waits until the key is free, or returns the cause of ctx's end.
// Calling unlock a second time does nothing.
func (m *Mutex[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	l := m.join(key)
	if l.held.Acquire(ctx, 1) != nil {
		m.leave(key, l)
		return nil, context.Cause(ctx)
	}
	return sync.OnceFunc(func() {
		l.held.Release(1)
		m.leave(key, l)
	}), nil
}

func (m *Mutex[K]) join(key K) *lock {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locks == nil {
		m.locks = map[K]*lock{}
	}
	l := m.locks[key]
	if l == nil {
		l = &lock{held: semaphore.NewWeighted(1)}
		m.locks[key] = l
	}
	l.users++
	return l
}

func (m *Mutex[K]) leave(key K, l *lock) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l.users--
	if l.users == 0 {
		delete(m.locks, key)
	}
}
