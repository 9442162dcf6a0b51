package sshtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The passwords of the accounts below, and their hashes.
const (
	UserPassword = "user's $ecret"
	RootPassword = "root secret"

	userHash = "$6$sshtest$viYI.a6fGx2zvAm29JMxYQ8MuB1OB1WmICLK.TmCieN3q8qvhlWp5GWAU.UQ8IwOkKHwAig0wFd.8lalh35a4/"
	rootHash = "$6$sshtest$wC/iebK8zDMaaYyGN5ZvVjZOeub9z8.MUdx5DkldmlQZ/wWZenQPL0PmDUQTGWjdPwTeYT4sIPRfRtavvY/Ce."
)

const privateEtc = `cd "$1" && shift && for f in passwd shadow sudoers pam.d; do mount --bind etc/$f /etc/$f || exit; done &&
	mount -t tmpfs none /var/log && exec "$@"`

// Accounts starts a real sshd in a mount namespace with accounts of its own,
// which needs root. Set Host.User to root, or to one of these, who share a home:
//
//	asked     may sudo with UserPassword
//	trusted   may sudo without a password
//	plain     may not sudo; su takes RootPassword
//	a shell   each of shells, by its name: like trusted, with that login shell
func Accounts(t testing.TB, shells ...string) *Host {
	t.Helper()
	Need(t, "sshd")
	Need(t, "sudo")
	if os.Getuid() != 0 || exec.Command("unshare", "-m", "true").Run() != nil {
		t.Skip("this test needs root and a mount namespace, for accounts of its own")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "sshtest-")
	must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	home := filepath.Join(dir, "home")
	must(os.MkdirAll(filepath.Join(dir, "etc/pam.d"), 0o755))
	must(os.Mkdir(home, 0o755))
	must(os.Chmod(home, 0o777))
	must(os.Chmod(dir, 0o755))

	passwd := "root:x:0:0::" + home + ":" + Need(t, "bash") + "\nsshd:x:61000:65534::/run/sshd:/bin/false\n"
	shadow := "root:" + rootHash + ":20000::::::\n"
	sudoers := "Defaults !syslog, lecture=never, timestamp_timeout=0, timestampdir=/var/log/sudo\nroot ALL=(ALL) ALL\nasked ALL=(ALL) ALL\n"
	path := "/usr/local/bin:/usr/bin:/bin"
	for i, name := range append([]string{"asked", "plain", "trusted"}, shells...) {
		shell := Need(t, "bash")
		if i > 2 {
			shell = Need(t, name)
			path += ":" + filepath.Dir(shell)
		}
		if i >= 2 {
			sudoers += name + " ALL=(ALL) NOPASSWD: ALL\n"
		}
		passwd += fmt.Sprintf("%s:x:%d:65534::%s:%s\n", name, 61001+i, home, shell)
		shadow += name + ":" + userHash + ":20000::::::\n"
	}
	pam := "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n"
	must(os.WriteFile(filepath.Join(dir, "etc/passwd"), []byte(passwd), 0o644))
	must(os.WriteFile(filepath.Join(dir, "etc/shadow"), []byte(shadow), 0o600))
	must(os.WriteFile(filepath.Join(dir, "etc/sudoers"), []byte(sudoers), 0o440))
	must(os.WriteFile(filepath.Join(dir, "etc/pam.d/other"), []byte(pam), 0o644))

	env := "SetEnv " + strings.Join([]string{"PATH=" + path, "LANG=C.UTF-8", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"}, " ")
	h, err := StartOpenSSH(dir, []string{"unshare", "-m", "sh", "-c", privateEtc, "sh", dir}, env)
	must(err)
	t.Cleanup(h.Close)
	return h
}

// As returns the same host for another account.
func (h *Host) As(user string) *Host {
	other := *h
	other.User = user
	return &other
}
