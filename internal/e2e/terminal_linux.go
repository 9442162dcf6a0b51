package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// prompt ends every question that xops asks on a terminal.
const prompt = "Type yes: "

// OnTerminal runs the binary on a new controlling terminal, types the answer if
// it asks a question, and returns what the screen showed.
func (g *Gateway) OnTerminal(answer string, args ...string) (screen string, err error) {
	return g.OnTerminalAfter("", answer, args...)
}

// OnTerminalAfter is OnTerminal on a terminal that has had keys typed on it
// before the binary starts.
func (g *Gateway) OnTerminalAfter(typedAhead, answer string, args ...string) (screen string, err error) {
	master, terminal, err := openTerminal()
	if err != nil {
		return "", err
	}
	defer master.Close()
	defer terminal.Close()
	if _, err := io.WriteString(master, typedAhead); err != nil {
		return "", err
	}
	cmd := g.Command(args...)
	cmd.Stdin = terminal
	cmd.Stdout = terminal
	cmd.Stderr = terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	terminal.Close()

	var shown []byte
	chunk := make([]byte, 4096)
	for {
		n, err := master.Read(chunk)
		shown = append(shown, chunk[:n]...)
		if err != nil { // EIO, once the program has gone
			return string(shown), cmd.Wait()
		}
		if bytes.HasSuffix(shown, []byte(prompt)) {
			io.WriteString(master, answer)
		}
	}
}

func openTerminal() (master, terminal *os.File, err error) {
	master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	terminal, err = openPeer(int(master.Fd()))
	if err != nil {
		master.Close()
		return nil, nil, err
	}
	return master, terminal, nil
}

func openPeer(master int) (*os.File, error) {
	const unlocked = 0
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, unlocked); err != nil {
		return nil, err
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return nil, err
	}
	return os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|syscall.O_NOCTTY, 0)
}
