//go:build linux

package clients

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/internal/e2e"
	"xops/store"
)

// Every ID, offset and command below is taken from what the client showed the
// model, since that is all that a real model has.
func TestADaysWork(t *testing.T) {
	needClients(t)
	for _, c := range all {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(c.name+"/"+transport, func(t *testing.T) {
				s := begin(t, c, transport)
				// Codex shows only this much of the instructions until a tool is looked up.
				s.want(s.prompt, "XOps runs commands", "outcome is unknown; check first.")
				node := s.call("list_nodes", e2e.Args{}).Nodes[0].ID
				s.query(node)
				if transport == "http" {
					s.restartServer()
				}
				s.followJob(node)
				s.readLongOutput(node)
				s.moveFile(node, transport)
				s.end()
				s.checkRecords()
			})
		}
	}
}

// Claude Code gives up on an HTTP call that stays silent for 60 s.
func TestACallOfOverAMinute(t *testing.T) {
	needClients(t)
	for _, c := range all {
		if c.name == "codex-exec" || c.name == "claude-p" || c.name == "gemini-p" {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				s := begin(t, c, "http")
				command := "touch " + filepath.Join(s.node.Home, "asleep") + "; sleep 65; echo woke"
				if r := s.change("ssh_run", e2e.Args{"nodeID": "web-1", "command": command, "waitSeconds": 100}); r.Output != "woke\n" {
					t.Errorf("got %+v", r)
				}
				s.end()
			})
		}
	}
}

// A result has the fields that lead to a next step.
type result struct {
	Status, Output, JobID, Next, Content string
	NextOffset                           *int
	Nodes                                []struct{ ID string }
	Run                                  struct{ Curl string }
	Task                                 struct{ TransferID, Direction string }
	State                                string
}

func (s *session) tool(name string, args e2e.Args) string {
	s.t.Helper()
	return s.ask(step{name: "xops_" + name, args: args})
}

func (s *session) call(name string, args e2e.Args) result {
	s.t.Helper()
	return s.parse(s.tool(name, args))
}

// parse fails if the client has cut the result, or put a file in its place.
func (s *session) parse(shown string) (r result) {
	s.t.Helper()
	_, rest, _ := strings.Cut(shown, "{")
	if err := json.NewDecoder(strings.NewReader("{" + rest)).Decode(&r); err != nil || strings.Contains(shown, " truncated…") {
		s.t.Fatalf("the model was not shown a whole result (%d characters): %v", len(shown), err)
	}
	return r
}

func (s *session) want(shown string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(shown, part) {
			s.t.Fatalf("%q is missing from:\n%.2000s", part, shown)
		}
	}
}

// change gets a call approved: by its form, or by the command that the refusal names.
func (s *session) change(name string, args e2e.Args) result {
	s.t.Helper()
	shown := s.tool(name, args)
	if s.client.forms {
		return s.parse(shown)
	}
	s.want(shown, "approval_required: nothing ran", "repeat this call")
	command := regexp.MustCompile("`xops (approvals approve [^`]+)`").FindStringSubmatch(shown)
	if command == nil {
		s.t.Fatal("the refusal names no command")
	}
	if screen, err := s.gateway.OnTerminal("yes\n", strings.Fields(command[1])...); err != nil {
		s.t.Fatalf("%s: %v\n%s", command[0], err, screen)
	}
	return s.call(name, args)
}

func (s *session) query(node string) {
	args := e2e.Args{"nodeID": node, "command": "uname -s"}
	if s.client.program == "gemini" {
		args["wait_for_previous"] = true // it adds this to every schema, and passes it on
	}
	if r := s.call("ssh_query", args); r.Output != "Linux\n" {
		s.t.Fatalf("uname: %+v", r)
	}
	s.want(s.tool("ssh_query", e2e.Args{"nodeID": node, "command": "touch " + s.node.Home + "/unasked"}), "not_safe: nothing ran", "xops_ssh_run")
	s.want(s.tool("ssh_query", e2e.Args{"nodeID": "web1", "command": "uname"}), "node_not_found: ", "xops_list_nodes")
}

func (s *session) followJob(node string) {
	trace, release := filepath.Join(s.node.Home, "trace"), filepath.Join(s.node.Home, "release")
	command := fmt.Sprintf("echo ran >>%s; echo first; for i in $(seq 600); do [ -e %s ] && break; sleep 0.2; done; echo last", trace, release)
	r := s.change("ssh_run", e2e.Args{"nodeID": node, "command": command, "waitSeconds": 1})
	s.want(r.Next, "xops_job_status")
	check(s.t, os.WriteFile(release, nil, 0o600))
	output := r.Output
	for r.Status == "running" {
		r = s.call("job_status", e2e.Args{"jobID": r.JobID, "offset": r.NextOffset})
		output += r.Output
	}
	if ran, _ := os.ReadFile(trace); string(ran) != "ran\n" || r.Status != "success" || output != "first\nlast\n" {
		s.t.Fatalf("the job left the trace %q and the output %q, and ended as %+v", ran, output, r)
	}
	if s.client.forms {
		forms, _ := os.ReadFile(s.forms)
		s.want(string(forms), node, trace, "echo last")
	}
}

// readLongOutput wants the largest results to pass each client's cap whole.
func (s *session) readLongOutput(node string) {
	var log strings.Builder
	for i := 0; log.Len() < 80_000; i++ {
		fmt.Fprintf(&log, "{\"line\":\"%d\",\"path\":\"/a/b\",\"status\":\"ok\"}\n", i)
	}
	path := filepath.Join(s.node.Home, "app.log")
	check(s.t, os.WriteFile(path, []byte(log.String()), 0o600))

	r := s.call("ssh_query", e2e.Args{"nodeID": node, "command": "cat " + path})
	got := r.Output[:*r.NextOffset]
	for r.Next != "" {
		r = s.call("job_status", e2e.Args{"jobID": r.JobID, "offset": r.NextOffset})
		got += r.Output
	}
	if got != log.String() {
		s.t.Fatalf("paging through the output gave %d other bytes", len(got))
	}
	for got, r.NextOffset = "", new(0); len(got) < log.Len(); got += r.Content {
		r = s.call("read_file", e2e.Args{"nodeID": node, "path": path, "offset": r.NextOffset})
	}
	if got != log.String() {
		s.t.Fatalf("paging through the file gave %d other bytes", len(got))
	}
}

func (s *session) moveFile(node, transport string) {
	content := make([]byte, 300_000)
	rand.NewChaCha8([32]byte{}).Read(content)
	check(s.t, os.WriteFile(filepath.Join(s.work, "out.bin"), content, 0o600))
	remote := filepath.Join(s.node.Home, "copy.bin")
	if transport == "stdio" {
		s.change("upload", e2e.Args{"nodeID": node, "localPath": "out.bin", "remotePath": remote})
		s.change("download", e2e.Args{"nodeID": node, "localPath": "back.bin", "remotePath": remote})
	} else {
		task := s.change("prepare_upload", e2e.Args{"requestID": "up", "nodeID": node, "remotePath": remote, "size": len(content), "sha256": digest.Sum(content)})
		if !s.curl(task, "out.bin", "completed") {
			return
		}
		task = s.call("prepare_download", e2e.Args{"requestID": "down", "nodeID": node, "remotePath": remote})
		if !s.curl(task, "back.bin", "streamed") {
			return
		}
	}
	for _, path := range []string{remote, filepath.Join(s.work, "back.bin")} {
		if got, err := os.ReadFile(path); !bytes.Equal(got, content) {
			s.t.Fatalf("%s has %d other bytes: %v", path, len(got), err)
		}
	}
}

// curl runs a task's command in the client's own shell, unless this client refuses it.
func (s *session) curl(task result, file, state string) (ran bool) {
	s.t.Helper()
	s.want(task.Next, "LOCAL_FILE")
	p := programs[s.client.program]
	s.ask(step{name: p.shell, own: true, args: e2e.Args{p.script: strings.ReplaceAll(task.Run.Curl, "LOCAL_FILE", file)}})
	if ran = s.client.refuses != task.Task.Direction; !ran {
		state = "ready"
	}
	if r := s.call("transfer_status", e2e.Args{"transferID": task.Task.TransferID}); r.State != state {
		s.t.Fatalf("after its command the %s is %s, want %s", task.Task.Direction, r.State, state)
	}
	return ran
}

// checkRecords wants the right approver in the audit log, and the token in none of the client's files.
func (s *session) checkRecords() {
	route, approved := map[bool]string{true: "form", false: "operator"}[s.client.forms], 0
	check(s.t, store.ReadAudit(s.gateway.Path("audit.log"), func(e store.Entry, _ []byte) error {
		if e.Outcome == "intent" && e.Risk != "safe" {
			if approved++; e.Route != route || e.Client == "" {
				s.t.Errorf("%s by client %q was approved by %q, want %q", e.Tool, e.Client, e.Route, route)
			}
		}
		return nil
	}))
	if approved < 2 {
		s.t.Errorf("the audit log has %d approved operations", approved)
	}
	check(s.t, filepath.WalkDir(s.home, func(path string, _ os.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(s.gateway.Token)) {
			s.t.Errorf("%s holds the token", path)
		}
		return err
	}))
}
