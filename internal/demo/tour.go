package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/shellquote"
	"xops/internal/base/text"
	"xops/internal/e2e"
)

// maxShownResult stops short of the credential in a prepared task.
const maxShownResult = 240

// A tour is a list of steps. After one that does not go as told, or whose
// output cannot be written, the rest do nothing.
type tour struct {
	ctx     context.Context
	out     io.Writer
	gateway *e2e.Gateway
	origin  string
	client  *e2e.Client
	err     error
}

func (t *tour) take(nodeHome string) {
	t.title("Looking needs no approval")
	t.call("list_nodes", e2e.Args{})
	t.call("ssh_query", e2e.Args{"nodeID": "demo", "command": "uname -s"})

	t.title("A change from a client without approval forms waits for an operator")
	change := e2e.Args{"nodeID": "demo", "command": "mkdir releases && echo made it"}
	t.callRefused("ssh_run", change, "approval_required")
	t.xops("", "approvals", "list")

	t.title("A client with forms asks its user")
	t.client.Form = func(message string) bool {
		t.quote(message + "[the demo approves]")
		return true
	}
	t.call("ssh_run", change)

	t.title("An upload is prepared over MCP, then sent, verified and committed")
	t.upload(filepath.Join(nodeHome, "releases", "hello.txt"), []byte("Hello from XOps.\n"))

	t.title("A change set checks itself, and a failed check takes it back")
	t.failedChange(filepath.Join(nodeHome, "releases", "hello.txt"))

	t.title("Some commands nobody can approve")
	t.xops("", "policy", "check", "sudo mkfs.ext4 /dev/sda")

	t.title("Everything is on record")
	t.xops("", "audit", "show")
	t.xops("", "audit", "verify")
}

func (t *tour) upload(remotePath string, content []byte) {
	t.fail(os.WriteFile(filepath.Join(t.gateway.WorkDir(), "hello.txt"), content, 0o600))
	task := t.call("prepare_upload", e2e.Args{
		"requestID":  "demo-1",
		"nodeID":     "demo",
		"remotePath": remotePath,
		"size":       len(content),
		"sha256":     digest.Sum(content),
	})
	t.xops(task, "transfer", "upload", "--server", t.origin, "--task", "-", "--file", "hello.txt")
	t.call("read_file", e2e.Args{"nodeID": "demo", "path": remotePath})
}

// failedChange breaks the file that was uploaded, and shows that it is whole afterwards.
func (t *tour) failedChange(remotePath string) {
	greets := "grep Hello " + shellquote.Quote(remotePath) + " || { echo the greeting is gone; false; }"
	result, err := t.send("apply", e2e.Args{"nodeID": "demo", "reason": "shorten the greeting", "steps": []e2e.Args{
		{"action": "edit", "path": remotePath, "oldText": "Hello", "newText": "Hi"},
		{"action": "run", "command": greets},
	}})
	if err != nil || !strings.Contains(result, `"rolled_back"`) {
		t.fail(fmt.Errorf("xops_apply gave %s and %v, not a rollback", result, err))
	}
	t.quote(result)
	t.call("read_file", e2e.Args{"nodeID": "demo", "path": remotePath})
	t.xops("", "changes", "list")
}

// fail keeps the first error.
func (t *tour) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *tour) printf(format string, args ...any) {
	if t.err == nil {
		_, t.err = fmt.Fprintf(t.out, format, args...)
	}
}

func (t *tour) title(title string) { t.printf("\n== %s\n", title) }

// quote prints what the gateway said.
func (t *tour) quote(said string) {
	for line := range strings.Lines(said) {
		t.printf("    %s\n", strings.TrimSuffix(line, "\n"))
	}
}

// call returns the result of a call that must succeed.
func (t *tour) call(tool string, args e2e.Args) string {
	result, err := t.send(tool, args)
	if err != nil {
		t.fail(fmt.Errorf("xops_%s: %w", tool, err))
	}
	t.quote(text.Clip(result, maxShownResult))
	return result
}

// callRefused makes a call that must fail with the code.
func (t *tour) callRefused(tool string, args e2e.Args, code string) {
	result, err := t.send(tool, args)
	if err == nil || !strings.HasPrefix(err.Error(), code) {
		t.fail(fmt.Errorf("xops_%s gave %s and %v, not the error %s", tool, result, err, code))
		return
	}
	t.quote(err.Error())
}

func (t *tour) send(tool string, args e2e.Args) (string, error) {
	shown, err := text.JSON(args)
	t.fail(err)
	t.printf("\n> xops_%s %s\n", tool, shown)
	if t.err != nil {
		return "", t.err
	}
	var result json.RawMessage
	err = t.client.Call(t.ctx, "xops_"+tool, args, &result)
	return string(result), err
}

// xops runs a command of the binary, which must succeed.
func (t *tour) xops(stdin string, args ...string) {
	t.printf("\n$ xops %s\n", shellquote.Quote(args...))
	if t.err != nil {
		return
	}
	cmd := t.gateway.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	t.quote(string(output))
	t.fail(err)
}
