package main

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"xops/internal/e2e"
)

//go:embed guard.sh
var guardScript string

// A service is the gateway's HTTP service, under a guard that ends it when the
// demo ends.
type service struct {
	origin   string
	guard    *exec.Cmd
	lifeline io.Closer // the guard's standard input
}

// startService returns once the service listens. At its end, dir is removed.
func startService(gateway *e2e.Gateway, dir string) (*service, error) {
	serve := gateway.Command("mcp", "serve", "--transport", "http", "--listen", "127.0.0.1:0",
		"--token-file", gateway.Path("mcp.token"))
	guard := exec.Command("sh", append([]string{"-c", guardScript, "guard.sh", dir}, serve.Args...)...)
	guard.Dir = serve.Dir
	guard.Env = serve.Env
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	stderr, err := guard.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	s := &service{guard: guard, lifeline: lifeline}
	s.origin, err = awaitOrigin(stderr)
	if err != nil {
		s.stop()
		return nil, err
	}
	go io.Copy(io.Discard, stderr) // ends with the service
	return s, nil
}

// awaitOrigin reads the service's log up to the line with its URL.
func awaitOrigin(log io.Reader) (string, error) {
	var said []string
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		if url, ok := strings.CutPrefix(lines.Text(), "MCP Streamable HTTP: "); ok {
			return strings.TrimSuffix(url, "/mcp"), nil
		}
		said = append(said, lines.Text())
	}
	return "", fmt.Errorf("the gateway did not start: %s", strings.Join(said, "\n"))
}

// stop returns once the service has ended.
func (s *service) stop() {
	s.lifeline.Close()
	s.guard.Wait()
}
