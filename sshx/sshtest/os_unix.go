//go:build unix

package sshtest

import (
	"os/exec"
	"syscall"
)

// ownSession makes a command the leader of a new session and process group.
func ownSession(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
}
