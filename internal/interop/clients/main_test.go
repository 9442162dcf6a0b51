//go:build linux

// Package clients runs Codex, Claude Code and Gemini CLI against the binary.
// Their model is a script on loopback, so no account or API key is needed.
package clients

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"

	"xops/internal/e2e"
)

var (
	installed = os.Getenv("XOPS_CLIENTS")        // a directory with the clients in node_modules
	binary    = os.Getenv("XOPS_CLIENTS_BINARY") // set by the outer process for the inner one
)

// TestMain starts the tests again in a network namespace with only loopback,
// so that no client can reach its maker or anything else.
func TestMain(m *testing.M) {
	if installed == "" || binary != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "xops-clients-")
	if err == nil {
		binary, err = e2e.Build(dir)
	}
	if err == nil {
		cmd := exec.Command("unshare", slices.Concat([]string{"-n", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args)...)
		cmd.Env = append(os.Environ(), "XOPS_CLIENTS_BINARY="+binary)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		err = cmd.Run()
	}
	if err = cmp.Or(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func needClients(t *testing.T) {
	t.Helper()
	if installed == "" {
		t.Skip("this test needs the real clients; .ci/clients installs them and runs it")
	}
	interfaces, err := net.Interfaces()
	check(t, err)
	for _, i := range interfaces {
		if i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			t.Fatalf("%s is up, and clients run only where there is nothing but loopback", i.Name)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
