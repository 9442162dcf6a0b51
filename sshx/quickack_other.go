//go:build !linux

package sshx

func quickAck(uintptr) {}
