package sshx

import (
	"context"
	"fmt"
	"io"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

// echoOn runs a line on a bare session.
func echoOn(ctx context.Context, p *Pool, n *Node, line string) (string, error) {
	s, err := p.session(ctx, n)
	if err != nil {
		return "", err
	}
	defer s.Close()
	if ok, err := s.SendRequest("exec", true, ssh.Marshal(struct{ Line string }{line})); !ok {
		return "", fmt.Errorf("exec was refused: %v", err)
	}
	out, err := io.ReadAll(s)
	return string(out), err
}

func TestSixtyParallelCallsAllSucceed(t *testing.T) {
	for name, config := range map[string][]string{"stock": nil, "tight": {"MaxSessions 2", "MaxStartups 1"}, "single": {"MaxSessions 1"}} {
		t.Run(name, func(t *testing.T) {
			h, p := sshtest.OpenSSH(t, config...), poolFor(t, PoolOptions{})
			jump := nodeOf(t, h, func(n *Node) { n.ID = "jump" })
			nodes := []*Node{nodeOf(t, h), nodeOf(t, h, func(n *Node) { n.ID, n.Jump = "inner", jump })}
			var wg sync.WaitGroup
			for i := range 120 {
				wg.Go(func() {
					if out, err := echoOn(t.Context(), p, nodes[i%2], fmt.Sprintf("sleep 0.05; echo %d", i)); out != fmt.Sprintln(i) {
						t.Errorf("call %d: %q, %v", i, out, err)
					}
				})
			}
			wg.Wait()
		})
	}
}
