//go:build linux

package hosts

import (
	"maps"
	"strings"
	"syscall"
	"time"
)

var shielding = []behaviour{
	outlivesACut("a cut link", nil),
	{"a cancel during an outage", cancelledInAnOutage},
	{"a signal", endsBySignal},
	prints("no pager", "ssh_run", args{"command": "sh -c 'echo $PAGER $DEBIAN_FRONTEND'"}, "cat noninteractive\n"),
}

func (n *node) await(what string, happened func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (n *node) awaitNoSpool() {
	n.t.Helper()
	n.await("the removal of the spools", func() bool { return len(n.host.Spools()) == 0 })
}

// outlivesACut has a command print more than a pipe holds once its link is gone.
func outlivesACut(name string, more args) behaviour {
	return behaviour{name, func(n *node) {
		given := args{"nodeID": "far", "stdin": "in\n"}
		maps.Copy(given, more)
		s := n.newSleeper()
		job := n.startJob(s, "sh -c 'echo first; { SLEEP; } 2>/dev/null; seq 50000; cat; exit 3'", given)
		n.link.Cut()
		syscall.Kill(s.running()[0], syscall.SIGKILL)

		r := n.call("job_status", args{"jobID": job})
		wantEqual(n.t, "exit code", r.ExitCode, 3)
		wantEqual(n.t, "durable", r.Durable, true)
		wantEqual(n.t, "the start", strings.HasPrefix(r.Output, "first\n1\n2\n"), true)
		wantEqual(n.t, "the end", strings.HasSuffix(r.Output, "\n50000\nin\n"), true)
		n.awaitNoSpool()
	}}
}

func cancelledInAnOutage(n *node) {
	s := n.newSleeper()
	job := n.startJob(s, "touch changed; SLEEP | SLEEP", args{"nodeID": "far", "cwd": "."})
	time.AfterFunc(300*time.Millisecond, n.link.Down())
	n.call("job_cancel", args{"jobID": job})
	n.stopped(s, n.call("job_status", args{"jobID": job}))
	n.awaitNoSpool()
}

func endsBySignal(n *node) {
	r := n.call("ssh_run", args{"command": "exec sh -c 'kill -TERM $$'"})
	wantEqual(n.t, "signal", r.Signal, "TERM")
}
