package secret

import "os/exec"

func detach(*exec.Cmd) {}
