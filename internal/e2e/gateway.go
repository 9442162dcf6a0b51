// Package e2e drives the real binary as its users do. The tests here, the demo
// and the benchmark share it.
package e2e

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"xops/internal/base/digest"
	"xops/internal/release/flags"
)

const patience = time.Minute // for a start, a reload or a stop

// Build compiles the binary into dir as it is released, but for any further flags.
func Build(dir string, further ...string) (string, error) {
	binary := filepath.Join(dir, "xops")
	cmd := exec.Command("go", slices.Concat([]string{"build"}, flags.Build, []string{"-ldflags=-s -w", "-o", binary, "xops"})...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if os.Getenv("XOPS_RACE") != "" {
		cmd = exec.Command("go", "build", "-race", "-buildvcs=false", "-o", binary, "xops")
	}
	cmd.Args = slices.Insert(cmd.Args, 2, further...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, nil
}

// A Gateway is an installation in a home directory of its own.
type Gateway struct {
	Binary string
	Home   string
	Token  string   // in Path("mcp.token")
	Env    []string // beside HOME and PATH
}

// Install writes a configuration and a token under home.
func Install(binary, home, config string) (*Gateway, error) {
	g := &Gateway{Binary: binary, Home: home, Token: digest.Random(32)}
	return g, cmp.Or(os.MkdirAll(g.Path(""), 0o700), os.MkdirAll(g.WorkDir(), 0o700),
		os.WriteFile(g.Path("mcp.token"), []byte(g.Token+"\n"), 0o600), g.Configure(config))
}

// Path names a file beside the configuration.
func (g *Gateway) Path(name string) string { return filepath.Join(g.Home, ".xops", name) }

// WorkDir is where the binary runs, and so the default root of stdio transfers.
func (g *Gateway) WorkDir() string { return filepath.Join(g.Home, "work") }

// Configure replaces the configuration file.
func (g *Gateway) Configure(config string) error {
	next := g.Path("next.yaml")
	return cmp.Or(os.WriteFile(next, []byte(config), 0o600), os.Rename(next, g.Path("xops_config.yaml")))
}

// Command runs the binary with nothing of the caller's environment but PATH.
func (g *Gateway) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(g.Binary, args...)
	cmd.Dir = g.WorkDir()
	cmd.Env = append([]string{"HOME=" + g.Home, "PATH=" + os.Getenv("PATH"), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, g.Env...)
	return cmd
}

// A Server is a running `xops mcp serve`, and a client of its default endpoint.
type Server struct {
	*Client
	Process *os.Process
	URL     string // the public URL, without a path; "" on stdio

	stdin  io.Closer
	exited chan struct{}
	err    error // of the process, once exited is closed

	mu  sync.Mutex
	log strings.Builder
}

// Stdio starts a server on standard input and output.
func (g *Gateway) Stdio(args ...string) (*Server, error) {
	cmd := g.Command(append([]string{"mcp", "serve"}, args...)...)
	in, errIn := cmd.StdinPipe()
	out, outEnd, errOut := os.Pipe() // not StdoutPipe, which Wait would close under the reader
	if err := cmp.Or(errIn, errOut); err != nil {
		return nil, err
	}
	defer outEnd.Close()
	cmd.Stdout = outEnd
	s := &Server{Client: stdioClient(in, out), stdin: in}
	return s, s.start(cmd)
}

// HTTP starts a server on a free loopback port, unless args say otherwise.
func (g *Gateway) HTTP(args ...string) (*Server, error) {
	s := &Server{}
	defaults := []string{"mcp", "serve", "--transport", "http", "--listen", "127.0.0.1:0", "--token-file", g.Path("mcp.token")}
	if err := s.start(g.Command(slices.Concat(defaults, args)...)); err != nil {
		return nil, err
	}
	m, err := s.await(0, `MCP Streamable HTTP: (https?://[^/]+)(\S+)`)
	if err != nil {
		s.Kill()
		return nil, err
	}
	s.URL, s.Client = m[1], HTTPClient(m[1]+m[2], g.Token)
	return s, nil
}

func (s *Server) start(cmd *exec.Cmd) error {
	stderr, err := cmd.StderrPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	s.Process, s.exited = cmd.Process, make(chan struct{})
	go func() {
		for lines, err := bufio.NewReader(stderr), error(nil); err == nil; {
			var line string
			line, err = lines.ReadString('\n')
			s.mu.Lock()
			s.log.WriteString(line)
			s.mu.Unlock()
		}
		s.err = cmd.Wait()
		close(s.exited)
	}()
	return nil
}

// Log is what the server has written to stderr.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// await waits for the log, from an offset on, to match a pattern.
func (s *Server) await(from int, pattern string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for re, over := regexp.MustCompile(pattern), false; ; {
		if m := re.FindStringSubmatch(s.Log()[from:]); m != nil {
			return m, nil
		}
		if over {
			return nil, fmt.Errorf("the server never logged %q; it said:\n%s", pattern, s.Log())
		}
		select {
		case <-s.exited:
			over = true
		case <-ctx.Done():
			over = true
		case <-time.After(time.Millisecond):
		}
	}
}

// Reload sends SIGHUP and waits for the answer. A refusal is an error.
func (s *Server) Reload() error {
	from := len(s.Log())
	if err := s.Process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	m, err := s.await(from, `(?m)^xops: (reloaded|reload refused)`)
	if err == nil && m[1] != "reloaded" {
		err = fmt.Errorf("%s", s.Log()[from:])
	}
	return err
}

// Stop ends the server as its clients or its service manager would, and
// returns an error unless it exits with status 0.
func (s *Server) Stop() error {
	if s.stdin != nil {
		s.stdin.Close()
	} else {
		s.Process.Signal(syscall.SIGTERM)
	}
	select {
	case <-s.exited:
		return s.err
	case <-time.After(patience):
		s.Kill()
		return fmt.Errorf("the server did not stop within %s", patience)
	}
}

// Kill ends the server by SIGKILL.
func (s *Server) Kill() {
	s.Process.Kill()
	<-s.exited
}
