package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

const (
	observeToken = "observe-observe-observe-observe-observe"
	operateToken = "operate-operate-operate-operate-operate"
	twoEndpoints = `endpoints:
  observe: {packages: [ssh, files], token_env: OBSERVE_TOKEN, nodes: ["tag:front"]}
  operate: {packages: ["ssh:write", "files:write"], exclude: {files: [fs_rm]}, token_file: operate.token}
`
)

// appliance serves twoEndpoints, and the default one, over recording nodes web and db.
func appliance(t *testing.T, more string) (r *rig, node *sshtest.Server, config string) {
	node, config = recorder(t)
	config = strings.Replace(config, node.YAML("web"), node.YAML("web", "tags: [front]")+node.YAML("db"), 1) + twoEndpoints
	r = install(t, config+more)
	r.Env = []string{"OBSERVE_TOKEN=" + observeToken}
	check(t, os.WriteFile(r.Path("operate.token"), []byte(operateToken), 0o600))
	return r, node, config
}

// at is the rig as a client of a named endpoint sees it.
func (r *rig) at(endpoint, token string) *rig {
	return &rig{r.t, r.Gateway, &Server{Client: HTTPClient(r.URL+"/"+endpoint+"/mcp", token).Answering(Yes)}}
}

func (r *rig) tools() string {
	r.t.Helper()
	names, err := r.Tools(r.t.Context())
	check(r.t, err)
	return strings.ReplaceAll(strings.Join(names, " "), "xops_", "")
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func TestEndpointsKeepToolsNodesAndTokensApart(t *testing.T) {
	r, node, _ := appliance(t, "guardrail: {enabled: false}\n")
	r.serve("http")
	observe, operate := r.at("observe", observeToken), r.at("operate", operateToken)
	for got, want := range map[string]string{
		observe.tools(): "approval_wait fs_ls inspect job_cancel job_status list_nodes read_file ssh_query",
		operate.tools(): "approval_wait edit_file fs_cp fs_mkdir fs_mv fs_touch job_cancel job_input job_status list_nodes ssh_run write_file",
	} {
		if !slices.Equal(slices.Sorted(strings.FieldsSeq(got)), strings.Fields(want)) {
			t.Errorf("listed %s, want %s", got, want)
		}
	}
	run := Args{"nodeID": "web", "command": "touch x"}
	wantError(t, observe.Call(t.Context(), "xops_ssh_run", run, nil), "-32602")
	wantError(t, operate.Call(t.Context(), "xops_fs_rm", Args{"nodeID": "web", "path": "/nonexistent"}, nil), "-32602")
	wantError(t, r.at("operate", observeToken).Call(t.Context(), "xops_ssh_run", run, nil), "HTTP 401")

	var listed struct{ Nodes []struct{ ID string } }
	if observe.call("list_nodes", nil, &listed); len(listed.Nodes) != 1 || listed.Nodes[0].ID != "web" {
		t.Errorf("observe sees %v", listed)
	}
	observe.refuses("ssh_query", Args{"nodeID": "db", "command": "uptime"}, "node_not_found")
	observe.refuses("ssh_query", run, "not_safe")
	// Neither its own form nor a guardrail that is off opens a secret to a read token.
	observe.pending("read_file", Args{"nodeID": "web", "path": filepath.Join(node.Home, ".env")})
	wantRuns(t, node)
	operate.call("ssh_run", run, nil)
	wantRuns(t, node, "touch x")
}

func TestAnApprovalBelongsToOneEndpointAndOutlivesItsToken(t *testing.T) {
	r, node, _ := appliance(t, "guardrail: {approver: operator}\n")
	r.serve("http")
	run := Args{"nodeID": "web", "command": "touch x"}
	r.approve(r.at("operate", operateToken).pending("ssh_run", run))
	r.pending("ssh_run", run)

	check(t, os.WriteFile(r.Path("operate.token"), []byte(operateToken+"2"), 0o600))
	check(t, r.Reload())
	wantError(t, r.at("operate", operateToken).Call(t.Context(), "xops_ssh_run", run, nil), "HTTP 401")
	r.at("operate", operateToken+"2").call("ssh_run", run, nil)
	wantRuns(t, node, "touch x")
}

func TestReloadVoidsOnlyTheApprovalsItAffects(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		r, node, config := appliance(t, "guardrail: {approver: operator}\n")
		r.serve(transport)
		onWeb, onDB := Args{"nodeID": "web", "command": "touch web"}, Args{"nodeID": "db", "command": "touch db"}
		r.approve(r.pending("ssh_run", onWeb))
		r.approve(r.pending("ssh_run", onDB))
		check(t, r.Configure(strings.Replace(config, node.YAML("db"), node.YAML("db", "sudo_mode: none"), 1)+"guardrail: {approver: operator}\nmcp: {max_requests: 7}\n"))
		check(t, r.Reload())
		wantText(t, r.Log(), "only at a restart: mcp.max_requests")
		r.pending("ssh_run", onDB)
		r.call("ssh_run", onWeb, nil)
		wantRuns(t, node, "touch web")
	})
}

func TestAReloadDuringAFormCannotRedirectTheOperation(t *testing.T) {
	node, config := recorder(t)
	other, elsewhere := recorder(t)
	r := start(t, "http", config)
	r.Form = func(string) bool {
		check(t, r.Configure(elsewhere))
		check(t, r.Reload())
		return true
	}
	r.Call(t.Context(), "xops_ssh_run", Args{"nodeID": "web", "command": "touch x"}, nil)
	wantRuns(t, node)
	wantRuns(t, other)
}

func TestABadReloadLeavesTheOldConfigurationServing(t *testing.T) {
	r, node, config := appliance(t, "")
	r.serve("http")
	check(t, r.Configure(config+"guardrail:\n  approval_treshold: safe\n"))
	wantError(t, r.Reload(), "xops_config.yaml:9: guardrail.approval_treshold: unknown key")
	check(t, r.Configure(strings.Replace(config, "web:", "www:", 1)))
	check(t, os.Remove(r.Path("operate.token")))
	wantError(t, r.Reload(), "endpoints.operate.token_file")
	r.at("operate", operateToken).call("ssh_run", Args{"nodeID": "web", "command": "uptime"}, nil)
	wantRuns(t, node, "uptime")
}

func TestACommandFinishesAcrossAReloadThatRemovesItsNode(t *testing.T) {
	h := sshtest.OpenSSH(t)
	r := start(t, "http", "nodes:\n"+h.YAML("web"))
	var job struct{ JobID, Status, Output string }
	r.call("ssh_run", Args{"nodeID": "web", "command": "touch ~/up; " + untilGo + "; echo done", "waitSeconds": 0}, &job)
	awaitCondition(t, "the start", isThere(h.Home+"/up"))
	check(t, r.Configure("nodes: {}\n"))
	check(t, r.Reload())
	r.refuses("ssh_query", Args{"nodeID": "web", "command": "uptime"}, "node_not_found")
	check(t, os.WriteFile(filepath.Join(h.Home, "go"), nil, 0o600))
	if r.call("job_status", Args{"jobID": job.JobID, "waitSeconds": 30}, &job); job.Status != "success" || job.Output != "done\n" {
		t.Errorf("got %+v", job)
	}
}

func TestCheckListsEndpointsAndReadsNoToken(t *testing.T) {
	r, _, _ := appliance(t, "mcp: {transport: http, max_sessions: 8}\n")
	r.Env = nil
	check(t, os.Remove(r.Path("operate.token")))
	stdout, stderr := r.cli(0, "mcp", "check")
	if want := "observe: read, 8 tools of ssh, files\noperate: write, 12 tools of ssh, files\n"; stdout != want {
		t.Errorf("got %q, want %q", stdout, want)
	}
	wantText(t, stderr, "mcp.max_sessions has no effect")
	_, stderr = r.cli(2, "mcp", "serve")
	wantText(t, stderr, "xops_config.yaml:6: endpoints.observe.token_env: $OBSERVE_TOKEN is unset")
	if got := r.serve("stdio", "--endpoint", "observe").tools(); !strings.HasPrefix(got, "list_nodes ") || strings.Contains(got, "ssh_run") {
		t.Errorf("--endpoint listed %s", got)
	}
}

func TestTheDefaultEndpointNeedsATokenOfItsOwn(t *testing.T) {
	r := install(t, "endpoints: {open: {packages: [ssh], auth: none}}\n")
	s, err := r.HTTP("--token-file", "")
	check(t, err)
	defer s.Stop()
	_, err = HTTPClient(s.URL+"/open/mcp", "").Tools(t.Context())
	check(t, err)
	_, err = HTTPClient(s.URL+"/mcp", r.Token).Tools(t.Context())
	wantError(t, err, "HTTP 404")
}

func TestBadUsageIsExit2(t *testing.T) {
	r := install(t, "endpoints:\n  open: {packages: [ssh], auth: none}\n")
	for args, want := range map[string]string{
		"mcp serve --listen 127.0.0.1:0":                                             "--listen is for HTTP",
		"mcp serve --transport sse":                                                  "stdio or http",
		"mcp serve --transport http --token-file a --token-env B":                    "not both",
		"mcp serve --transport http --endpoint open":                                 "--endpoint is for stdio",
		"mcp serve --endpoint=":                                                      "--endpoint is empty",
		"mcp serve --endpoint shut":                                                  "use one of: default, open",
		"mcp serve --transport http --listen 0.0.0.0:0":                              "public_url",
		"mcp serve --transport http --listen 127.0.0.1:0 --public-url http://a.test": "xops_config.yaml:2: endpoints.open.auth: none needs a loopback",
		"mcp serve --config /nonexistent.yaml":                                       "xops init",
		"mcp serv":                                                                   "serv",
		"audit":                                                                      "audit show",
		"audit show --since yesterday":                                               "90m",
	} {
		if stdout, stderr := r.cli(2, strings.Fields(args)...); stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: printed %q and %q, want %q", args, stdout, stderr, want)
		}
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	r := install(t, "")
	usage, _ := r.cli(0, "--help")
	seen := 0
	for line := range strings.Lines(usage[:strings.Index(usage, "Example")]) {
		if rest, ok := strings.CutPrefix(line, "  xops "); ok {
			name, _, _ := strings.Cut(rest, "  ")
			help, _ := r.cli(0, append(strings.Fields(name), "--help")...)
			wantText(t, help, "Usage: xops "+name, "Example:\n  ")
			seen++
		}
	}
	if seen < 8 {
		t.Errorf("found %d commands in:\n%s", seen, usage)
	}
}

func TestStartingOnStdioCreatesNothingAndConnectsNowhere(t *testing.T) {
	link := sshtest.Via(t, sshtest.InProcess(t, sshtest.Options{}).Host, 0, 0)
	r := install(t, "nodes:\n"+link.YAML("web"))
	files := func() (names []string) {
		check(t, filepath.WalkDir(r.Home, func(name string, _ fs.DirEntry, err error) error { names = append(names, name); return err }))
		return names
	}
	before := files()
	r.serve("stdio").tools()
	if check(t, r.Stop()); !slices.Equal(files(), before) || link.Dials.Load() != 0 {
		t.Errorf("files %q, %d connections", files(), link.Dials.Load())
	}
}

func TestTheLogInUseStaysProtectedWhenAReloadNamesAnother(t *testing.T) {
	_, config := recorder(t)
	r := install(t, "")
	log := filepath.Join(r.WorkDir(), "first.log")
	check(t, r.Configure(config+"guardrail: {audit_log: "+log+"}\n"))
	r.serve("stdio").call("list_nodes", nil, nil)
	check(t, r.Configure(config))
	check(t, r.Reload())
	r.refuses("download", Args{"nodeID": "web", "remotePath": "/etc/hosts", "localPath": log, "overwrite": true}, "local_path_denied")
}
