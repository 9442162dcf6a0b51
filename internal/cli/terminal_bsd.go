//go:build darwin || freebsd

package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	screenDevice   = "/dev/tty"
	keyboardDevice = "/dev/tty"
)

// discardInput is tcflush(3) with TCIFLUSH, whose value is the FREAD that the
// request takes.
func discardInput(terminal *os.File) error {
	return unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCFLUSH, unix.TCIFLUSH)
}
