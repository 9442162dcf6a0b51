package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

// peakMemory is the most that the server has had resident, in bytes.
func (r *rig) peakMemory() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Process.Pid))
	check(r.t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	check(r.t, err)
	return kib << 10
}

// callUntilAdmitted repeats a call for as long as it is refused for lack of room.
func callUntilAdmitted(ctx context.Context, client *Client, tool string, args Args, pause time.Duration) error {
	for {
		err := client.Call(ctx, "xops_"+tool, args, nil)
		if err == nil || !strings.Contains(err.Error(), "request_limit") {
			return err
		}
		time.Sleep(pause)
	}
}

func TestHostsManyLargeWritesStayUnder256MiB(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" || os.Getenv("XOPS_RACE") != "" {
		t.Skip("takes a minute; set XOPS_HOSTS=1, without the race detector")
	}
	content := strings.Repeat("a line of some length\n", 9_000_000/22)
	onBothTransports(t, func(t *testing.T, transport string) {
		host := sshtest.OpenSSH(t)
		r := start(t, transport, "nodes:\n"+host.YAML("web"))
		var written atomic.Int32
		var callers sync.WaitGroup
		for i := range 40 {
			approve := i%5 != 0
			client := r.Answering(func(string) bool { return approve })
			path := filepath.Join(host.Home, fmt.Sprint("file", i))
			callers.Go(func() {
				args := Args{"nodeID": "web", "path": path, "content": content}
				err := callUntilAdmitted(t.Context(), client, "write_file", args, time.Second)
				if approve && err != nil {
					t.Errorf("an approved write failed: %.300v", err)
				}
				if info, err := os.Stat(path); err == nil && info.Size() == int64(len(content)) {
					written.Add(1)
				}
			})
		}
		callers.Wait()
		if got := written.Load(); got != 32 {
			t.Errorf("%d files were written, want the 32 that were approved", got)
		}
		peak := r.peakMemory()
		t.Logf("peak: %d MiB", peak>>20)
		if peak >= 256<<20 {
			t.Errorf("the server had %d MiB resident, want under 256", peak>>20)
		}
	})
}

func TestJobCancelGetsThroughWhenWaitsFillMaxRequests(t *testing.T) {
	t.Parallel()
	const maxRequests = 2
	host := sshtest.OpenSSH(t)
	r := start(t, "http", fmt.Sprintf("mcp: {max_requests: %d}\nnodes:\n%s", maxRequests, host.YAML("web")))
	var job struct{ JobID string }
	r.call("ssh_run", Args{"nodeID": "web", "command": "sleep 600", "waitSeconds": 0}, &job)

	waitErrs := make(chan error, maxRequests)
	for range maxRequests {
		go func() {
			args := Args{"jobID": job.JobID, "waitSeconds": 60}
			waitErrs <- callUntilAdmitted(t.Context(), r.Client, "job_status", args, time.Millisecond)
		}()
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if _, err := r.Tools(t.Context()); err != nil {
			wantText(t, err.Error(), "request_limit")
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the waits never filled max_requests")
		}
	}
	r.call("job_cancel", Args{"jobID": job.JobID}, nil)
	for range maxRequests {
		check(t, <-waitErrs)
	}
}
