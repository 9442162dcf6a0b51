package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
	"xops/store"
)

func TestToolListIsSmallAndFlat(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		_, config := recorder(t)
		var list json.RawMessage
		check(t, start(t, transport, config).Request(t.Context(), "tools/list", Args{}, &list))
		if len(list) >= 22_000 {
			t.Errorf("tools/list takes %d bytes of every model's context", len(list))
		}
		if keyword := regexp.MustCompile(`"(outputSchema|anyOf|oneOf|allOf|\$ref)"`).Find(list); keyword != nil {
			t.Errorf("some clients fail on %s", keyword)
		}
	})
}

// A rawClient is a 2025 client on stdio that has been shown a form for a change.
type rawClient struct {
	server *exec.Cmd
	in     io.WriteCloser
	out    io.ReadCloser
	formID json.RawMessage
}

func askForChange(t *testing.T, r *rig) *rawClient {
	c := &rawClient{server: r.Command("mcp", "serve")}
	in, errIn := c.server.StdinPipe()
	out, errOut := c.server.StdoutPipe()
	check(t, errors.Join(errIn, errOut))
	check(t, c.server.Start())
	watchdog := time.AfterFunc(patience, func() { c.server.Process.Kill() })
	t.Cleanup(func() { watchdog.Reset(0) })
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}}}`)
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"xops_ssh_run","arguments":{"nodeID":"web","command":"touch made"}}}`)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var m struct {
			ID     json.RawMessage
			Method string
		}
		check(t, json.Unmarshal(lines.Bytes(), &m))
		if m.Method == "elicitation/create" {
			c.in, c.out, c.formID = in, out, m.ID
			return c
		}
	}
	t.Fatal("no form came")
	return nil
}

func TestAClientThatLeavesAFormOpenRunsNothing(t *testing.T) {
	node, config := recorder(t)
	c := askForChange(t, install(t, config))
	c.in.Close()
	check(t, c.server.Wait())
	wantRuns(t, node)
}

// Writing to the closed stdout must not end the process ahead of the audit line.
func TestAChangeOutlivesItsClientAndIsAudited(t *testing.T) {
	started, finish := make(chan bool, 1), make(chan bool)
	node := sshtest.InProcess(t, sshtest.Options{Exec: func(ctx context.Context, _ *sshtest.Host, _ string, _ ssh.Channel) int {
		started <- true
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return 0
	}})
	r := install(t, "execution: {interpreter: server, launch_dialect: posix}\nnodes:\n"+node.YAML("web"))
	c := askForChange(t, r)
	fmt.Fprintf(c.in, `{"jsonrpc":"2.0","id":%s,"result":{"action":"accept","content":{"approved":true}}}`+"\n", c.formID)
	select {
	case <-started:
	case <-time.After(patience):
		t.Fatal("the approved command did not start")
	}
	c.out.Close()
	// This call is logged only after the write of its form has met the closed pipe.
	fmt.Fprintln(c.in, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"xops_ssh_run","arguments":{"nodeID":"web","command":"touch other"}}}`)
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		if logged, _ := os.ReadFile(r.Path("audit.log")); bytes.Contains(logged, []byte("touch other")) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the second call was never logged, want the server to outlive a write to the closed pipe")
		}
	}
	close(finish)
	c.server.Wait()
	if c.server.ProcessState.ExitCode() != 1 {
		t.Errorf("the server ended with %v, want status 1 for the lost client", c.server.ProcessState)
	}
	wantRuns(t, node, "touch made")
	if entries := r.audit(); !slices.ContainsFunc(entries, func(e store.Entry) bool { return e.Outcome == "executed" }) {
		t.Errorf("no line says that it ran: %+v", entries)
	}
}
