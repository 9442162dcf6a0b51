//go:build unix

package subprocess

import (
	"os/exec"
	"syscall"
)

// detach gives the program a session of its own. That has no terminal, and its
// process group holds the program's children.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
