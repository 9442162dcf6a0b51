package interop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"xops/internal/e2e"
	"xops/sshx/sshtest"
)

// reach starts the binary, as the SDK does on stdio or as an operator does on HTTP.
func reach(t *testing.T, g *e2e.Gateway, transport string) sdk.Transport {
	if transport == "stdio" {
		cmd := g.Command("mcp", "serve")
		cmd.Stderr = t.Output()
		return &sdk.CommandTransport{Command: cmd}
	}
	server, err := g.HTTP()
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	return overHTTP(server.URL+"/mcp", g.Token)
}

func TestApprovedCommandRunsOnOpenSSH(t *testing.T) {
	target, bastion := sshtest.OpenSSH(t), sshtest.OpenSSH(t)
	binary, err := e2e.Build(t.TempDir())
	check(t, err)
	everyWay(t, []string{modern, legacy, "2025-06-18"}, func(t *testing.T, transport, version string) {
		jump := sshtest.Via(t, bastion, 0, 0)
		g, err := e2e.Install(binary, t.TempDir(), "nodes:\n"+target.YAML("direct")+jump.YAML("jump")+target.YAML("behind", "proxy_jump: jump"))
		check(t, err)
		var approve atomic.Bool
		forms := make(chan string, 10)
		session := connect(t, reach(t, g, transport), version, &sdk.ClientOptions{
			ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				forms <- r.Params.Message
				return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"approved": approve.Load()}}, nil
			},
		})
		list, err := session.ListTools(t.Context(), nil)
		check(t, err)
		if first := list.Tools[0]; first.Name != "xops_list_nodes" || !first.Annotations.ReadOnlyHint {
			t.Errorf("the first tool is %+v", first)
		}

		for jumps, node := range []string{"direct", "behind"} {
			trace := filepath.Join(t.TempDir(), "trace")
			command := fmt.Sprintf("echo ran >> %s; echo héllo $SSH_CONNECTION; exit 3", trace)
			arguments := map[string]string{"nodeID": node, "command": command}
			var result struct {
				Status, Outcome, Output string
				ExitCode                int
			}
			for _, answer := range []bool{false, true} {
				approve.Store(answer)
				refusal := call(t, session, "xops_ssh_run", arguments, &result)
				if form := await(t, forms, "the form"); !strings.Contains(form, command) || !strings.Contains(form, node) {
					t.Errorf("the form lacks the node or the command:\n%s", form)
				}
				ran, _ := os.ReadFile(trace)
				if answer && (refusal != "" || string(ran) != "ran\n") || !answer && (!strings.HasPrefix(refusal, "declined: ") || ran != nil) {
					t.Fatalf("%s, approved %t: the trace is %q and the error %q", node, answer, ran, refusal)
				}
			}
			if result.Status != "failed" || result.Outcome != "completed" || result.ExitCode != 3 ||
				!strings.HasPrefix(result.Output, "héllo ") || !strings.HasSuffix(result.Output, fmt.Sprintf(" %d\n", target.Port)) {
				t.Errorf("%s: got %+v", node, result)
			}
			if got := jump.Dials.Load(); got != int64(jumps) {
				t.Errorf("after a command on %s the jump host has had %d connections, want %d", node, got, jumps)
			}
		}
	})
}
