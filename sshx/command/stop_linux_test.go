package command

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

func TestStopSparesWhatItCannotIdentify(t *testing.T) {
	sshtest.Need(t, "ps")
	// A server that leaves its commands in its own process group.
	server := exec.Command("sh", "-c", "sleep 50 & echo $!; sleep 50; exit")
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
	stop := func(id processID) int {
		argv := stopArgv(id, time.Second, markPrefix+digest.Random(markRandomBytes))
		script := exec.Command(argv[0], argv[1:]...)
		script.Run()
		return script.ProcessState.ExitCode()
	}

	if got := stop(processID{pid: server.Process.Pid, parent: child}); got != 3 {
		t.Errorf("under another parent: got the status %d, want 3", got)
	}
	if !alive(fmt.Sprint(child)) {
		t.Fatal("a process with another parent was signalled")
	}
	if got := stop(processID{pid: child, parent: server.Process.Pid}); got != stopEnded {
		t.Errorf("in the server's group: got the status %d, want %d", got, stopEnded)
	}
	if alive(fmt.Sprint(child)) {
		t.Error("the command lives on")
	}
	if !alive(fmt.Sprint(server.Process.Pid)) {
		t.Error("the server was signalled")
	}
}
