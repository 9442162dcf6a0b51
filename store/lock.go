package store

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// LockWait bounds the wait for a process that is stuck while holding a lock.
const LockWait = 10 * time.Second

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// TryLock takes the exclusive lock on the file at path, which it creates and
// never removes. Closing the result, or the end of the process, releases it.
func TryLock(path string) (*os.File, error) { return lock(path, 0) }

// Lock is TryLock with a bounded wait.
func Lock(path string) (*os.File, error) { return lock(path, LockWait) }

func lock(path string, wait time.Duration) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(wait); ; time.Sleep(500 * time.Microsecond) {
		if err = lockFile(f); err == nil {
			return f, nil
		}
		if err != ErrLocked || !time.Now().Before(deadline) {
			f.Close()
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
}

// Held reports whether some process has the lock at path, and changes no file.
func Held(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return lockFile(f) == ErrLocked
}
