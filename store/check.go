package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// With less free space than this, only a trial write can tell whether a line
	// fits: file systems round, and keep blocks back for root.
	ampleSpace = 2 * maxAuditLine
	trialBytes = 4 << 10
)

// Check reports why a line could not be written now, or nil if it could. It
// leaves no file behind and waits for no lock, so it suits a health check too.
// When all is well it costs a few system calls, and no fsync.
func (a *Audit) Check() error {
	lastErr := a.lastError()
	if errors.Is(lastErr, ErrLocked) && Held(lockPath(a.path)) {
		return lastErr
	}
	failed := lastErr != nil // only a trial write that is synced shows that the cause has gone

	lock, err := openIfExists(lockPath(a.path))
	if err != nil {
		return err
	}
	if lock != nil {
		defer lock.Close()
	}
	log, err := openIfExists(a.path)
	if err != nil {
		return err
	}
	if log == nil {
		return trialWrite(filepath.Dir(a.path), 0, failed)
	}
	defer log.Close()

	end, err := readEnd(log)
	if err != nil {
		return err
	}
	mustRotate := end.size >= a.rotateAt
	if mustRotate {
		if _, err := rotatedName(a.path, end.head); err != nil {
			return err
		}
	}
	needsNewName := lock == nil || mustRotate
	if needsNewName || failed || freeSpace(log) < ampleSpace {
		return trialWrite(filepath.Dir(a.path), end.size, failed)
	}
	return nil
}

// openIfExists opens a file as a writer of the log would. It returns nil if
// there is none.
func openIfExists(path string) (*os.File, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not an ordinary file; move it away", path)
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // it was rotated just now
	}
	return f, err
}

// CheckDir reports why a file could not be stored in dir now, or nil if it
// could. The directory need not exist yet, and nothing is left behind.
func CheckDir(dir string) error { return trialWrite(dir, 0, false) }

// trialWrite writes a block to a scratch file in dir, or in its nearest parent
// that exists. The offset lets a limit on the size of files show.
func trialWrite(dir string, offset int64, sync bool) error {
	f, err := os.CreateTemp(dir, ".xops-check-*")
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir && !exists(dir) {
		return trialWrite(parent, offset, sync)
	}
	if err != nil {
		return cannotWriteIn(dir, err)
	}
	defer os.Remove(f.Name())
	defer f.Close()

	_, err = f.WriteAt(make([]byte, trialBytes), offset)
	if err == nil && sync {
		err = f.Sync()
	}
	if err != nil {
		return cannotWriteIn(dir, err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// cannotWriteIn leaves out the scratch file's name, which would only mislead.
func cannotWriteIn(dir string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write in %s: %w", dir, err)
}
