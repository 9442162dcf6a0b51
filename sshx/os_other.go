//go:build !linux

package sshx

import "syscall"

var noTerminal *syscall.SysProcAttr

func quickAck(uintptr) {}
