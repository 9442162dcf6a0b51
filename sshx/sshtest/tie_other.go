//go:build !linux

package sshtest

import "os/exec"

func dieWithThread(*exec.Cmd) {}
