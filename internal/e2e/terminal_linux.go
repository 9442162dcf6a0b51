package e2e

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"syscall"
	"unsafe"
)

// OnTerminal runs the binary on a new controlling terminal, types the keys,
// and returns what the screen showed.
func (g *Gateway) OnTerminal(keys string, args ...string) (screen string, err error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", err
	}
	defer master.Close()
	var unlocked, number uint32
	for request, arg := range map[uintptr]*uint32{syscall.TIOCSPTLCK: &unlocked, syscall.TIOCGPTN: &number} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, master.Fd(), request, uintptr(unsafe.Pointer(arg))); errno != 0 {
			return "", errno
		}
	}
	tty, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", err
	}
	cmd := g.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmp.Or(cmd.Start(), tty.Close()); err != nil {
		return "", err
	}
	_, err = io.WriteString(master, keys)
	shown, _ := io.ReadAll(master) // ends in EIO once the program has gone
	return string(shown), cmp.Or(cmd.Wait(), err)
}
