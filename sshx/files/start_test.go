//go:build linux

package files

import (
	"os"
	"testing"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/sshtest"
)

// briefWaits are for a subsystem that will never greet.
var briefWaits = startWaits{secondTry: 50 * time.Millisecond, lastChance: 50 * time.Millisecond}

func TestSftpServerIsStartedWhereTheSubsystemFails(t *testing.T) {
	for _, config := range []string{"Subsystem other true", "Subsystem sftp /nowhere", "Subsystem sftp echo Token:; cat >/dev/null"} {
		t.Run(config, func(t *testing.T) {
			t.Parallel()
			s := siteOn(t, sshtest.OpenSSH(t, config))
			s.service.waits = briefWaits
			s.roundTrip("small", noise(10))
			s.roundTrip("large", noise(large))
		})
	}
}

func TestStartUpFilesThatPrintOrAskCauseNoHang(t *testing.T) {
	const server = "/usr/lib/openssh/sftp-server"
	for line, mustWork := range map[string]bool{
		"echo Welcome; echo oops >&2":   true,
		"printf 'Ticket? '; read reply": false,
		"read -r reply":                 false,
		"exec sh":                       false,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			h := sshtest.OpenSSH(t, "Subsystem sftp "+sshtest.Need(t, server))
			s := siteOn(t, h)
			if !mustWork {
				s.service.waits = briefWaits
			}
			s.must(os.WriteFile(h.Home+"/.bashrc", []byte(line+"\n"), 0o644))
			_, err := s.Resolve(t.Context(), s.dir, false)
			t.Log(err)
			if !mustWork && fault.Is(err, fault.SFTPUnavailable) {
				s.fails(err, "sftp_unavailable", "~/.bashrc")
				return
			}
			s.must(err)
			s.roundTrip("f", noise(10))
		})
	}
}

func TestSudoIsAskedForTheServerAloneIfItAllowsNoShell(t *testing.T) {
	// sudoers names cat, which starts and then does not greet.
	usual := sftpServers
	sftpServers = []string{"/nowhere", "/usr/bin/cat"}
	defer func() { sftpServers = usual }()
	s := siteOn(t, sshtest.Accounts(t).As("named"))
	_, err := s.service.On(s.node, true).Resolve(t.Context(), "/", false)
	s.fails(err, "sftp_unavailable", "no sftp-server program started as root")
}
