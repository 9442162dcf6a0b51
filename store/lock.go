package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"xops/internal/base/keyed"
)

// LockWait bounds the wait for a process that is stuck while holding a lock.
const LockWait = 10 * time.Second

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// lockQueues lines up this process's waiters for each path. Only the first of
// them waits in the kernel, so a stuck holder costs one thread.
var lockQueues keyed.Mutex[string]

// TryLock takes the exclusive lock on the file at path, which it creates and
// never removes. Closing the result, or the end of the process, releases it.
func TryLock(path string) (*os.File, error) {
	f, err := openLock(path)
	if err != nil {
		return nil, err
	}
	if err := tryLockFile(f); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Lock is TryLock with a wait of at most LockWait.
func Lock(path string) (*os.File, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), LockWait, ErrLocked)
	defer cancel()
	return LockContext(ctx, path)
}

// LockContext is TryLock with a wait that lasts until ctx ends; the error then
// wraps the cause of that. The waiters of one process are served in order.
func LockContext(ctx context.Context, path string) (*os.File, error) {
	leaveQueue, err := lockQueues.Lock(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f, err := TryLock(path)
	if !errors.Is(err, ErrLocked) {
		leaveQueue()
		return f, err
	}

	// The kernel's wait cannot be interrupted. If the caller has gone when it
	// ends, the goroutine gives the lock back.
	type outcome struct {
		file *os.File
		err  error
	}
	handOver := make(chan outcome)
	go func() {
		defer leaveQueue()
		f, err := waitLock(path)
		select {
		case handOver <- outcome{file: f, err: err}:
		case <-ctx.Done():
			if err == nil {
				f.Close()
			}
		}
	}()
	select {
	case got := <-handOver:
		return got.file, got.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%s: %w", path, context.Cause(ctx))
	}
}

func waitLock(path string) (*os.File, error) {
	f, err := openLock(path)
	if err != nil {
		return nil, err
	}
	if err := waitLockFile(f); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func openLock(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, privateFile)
}

// Held reports whether some process has the lock at path, and changes no file.
func Held(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return tryLockFile(f) == ErrLocked
}
