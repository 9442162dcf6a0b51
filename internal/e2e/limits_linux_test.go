package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

const (
	memoryCap = 256 << 20
	cpuCap    = 10 // seconds for a whole process; a busy machine does not change that
	huge      = 2 * memoryCap
)

// capped installs a binary that the kernel stops at the caps.
func capped(t *testing.T, config string, memory int) *rig {
	if os.Getenv("XOPS_RACE") != "" {
		t.Skip("the race detector needs more than the caps")
	}
	r := install(t, config)
	r.Binary = filepath.Join(r.Home, "capped")
	check(t, os.WriteFile(r.Binary, fmt.Appendf(nil, "#!/bin/sh\nulimit -d %d && ulimit -t %d && exec '%s' \"$@\"\n", memory>>10, cpuCap, binary), 0o700))
	return r
}

// endless is one byte over and over.
type endless byte

func (b endless) Read(p []byte) (int, error) {
	for n := copy(p, []byte{byte(b)}); n < len(p); n *= 2 {
		copy(p[n:], p[:n])
	}
	return len(p), nil
}

func sparse(t *testing.T, path string, size int64) string {
	check(t, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600), os.Truncate(path, size)))
	return path
}

// fed runs a command on the input, and returns its exit status and all it printed.
func (r *rig) fed(input io.Reader, args ...string) (int, string) {
	cmd := r.Command(args...)
	cmd.Stdin = input
	out, _ := cmd.CombinedOutput()
	return cmd.ProcessState.ExitCode(), string(out)
}

func wantRefusal(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || len(got) > 16<<10 {
		t.Errorf("%s: want a short refusal with %q, got %d bytes: %.400s", what, want, len(got), got)
	}
}

func TestTheMemoryCapHolds(t *testing.T) {
	_, out := capped(t, "mcp: {max_body_bytes: 268435456}\n", memoryCap/2).fed(io.LimitReader(endless('x'), huge), "mcp", "serve")
	if !strings.Contains(out, "out of memory") && !strings.Contains(out, "cannot allocate memory") {
		t.Errorf("a process that may hold more than the cap said: %.400s", out)
	}
}

func TestArgumentsPastTheirLimitsAreRefusedUnderCaps(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		node, config := recorder(t)
		r := capped(t, config, memoryCap).serve(transport)
		long, dir := strings.Repeat("x", 4<<20), t.TempDir()
		check(t, os.Symlink("loop", filepath.Join(dir, "loop")))
		keys := Args{}
		for i := range 100_000 {
			keys[fmt.Sprint(i)] = 0
		}
		type limit struct {
			tool string
			args Args
			want string
		}
		limits := []limit{
			{"ssh_run", Args{"command": long}, "65536 is the limit"},
			{"ssh_run", Args{"command": "cat", "stdin": long}, "1048576 is the limit"},
			{"ssh_run", Args{"command": "ls", "cwd": "/" + long}, "at most 4096 bytes"},
			{"ssh_run", Args{"command": "ls", "waitSeconds": 3601}, "3600"},
			{"ssh_run", Args{"command": "ls", "timeoutSeconds": 86401}, "86400"},
			{"ssh_run", Args{"command": "ls", "concurrency": 257}, "256"},
			{"ssh_run", Args{"command": "ls", "nodeID": long}, "node_not_found"},
			{"ssh_run", Args{"command": "ls", "nodeID": nil, "tag": long}, "node_not_found"},
			{"ssh_run", Args{"command": "ls", "nodeID": nil, "nodeIDs": slices.Repeat([]string{"web"}, 1025)}, "1024"},
			{"ssh_run", Args{"command": "ls", "nodeID": nil, "nodeIDs": make([]string, 1<<20)}, "nodeIDs"},
			{"ssh_run", Args{"command": "ls", "execution": Args{"interpreter": long}}, "interpreter"},
			{"ssh_run", Args{"command": "ls", long: 1}, "unknown"},
			{"ssh_run", Args{"command": "ls", "execution": keys}, "256 keys"},
			{"ssh_run", Args{"command": json.RawMessage(strings.Repeat("[", 9000) + strings.Repeat("]", 9000))}, "64 deep"},
			{"ssh_query", Args{"command": "ls" + strings.Repeat(" a", 30_000)}, "not_safe"},
			{"ssh_query", Args{"command": strings.Repeat("$(", 30_000)}, "not_safe"},
			{"ssh_query", Args{"command": strings.Repeat("eval ", 13_000)}, "not_safe"},
			{"inspect", Args{"kind": "search", "path": "/var/log", "pattern": long}, "at most 4096 bytes"},
			{"job_status", Args{"nodeID": nil, "jobID": long}, "job_not_found"},
			{"read_file", Args{"path": "/" + long}, "4096 bytes"},
			{"read_file", Args{"path": filepath.Join(dir, "loop")}, "links"},
			{"fs_mv", Args{"oldPath": dir, "newPath": "/" + long}, "4096 bytes"},
			{"edit_file", Args{"path": sparse(t, filepath.Join(dir, "large"), huge), "oldText": "a", "newText": "b"}, "32 MiB"},
		}
		vast := sparse(t, filepath.Join(r.WorkDir(), "vast"), 10<<30+1)
		limits = append(limits, map[string][]limit{"stdio": {
			{"upload", Args{"localPath": vast, "remotePath": dir + "/new"}, "max_file_bytes"},
			{"upload", Args{"localPath": "/" + long, "remotePath": dir + "/new"}, "localPath"},
			{"download", Args{"localPath": vast + "2", "remotePath": vast}, "max_file_bytes"},
		}, "http": {
			{"prepare_upload", Args{"requestID": "a", "remotePath": dir + "/new", "size": 10<<30 + 1, "sha256": strings.Repeat("0", 64)}, "max_file_bytes"},
			{"prepare_download", Args{"requestID": "b", "remotePath": vast}, "max_file_bytes"},
			{"prepare_download", Args{"requestID": long, "remotePath": vast}, "128 bytes"},
			{"prepare_download", Args{"requestID": "c", "remotePath": "/" + long}, "4096 bytes"},
			{"transfer_status", Args{"nodeID": nil, "transferID": long}, "transfer_not_found"},
		}}[transport]...)
		for _, l := range limits {
			if id, ok := l.args["nodeID"]; !ok {
				l.args["nodeID"] = "web"
			} else if id == nil {
				delete(l.args, "nodeID")
			}
			if transport == "stdio" && (l.want == "256 keys" || l.want == "64 deep") {
				continue // the reply has no ID; see the test of messages
			}
			wantRefusal(t, fmt.Sprintf("%s %.40v", l.tool, l.args), fmt.Sprint(r.Call(t.Context(), "xops_"+l.tool, l.args, nil)), l.want)
		}
		wantRuns(t, node)
		r.call("ssh_query", Args{"nodeID": "web", "command": "uptime"}, nil)
	})
}

func TestMessagesPastTheirLimitsAreRefusedUnderCaps(t *testing.T) {
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	var keys bytes.Buffer
	for i := range 500_000 {
		fmt.Fprintf(&keys, `"%d":0,`, i)
	}
	of := func(s string) func() io.Reader { return func() io.Reader { return strings.NewReader(s) } }
	web := capped(t, "", memoryCap).serve("http")
	post := func(body io.Reader, padding int) string {
		req, _ := http.NewRequest("POST", web.URL+"/mcp", body)
		req.Header = http.Header{"Authorization": {"Bearer " + web.Token}, "Content-Type": {"application/json"},
			"Accept": {"application/json, text/event-stream"}, "Padding": {strings.Repeat("x", padding)}}
		x := exchangeOf(req)
		return fmt.Sprint(x.code, string(x.body), x.err)
	}
	for want, message := range map[string]func() io.Reader{
		"mcp_body_limit":    func() io.Reader { return io.LimitReader(endless('x'), huge) },
		"64 deep":           of(`{"id":1,"params":` + strings.Repeat("[", 9000) + strings.Repeat("]", 9000) + "}"),
		"256 keys":          of(`{"params":{` + keys.String() + `"a":0}}`),
		"1 to 64 messages":  of("[" + strings.Repeat(ping+",", 200_000) + ping + "]"),
		"at most 256 bytes": of(`{"jsonrpc":"2.0","method":"ping","id":"` + strings.Repeat("x", 8<<20) + `"}`),
	} {
		status, out := capped(t, "", memoryCap).fed(io.MultiReader(message(), strings.NewReader("\n")), "mcp", "serve")
		if wantRefusal(t, "stdio", out, want); status != 0 {
			t.Errorf("%s: exit status %d", want, status)
		}
		// The service may hang up on an endless body before we have read why.
		if got := post(message(), 0); want != "mcp_body_limit" || !strings.Contains(got, "tcp 127.0.0.1") {
			wantRefusal(t, "HTTP", got, want)
		}
	}
	wantRefusal(t, "headers", post(strings.NewReader(ping), 64<<10), "431")
	web.call("list_nodes", Args{}, nil)
}

func TestFilesPastTheirLimitsAreRefusedUnderCaps(t *testing.T) {
	host, large := sshtest.InProcess(t, sshtest.Options{}), sparse(t, filepath.Join(t.TempDir(), "large"), huge)
	node := "nodes:\n" + host.YAML("web")
	jumps, merges := node, "nodes:\n  n0: &n0 {address: 127.0.0.1, user: u}\n"
	for i, last := 1, "web"; i <= 40; i, last = i+1, fmt.Sprint("n", i) {
		jumps += host.YAML(fmt.Sprint("n", i), "proxy_jump: "+last)
		merges += fmt.Sprintf("  n%d: &n%[1]d {<<: [*n%d, *n%[2]d, *n%[2]d]}\n", i, i-1)
	}
	aliases := "nodes:\n  n: &n {address: 127.0.0.1, user: u, tags: [" + strings.Repeat("a,", 10_000) + "]}\n"
	for i := range 10_000 {
		aliases += fmt.Sprintf("  n%d: *n\n", i)
	}
	mcpCheck := []string{"mcp", "check"}
	for _, l := range []struct {
		what, config string
		args         []string
		want         string
	}{
		{"configuration", "", []string{"mcp", "check", "--config", large}, "16 MiB"},
		{"values", "known_hosts: [" + strings.Repeat("a,", 8_000_000) + "]", mcpCheck, "too many values"},
		{"most values", "known_hosts: {" + strings.Repeat("a,", 1<<18-2) + "}", mcpCheck, "expected a list"},
		{"aliases", aliases, mcpCheck, "values"},
		{"merges", merges, mcpCheck, "values"},
		{"nesting", "nodes: " + strings.Repeat("[", 200_000), mcpCheck, "depth"},
		{"jumps", jumps, mcpCheck, "32"},
		{"known_hosts", strings.Replace(node, host.KnownHosts, large, 1), mcpCheck, "large"},
		{"key", strings.Replace(node, host.KeyPath, large, 1), []string{"doctor"}, "large"},
		{"token", "", []string{"mcp", "serve", "--transport", "http", "--listen", "127.0.0.1:0", "--token-file", large}, "token"},
		{"task", "", []string{"transfer", "status", "--server", "http://" + host.Addr(), "--task", "-"}, "64 KiB"},
		{"command to rate", "", []string{"policy", "check", "--jsonl"}, "16 MiB"},
		{"audit line", "", []string{"audit", "verify", "--log", large}, "line 1"},
		{"transfer record", "", []string{"mcp", "recover", "--state-dir", filepath.Dir(sparse(t, filepath.Join(t.TempDir(), strings.Repeat("a", 32)+".json"), huge))}, "64 KiB"},
	} {
		status, out := capped(t, l.config, memoryCap).fed(endless('x'), l.args...)
		if wantRefusal(t, l.what, out, l.want); status != 1 && status != 2 {
			t.Errorf("%s: exit status %d", l.what, status)
		}
	}
}
