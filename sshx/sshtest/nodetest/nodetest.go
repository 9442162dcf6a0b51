// Package nodetest makes nodes and pools for the tests of packages above sshx.
package nodetest

import (
	"os"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
)

// No test may reach the agent of whoever runs it.
func init() { os.Unsetenv("SSH_AUTH_SOCK") }

// Node returns a node for a host, after the changes.
func Node(t testing.TB, h *sshtest.Host, changes ...func(*sshx.Node)) *sshx.Node {
	t.Helper()
	n := &sshx.Node{
		ID:           "web",
		Address:      "127.0.0.1",
		Port:         h.Port,
		User:         h.User,
		AuthType:     sshx.AuthKey,
		KeyPath:      h.KeyPath,
		SudoMode:     "auto",
		KnownHosts:   []string{h.KnownHosts},
		HostKeyAlias: sshtest.Alias,
	}
	for _, change := range changes {
		change(n)
	}
	if _, err := sshx.NewInventory([]*sshx.Node{n}); err != nil {
		t.Fatal(err)
	}
	return n
}

// Pool returns a pool that is closed with the test.
func Pool(t testing.TB, o sshx.PoolOptions) *sshx.Pool {
	p := sshx.NewPool(o)
	t.Cleanup(p.Close)
	return p
}
