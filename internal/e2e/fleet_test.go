package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

// fleetOf configures count nodes, n0 and up, on one server that runs nothing.
func fleetOf(t *testing.T, count int, answer func(line string, channel ssh.Channel) int) (*sshtest.Server, string) {
	s := sshtest.InProcess(t, sshtest.Options{Exec: func(_ context.Context, _ *sshtest.Host, line string, channel ssh.Channel) int {
		return answer(line, channel)
	}})
	config := "execution: {interpreter: server, launch_dialect: posix}\nnodes:\n"
	for i := range count {
		config += s.YAML(fmt.Sprint("n", i), "tags: [all]")
	}
	return s, config
}

func TestAFleetTakesOneApprovalAndGroupsItsResults(t *testing.T) {
	a, b, dead := sshtest.OpenSSH(t), sshtest.OpenSSH(t), sshtest.Down(t)
	r := start(t, "stdio", "nodes:\n"+a.YAML("a1", "tags: [all]", "alias: [first]")+a.YAML("a2", "tags: [all]")+b.YAML("b", "tags: [all]")+dead.YAML("dead", "tags: [all]"))
	var forms []string
	r.Form = func(message string) bool { forms = append(forms, message); return true }
	got := r.command("ssh_run", Args{"tag": "all", "command": "touch ~/made; echo $HOME"})
	if len(forms) != 1 || got.Status != "failed" || len(got.Results) != 3 {
		t.Fatalf("%d forms, %+v", len(forms), got)
	}
	wantText(t, forms[0], "a1 (as", "a2 (as", "b (as")
	if g := got.Results; g[0].NodeIDs[0] != "dead" || g[0].Outcome != "not_started" || g[0].Error == "" ||
		!slices.Equal(g[1].NodeIDs, []string{"a1", "a2"}) || g[1].Output != a.Home+"\n" || g[2].Output != b.Home+"\n" {
		t.Errorf("got %+v", g)
	}
	ends := map[string]string{}
	for _, e := range r.audit() {
		ends[e.Node] = e.Outcome
	}
	if ends["a1"] != "executed" || ends["a2"] != "executed" || ends["b"] != "executed" || ends["dead"] != "error" {
		t.Errorf("audited %v", ends)
	}

	if got = r.command("ssh_query", Args{"nodeIDs": []string{"a1", "first"}, "command": "id"}); got.Status != "success" || len(got.Results[0].NodeIDs) != 1 {
		t.Errorf("two names of one node: %+v", got)
	}
	r.refuses("ssh_query", Args{"tag": "none", "command": "id"}, "node_not_found")
}

func TestARollingChangeStopsAtTheFirstFailure(t *testing.T) {
	var calls atomic.Int64
	_, config := fleetOf(t, 6, func(string, ssh.Channel) int {
		if calls.Add(1) == 3 {
			return 1
		}
		return 0
	})
	var groups []string
	for _, g := range start(t, "stdio", config).command("ssh_run", Args{"tag": "all", "command": "deploy", "stopOnError": true}).Results {
		groups = append(groups, fmt.Sprint(g.Status, g.NodeIDs))
	}
	if got, want := strings.Join(groups, " "), "failed[n2] skipped[n3 n4 n5] success[n0 n1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if calls.Load() != 3 {
		t.Errorf("the nodes got %d commands, want 3", calls.Load())
	}
}

func TestConcurrencyIsHowManyNodesRunAtOnce(t *testing.T) {
	proceed := make(chan struct{})
	s, config := fleetOf(t, 5, func(string, ssh.Channel) int { <-proceed; return 0 })
	r := start(t, "stdio", config)
	id := r.command("ssh_run", Args{"tag": "all", "command": "deploy", "concurrency": 2, "waitSeconds": 0}).JobID
	awaitCondition(t, "two running nodes and three queued ones", func() bool {
		var groups []string
		for _, g := range r.command("job_status", Args{"jobID": id, "waitSeconds": 0}).Results {
			groups = append(groups, fmt.Sprint(g.Status, g.NodeIDs))
		}
		return strings.Join(groups, " ") == "queued[n2 n3 n4] running[n0 n1]" && len(s.Commands()) == 2
	})
	close(proceed)
	if got := r.command("job_status", Args{"jobID": id}); got.Status != "success" {
		t.Errorf("got %+v, want success", got)
	}
}

// silentNode accepts connections and never says a word.
func silentNode(t *testing.T) *sshtest.Host {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	h := *sshtest.InProcess(t, sshtest.Options{}).Host
	h.Port = listener.Addr().(*net.TCPAddr).Port
	return &h
}

func TestSilentNodesDoNotHoldUpAFleetRead(t *testing.T) {
	live := sshtest.OpenSSH(t)
	r := start(t, "stdio", "nodes:\n"+live.YAML("live", "tags: [all]")+silentNode(t).YAML("silent", "tags: [all]"))
	// Had the call waited for the silent node, that would have failed by now.
	got := r.command("ssh_query", Args{"tag": "all", "command": "echo up"})
	var groups []string
	for _, g := range got.Results {
		groups = append(groups, fmt.Sprint(g.Status, g.NodeIDs, g.Output))
	}
	if got, want := strings.Join(groups, " "), "queued[silent] success[live]up\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got.JobID == "" {
		t.Error("there is no job by which to follow the silent node")
	}
}

func TestACommandThatWaitsForItsNodeIsQueued(t *testing.T) {
	r := start(t, "stdio", "execution: {interpreter: server, launch_dialect: posix}\nnodes:\n"+silentNode(t).YAML("web"))
	got := r.command("ssh_run", Args{"command": "deploy", "waitSeconds": 0})
	if got.Status != "queued" {
		t.Errorf("got %+v, want queued", got)
	}
	if got := r.command("job_cancel", Args{"jobID": got.JobID}); got.Outcome != "not_started" {
		t.Errorf("after the cancel: got %+v, want not_started", got)
	}
}

func TestAThousandDeadNodesAreGroupedByCause(t *testing.T) {
	dead, config := sshtest.Down(t), "nodes:\n"
	for i := range 1000 {
		config += dead.YAML(fmt.Sprintf("application-server-%04d.rack-%d.eu-west-1.internal.example.com", i, i%7), "tags: [all]")
	}
	result, err := start(t, "stdio", config).Result(t.Context(), "xops_ssh_query", Args{"tag": "all", "command": "id"})
	check(t, err)
	if size := len(result.Content[0].Text); size > 40_000 {
		t.Errorf("the result has %d characters, want at most 40,000", size)
	}
	var got struct {
		Results []struct {
			NodeIDs   []string
			MoreNodes int
			Error     string
		}
	}
	check(t, result.Decode(&got))
	if len(got.Results) != 1 {
		t.Fatalf("got %d groups, want one: %.500v", len(got.Results), got)
	}
	g := got.Results[0]
	wantText(t, g.Error, "node_unreachable", "refused")
	if counted := len(g.NodeIDs) + g.MoreNodes; counted != 1000 {
		t.Errorf("%d nodes are counted, want 1000", counted)
	}
}

func TestAReloadVoidsTheRestOfARollout(t *testing.T) {
	proceed := make(chan struct{})
	s, config := fleetOf(t, 2, func(string, ssh.Channel) int { <-proceed; return 0 })
	r := start(t, "http", config)
	id := r.command("ssh_run", Args{"tag": "all", "command": "deploy", "concurrency": 1, "waitSeconds": 0}).JobID
	awaitCondition(t, "the first node", func() bool { return len(s.Commands()) == 1 })
	check(t, r.Configure(config+"guardrail: {blocked_patterns: [deploy]}\n"))
	check(t, r.Reload())
	close(proceed)
	if got := r.command("job_status", Args{"jobID": id}).Results; len(got) != 2 || !strings.HasPrefix(got[0].Error, "binding_stale") || got[1].Status != "success" {
		t.Errorf("got %+v", got)
	}
	wantRuns(t, s, "deploy")
}

func TestAFleetSharesOneOutputBudget(t *testing.T) {
	var calls atomic.Int64
	_, config := fleetOf(t, 230, func(line string, channel ssh.Channel) int {
		repeat := map[string]int{"uptime": 1, "ps": 5000}[line]
		channel.Write([]byte(strings.Repeat(fmt.Sprintf("%07d\n", calls.Add(1)), repeat)))
		return 0
	})
	r := start(t, "stdio", config)
	for _, command := range []string{"uptime", "ps"} {
		result, err := r.Result(t.Context(), "xops_ssh_query", Args{"tag": "all", "command": command})
		check(t, err)
		var got commandResult
		check(t, json.Unmarshal(result.StructuredContent, &got))
		nodes, output := 0, 0
		for _, g := range got.Results {
			nodes, output = nodes+len(g.NodeIDs), output+len(g.Output)
		}
		if size := len(result.Content[0].Text); nodes != 230 || output > 32000 || size > 40000 || !got.Truncated || got.Status != "success" {
			t.Errorf("%s: %d nodes, %d bytes of output in %d", command, nodes, output, size)
		}
		if one := r.command("job_status", Args{"jobID": got.JobID, "nodeID": "n229", "offset": 0}); len(one.Output) < 8 {
			t.Errorf("one node's output: %+v", one)
		}
	}
}

func TestOneEndpointCannotCrowdOutAnothersJobs(t *testing.T) {
	proceed := make(chan struct{})
	_, config := fleetOf(t, 1, func(line string, channel ssh.Channel) int {
		if line == "uptime" {
			<-proceed
		}
		channel.Write(make([]byte, 40_000)) // which keeps the job
		return 0
	})
	r := start(t, "http", config+"mcp: {max_jobs: 4}\nendpoints:\n  a: {packages: [ssh], auth: none}\n  b: {packages: [ssh], auth: none}\n")
	a, b := r.at("a", ""), r.at("b", "")
	for range 3 {
		b.command("ssh_query", Args{"nodeID": "n0", "command": "uptime", "waitSeconds": 0})
	}
	b.refuses("ssh_query", Args{"nodeID": "n0", "command": "id"}, "job_limit")
	id := a.command("ssh_query", Args{"nodeID": "n0", "command": "id"}).JobID
	close(proceed)
	for _, j := range b.command("job_status", Args{}).Jobs {
		b.command("job_status", Args{"jobID": j.JobID})
	}
	for range 5 {
		b.command("ssh_query", Args{"nodeID": "n0", "command": "id"})
	}
	if got := a.command("job_status", Args{"jobID": id}); got.Status != "success" {
		t.Errorf("got %+v", got)
	}
}

func TestMuchOutputCostsNoJobItsPlace(t *testing.T) {
	proceed := make(chan struct{})
	defer close(proceed)
	_, config := fleetOf(t, 300, func(line string, channel ssh.Channel) int {
		channel.Write(append(make([]byte, map[string]int{"ps": 5 << 20, "df": 80_000}[line]), "end"...))
		if line == "ps" {
			<-proceed
		}
		return 0
	})
	r := start(t, "stdio", config)
	running := r.command("ssh_query", Args{"nodeIDs": []string{"n0", "n1", "n2"}, "command": "ps", "waitSeconds": 0}).JobID
	awaitCondition(t, "all output", func() bool {
		groups := r.command("job_status", Args{"jobID": running, "waitSeconds": 0}).Results
		return len(groups) == 1 && strings.HasSuffix(groups[0].Output, "end")
	})
	var fleets []string
	for range 2 {
		fleets = append(fleets, r.command("ssh_query", Args{"tag": "all", "command": "df"}).JobID)
	}
	r.command("ssh_query", Args{"nodeID": "n0", "command": "id"})
	for _, id := range fleets {
		if got := r.command("job_status", Args{"jobID": id}); got.Status != "success" || !strings.HasSuffix(got.Results[0].Output, "end") {
			t.Errorf("got %.200v", got)
		}
	}
}
