// Demo starts a throw-away SSH server and the real gateway on loopback, makes
// real MCP calls, and prints what happens. It needs only Go.
//
//	go run ./internal/demo [--keep]
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/internal/clientsetup"
	"xops/internal/e2e"
	"xops/sshx/command"
	"xops/sshx/sshtest"
)

func main() {
	keep := flag.Bool("keep", false, "stay up, and print the lines that connect an AI client")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Stdout, *keep); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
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
	node, err := sshtest.StartServer(filepath.Join(dir, "node"), sshtest.Options{Exec: sshtest.Shell})
	if err != nil {
		return err
	}
	defer node.Close()
	gateway, err := e2e.Install(binary, filepath.Join(dir, "gateway"), "nodes:\n"+node.YAML("demo", "sudo_mode: none"))
	if err != nil {
		return err
	}
	server, err := gateway.HTTP()
	if err != nil {
		return err
	}
	defer server.Stop()

	d := &demo{ctx: ctx, out: out, gateway: gateway, server: server}
	if d.tour(node.Home); d.err != nil || !keep {
		return d.err
	}
	fmt.Fprintf(out, "\n== The gateway stays up until Ctrl-C. Its node is this machine: what you approve runs as you.\n\n")
	fmt.Fprint(out, clientsetup.HTTP(server.URL+"/mcp", gateway.Path("mcp.token")))
	<-ctx.Done()
	return nil
}

// A demo stops at the first step that does not go as told.
type demo struct {
	ctx     context.Context
	out     io.Writer
	gateway *e2e.Gateway
	server  *e2e.Server
	err     error
}

func (d *demo) tour(home string) {
	d.say("Looking needs no approval")
	d.call("list_nodes", e2e.Args{}, "")
	d.call("ssh_query", e2e.Args{"nodeID": "demo", "command": "uname -s"}, "")

	d.say("A change from a client without approval forms waits for an operator")
	change := e2e.Args{"nodeID": "demo", "command": "mkdir releases && echo made it"}
	d.call("ssh_run", change, "approval_required")
	d.cli("", "approvals", "list")

	d.say("A client with forms asks its user")
	d.server.Form = func(message string) bool {
		d.show(message + "[the demo approves]")
		return true
	}
	d.call("ssh_run", change, "")

	d.say("An upload is prepared over MCP, then sent, verified and committed")
	content, remote := []byte("Hello from XOps.\n"), filepath.Join(home, "releases", "hello.txt")
	d.err = cmp.Or(d.err, os.WriteFile(filepath.Join(d.gateway.WorkDir(), "hello.txt"), content, 0o600))
	task := d.call("prepare_upload", e2e.Args{"requestID": "demo-1", "nodeID": "demo", "remotePath": remote, "size": len(content), "sha256": digest.Sum(content)}, "")
	d.cli(task, "transfer", "upload", "--server", d.server.URL, "--task", "-", "--file", "hello.txt")
	d.call("read_file", e2e.Args{"nodeID": "demo", "path": remote}, "")

	d.say("Some commands nobody can approve")
	d.cli("", "policy", "check", "sudo mkfs.ext4 /dev/sda")

	d.say("Everything is on record")
	d.cli("", "audit", "show")
	d.cli("", "audit", "verify")
}

func (d *demo) say(title string) {
	if d.err == nil {
		fmt.Fprintf(d.out, "\n== %s\n", title)
	}
}

func (d *demo) show(lines string) {
	for line := range strings.Lines(lines) {
		fmt.Fprintln(d.out, "   ", strings.TrimSuffix(line, "\n"))
	}
}

// call returns the result, which must be the refusal if one is named.
func (d *demo) call(tool string, args e2e.Args, refusal string) string {
	if d.err != nil {
		return ""
	}
	shown, _ := text.JSON(args)
	fmt.Fprintf(d.out, "\n> xops_%s %s\n", tool, shown)
	var result json.RawMessage
	switch err := d.server.Call(d.ctx, "xops_"+tool, args, &result); {
	case err != nil && refusal != "" && strings.HasPrefix(err.Error(), refusal):
		d.show(err.Error())
	case err != nil || refusal != "":
		d.err = fmt.Errorf("xops_%s gave %s, %v", tool, result, err)
	default:
		d.show(text.Clip(string(result), 240)) // which stops short of a task's credential
	}
	return string(result)
}

func (d *demo) cli(stdin string, args ...string) {
	if d.err != nil {
		return
	}
	fmt.Fprintf(d.out, "\n$ xops %s\n", command.Quote(args...))
	cmd := d.gateway.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	var output []byte
	output, d.err = cmd.CombinedOutput()
	d.show(string(output))
}
