// Package sshtest starts SSH servers on loopback: real OpenSSH, one in this
// process, and a link in front of either that can be slowed or cut. It is for
// tests, the demo and the benchmark, and is not part of the binary.
package sshtest

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Alias is the name of a Host in its known_hosts, whatever port leads to it.
const Alias = "sshtest"

// A Host is a running server and what it takes to log in to it.
type Host struct {
	Port       int
	User       string
	Dir        string // holds the files below
	Home       string // $HOME of commands
	KeyPath    string
	KnownHosts string
	Close      func()

	hostKey, userKey ssh.Signer
}

func newHost(dir, user string) (h *Host, err error) {
	h = &Host{User: user, Dir: dir, Home: filepath.Join(dir, "home"), KeyPath: filepath.Join(dir, "id"), KnownHosts: filepath.Join(dir, "known_hosts")}
	if err := os.MkdirAll(h.Home, 0o755); err != nil {
		return nil, err
	}
	if h.hostKey, err = NewKey(filepath.Join(dir, "host_key")); err != nil {
		return nil, err
	}
	if h.userKey, err = NewKey(h.KeyPath); err != nil {
		return nil, err
	}
	return h, os.WriteFile(h.KnownHosts, append([]byte(Alias+" "), ssh.MarshalAuthorizedKey(h.hostKey.PublicKey())...), 0o600)
}

// NewKey writes an Ed25519 key to path and path.pub.
func NewKey(path string) (ssh.Signer, error) {
	_, key, _ := ed25519.GenerateKey(nil)
	block, errBlock := ssh.MarshalPrivateKey(key, "")
	signer, err := ssh.NewSignerFromKey(key)
	if err = cmp.Or(errBlock, err); err != nil {
		return nil, err
	}
	return signer, cmp.Or(os.WriteFile(path, pem.EncodeToMemory(block), 0o600), os.WriteFile(path+".pub", ssh.MarshalAuthorizedKey(signer.PublicKey()), 0o644))
}

// Addr is host:port.
func (h *Host) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(h.Port)) }

// YAML is one line under nodes: in a configuration. Each extra is "key: value".
func (h *Host) YAML(id string, extra ...string) string {
	return fmt.Sprintf("  %s: {address: 127.0.0.1, port: %d, user: %q, key_path: %q, known_hosts: %q, host_key_alias: %s}\n",
		id, h.Port, h.User, h.KeyPath, h.KnownHosts, strings.Join(append([]string{Alias}, extra...), ", "))
}

// Find looks for a program, also where daemons are kept.
func Find(program string) (path string, err error) {
	if path, err = exec.LookPath(program); err != nil {
		return exec.LookPath("/usr/sbin/" + program)
	}
	return filepath.Abs(path)
}

// Need returns the path of a program, or ends the test as Lacks does.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := Find(program)
	if err != nil {
		Lacks(t, program)
	}
	return path
}

// Lacks skips the test, or under CI fails it.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s, which CI must provide", what)
	}
	t.Skipf("this test needs %s", what)
}

// Down returns a Host whose port refuses connections. The port stays bound for
// the length of the test, since another server could take one that was closed.
func Down(t testing.TB) *Host {
	t.Helper()
	h := InProcess(t, Options{}).Host
	holder, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", h.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { holder.Close() })
	h.Port = holder.LocalAddr().(*net.TCPAddr).Port
	return h
}

func listen() (net.Listener, int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, 0, err
	}
	return l, l.Addr().(*net.TCPAddr).Port, nil
}
