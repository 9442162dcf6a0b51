//go:build unix

package secret

import (
	"os/exec"
	"syscall"
)

// detach leaves a store's program no terminal to prompt on, and makes a
// timeout end its children too.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
