package cli

import (
	"os"

	"golang.org/x/sys/windows"
)

const (
	screenDevice   = "CONOUT$"
	keyboardDevice = "CONIN$"
)

func discardInput(console *os.File) error {
	return windows.FlushConsoleInputBuffer(windows.Handle(console.Fd()))
}
