package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"xops/sshx/sshtest"
)

func TestAFleetLargerThanTheDescriptorLimitIsServed(t *testing.T) {
	const size = 100
	node := sshtest.InProcess(t, sshtest.Options{})
	config := "execution: {interpreter: server, launch_dialect: posix}\nnodes:\n"
	for i := range size {
		config += node.YAML(fmt.Sprint("web-", i), "tags: [web]")
	}
	r := install(t, config)
	r.Binary = filepath.Join(r.Home, "limited")
	check(t, os.WriteFile(r.Binary, fmt.Appendf(nil, "#!/bin/sh\nulimit -n 64 && exec '%s' \"$@\"\n", binary), 0o700))
	r.serve("http")

	r.call("ssh_query", Args{"tag": "web", "command": "uptime"}, nil)
	r.call("ssh_query", Args{"nodeID": "web-0", "command": "uptime"}, nil)
	if ran := len(node.Commands()); ran != size+1 {
		t.Errorf("%d commands ran, want %d; the log:\n%s", ran, size+1, r.Log())
	}
}

func TestHostsSleepingQueriesStarveNoOtherEndpoint(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this")
	}
	r := install(t, "guardrail: {enabled: false}\nmcp: {max_jobs: 1024}\nnodes:\n"+sshtest.OpenSSH(t).YAML("web", "tags: [front]")+twoEndpoints)
	r.Env = []string{"OBSERVE_TOKEN=" + observeToken}
	check(t, os.WriteFile(r.Path("operate.token"), []byte(operateToken), 0o600))
	r.serve("http")
	observe, operate := r.at("observe", observeToken), r.at("operate", operateToken)

	jobs := make([]struct{ JobID string }, 210) // more than the node has sessions
	forEachJob := func(call func(i int) error) {
		var calls errgroup.Group
		calls.SetLimit(30)
		for i := range jobs {
			calls.Go(func() error { return call(i) })
		}
		check(t, calls.Wait())
	}
	forEachJob(func(i int) error {
		return observe.Call(t.Context(), "xops_ssh_query", Args{"nodeID": "web", "command": "sleep 200", "waitSeconds": 0}, &jobs[i])
	})
	defer forEachJob(func(i int) error {
		return observe.Call(t.Context(), "xops_job_cancel", Args{"jobID": jobs[i].JobID}, nil)
	})

	const share = 160 // of the node's 200 sessions; which jobs get them is not fixed
	running := func() (count int) {
		for _, job := range jobs {
			var now struct{ Status string }
			observe.call("job_status", Args{"jobID": job.JobID, "waitSeconds": 0}, &now)
			if now.Status == "running" {
				count++
			}
		}
		return count
	}
	awaitCondition(t, "the queries to take their share", func() bool { return running() >= share })

	var ran struct{ Output string }
	operate.call("ssh_run", Args{"nodeID": "web", "command": "echo served"}, &ran)
	if strings.TrimSpace(ran.Output) != "served" {
		t.Errorf("the other endpoint got %q, want served", ran.Output)
	}
	if got := running(); got < share {
		t.Errorf("%d queries are running, want %d still", got, share)
	}
}
