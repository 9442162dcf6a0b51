package sshtest

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The IDs of the account "trusted", for a test that gives it files.
const (
	TrustedUID = 61003
	TrustedGID = 65534
)

// jailHome is the node's name for the home, where the server confines a login.
const jailHome = "/home/files"

const sandboxSudoers = `Defaults !syslog, !fqdn, lecture=never, timestamp_timeout=0, timestampdir=/run/sudo
root ALL=(ALL) ALL
asked ALL=(ALL) ALL
trusted ALL=(ALL) NOPASSWD: ALL
`

const sandboxPAM = `auth required pam_unix.so nodelay
account required pam_permit.so
session required pam_permit.so
`

//go:embed sandbox.sh
var sandboxScript string

// A sandbox is a mount namespace in the making, for a server that reads the
// machine's accounts. Its Host logs in as root; Host.As gives asked, plain and
// trusted, as Accounts describes them. All share a home that root owns.
type sandbox struct {
	t      testing.TB
	host   *Host
	mounts []string // source and target, in turn
}

func newSandbox(t testing.TB) *sandbox {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("this test needs root, for accounts of its own")
	}
	if err := exec.Command("unshare", "-m", "true").Run(); err != nil {
		t.Skipf("this test needs a mount namespace, for accounts of its own: %v", err)
	}
	// The other accounts could not enter t.TempDir.
	dir, err := os.MkdirTemp("", "sshtest-")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	check(t, os.Chmod(dir, 0o755))
	host, err := newHost(dir, "root")
	check(t, err)
	s := &sandbox{t: t, host: host}
	// sudo and su drop TMPDIR, and this is the next place for a spool.
	if !strings.HasPrefix(dir, "/var/tmp/") {
		s.cover("/var/tmp", host.Temp)
	}
	return s
}

// jail gives the host a Root, with the home inside it.
func (s *sandbox) jail() {
	s.host.Root = filepath.Join(s.host.Dir, "root")
	s.host.Home = s.host.Local(jailHome)
	check(s.t, os.MkdirAll(s.host.Home, 0o755))
}

// write creates a file in the host's folder, and returns its path.
func (s *sandbox) write(name, content string, mode os.FileMode) string {
	path := filepath.Join(s.host.Dir, name)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, []byte(content), mode))
	return path
}

// mkdir creates a folder in the host's folder, and returns its path.
func (s *sandbox) mkdir(name string) string {
	path := filepath.Join(s.host.Dir, name)
	check(s.t, os.MkdirAll(path, 0o755))
	return path
}

// cover shows source in the place of target, if the machine has a target.
func (s *sandbox) cover(target, source string) {
	if _, err := os.Stat(target); err == nil {
		s.mounts = append(s.mounts, source, target)
	}
}

// addAccounts replaces the machine's accounts by some with this login shell.
func (s *sandbox) addAccounts(shell string) {
	home := s.host.Home
	passwd := fmt.Sprintf("root:x:0:0::%s:%s\n", home, shell)
	passwd += "sshd:x:61000:65534::/run/sshd:/bin/false\n"
	shadow := "root:" + rootHash + ":20000::::::\n"
	for i, name := range []string{"trusted", "plain", "asked"} {
		passwd += fmt.Sprintf("%s:x:%d:%d::%s:%s\n", name, TrustedUID-i, TrustedGID, home, shell)
		shadow += name + ":" + userHash + ":20000::::::\n"
	}
	s.cover("/etc/passwd", s.write("etc/passwd", passwd, 0o644))
	s.cover("/etc/shadow", s.write("etc/shadow", shadow, 0o600))
	s.cover("/etc/shells", s.write("etc/shells", shell+"\n", 0o644))
	s.cover("/etc/sudoers", s.write("etc/sudoers", sandboxSudoers, 0o440))
	s.cover("/etc/pam.d", filepath.Dir(s.write("etc/pam.d/other", sandboxPAM, 0o644)))
}

// start runs the daemon in the namespace for the length of the test.
func (s *sandbox) start(d daemon) *Host {
	s.t.Helper()
	enter := []string{"unshare", "-m", "sh", "-c", sandboxScript, "sandbox.sh"}
	d.wrapper = slices.Concat(enter, s.mounts, []string{"--"})
	check(s.t, d.start(s.host))
	s.t.Cleanup(s.host.Close)
	return s.host
}
