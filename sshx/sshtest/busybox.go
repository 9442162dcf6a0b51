package sshtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// BusyBox starts an sshd in a namespace where every program on the PATH is
// BusyBox, as on Alpine. It has the accounts of NewestOpenSSH, but no sudo or su.
func BusyBox(t testing.TB) *Host {
	t.Helper()
	busybox := Need(t, "busybox")
	sshd := Need(t, "sshd")
	s := newSandbox(t)
	s.addAccounts("/bin/sh")

	applets, err := exec.Command(busybox, "--list").Output()
	check(t, err)
	bin := filepath.Dir(s.copyProgram(busybox, "bin/busybox"))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			check(t, os.Symlink("busybox", filepath.Join(bin, applet)))
		}
	}
	empty := s.mkdir("empty")
	for _, folder := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/sbin", "/etc/profile.d"} {
		s.cover(folder, empty)
	}
	s.cover("/usr/bin", bin)
	s.cover("/bin", bin)

	// sshd runs its own file again for each login, and /usr/sbin is covered.
	return s.startSSHD(s.copyProgram(sshd, "sshd"))
}

// copyProgram copies a program into the host's folder, and returns its path.
func (s *sandbox) copyProgram(program, name string) string {
	// Written by this process, the copy could be open in a child that another
	// test has just forked, and fail to run with ETXTBSY.
	path := filepath.Join(s.host.Dir, name)
	if said, err := exec.Command("install", "-D", program, path).CombinedOutput(); err != nil {
		s.t.Fatalf("install: %v: %s", err, said)
	}
	return path
}
