package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/shellquote"
	"xops/sshx/sshtest"
)

type commandResult struct {
	Status, Outcome, Output, Signal, Error, JobID, PlanDigest string
	ExitCode                                                  *int
	StopConfirmed, Truncated, InvalidUTF8                     bool
	WaitingForInput                                           bool
	Durable                                                   *bool
	Masked                                                    int
	OmittedBytes, NextOffset                                  int
	NodeIDs                                                   []string
	Results                                                   []commandResult
	Jobs                                                      []struct{ JobID, Command, Status string }
}

// command calls a command tool, on web unless args name other nodes or a job.
func (r *rig) command(tool string, args Args) (result commandResult) {
	r.t.Helper()
	if !strings.HasPrefix(tool, "job_") && args["nodeID"] == nil && args["nodeIDs"] == nil && args["tag"] == nil {
		args["nodeID"] = "web"
	}
	r.call(tool, args, &result)
	return result
}

func onRealSSH(t *testing.T, transport, config string) (*rig, *sshtest.Host) {
	h := sshtest.OpenSSH(t)
	return start(t, transport, config+"\nnodes:\n"+h.YAML("web")), h
}

func isThere(name string) func() bool {
	return func() bool {
		_, err := os.Stat(name)
		return err == nil
	}
}

// untilGo is shell text that waits for the file go, for a minute at most.
const untilGo = "for i in $(seq 1200); do [ -e ~/go ] && break; sleep 0.05; done"

func sayGo(t *testing.T, h *sshtest.Host) {
	check(t, os.WriteFile(filepath.Join(h.Home, "go"), nil, 0o644))
}

// endlessRead is a safe command that never ends by itself.
func endlessRead(t *testing.T) string {
	log := filepath.Join(t.TempDir(), "app.log")
	check(t, os.WriteFile(log, nil, 0o644))
	return "tail -f " + log
}

func TestCommandResultsAreTrue(t *testing.T) {
	r, h := onRealSSH(t, "stdio", "")
	for _, c := range []struct {
		args Args
		want string // status, exit code, signal, output
	}{
		{Args{"command": "echo a; echo b >&2; echo c"}, "success 0  a\nb\nc\n"},
		{Args{"command": "exit 143"}, "failed 143  "},
		{Args{"command": "echo last; kill -TERM $$"}, "failed - TERM last\n"},
		{Args{"command": "cat; echo done"}, "success 0  done\n"},
		{Args{"command": "wc -c | tr -d ' '", "stdin": strings.Repeat("x", 1<<20)}, "success 0  1048576\n"},
		{Args{"command": "true", "stdin": strings.Repeat("x", 1<<20)}, "success 0  "},
		{Args{"command": "cat <<'E'\n$a 'b' \\\nE\nif true\nthen echo c\nfi # end"}, "success 0  $a 'b' \\\nc\n"},
		{Args{"command": "pwd", "cwd": "/usr"}, "success 0  /usr\n"},
		{Args{"command": "sleep 20 & echo left"}, "success 0  left\n"},
		{Args{"command": "exec >&- 2>&-; sleep 0.2; exit 5"}, "failed 5  "},
		{Args{"command": "echo ok #" + strings.Repeat("x", 64<<10-9)}, "success 0  ok\n"},
		{Args{"command": "echo $0", "execution": Args{"interpreter": "sh", "launch_dialect": "posix", "login": "disabled"}}, "success 0  sh\n"},
	} {
		got, code := r.command("ssh_run", c.args), "-"
		if got.ExitCode != nil {
			code = strconv.Itoa(*got.ExitCode)
		}
		if text := strings.Join([]string{got.Status, code, got.Signal, got.Output}, " "); text != c.want || got.Outcome != "completed" || got.JobID != "" || got.Error != "" || got.PlanDigest == "" {
			t.Errorf("%.80v: got %+v, want %q", c.args, got, c.want)
		}
	}
	if got := r.command("ssh_run", Args{"command": `printf 'a\377\000b'`}); !got.InvalidUTF8 || got.Output != "a\uFFFD\x00b" {
		t.Errorf("binary output: %+v", got)
	}
	r.refuses("ssh_run", Args{"nodeID": "web", "command": "touch ~/ran", "cwd": "/no/such"}, "invalid_cwd")
	if lines := r.audit(); lines[len(lines)-1].Outcome != "error" || lines[len(lines)-2].Outcome != "intent" || isThere(h.Home+"/ran")() {
		t.Errorf("a missing cwd was audited as %+v", lines[len(lines)-2:])
	}
	for code, args := range map[string][]Args{
		"invalid_arguments": {{"command": ""}, {"command": strings.Repeat("x", 64<<10+1)}, {"command": "id", "tag": "x"}, {"command": "id", "timeoutSeconds": 1 << 62}},
		"invalid_command":   {{"command": "a\x00b"}, {"command": "id", "cwd": "here"}},
		"invalid_execution": {{"command": "id", "execution": Args{"interpreter": "sh", "login": true}}, {"command": "id", "execution": Args{"interpreter": "cmd"}}},
		"sudo_unavailable":  {{"command": "id", "sudo": true, "execution": Args{"interpreter": "server"}}},
	} {
		for _, args := range args {
			args["nodeID"] = "web"
			r.refuses("ssh_run", args, code)
		}
	}
}

func TestBlockedCommandsFailBeforeTheProbe(t *testing.T) {
	node := sshtest.InProcess(t, sshtest.Options{})
	r := start(t, "stdio", "nodes:\n"+node.YAML("web"))
	for _, args := range []Args{{"command": "mkfs.ext4 /dev/sda"}, {"command": "sh", "stdin": "mkfs.ext4 /dev/sda"}, {"command": "mkfs.ext4 sda", "cwd": "/dev"}} {
		args["nodeID"] = "web"
		r.refuses("ssh_run", args, "blocked")
	}
	wantRuns(t, node)
	r.refuses("ssh_run", Args{"nodeID": "web", "command": "echo mine"}, "shell_unknown")
	if got := strings.Join(node.Commands(), "\n"); got == "" || strings.Contains(got, "mine") {
		t.Errorf("after a failed probe the node had got %q", got)
	}
}

func TestQueryRunsOnlyWhatIsSafe(t *testing.T) {
	r, _ := onRealSSH(t, "stdio", "")
	r.Form = nil
	if got := r.command("ssh_query", Args{"command": "echo one two | wc -w"}); strings.TrimSpace(got.Output) != "2" {
		t.Errorf("got %+v", got)
	}
	wantText(t, r.refuses("ssh_query", Args{"nodeID": "web", "command": "touch x"}, "not_safe"), "touch")
	for _, more := range []Args{{"sudo": true}, {"execution": Args{"interpreter": "bash", "launchDialect": "posix"}}} {
		more["nodeID"], more["command"] = "web", "id"
		r.refuses("ssh_query", more, "not_safe")
	}

	var shown string
	r.Form = func(message string) bool { shown = message; return false }
	r.pending("ssh_run", Args{"nodeID": "web", "command": "tee x", "cwd": "/nowhere", "stdin": "private words"})
	wantText(t, shown, "/nowhere", "private words")
	if log, _ := os.ReadFile(r.Path("audit.log")); strings.Contains(string(log), "private words") {
		t.Error("stdin is in the audit log")
	}
}

func TestJobsAreFollowedListedAndBounded(t *testing.T) {
	r, h := onRealSSH(t, "http", "mcp: {max_jobs: 2}")
	first := r.command("ssh_run", Args{"command": "echo one; " + untilGo + "; echo two; exit 3", "waitSeconds": 0})
	second := r.command("ssh_run", Args{"command": "echo up; sleep 50", "waitSeconds": 0})
	if first.Status != "running" || first.Outcome != "" || first.ExitCode != nil {
		t.Fatalf("got %+v", first)
	}
	r.refuses("ssh_run", Args{"nodeID": "web", "command": "id"}, "job_limit")
	var got commandResult
	for _, id := range []string{second.JobID, first.JobID} {
		awaitCondition(t, "output", func() bool {
			got = r.command("job_status", Args{"jobID": id, "waitSeconds": 0})
			return got.Output != ""
		})
	}
	sayGo(t, h)
	if got = r.command("job_status", Args{"jobID": first.JobID, "offset": got.NextOffset}); got.Output != "two\n" || *got.ExitCode != 3 {
		t.Errorf("got %+v", got)
	}
	if got = r.command("job_cancel", Args{"jobID": second.JobID}); !got.StopConfirmed || got.Status != "failed" || got.Signal != "TERM" || got.Output != "up\n" {
		t.Errorf("cancel: %+v", got)
	}
	if got = r.command("job_cancel", Args{"jobID": first.JobID}); got.StopConfirmed || got.Error != "" || got.Output != "one\ntwo\n" {
		t.Errorf("cancel after the end: %+v", got)
	}
	if jobs := r.command("job_status", Args{}).Jobs; len(jobs) != 2 || jobs[0].Command != "echo up; sleep 50" || jobs[1].Status != "failed" {
		t.Errorf("list: %+v", jobs)
	}
	r.command("ssh_run", Args{"command": "seq 100000"})
	r.refuses("job_status", Args{"jobID": first.JobID}, "job_not_found")
}

func TestJobsBelongToTheirEndpoint(t *testing.T) {
	h := sshtest.OpenSSH(t)
	r := start(t, "http", "nodes:\n"+h.YAML("web")+"endpoints:\n  a: {packages: ['ssh:write'], auth: none}\n  b: {packages: [ssh], auth: none}\n")
	a, b := r.at("a", ""), r.at("b", "")
	a.Form = Yes
	id := a.command("ssh_run", Args{"command": "seq 100000"}).JobID
	b.refuses("job_status", Args{"jobID": id}, "job_not_found")
	b.refuses("job_cancel", Args{"jobID": id}, "job_not_found")
	if mine, theirs := a.command("job_status", Args{}).Jobs, b.command("job_status", Args{}).Jobs; len(mine) != 1 || len(theirs) != 0 {
		t.Errorf("listed %v and %v", mine, theirs)
	}
}

func TestLongOutputIsCutCountedAndPaged(t *testing.T) {
	r := install(t, "nodes:\n"+sshtest.OpenSSH(t).YAML("web"))
	r.Env = []string{"GOMAXPROCS=4"} // the runtime's share of the peak grows with the cores
	r.serve("stdio")
	got := r.command("ssh_run", Args{"command": "yes 世界é | head -n 50000"})
	want := strings.Repeat("世界é\n", 50000)
	head, tail, _ := strings.Cut(got.Output, fmt.Sprintf("\n[... %d bytes left out ...]\n", got.OmittedBytes))
	if !got.Truncated || got.InvalidUTF8 || len(got.Output) > 32000 || len(head)+got.OmittedBytes+len(tail) != len(want) || !strings.HasSuffix(want, tail) {
		t.Fatalf("%d and %d bytes, %d omitted", len(head), len(tail), got.OmittedBytes)
	}
	for got.Truncated {
		got = r.command("job_status", Args{"jobID": got.JobID, "offset": got.NextOffset})
		head += got.Output
	}
	if head != want {
		t.Errorf("paging gave %d of %d bytes", len(head), len(want))
	}

	result, err := r.Result(t.Context(), "xops_ssh_run", Args{"nodeID": "web", "command": "head -c 30000 /dev/zero"})
	if check(t, err); utf8.RuneCountInString(result.Content[0].Text) > 40000 {
		t.Errorf("escapes swelled a result to %d", len(result.Content[0].Text))
	}

	// Together these hold 70 MiB, which are on disk.
	var jobs []string
	yes := "yes '" + strings.Repeat("y ", 49) + "y'" // lines of 100 bytes, since masking takes time for each
	for range 14 {
		jobs = append(jobs, r.command("ssh_run", Args{"command": yes + " | head -c 5000000; exit 6"}).JobID)
	}
	oldest := r.command("job_status", Args{"jobID": jobs[0], "offset": 2_000_000})
	if *oldest.ExitCode != 6 || oldest.OmittedBytes != 0 || !strings.HasPrefix(oldest.Output, "y y ") {
		t.Errorf("paging skipped %d bytes of the oldest job, want none", oldest.OmittedBytes)
	}

	if got = r.command("ssh_run", Args{"command": yes + " | head -c 200000000; echo end"}); !strings.HasSuffix(got.Output, "y\nend\n") || got.OmittedBytes < 199_968_000 {
		t.Errorf("%s, %d omitted", got.Status, got.OmittedBytes)
	}
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.Process.Pid)); err == nil && os.Getenv("XOPS_RACE") == "" {
		peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
		// Masking leaves garbage, so the heap grows to twice what is kept. Keeping all would take over 140 MiB.
		if t.Logf("peak memory: %d KiB", peak); peak > 96<<10 {
			t.Error("that is over 96 MiB")
		}
	}
}

func TestATimeoutLeavesItsNeighbourAlone(t *testing.T) {
	r, h := onRealSSH(t, "stdio", "")
	healthy := r.command("ssh_run", Args{"command": untilGo + "; echo fine", "waitSeconds": 0})
	if got := r.command("ssh_run", Args{"command": "sleep 50", "timeoutSeconds": 3}); got.Status != "failed" || !got.StopConfirmed || !strings.HasPrefix(got.Error, "timeout:") {
		t.Errorf("got %+v", got)
	}
	sayGo(t, h)
	if got := r.command("job_status", Args{"jobID": healthy.JobID}); got.Status != "success" || got.Output != "fine\n" {
		t.Errorf("its neighbour: %+v", got)
	}
}

func TestOnlySafeCommandsAreHeldToTheToolTimeout(t *testing.T) {
	r, h := onRealSSH(t, "stdio", "mcp: {tool_timeout: 3s}")
	awaitCondition(t, "the login and the probe, which count against the timeout", func() bool {
		return r.Call(t.Context(), "xops_ssh_query", Args{"nodeID": "web", "command": "id"}, nil) == nil
	})
	// The change starts before the read, and ends after it.
	change := r.command("ssh_run", Args{"command": "touch ~/up; " + untilGo, "waitSeconds": 0})
	awaitCondition(t, "the change", isThere(h.Home+"/up"))
	if got := r.command("ssh_query", Args{"command": endlessRead(t)}); !strings.HasPrefix(got.Error, "timeout:") {
		t.Errorf("a read: %+v", got)
	}
	sayGo(t, h)
	if got := r.command("job_status", Args{"jobID": change.JobID}); got.Status != "success" {
		t.Errorf("a change: %+v", got)
	}
}

func TestACancelledCallStopsItsCommand(t *testing.T) {
	r, h := onRealSSH(t, "stdio", "")
	ctx, cancel := context.WithCancel(t.Context())
	go r.Call(ctx, "xops_ssh_run", Args{"nodeID": "web", "command": "trap 'touch ~/stopped; exit' TERM; touch ~/up; sleep 50 & wait"}, nil)
	awaitCondition(t, "the start", isThere(h.Home+"/up"))
	cancel()
	awaitCondition(t, "TERM", isThere(h.Home+"/stopped"))
}

func TestShutdownStopsReadsAndLeavesChangesToTheNextProcess(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		t.Parallel()
		r, h := onRealSSH(t, transport, "mcp: {shutdown_timeout: 1h}")
		change := func(name string) string {
			return fmt.Sprintf("trap 'touch ~/signalled' TERM HUP; touch ~/%s; %s; touch ~/%[1]s.finished", name, untilGo)
		}
		r.command("ssh_run", Args{"command": change("up"), "waitSeconds": 0})
		go r.Call(t.Context(), "xops_ssh_run", Args{"nodeID": "web", "command": change("attended")}, nil)
		awaitCondition(t, "the change whose call is waiting", isThere(h.Home+"/attended"))
		read := r.command("ssh_query", Args{"command": "echo up; " + endlessRead(t), "waitSeconds": 0})
		awaitCondition(t, "the change", isThere(h.Home+"/up"))
		awaitCondition(t, "the read", func() bool { return r.command("job_status", Args{"jobID": read.JobID, "waitSeconds": 0}).Output != "" })
		check(t, r.Stop())
		sayGo(t, h)
		awaitCondition(t, "the change to finish", isThere(h.Home+"/up.finished"))
		awaitCondition(t, "the other change to finish", isThere(h.Home+"/attended.finished"))
		if got := r.ends(); !slices.Equal(got, []string{"web failed TERM"}) {
			t.Errorf("the log has the ends %q, want only that of the read", got)
		}
		r.serve(transport)
		r.awaitEnds("web failed TERM", "web executed 0", "web executed 0")
		if isThere(h.Home + "/signalled")() {
			t.Error("a change was signalled")
		}
	})
}

func TestShutdownDoesNotWaitForOneCallBeforeItBegins(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		r, h := onRealSSH(t, transport, "mcp: {shutdown_timeout: 1h}")
		read := r.command("ssh_query", Args{"command": "echo up; " + endlessRead(t), "waitSeconds": 0})
		awaitCondition(t, "the read", func() bool { return r.command("job_status", Args{"jobID": read.JobID, "waitSeconds": 0}).Output != "" })
		go r.Call(t.Context(), "xops_ssh_run", Args{"nodeID": "web", "command": "touch ~/up; " + untilGo, "tty": true, "waitSeconds": 3600}, nil)
		awaitCondition(t, "the change, which is attached", isThere(h.Home+"/up"))
		stopped := make(chan error)
		go func() { stopped <- r.Stop() }()
		ends := func() (tools []string) {
			for _, e := range r.audit() {
				if e.DurationMS != nil {
					tools = append(tools, e.Tool+" "+e.Outcome)
				}
			}
			return tools
		}
		awaitCondition(t, "the end of the read", func() bool { return ends() != nil })
		sayGo(t, h)
		if check(t, <-stopped); strings.Join(ends(), ", ") != "xops_ssh_query failed, xops_ssh_run executed" {
			t.Errorf("audited %q", ends())
		}
	})
}

func TestCommandToolsAreListedBriefly(t *testing.T) {
	_, config := recorder(t)
	var list struct{ Tools []json.RawMessage }
	check(t, start(t, "stdio", config).Request(t.Context(), "tools/list", Args{}, &list))
	size := 0
	for _, tool := range list.Tools {
		if regexp.MustCompile(`"name":"xops_(ssh_|job_|inspect)`).Match(tool) {
			size += len(tool)
		}
	}
	if t.Logf("%d bytes", size); size == 0 || size > 7500 {
		t.Error("that is not within 7,500 bytes")
	}
}

func TestUnwrappedTextIsRatedForEveryShell(t *testing.T) {
	node := sshtest.InProcess(t, sshtest.Options{})
	r := start(t, "stdio", "nodes:\n"+node.YAML("web"))
	for _, command := range []string{"Format-Volume -DriveLetter C", "echo (mkfs.ext4 /dev/sda)"} {
		for _, dialect := range []string{"posix", "cmd", "unknown"} {
			r.refuses("ssh_run", Args{"nodeID": "web", "command": command, "execution": Args{"launchDialect": dialect}}, "blocked")
		}
	}
	wantRuns(t, node)
}

func TestPsDashEIsSafeOnLinuxButNotOnBSD(t *testing.T) {
	for _, shell := range []string{"sh", "fish"} {
		for _, system := range []string{"Linux", "FreeBSD"} {
			program := sshtest.Need(t, shell)
			s := sshtest.InProcess(t, sshtest.Options{Exec: func(ctx context.Context, h *sshtest.Host, line string, channel ssh.Channel) int {
				return sshtest.Shell(ctx, h, `PATH="$HOME:$PATH" exec `+shellquote.Quote(program, "-c", line), channel)
			}})
			check(t, os.WriteFile(filepath.Join(s.Home, "uname"), []byte("#!/bin/sh\necho "+system), 0o755))
			check(t, os.WriteFile(filepath.Join(s.Home, "ps"), []byte("#!/bin/sh\necho processes"), 0o755))
			r := start(t, "stdio", "nodes:\n"+s.YAML("web"))
			args := Args{"nodeID": "web", "command": "ps -ef", "execution": Args{"interpreter": "sh"}}
			if system == "FreeBSD" {
				wantText(t, r.refuses("ssh_query", args, "not_safe"), "ps aux")
			} else {
				wantText(t, r.command("ssh_query", args).Output, "processes")
			}
		}
	}
}
