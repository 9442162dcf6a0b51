package sshtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const (
	startAttempts = 5 // another process may take the port first
	startTimeout  = time.Minute
	startPoll     = 2 * time.Millisecond
)

// A daemon is a real server that stays in the foreground and logs to stderr.
type daemon struct {
	name    string
	wrapper []string // gets the command line appended, and must end by exec of that
	env     []string // besides PATH

	// argv returns the command line that makes it listen on a loopback port.
	argv func(port int) []string
	// ready says whether it listens, given all that it has logged.
	ready func(port int, log string) bool
}

// logged returns a daemon's ready for one that says when it listens.
func logged(text string) func(int, string) bool {
	return func(_ int, log string) bool { return strings.Contains(log, text) }
}

// start runs the daemon, and sets h.Port and h.Close. The log is NAME.log in h.Dir.
func (d daemon) start(h *Host) error {
	var err error
	for range startAttempts {
		err = d.startOnce(h)
		if err == nil {
			return nil
		}
	}
	return err
}

func (d daemon) startOnce(h *Host) error {
	listener, port, err := listen()
	if err != nil {
		return err
	}
	listener.Close()

	// The daemon gets an open file. Given a name, a late connection would
	// create the log again while the folder is being removed.
	logFile, err := os.Create(filepath.Join(h.Dir, d.name+".log"))
	if err != nil {
		return err
	}
	defer logFile.Close()

	argv := slices.Concat(d.wrapper, d.argv(port))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, d.env...)
	cmd.Stderr = logFile
	exited, err := startTied(cmd)
	if err != nil {
		return err
	}
	stop := func() {
		cmd.Process.Kill()
		<-exited
	}
	if err := d.await(port, logFile.Name(), exited); err != nil {
		stop()
		log, _ := os.ReadFile(logFile.Name())
		return fmt.Errorf("%w: %s", err, log)
	}
	h.Port = port
	h.Close = stop
	return nil
}

// startTied starts a process that does not outlive this one, even if a test's
// timeout skips its clean-up. The channel is closed when the process has ended.
func startTied(cmd *exec.Cmd) (<-chan struct{}, error) {
	started := make(chan error)
	exited := make(chan struct{})
	dieWithThread(cmd)
	go func() {
		defer close(exited)
		runtime.LockOSThread() // so that the thread lives as long as the process
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			cmd.Wait()
		}
	}()
	return exited, <-started
}

// await returns once the daemon listens.
func (d daemon) await(port int, logPath string, exited <-chan struct{}) error {
	timeout := time.After(startTimeout)
	for {
		log, err := os.ReadFile(logPath)
		if err != nil {
			return err
		}
		if d.ready(port, string(log)) {
			return nil
		}
		select {
		case <-exited:
			return fmt.Errorf("%s ended before it listened", d.name)
		case <-timeout:
			return fmt.Errorf("%s did not listen within %v", d.name, startTimeout)
		case <-time.After(startPoll):
		}
	}
}
