package sshtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Dropbear starts Dropbear, which leaves SFTP to OpenSSH's sftp-server. It has
// the accounts of NewestOpenSSH. Their home must stay writable by root alone,
// or Dropbear refuses the key.
func Dropbear(t testing.TB) *Host {
	t.Helper()
	if _, err := os.Stat("/usr/lib/sftp-server"); err != nil {
		Lacks(t, "/usr/lib/sftp-server")
	}
	return newSandbox(t).startDropbear()
}

// DropbearWithoutSFTP is Dropbear on a machine that has no sftp-server.
func DropbearWithoutSFTP(t testing.TB) *Host {
	t.Helper()
	s := newSandbox(t)
	s.cover("/usr/lib/openssh", s.mkdir("empty"))
	return s.startDropbear()
}

func (s *sandbox) startDropbear() *Host {
	t := s.t
	t.Helper()
	program := Need(t, "dropbear")
	s.addAccounts(Need(t, "bash"))
	s.write("home/.ssh/authorized_keys", string(ssh.MarshalAuthorizedKey(s.host.userKey.PublicKey())), 0o644)

	hostKey := filepath.Join(s.host.Dir, "dropbear_key")
	convert := exec.Command(Need(t, "dropbearconvert"), "openssh", "dropbear", s.host.hostKeyPath(), hostKey)
	if said, err := convert.CombinedOutput(); err != nil {
		t.Fatalf("dropbearconvert: %v: %s", err, said)
	}
	return s.start(daemon{
		name: "dropbear",
		argv: func(port int) []string {
			// In the foreground, logging to stderr, with no passwords and no forwarding.
			return []string{program, "-F", "-E", "-s", "-j", "-k", "-r", hostKey, "-p", loopbackAddr(port)}
		},
		ready: logged("Not backgrounding"),
	})
}
