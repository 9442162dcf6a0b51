package sshtest

import (
	"os/exec"
	"syscall"
)

// dieWithThread has the kernel kill a command when the thread that started it
// ends. The kernel forgets this for a process that changes its user.
func dieWithThread(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
