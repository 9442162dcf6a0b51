//go:build unix

package sshx

import (
	"math"
	"syscall"
)

// descriptorLimit is how many files the process may have open.
func descriptorLimit() int {
	const unlimited = math.MaxInt32 / 2
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return unlimited
	}
	return int(min(limit.Cur, unlimited))
}
