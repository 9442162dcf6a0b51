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
	console  string // its URL, if the configuration has one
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
	if err := s.awaitAddresses(stderr); err != nil {
		s.stop()
		return nil, err
	}
	go io.Copy(io.Discard, stderr) // ends with the service
	return s, nil
}

// awaitAddresses reads the service's log up to the line with its URL, which follows the console's.
func (s *service) awaitAddresses(log io.Reader) error {
	var said []string
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		if url, ok := strings.CutPrefix(lines.Text(), "Console: "); ok {
			s.console = strings.TrimSuffix(url, "/")
		}
		if url, ok := strings.CutPrefix(lines.Text(), "MCP Streamable HTTP: "); ok {
			s.origin = strings.TrimSuffix(url, "/mcp")
			return nil
		}
		said = append(said, lines.Text())
	}
	return fmt.Errorf("the gateway did not start: %s", strings.Join(said, "\n"))
}

// stop returns once the service has ended.
func (s *service) stop() {
	s.lifeline.Close()
	s.guard.Wait()
}
