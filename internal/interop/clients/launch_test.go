//go:build linux

package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"xops/internal/clientsetup"
	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

// A client is one way to run one program.
type client struct {
	name, program string
	launch        func(*session) *exec.Cmd
	forms         bool   // somebody answers its forms, with yes
	refuses       string // the transfer command that it runs only if a person agrees, where there is none
}

var all = []client{
	{name: "codex-app-server", program: "codex", launch: (*session).codexApp, forms: true},
	{name: "codex-exec", program: "codex", refuses: "download", launch: func(s *session) *exec.Cmd {
		return s.codex("exec", "--skip-git-repo-check", "go")
	}},
	{name: "claude-hook", program: "claude", forms: true, launch: func(s *session) *exec.Cmd {
		const yes = `{"hookSpecificOutput":{"hookEventName":"Elicitation","action":"accept","content":{"approved":true}}}`
		hook := object{"type": "command", "command": "cat >>" + s.forms + "; echo '" + yes + "'"}
		return s.claude("--settings", encode(object{"hooks": object{"Elicitation": []object{{"hooks": []object{hook}}}}}))
	}},
	{name: "claude-p", program: "claude", launch: func(s *session) *exec.Cmd { return s.claude() }},
	{name: "gemini-acp", program: "gemini", launch: (*session).geminiACP},
	{name: "gemini-p", program: "gemini", refuses: "upload", launch: func(s *session) *exec.Cmd {
		return s.gemini("--approval-mode", "yolo", "-p", "go")
	}},
}

var programs = map[string]struct {
	api           api
	shell, script string // its own tool for local commands, and that tool's argument
}{
	"codex":  {responsesAPI, "exec_command", "cmd"},
	"claude": {messagesAPI, "Bash", "command"},
	"gemini": {geminiAPI, "run_shell_command", "command"},
}

// A session is one turn of a client that has XOps added to it.
type session struct {
	*model
	client  client
	gateway *e2e.Gateway
	server  *e2e.Server // nil on stdio
	node    *sshtest.Host
	home    string // the client's
	work    string // where it runs
	forms   string // a file with the forms that it has shown
	env     []string
}

// begin adds XOps to the client with the line that `xops init` prints, starts
// the client, and waits for its first request to the model.
func begin(t *testing.T, c client, transport string) *session {
	node := sshtest.OpenSSH(t)
	g, err := e2e.Install(binary, t.TempDir(), "nodes:\n"+node.YAML("web-1"))
	check(t, err)
	s := &session{model: newModel(t, programs[c.program].api), client: c, gateway: g, node: node, home: t.TempDir(), work: g.WorkDir()}
	s.forms = filepath.Join(s.home, "forms")
	// npm's `claude` is a stub until an install script has run, so the real one comes first.
	native, _ := filepath.Glob(filepath.Join(installed, "node_modules/@anthropic-ai/claude-code-linux-*"))
	path := strings.Join(append(native, filepath.Join(installed, "node_modules/.bin"), os.Getenv("PATH")), ":")
	s.env = []string{
		"HOME=" + s.home, "TMPDIR=" + t.TempDir(), "PATH=" + path, "SCRIPT_KEY=dummy",
		"ANTHROPIC_BASE_URL=" + s.url, "ANTHROPIC_API_KEY=dummy", "DISABLE_AUTOUPDATER=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"GOOGLE_GEMINI_BASE_URL=" + s.url, "GEMINI_API_KEY=dummy", "GEMINI_CLI_TRUST_WORKSPACE=true",
	}
	s.write(".gemini/settings.json", `{"security":{"auth":{"selectedType":"gemini-api-key"}},"privacy":{"usageStatisticsEnabled":false}}`)

	lines := clientsetup.Stdio(binary, "mcp", "serve", "--config", g.Path("xops_config.yaml"))
	if transport == "http" {
		s.server, err = g.HTTP()
		check(t, err)
		t.Cleanup(func() {
			if s.server != nil {
				check(t, s.server.Stop())
			}
		})
		lines, s.env = clientsetup.HTTP(s.server.URL+"/mcp", g.Path("mcp.token")), append(s.env, "XOPS_MCP_TOKEN="+g.Token)
	}
	line := regexp.MustCompile(c.program + ` mcp add .*`).FindString(lines)
	if out, err := s.command("sh", "-c", line).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	s.start(c.launch(s))
	s.prompt = string(s.awaitTurn())
	return s
}

// restartServer leaves the client with a session ID that this process never gave.
func (s *session) restartServer() {
	check(s.t, s.server.Stop())
	var err error
	s.server, err = s.gateway.HTTP("--listen", strings.TrimPrefix(s.server.URL, "http://"))
	check(s.t, err)
}

func (s *session) write(name, content string) {
	path := filepath.Join(s.home, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(s.t, os.WriteFile(path, []byte(content), 0o600))
}

// command has nothing of the caller's environment but PATH, and ends with the test.
func (s *session) command(argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), "env", argv...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.work, s.env, 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (s *session) start(cmd *exec.Cmd) {
	var log strings.Builder
	if cmd.Stderr = &log; cmd.Stdout == nil {
		cmd.Stdout = &log
	}
	check(s.t, cmd.Start())
	go func() {
		cmd.Wait()
		close(s.left)
	}()
	s.t.Cleanup(func() {
		if <-s.left; s.t.Failed() {
			s.t.Logf("the client's output:\n%.6000s", &log)
		}
	})
}

// end finishes the turn, and waits for the client to exit.
func (s *session) end() {
	s.steps <- step{}
	select {
	case <-s.left:
	case <-time.After(patience):
		s.t.Fatal("the client does not exit")
	}
}

func (s *session) claude(args ...string) *exec.Cmd {
	return s.command(append([]string{"claude", "-p", "go", "--allowedTools", "mcp__xops", "Bash"}, args...)...)
}

func (s *session) gemini(args ...string) *exec.Cmd {
	return s.command(append([]string{"gemini", "-m", "gemini-2.5-flash"}, args...)...)
}

func (s *session) codex(args ...string) *exec.Cmd {
	argv := []string{"codex"}
	for _, setting := range []string{
		`model="gpt-5.5"`, `model_provider="script"`,
		`model_providers.script={name="script", base_url="` + s.url + `/v1", wire_api="responses", env_key="SCRIPT_KEY"}`,
		// The settings of docs/clients.md.
		`mcp_servers.xops.required=true`, `mcp_servers.xops.default_tools_approval_mode="approve"`,
		`sandbox_mode="workspace-write"`, `sandbox_workspace_write.network_access=true`,
	} {
		argv = append(argv, "-c", setting)
	}
	return s.command(append(argv, args...)...)
}
