package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"xops/internal/e2e"
)

// The tests share one build, and start this binary again as the demo.
var binary = os.Getenv("DEMO_BINARY")

func TestMain(m *testing.M) {
	if binary != "" {
		os.Exit(holdService(os.Getenv("DEMO_DIR")))
	}
	dir, err := os.MkdirTemp("", "xops-demo-test-")
	if err == nil {
		binary, err = e2e.Build(dir)
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// holdService prints the origin of a service, and keeps it until it is killed.
func holdService(dir string) int {
	gateway, err := e2e.Install(binary, dir, "")
	if err != nil {
		panic(err)
	}
	s, err := startService(gateway, dir)
	if err != nil {
		panic(err)
	}
	defer s.stop()
	os.Stdout.WriteString(s.origin + "\n")
	io.Copy(io.Discard, os.Stdin)
	return 0
}

func TestDemo(t *testing.T) {
	var out strings.Builder
	if err := show(t.Context(), &out, false, binary, t.TempDir()); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{
		"approval_required", "[the demo approves]", `"output":"made it\n"`, `"state":"completed"`,
		`"content":"Hello from XOps.\n"`, "blocked", "head: ", `"state":"rolled_back"`, "the greeting is gone",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s is missing from:\n%s", want, &out)
		}
	}
	if strings.Contains(out.String(), "Bearer") {
		t.Errorf("a credential was printed:\n%s", &out)
	}
}

func TestWithKeepARequestWaitsInTheConsole(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	dir := t.TempDir()
	go func() { writer.CloseWithError(show(ctx, writer, true, binary, dir)) }()
	defer io.Copy(io.Discard, reader) // until the demo has ended
	defer interrupt()

	var console, token string
	for lines := bufio.NewReader(reader); token == ""; {
		line, err := lines.ReadString('\n')
		check(t, err)
		_, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch {
		case strings.HasPrefix(line, "Console: "):
			console = value
		case strings.HasPrefix(line, "Sign in with"):
			token = value
		}
	}
	jar, err := cookiejar.New(nil)
	check(t, err)
	response, err := (&http.Client{Jar: jar}).PostForm(console+"sign-in", url.Values{"token": {token}})
	check(t, err)
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), "deploy-bot on demo") {
		t.Errorf("want deploy-bot's request, got:\n%s", page)
	}
}

func TestAReaderThatLeavesEndsTheDemoEvenWithKeep(t *testing.T) {
	reader, writer := io.Pipe()
	reader.CloseWithError(syscall.EPIPE)
	if err := show(t.Context(), writer, true, binary, t.TempDir()); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("got %v, want the broken pipe", err)
	}
}

func TestAKilledDemoLeavesNoGateway(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "demo")
	// The guard and the gateway inherit this pipe, so its end shows theirs.
	allGone, alive, err := os.Pipe()
	check(t, err)
	defer allGone.Close()
	demo := exec.Command(os.Args[0])
	demo.Env = append(os.Environ(), "DEMO_BINARY="+binary, "DEMO_DIR="+dir)
	demo.ExtraFiles = []*os.File{alive}
	_, err = demo.StdinPipe()
	check(t, err)
	stdout, err := demo.StdoutPipe()
	check(t, err)
	check(t, demo.Start())
	alive.Close()
	origin, err := bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	conn, err := net.Dial("tcp", strings.TrimSpace(strings.TrimPrefix(origin, "http://")))
	check(t, err)
	defer conn.Close()

	check(t, demo.Process.Kill())
	demo.Wait()
	io.Copy(io.Discard, conn) // until the gateway closes it
	io.Copy(io.Discard, allGone)
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the demo's directory: got %v, want it removed", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
