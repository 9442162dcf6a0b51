package subprocess

import "os/exec"

func detach(*exec.Cmd) {}
