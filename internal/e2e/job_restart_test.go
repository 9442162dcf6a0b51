package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/job"
	"xops/sshx/sshtest"
)

// ends returns the node, outcome and exit of each command's closing line.
func (r *rig) ends() (ends []string) {
	r.t.Helper()
	for _, e := range r.audit() {
		if e.DurationMS == nil || !strings.HasPrefix(e.Tool, "xops_ssh_") {
			continue
		}
		exit := e.Signal
		if e.ExitCode != nil {
			exit = fmt.Sprint(*e.ExitCode)
		}
		ends = append(ends, strings.TrimSpace(e.Node+" "+e.Outcome+" "+exit))
	}
	return ends
}

// awaitEnds wants just these closing lines, in any order, once no job is open.
func (r *rig) awaitEnds(want ...string) {
	r.t.Helper()
	awaitCondition(r.t, "every job to end", func() bool {
		open, _ := os.ReadDir(r.Path("jobs/open"))
		return len(open) == 0
	})
	if got := r.ends(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("the log has the ends %q, want %q", got, want)
	}
}

func (r *rig) operatorJobs() (jobs []job.Listing) {
	r.t.Helper()
	stdout, _ := r.cli(0, "jobs", "list", "--json")
	check(r.t, json.Unmarshal([]byte(stdout), &jobs))
	return jobs
}

// startJob returns once a change has started, which then waits for sayGo.
func (r *rig) startJob(h *sshtest.Host, then string, more Args) (jobID string) {
	r.t.Helper()
	more["command"] = "echo ran >> ~/up; echo one; " + untilGo + "; " + then
	more["waitSeconds"] = 0
	got := r.command("ssh_run", more)
	awaitCondition(r.t, "the start", isThere(h.Home+"/up"))
	return got.JobID
}

func wantRanOnce(t *testing.T, h *sshtest.Host) {
	t.Helper()
	if runs, _ := os.ReadFile(h.Home + "/up"); string(runs) != "ran\n" {
		t.Errorf("the command noted %q, want one run", runs)
	}
}

func TestAJobOutlivesTheProcessThatStartedIt(t *testing.T) {
	t.Parallel()
	onBothTransports(t, func(t *testing.T, transport string) {
		t.Parallel()
		r, h := onRealSSH(t, transport, "")
		id := r.startJob(h, "echo two; exit 3", Args{})
		r.Kill()
		sayGo(t, h)
		for range 2 { // the second process finds it ended
			r.serve(transport)
			got := r.command("job_status", Args{"jobID": id})
			if got.ExitCode == nil || *got.ExitCode != 3 || got.Output != "one\ntwo\n" || got.Durable == nil || !*got.Durable {
				t.Errorf("got %+v, want exit code 3 and both lines, from a durable job", got)
			}
			check(t, r.Stop())
		}
		r.awaitEnds("web failed 3")
		awaitCondition(t, "the spool to go", func() bool { return len(h.Spools()) == 0 })
		wantRanOnce(t, h)
		var ids []string
		for _, e := range r.audit() {
			if e.Tool == "xops_ssh_run" {
				ids = append(ids, e.OpID)
			}
		}
		if len(slices.Compact(ids)) != 1 {
			t.Errorf("the lines have the IDs %q, want one", ids)
		}
	})
}

func TestAnEndThatIsLoggedButNotRecordedIsNotLoggedAgain(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "")
	id := r.startJob(h, "true", Args{})
	name := r.Path("jobs/open/" + id + ".jsonl")
	before, err := os.ReadFile(name)
	check(t, err)
	sayGo(t, h)
	r.command("job_status", Args{"jobID": id})
	check(t, r.Stop())
	check(t, os.Remove(r.Path("jobs/ended/"+id+".jsonl")))
	check(t, os.WriteFile(name, before, 0o600))
	r.serve("stdio").awaitEnds("web executed 0")
}

func TestTheNextProcessMasksAsTheFirstWould(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "guardrail: {mask_patterns: ['ticket-([0-9]+)']}")
	secret := "Zq" + digest.Random(8)
	check(t, os.WriteFile(h.Home+"/app.ini", []byte("password="+secret+"\n"), 0o644))
	masked := strings.TrimSpace(strings.TrimPrefix(r.command("ssh_query", Args{"command": "cat ~/app.ini"}).Output, "password="))
	id := r.startJob(h, `echo "using $PW" ticket-$((70000+7))`, Args{"env": Args{"PW": masked}})
	r.Kill()
	r.wantNowhereOnDisk(secret)
	check(t, r.Configure("nodes:\n"+h.YAML("web")))
	sayGo(t, h)
	got := r.serve("stdio").command("job_status", Args{"jobID": id})
	if !strings.Contains(got.Output, "using "+masked) || got.Masked != 2 {
		t.Errorf("got %+v, want the variable and the pattern masked", got)
	}
	r.wantNowhereOnDisk(secret)
}

func TestRevealedOutputIsNeverOnDisk(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "")
	secret := "Zq" + digest.Random(8)
	check(t, os.WriteFile(h.Home+"/app.ini", []byte("password="+secret+"\n"), 0o644))
	id := r.command("ssh_run", Args{"command": "touch ~/x; cat ~/app.ini; seq 50000", "reveal": true}).JobID
	wantText(t, r.command("job_status", Args{"jobID": id, "offset": 0}).Output, secret)
	check(t, r.Stop())
	r.wantNowhereOnDisk(secret)
	wantText(t, r.serve("stdio").command("job_status", Args{"jobID": id}).Output, "not masked")
}

func TestAFleetOutlivesARestartAndStartsNoMoreNodes(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*Server){"killed": (*Server).Kill, "stopped": func(s *Server) { s.Stop() }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := sshtest.OpenSSH(t)
			r := start(t, "http", "nodes:\n"+h.YAML("a")+h.YAML("b")+h.YAML("c"))
			id := r.startJob(h, "echo two", Args{"nodeIDs": []string{"a", "b", "c"}, "concurrency": 1})
			end(r.Server)
			sayGo(t, h)
			var groups []string
			for _, group := range r.serve("http").command("job_status", Args{"jobID": id}).Results {
				groups = append(groups, fmt.Sprint(group.NodeIDs, group.Status, " ", group.Output))
			}
			if want := []string{"[b c]skipped ", "[a]success one\ntwo\n"}; !slices.Equal(groups, want) {
				t.Errorf("got %q, want %q", groups, want)
			}
			r.awaitEnds("a executed 0", "b error", "c error")
			wantRanOnce(t, h)
		})
	}
}

func TestProcessesThatShareTheDirectoryShareTheJobs(t *testing.T) {
	t.Parallel()
	first, h := onRealSSH(t, "stdio", "")
	second := (&rig{t: t, Gateway: first.Gateway}).serve("stdio")
	third := (&rig{t: t, Gateway: first.Gateway}).serve("stdio")
	if _, err := os.Stat(first.Path("jobs")); err == nil {
		t.Error("a server without jobs has made their directory")
	}
	id := first.startJob(h, "echo two", Args{})
	awaitCondition(t, "the output so far, in another process", func() bool {
		return second.command("job_status", Args{"jobID": id, "waitSeconds": 0}).Output == "one\n"
	})
	first.Kill()
	sayGo(t, h)
	for _, r := range []*rig{second, third} {
		if got := r.command("job_status", Args{"jobID": id}); got.Status != "success" || got.Output != "one\ntwo\n" {
			t.Errorf("got %+v, want both lines", got)
		}
	}

	read := second.command("ssh_query", Args{"command": endlessRead(t), "waitSeconds": 0})
	if got := third.command("job_cancel", Args{"jobID": read.JobID}); !got.StopConfirmed {
		t.Errorf("a cancel in another process: got %+v, want a confirmed stop", got)
	}
	third.awaitEnds("web executed 0", "web failed TERM")
}

func TestADroppedConnectionLeavesAChangeRunning(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "http", "")
	ctx, hangUp := context.WithCancel(t.Context())
	go r.Call(ctx, "xops_ssh_run", Args{"nodeID": "web", "command": "touch ~/up; " + untilGo + "; echo done"}, nil)
	awaitCondition(t, "the start", isThere(h.Home+"/up"))
	hangUp()
	awaitCondition(t, "the call to let go of its job", func() bool {
		views, _ := filepath.Glob(r.Path("jobs/open/*.view"))
		return views != nil
	})
	id := r.command("job_status", Args{}).Jobs[0].JobID
	sayGo(t, h)
	if got := r.command("job_status", Args{"jobID": id}); got.Status != "success" || got.Output != "done\n" {
		t.Errorf("got %+v, want the change to finish", got)
	}
}

func TestAnOperatorCancelsTheJobOfARemovedEndpoint(t *testing.T) {
	t.Parallel()
	for _, serving := range []bool{true, false} {
		t.Run(fmt.Sprint("serving ", serving), func(t *testing.T) {
			t.Parallel()
			h := sshtest.OpenSSH(t)
			nodes := "nodes:\n" + h.YAML("web")
			r := start(t, "http", nodes+"endpoints: {gone: {packages: ['ssh:write'], auth: none}}\n")
			gone := r.at("gone", "")
			gone.Form = Yes
			id := gone.startJob(h, "touch ~/finished", Args{})
			check(t, r.Configure(nodes))
			check(t, r.Reload())
			r.refuses("job_cancel", Args{"jobID": id}, "job_not_found")
			if !serving {
				r.Kill()
			}

			jobs := r.operatorJobs()
			if len(jobs) != 1 || jobs[0].ID != id || jobs[0].Endpoint != "gone" || jobs[0].Status != "running" || jobs[0].Followed != serving {
				t.Fatalf("got %+v, want the running job", jobs)
			}
			table, _ := r.cli(0, "jobs", "list")
			wantText(t, table, id, "gone", "web", "running", "echo ran")
			r.cli(0, "jobs", "cancel", id)
			r.awaitEnds("web failed TERM")
			if jobs := r.operatorJobs(); jobs[0].Status != "failed" || isThere(h.Home+"/finished")() {
				t.Errorf("got %+v, want it stopped", jobs)
			}
			r.cli(1, "jobs", "cancel", "0123456789abcdef")
		})
	}
}

func TestACancelDuringAnOutageIsDeliveredByTheNextProcess(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	link := sshtest.Via(t, h, 0, 0)
	r := start(t, "stdio", "nodes:\n"+link.YAML("web"))
	id := r.startJob(h, "touch ~/finished", Args{})
	restore := link.Down()
	_, stderr := r.cli(1, "jobs", "cancel", id, "--wait", "300ms")
	wantText(t, stderr, "the cancel stands")
	check(t, r.Stop())
	r.cli(1, "jobs", "cancel", id, "--wait", "300ms")
	if jobs := r.operatorJobs(); !jobs[0].CancelRequested || jobs[0].Status != "running" {
		t.Errorf("got %+v, want a running job with a cancel", jobs)
	}
	restore()
	got := r.serve("stdio").command("job_status", Args{"jobID": id})
	if !got.StopConfirmed || !strings.Contains(got.Error, "cancelled by the operator") || got.Output != "one\n" {
		t.Errorf("got %+v, want a confirmed stop", got)
	}
	r.awaitEnds("web failed TERM")
}

func TestTheNodeEndsAJobAtItsTimeoutWhileNoProcessRuns(t *testing.T) {
	t.Parallel()
	r, h := onRealSSH(t, "stdio", "")
	id := r.command("ssh_run", Args{
		"command": "trap 'touch ~/stopped; exit 9' TERM; touch ~/up; sleep 50 & wait", "waitSeconds": 0, "timeoutSeconds": 3,
	}).JobID
	awaitCondition(t, "the start", isThere(h.Home+"/up"))
	r.Kill()
	awaitCondition(t, "the node's TERM", isThere(h.Home+"/stopped"))
	if got := r.serve("stdio").command("job_status", Args{"jobID": id}); got.Status != "failed" || !strings.HasPrefix(got.Error, "timeout:") {
		t.Errorf("got %+v, want a timeout", got)
	}
}

func TestAChangeRunsWhereNoRecordCanBeMadeAndSaysSo(t *testing.T) {
	t.Parallel()
	r, _ := onRealSSH(t, "stdio", "")
	check(t, os.WriteFile(r.Path("jobs"), nil, 0o600))
	got := r.command("ssh_run", Args{"command": "touch ~/x; seq 50000"})
	if got.Status != "success" || got.Durable == nil || *got.Durable {
		t.Errorf("got %.300v, want a success that is not durable", got)
	}
	wantText(t, r.command("job_status", Args{"jobID": got.JobID}).Output, "\n50000\n")
}
