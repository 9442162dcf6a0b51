package sshtest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// The passwords of the accounts below. They are new in each process, and hold
// characters that a shell would act on.
var (
	UserPassword = "it's $" + rand.Text()
	RootPassword = "root " + rand.Text()

	userHash = shadowHash(UserPassword)
	rootHash = shadowHash(RootPassword)
)

func shadowHash(password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		panic(err)
	}
	return string(hash)
}

// The rules of the accounts that Accounts adds to those of a sandbox.
const moreSudoers = `Cmnd_Alias NAMED = /usr/bin/id, /usr/bin/cat, /usr/bin/pwd, /usr/bin/sleep
named ALL=(root) NOPASSWD: NAMED
namedasked ALL=(root) NAMED
namedmixed ALL=(root) /usr/bin/id, NOPASSWD: /usr/bin/cat
Defaults:namedmixed timestamp_timeout=5
tty ALL=(ALL) NOPASSWD: ALL
ttyasked ALL=(ALL) ALL
ttynamed ALL=(root) NOPASSWD: NAMED
Defaults:tty,ttyasked,ttynamed requiretty
Defaults:ttyasked use_pty
`

// Accounts starts a real sshd in a mount namespace with accounts of its own,
// which needs root. Host.As gives one of these, who share a home with root:
//
//	trusted     may sudo without a password
//	asked       may sudo with UserPassword
//	plain       may not sudo; su takes RootPassword
//	named       may sudo only id, cat, pwd and sleep, without a password
//	namedasked  the same with UserPassword
//	namedmixed  may sudo id with UserPassword, and cat without
//	tty, ttyasked, ttynamed
//	            like trusted, asked and named, under requiretty
//	a shell     each of shells, by its name: like trusted, with that login
//	            shell; ash is that of BusyBox
func Accounts(t testing.TB, shells ...string) *Host {
	t.Helper()
	Need(t, "sudo")
	s := newSandbox(t)
	bash := Need(t, "bash")
	s.addAccounts(bash)
	check(t, os.Chmod(s.host.Home, 0o777))

	uid := TrustedUID
	add := func(name, shell string) {
		uid++
		s.appendTo("etc/passwd", fmt.Sprintf("%s:x:%d:%d::%s:%s\n", name, uid, TrustedGID, s.host.Home, shell))
		s.appendTo("etc/shadow", name+":"+userHash+":20000::::::\n")
	}
	path := "/usr/local/bin:/usr/bin:/bin"
	for _, name := range shells {
		shell := s.findShell(name)
		path += ":" + filepath.Dir(shell)
		add(name, shell)
		s.appendTo("etc/sudoers", name+" ALL=(ALL) NOPASSWD: ALL\n")
	}
	for _, name := range []string{"named", "namedasked", "namedmixed", "tty", "ttyasked", "ttynamed"} {
		add(name, bash)
	}
	s.appendTo("etc/sudoers", moreSudoers)

	env := []string{"PATH=" + path, "LANG=C.UTF-8", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"}
	return s.startSSHD(Need(t, "sshd"), "SetEnv "+strings.Join(env, " "))
}

// Doas is like Accounts, where trusted and asked may use doas in the place of sudo.
func Doas(t testing.TB) *Host {
	t.Helper()
	Need(t, "doas")
	s := newSandbox(t)
	s.addToEtc("doas.conf", "permit nopass trusted\npermit asked\n")
	s.addAccounts(Need(t, "bash"))
	s.write("etc/sudoers", "Defaults !syslog, !fqdn\n", 0o440)
	return s.startSSHD(Need(t, "sshd"))
}

func (s *sandbox) appendTo(name, lines string) {
	old, err := os.ReadFile(filepath.Join(s.host.Dir, name))
	check(s.t, err)
	s.write(name, string(old)+lines, 0) // the file keeps its mode
}

func (s *sandbox) findShell(name string) string {
	if name != "ash" {
		return Need(s.t, name)
	}
	link := filepath.Join(s.mkdir("shells"), name)
	check(s.t, os.Symlink(Need(s.t, "busybox"), link))
	return link
}

// addToEtc shows a file that the machine's /etc may lack, and that so cannot be
// covered. /etc becomes a folder of links to the real one. The files that
// addAccounts covers get places of their own.
func (s *sandbox) addToEtc(name, content string) {
	realEtc := s.mkdir("real-etc")
	newEtc := filepath.Dir(s.write("new-etc/"+name, content, 0o600))
	entries, err := os.ReadDir("/etc")
	check(s.t, err)
	for _, entry := range entries {
		switch other := entry.Name(); {
		case other == name:
		case other == "hosts": // often a mount of its own, which a link would not reach
			hosts, err := os.ReadFile("/etc/hosts")
			check(s.t, err)
			s.write("new-etc/hosts", string(hosts), 0o644)
		case other == "pam.d":
			s.mkdir("new-etc/" + other)
		case slices.Contains([]string{"passwd", "shadow", "shells", "sudoers"}, other):
			s.write("new-etc/"+other, "", 0o600)
		default:
			check(s.t, os.Symlink(filepath.Join(realEtc, other), filepath.Join(newEtc, other)))
		}
	}
	s.cover(realEtc, "/etc")
	s.cover("/etc", newEtc)
}

// As returns the same host for another account.
func (h *Host) As(user string) *Host {
	other := *h
	other.User = user
	return &other
}
