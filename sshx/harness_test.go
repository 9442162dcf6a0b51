package sshx

import (
	"os"
	"testing"

	"xops/sshx/sshtest"
)

// No test may reach the agent of whoever runs it.
func init() { os.Unsetenv("SSH_AUTH_SOCK") }

// nodeOf returns a node for a host, after the changes.
func nodeOf(t testing.TB, h *sshtest.Host, changes ...func(*Node)) *Node {
	t.Helper()
	n := &Node{
		ID: "web", Address: "127.0.0.1", Port: h.Port, User: h.User, AuthType: "key", KeyPath: h.KeyPath, SudoMode: "auto",
		KnownHosts: []string{h.KnownHosts}, HostKeyAlias: sshtest.Alias,
	}
	for _, change := range changes {
		change(n)
	}
	if _, err := NewInventory([]*Node{n}); err != nil {
		t.Fatal(err)
	}
	return n
}

func poolFor(t *testing.T, o PoolOptions) *Pool {
	p := NewPool(o)
	t.Cleanup(p.Close)
	return p
}
