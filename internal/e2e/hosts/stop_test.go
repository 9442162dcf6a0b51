//go:build linux

package hosts

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// In these commands, each SLEEP is a process that must be gone afterwards.
var stops = []behaviour{
	cancelled("one program", nil, "SLEEP"),
	cancelled("a pipeline", nil, "SLEEP | SLEEP"),
	cancelled("children in the background", nil, "sh -c 'SLEEP & SLEEP & wait'"),
	cancelled("an orphan", nil, "sh -c '(SLEEP &); SLEEP'"),
	cancelled("a long script", nil, longScript+"SLEEP | SLEEP"),
	{"a timeout", timedOut},
	{"another job goes on", bystanderGoesOn},
}

// This one takes the five seconds between TERM and KILL.
var stubbornStop = cancelled("a child that ignores TERM", nil, `sh -c 'trap "" TERM; SLEEP' | cat`)

const patience = time.Minute

// A sleeper is a duration by which a behaviour knows its own sleep processes.
type sleeper string

var sleepers atomic.Int64

func (n *node) newSleeper() sleeper {
	s := sleeper(fmt.Sprintf("300.%07d%04d", os.Getpid(), sleepers.Add(1)))
	n.t.Cleanup(func() {
		for _, pid := range s.running() {
			syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return s
}

// in puts the sleeper into a command. With env, it is no shell's builtin.
func (s sleeper) in(command string) string {
	return strings.ReplaceAll(command, "SLEEP", "env sleep "+string(s))
}

// running lists the sleeper's processes. One that has ended has no command line.
func (s sleeper) running() []int {
	var pids []int
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path)
		if string(line) == "sleep\x00"+string(s)+"\x00" {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// startJob returns once every SLEEP of the command runs.
func (n *node) startJob(s sleeper, command string, more args) (jobID string) {
	n.t.Helper()
	n.call("ssh_run", args{"command": "true"}) // a node that runs nothing refuses here, and not in a job
	if more["sudo"] != nil {
		n.call("ssh_run", args{"command": "true", "sudo": true})
	}
	given := args{"command": s.in(command), "waitSeconds": 0}
	maps.Copy(given, more)
	jobID = n.call("ssh_run", given).JobID

	want := strings.Count(command, "SLEEP")
	deadline := time.Now().Add(patience)
	for len(s.running()) < want {
		r := n.call("job_status", args{"jobID": jobID, "waitSeconds": 0})
		ended := r.Status != "running" && r.Status != "queued"
		if ended || time.Now().After(deadline) {
			n.t.Fatalf("%d of %d processes started: %+v", len(s.running()), want, r)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return jobID
}

func (n *node) stopped(s sleeper, r reply) {
	n.t.Helper()
	wantEqual(n.t, "processes left", len(s.running()), 0)
	if !r.StopConfirmed {
		n.t.Errorf("got %+v, want a confirmed stop", r)
	}
}

func cancelled(name string, more args, command string) behaviour {
	return behaviour{name, func(n *node) {
		s := n.newSleeper()
		job := n.startJob(s, command, more)
		n.stopped(s, n.call("job_cancel", args{"jobID": job}))
	}}
}

func timedOut(n *node) {
	s := n.newSleeper()
	n.call("ssh_run", args{"command": "true"}) // so that the login is no part of the time
	r := n.call("ssh_run", args{"command": s.in("SLEEP | SLEEP"), "timeoutSeconds": 2})
	wantEqual(n.t, "status", r.Status, "failed")
	n.stopped(s, r)
}

func bystanderGoesOn(n *node) {
	bystander := n.newSleeper()
	victim := n.newSleeper()
	kept := n.startJob(bystander, "SLEEP | cat", nil)
	ended := n.startJob(victim, "SLEEP | cat", nil)

	n.stopped(victim, n.call("job_cancel", args{"jobID": ended}))
	wantEqual(n.t, "processes of the other job", len(bystander.running()), 1)
	wantEqual(n.t, "its status", n.call("job_status", args{"jobID": kept, "waitSeconds": 0}).Status, "running")
	n.stopped(bystander, n.call("job_cancel", args{"jobID": kept}))
}
