package store

import (
	"os"
	"syscall"
	"unsafe"
)

var lockFileEx = syscall.NewLazyDLL("kernel32.dll").NewProc("LockFileEx")

func lockFile(f *os.File) error {
	const exclusiveNoWait, lockViolation = 3, syscall.Errno(33)
	ok, _, err := lockFileEx.Call(f.Fd(), exclusiveNoWait, 0, 1, 0, uintptr(unsafe.Pointer(new(syscall.Overlapped))))
	switch {
	case ok != 0:
		return nil
	case err == lockViolation:
		return ErrLocked
	}
	return err
}

// SyncDir does nothing: Windows cannot flush a directory, and NTFS journals names.
func SyncDir(string) error { return nil }
