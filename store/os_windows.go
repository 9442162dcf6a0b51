package store

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func tryLockFile(f *os.File) error {
	err := lockOneByte(f, windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY)
	if err == windows.ERROR_LOCK_VIOLATION {
		return ErrLocked
	}
	return err
}

func waitLockFile(f *os.File) error { return lockOneByte(f, windows.LOCKFILE_EXCLUSIVE_LOCK) }

func lockOneByte(f *os.File, flags uint32) error {
	// Windows lets nobody else read what is locked, so the byte lies far past the end.
	return windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, &windows.Overlapped{OffsetHigh: 1 << 30})
}

// freeSpace is how many bytes this account may still write on the volume of f,
// or 0 if that is not known.
func freeSpace(f *os.File) uint64 {
	dir, err := windows.UTF16PtrFromString(filepath.Dir(f.Name()))
	if err != nil {
		return 0
	}
	var available uint64
	if err := windows.GetDiskFreeSpaceEx(dir, &available, nil, nil); err != nil {
		return 0
	}
	return available
}

// SyncDir does nothing: Windows cannot flush a directory, and NTFS journals names.
func SyncDir(string) error { return nil }
