// Demo starts a throw-away SSH server and the real gateway on loopback, makes
// real MCP calls, and prints what happens. It needs only Go and sh.
//
//	go run ./internal/demo [--keep]
//
// The SSH server runs in this process. The gateway is a process of its own,
// which guard.sh ends however this one does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"xops/internal/clientsetup"
	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

const (
	parentCheckEvery = 200 * time.Millisecond
	consoleSection   = "console: {listen: '127.0.0.1:0'}\n"
)

func main() {
	keep := flag.Bool("keep", false, "stay up, with a request waiting in the console, and print the lines that connect an AI client")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A reader that has gone, as head does, is then an error from a write.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go whenOrphaned(os.Getppid(), stop)

	err := run(ctx, os.Stdout, *keep)
	if err != nil && ctx.Err() == nil && !errors.Is(err, syscall.EPIPE) {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// whenOrphaned calls stop once the parent has gone: `go run` passes on no
// signal that ends it.
func whenOrphaned(parent int, stop func()) {
	for os.Getppid() == parent {
		time.Sleep(parentCheckEvery)
	}
	stop()
}

func run(ctx context.Context, out io.Writer, keep bool) error {
	dir, err := os.MkdirTemp("", "xops-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(out, "Building xops, and starting it beside a throw-away SSH server...")
	binary, err := e2e.Build(dir)
	if err != nil {
		return err
	}
	return show(ctx, out, keep, binary, dir)
}

// show starts the node and the gateway in dir, and takes the tour.
func show(ctx context.Context, out io.Writer, keep bool, binary, dir string) error {
	node, err := sshtest.StartServer(filepath.Join(dir, "node"), sshtest.Options{Exec: sshtest.Shell})
	if err != nil {
		return err
	}
	defer node.Close()
	gateway, err := e2e.Install(binary, filepath.Join(dir, "gateway"), "nodes:\n"+node.YAML("demo", "sudo_mode: none")+consoleSection)
	if err != nil {
		return err
	}
	service, err := startService(gateway, dir)
	if err != nil {
		return err
	}
	defer service.stop()

	url := service.origin + "/mcp"
	t := &tour{ctx: ctx, out: out, gateway: gateway, origin: service.origin, client: e2e.HTTPClient(url, gateway.Token)}
	t.take(node.Home)
	if !keep {
		return t.err
	}
	t.title("The gateway stays up until Ctrl-C. Its node is this machine: what you approve runs as you.")
	t.printf("\n%s", clientsetup.HTTP(url, gateway.Path("mcp.token")))
	waiting := t.offerConsole(service.console, node.Home)
	t.awaitAnswer(waiting)
	if t.err == nil {
		<-ctx.Done()
	}
	return t.err
}
