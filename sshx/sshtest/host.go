package sshtest

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Alias is the name of a Host in its known_hosts, whatever port leads to it.
const Alias = "sshtest"

const loopback = "127.0.0.1"

// A Host is a running server and what it takes to log in to it. Its paths are
// those of this machine; Local and Remote translate where the node's differ.
type Host struct {
	Port       int
	User       string
	Dir        string // holds the files below
	Home       string // $HOME of commands, and where SFTP starts
	Root       string // the folder that the node shows as "/"; empty if it shows this machine's
	Temp       string // where shielded commands keep their spools
	KeyPath    string
	KnownHosts string
	Close      func()

	hostKey ssh.Signer
	userKey ssh.Signer
}

// newHost fills dir with the keys and the home of a server that is yet to start.
func newHost(dir, user string) (*Host, error) {
	h := &Host{
		User:       user,
		Dir:        dir,
		Home:       filepath.Join(dir, "home"),
		Temp:       filepath.Join(dir, "tmp"),
		KeyPath:    filepath.Join(dir, "id"),
		KnownHosts: filepath.Join(dir, "known_hosts"),
	}
	err := os.MkdirAll(h.Home, 0o755)
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.MkdirAll(h.Temp, 0o755), os.Chmod(h.Temp, os.ModeSticky|0o777))
	if err != nil {
		return nil, err
	}
	h.hostKey, err = NewKey(h.hostKeyPath())
	if err != nil {
		return nil, err
	}
	h.userKey, err = NewKey(h.KeyPath)
	if err != nil {
		return nil, err
	}
	line := Alias + " " + string(ssh.MarshalAuthorizedKey(h.hostKey.PublicKey()))
	if err := os.WriteFile(h.KnownHosts, []byte(line), 0o600); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Host) hostKeyPath() string {
	return filepath.Join(h.Dir, "host_key")
}

// NewKey writes an Ed25519 key to path and path.pub.
func NewKey(path string) (ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(path, pem.EncodeToMemory(block), 0o600); err != nil {
		return nil, err
	}
	if err := os.WriteFile(path+".pub", ssh.MarshalAuthorizedKey(signer.PublicKey()), 0o644); err != nil {
		return nil, err
	}
	return signer, nil
}

// Spools lists what shielded commands have on the node, but for the empty
// directories that keep a lost command from starting late.
func (h *Host) Spools() []string {
	all, _ := filepath.Glob(filepath.Join(h.Temp, ".xops-spool-*"))
	return slices.DeleteFunc(all, func(name string) bool { return filepath.Ext(name) == ".void" })
}

// Addr is host:port.
func (h *Host) Addr() string {
	return loopbackAddr(h.Port)
}

// Local returns where a path of the node is on this machine. A relative one
// starts at the home.
func (h *Host) Local(nodePath string) string {
	if !path.IsAbs(nodePath) {
		return filepath.Join(h.Home, nodePath)
	}
	return filepath.Join(h.Root, nodePath)
}

// Remote returns the node's name for an absolute path of this machine, which
// must be inside Root.
func (h *Host) Remote(localPath string) string {
	return path.Join("/", strings.TrimPrefix(localPath, h.Root))
}

// YAML is one line under nodes: in a configuration. Each extra is "key: value".
func (h *Host) YAML(id string, extra ...string) string {
	settings := []string{
		"address: " + loopback,
		fmt.Sprintf("port: %d", h.Port),
		fmt.Sprintf("user: %q", h.User),
		fmt.Sprintf("key_path: %q", h.KeyPath),
		fmt.Sprintf("known_hosts: %q", h.KnownHosts),
		"host_key_alias: " + Alias,
	}
	settings = append(settings, extra...)
	return fmt.Sprintf("  %s: {%s}\n", id, strings.Join(settings, ", "))
}

// Down returns a Host whose port refuses connections. The port stays bound for
// the length of the test, since another server could take one that was closed.
func Down(t testing.TB) *Host {
	t.Helper()
	h := InProcess(t, Options{}).Host
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(loopback)}}
	holder, err := dialer.Dial("tcp", h.Addr())
	check(t, err)
	t.Cleanup(func() { holder.Close() })
	h.Port = holder.LocalAddr().(*net.TCPAddr).Port
	return h
}

func loopbackAddr(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

// listen opens a free loopback port.
func listen() (net.Listener, int, error) {
	l, err := net.Listen("tcp", loopbackAddr(0))
	if err != nil {
		return nil, 0, err
	}
	return l, l.Addr().(*net.TCPAddr).Port, nil
}

// check ends a test whose server could not be set up.
func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
