package sshtest

import (
	"encoding/base64"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
)

// proftpdConfig takes the modules' folder, the port, the root, the host key and
// the users' keys. Its last four lines are as in Debian's proftpd.conf.
const proftpdConfig = `ModulePath %q
LoadModule mod_sftp.c
ServerType standalone
UseIPv6 off
UseReverseDNS off
DefaultAddress 127.0.0.1
SocketBindTight on
Port %d
User sshd
Group nogroup
RootLogin on
UseFtpUsers off
AuthOrder mod_auth_unix.c
WtmpLog off
DelayTable none
ControlsEngine off
DefaultRoot %q
SFTPEngine on
SFTPHostKey %q
SFTPAuthMethods publickey
SFTPAuthorizedUserKeys "file:%s"
ShowSymlinks on
DenyFilter \*.*/
Umask 022 022
AllowOverwrite on
`

// ProFTPD starts ProFTPD's mod_sftp, which serves Host.Root and runs no command.
// It has the accounts of NewestOpenSSH.
func ProFTPD(t testing.TB) *Host {
	t.Helper()
	program := NeedUnpacked(t, "proftpd/usr/sbin/proftpd")
	modules := NeedUnpacked(t, "proftpd/usr/lib/proftpd")
	libraries, err := filepath.Glob(filepath.Join(filepath.Dir(modules), "*-linux-*"))
	check(t, err)

	s := newSandbox(t)
	s.jail()
	s.addAccounts("/bin/sh")
	h := s.host
	// The form of RFC 4716. An Ed25519 key fits on one line.
	key := base64.StdEncoding.EncodeToString(h.userKey.PublicKey().Marshal())
	userKeys := s.write("user_keys", "---- BEGIN SSH2 PUBLIC KEY ----\n"+key+"\n---- END SSH2 PUBLIC KEY ----\n", 0o644)

	return s.start(daemon{
		name: "proftpd",
		env:  []string{"LD_LIBRARY_PATH=" + strings.Join(libraries, ":")},
		argv: func(port int) []string {
			config := fmt.Sprintf(proftpdConfig, modules, port, h.Root, h.hostKeyPath(), userKeys)
			return []string{program, "--nodaemon", "--config", s.write("proftpd.conf", config, 0o600)}
		},
		// It announces itself once it holds the port, a moment before it listens.
		ready: func(port int, log string) bool {
			return strings.Contains(log, "STARTUP") && accepts(port)
		},
	})
}

func accepts(port int) bool {
	conn, err := net.Dial("tcp", loopbackAddr(port))
	if err != nil {
		return false
	}
	conn.Close()
	return true
}
