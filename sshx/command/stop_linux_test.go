package command

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"xops/sshx/sshtest"
)

func TestStopSparesWhatItCannotIdentify(t *testing.T) {
	sshtest.Need(t, "ps")
	// A server that leaves its commands in its own process group.
	server := exec.Command("sh", "-c", "sleep 50 & echo $!; wait")
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer server.Wait()
	defer syscall.Kill(-server.Process.Pid, syscall.SIGKILL)
	var child int
	if _, err := fmt.Fscan(output, &child); err != nil {
		t.Fatal(err)
	}
	for name, ids := range map[string][2]int{"in the server's group": {child, server.Process.Pid}, "another parent": {server.Process.Pid, child}} {
		stop := exec.Command("sh", "-c", fmt.Sprintf(stopScript, ids[0], ids[1], 1))
		if stop.Run(); stop.ProcessState.ExitCode() != 3 || !alive(fmt.Sprint(child)) {
			t.Errorf("%s: %v", name, stop.ProcessState)
		}
	}
}
