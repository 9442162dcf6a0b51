package sshtest

import "os/exec"

func ownSession(*exec.Cmd) {}
