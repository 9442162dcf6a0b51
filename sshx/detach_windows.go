package sshx

import "os/exec"

func detach(*exec.Cmd) {}
