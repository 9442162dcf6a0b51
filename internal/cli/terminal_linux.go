package cli

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	screenDevice   = "/dev/tty"
	keyboardDevice = "/dev/tty"
)

// discardInput is tcflush(3) with TCIFLUSH.
func discardInput(terminal *os.File) error {
	return unix.IoctlSetInt(int(terminal.Fd()), unix.TCFLSH, unix.TCIFLUSH)
}
