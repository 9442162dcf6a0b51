package serve

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/config"
)

const httpKeys = "transport: http, listen: '127.0.0.1:0', token_env: SERVE_TEST_TOKEN"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a directory whose configuration a test changes.
type site struct {
	t     *testing.T
	dir   string
	yaml  string
	token string
	log   strings.Builder
}

func newSite(t *testing.T, yaml string) *site {
	s := &site{t: t, dir: t.TempDir(), yaml: yaml, token: digest.Random(32)}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SERVE_TEST_TOKEN", s.token)
	return s
}

func (s *site) load() (*config.Config, error) {
	return config.Parse(filepath.Join(s.dir, "xops_config.yaml"), []byte(s.yaml), config.Flags{})
}

func (s *site) newServer() *server {
	c, err := s.load()
	check(s.t, err)
	srv := newServer(c, Options{Stderr: &s.log, Load: s.load, Endpoint: config.DefaultEndpoint})
	s.t.Cleanup(srv.core.Close)
	return srv
}

// openHTTP returns a service that listens, and does not serve yet.
func (s *site) openHTTP() *httpTransport {
	srv := s.newServer()
	opened, err := srv.openHTTP()
	check(s.t, err)
	service := opened.(*httpTransport)
	s.t.Cleanup(func() {
		service.listener.Close()
		srv.core.windDown()
	})
	return service
}

func TestASecondServiceFailsBeforeItOpensItsPort(t *testing.T) {
	s := newSite(t, "mcp: {"+httpKeys+"}")
	first := s.openHTTP()
	// Had it tried this port first, that would be its error.
	s.yaml = strings.Replace(s.yaml, "127.0.0.1:0", first.listener.Addr().String(), 1)
	if _, err := s.newServer().openHTTP(); !fault.Is(err, fault.StateDirInUse) {
		t.Errorf("got %v, want state_dir_in_use", err)
	}
}

func TestAServiceWithoutAPortGivesItsStateDirectoryBack(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	s := newSite(t, "mcp: {"+strings.Replace(httpKeys, "127.0.0.1:0", taken.Addr().String(), 1)+"}")
	if _, err := s.newServer().openHTTP(); err == nil {
		t.Fatal("it listened on a port that is taken")
	}
	s.yaml = "mcp: {" + httpKeys + "}"
	s.openHTTP()
}

func TestAMissingTokenIsLocatedInTheFile(t *testing.T) {
	s := newSite(t, "mcp: {"+httpKeys+"}\nendpoints:\n  observe: {packages: [ssh], token_file: absent}\n")
	_, err := s.newServer().openHTTP()
	if _, ok := errors.AsType[*ConfigError](err); !ok {
		t.Fatalf("got %v, want a ConfigError", err)
	}
	if want := "xops_config.yaml:3: endpoints.observe.token_file"; !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestStartingOnStdioCreatesNothing(t *testing.T) {
	s := newSite(t, "")
	c, err := s.load()
	check(t, err)
	options := Options{Stdin: strings.NewReader(""), Stdout: io.Discard, Stderr: &s.log, Endpoint: config.DefaultEndpoint}
	check(t, Run(t.Context(), c, options))
	if left, _ := os.ReadDir(s.dir); len(left) > 0 {
		t.Errorf("it created %v", left)
	}
}

func TestAReloadKeepsTheShutdownTimeoutAndSaysSo(t *testing.T) {
	s := newSite(t, "mcp: {shutdown_timeout: 7s, tool_timeout: 1m}")
	srv := s.newServer()
	stdio, err := srv.openStdio()
	check(t, err)
	s.yaml = "mcp: {shutdown_timeout: 9s, tool_timeout: 2m}"
	srv.reload(stdio)

	limits := srv.core.Gate.Current().Limits
	if limits.ToolTimeout != 2*time.Minute {
		t.Errorf("tool_timeout is %v, want the new 2m", limits.ToolTimeout)
	}
	if limits.ShutdownTimeout != 7*time.Second {
		t.Errorf("shutdown_timeout is %v, want the 7s of the start", limits.ShutdownTimeout)
	}
	if want := "only at a restart: mcp.shutdown_timeout"; !strings.Contains(s.log.String(), want) {
		t.Errorf("the log says %q, want %q", &s.log, want)
	}
}

// ask posts a request of the 2025 protocol to the endpoint "e", and decodes its result.
func (s *site) ask(origin, method, params string, result any) {
	s.t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	request, err := http.NewRequest("POST", origin+"/e/mcp", strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Header.Set("MCP-Protocol-Version", "2025-06-18")
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	check(s.t, json.NewDecoder(response.Body).Decode(&struct{ Result any }{Result: result}))
}

func TestInstructionsNameOnlyListedToolsAlsoAfterAReload(t *testing.T) {
	withPackages := func(packages string) string {
		return "mcp: {transport: http, listen: '127.0.0.1:0'}\n" +
			"endpoints: {e: {packages: [" + packages + "], token_env: SERVE_TEST_TOKEN}}"
	}
	s := newSite(t, withPackages("ssh, files"))
	service := s.openHTTP()
	served := make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() { served <- service.serve(ctx, stop) }()

	for _, packages := range []string{"ssh, files", "'files:write'", "ssh", "'ssh:write'", "files"} {
		s.yaml = withPackages(packages)
		service.server.reload(service)
		var hello struct{ Instructions string }
		s.ask(service.options.URL(), "initialize",
			`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`, &hello)
		type tool struct{ Name string }
		var listed struct{ Tools []tool }
		s.ask(service.options.URL(), "tools/list", "{}", &listed)
		if hello.Instructions == "" {
			t.Errorf("%s: no instructions", packages)
		}
		for _, name := range regexp.MustCompile(`xops_\w+`).FindAllString(hello.Instructions, -1) {
			if !slices.Contains(listed.Tools, tool{Name: name}) {
				t.Errorf("%s: the instructions name %s, and the tools are %v", packages, name, listed.Tools)
			}
		}
	}
	stop()
	check(t, <-served)
	if strings.Contains(s.log.String(), "refused") {
		t.Errorf("a reload was refused:\n%s", &s.log)
	}
}

func TestWhenTheListenerFailsWorkWindsDownBesideTheOpenRequests(t *testing.T) {
	s := newSite(t, "mcp: {"+httpKeys+", shutdown_timeout: 20s, body_timeout: 1m}")
	service := s.openHTTP()
	conn, err := net.Dial("tcp", service.listener.Addr().String())
	check(t, err)
	defer conn.Close()

	// The request stays open until the transfers are told to end. If they were
	// told only after it, it would have to be cut off.
	core := service.server.core
	closeTransfers := core.closeTransfers
	core.closeTransfers = func(ctx context.Context) error {
		conn.Close()
		return closeTransfers(ctx)
	}
	ended := make(chan error)
	go func() { ended <- service.server.run(t.Context(), service) }()
	fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\nContent-Length: 10\r\nExpect: 100-continue\r\n\r\n",
		service.listener.Addr(), s.token)
	status, err := bufio.NewReader(conn).ReadString('\n')
	check(t, err)
	if !strings.Contains(status, "100 Continue") {
		t.Fatalf("got %q, want the server to wait for the body", status)
	}

	service.listener.Close()
	err = <-ended
	if !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v, want the listener's error", err)
	}
	if strings.Contains(fmt.Sprint(err), "cut off") {
		t.Errorf("work wound down only after the requests: %v", err)
	}
}
