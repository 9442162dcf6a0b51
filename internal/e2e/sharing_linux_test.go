package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

	var jobs []string
	for range 220 { // more than the node has sessions
		var started struct{ JobID string }
		observe.call("ssh_query", Args{"nodeID": "web", "command": "sleep 100", "waitSeconds": 0}, &started)
		jobs = append(jobs, started.JobID)
	}
	var ran struct{ Output string }
	operate.call("ssh_run", Args{"nodeID": "web", "command": "echo served"}, &ran)
	if strings.TrimSpace(ran.Output) != "served" {
		t.Errorf("the other endpoint got %q, want served", ran.Output)
	}
	for _, id := range jobs {
		observe.call("job_cancel", Args{"jobID": id}, nil)
	}
}
