package sshtest

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

// OpenSSH starts a real sshd for the length of a test. It logs in to this very
// machine, as the user who runs the test. Lines of config beat the defaults.
func OpenSSH(t testing.TB, config ...string) *Host {
	t.Helper()
	Need(t, "sshd")
	if err := loginProblem(); err != nil {
		Lacks(t, fmt.Sprintf("an account that is not locked and has a shell (%v)", err))
	}
	h, err := StartOpenSSH(t.TempDir(), nil, config...)
	check(t, err)
	t.Cleanup(h.Close)
	return h
}

// StartOpenSSH is OpenSSH without a test. If wrapper is set, sshd's command
// line is appended to it, and it must end by exec of that.
func StartOpenSSH(dir string, wrapper []string, config ...string) (*Host, error) {
	program, err := Find("sshd")
	if err != nil {
		return nil, err
	}
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	h, err := newHost(dir, me.Username)
	if err != nil {
		return nil, err
	}
	if os.Getuid() == 0 {
		os.MkdirAll("/run/sshd", 0o755) // root's sshd insists on it, and says so if this fails
	}
	sshd, err := configureSSHD(h, program, config)
	if err != nil {
		return nil, err
	}
	sshd.wrapper = wrapper
	if err := sshd.start(h); err != nil {
		return nil, err
	}
	return h, nil
}

// NewestOpenSSH starts conda-forge's sshd, in a namespace with the accounts
// root, asked, plain and trusted. Lines of config beat the defaults, by which
// it penalises a source whose logins fail.
func NewestOpenSSH(t testing.TB, config ...string) *Host {
	t.Helper()
	program := NeedUnpacked(t, "openssh/bin/sshd")
	s := newSandbox(t)
	s.addAccounts(Need(t, "bash"))
	check(t, os.MkdirAll("/var/empty", 0o755)) // this build's /run/sshd
	return s.startSSHD(program, config...)
}

// Chroot starts an sshd that forces internal-sftp inside Host.Root, and so runs
// no command. It has the accounts of NewestOpenSSH.
func Chroot(t testing.TB) *Host {
	t.Helper()
	program := Need(t, "sshd")
	s := newSandbox(t)
	s.jail()
	s.addAccounts("/bin/sh")
	s.mounts = append(s.mounts, s.host.Root, "/run/jail")
	return s.startSSHD(program, "ChrootDirectory /run/jail", "ForceCommand internal-sftp -d "+jailHome)
}

func (s *sandbox) startSSHD(program string, config ...string) *Host {
	s.t.Helper()
	sshd, err := configureSSHD(s.host, program, config)
	check(s.t, err)
	return s.start(sshd)
}

// configureSSHD writes sshd_config. In that file the first value of a setting wins.
func configureSSHD(h *Host, program string, config []string) (daemon, error) {
	lines := slices.Concat(config, []string{
		"ListenAddress " + loopback,
		"PidFile none",
		"UsePAM no",
		"StrictModes no",
		"PermitRootLogin yes",
		"PasswordAuthentication no",
		"KbdInteractiveAuthentication no",
		"PermitUserRC no",
		fmt.Sprintf("HostKey %q", h.hostKeyPath()),
		fmt.Sprintf("AuthorizedKeysFile %q", h.KeyPath+".pub"),
		fmt.Sprintf(`SetEnv "HOME=%s" "TMPDIR=%s"`, h.Home, h.Temp),
	})
	if !strings.Contains(strings.Join(config, "\n"), "Subsystem") {
		lines = append(lines, "Subsystem sftp internal-sftp")
	}
	configPath := filepath.Join(h.Dir, "sshd_config")
	if err := os.WriteFile(configPath, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		return daemon{}, err
	}
	return daemon{
		name: "sshd",
		argv: func(port int) []string {
			return []string{program, "-D", "-e", "-f", configPath, "-p", strconv.Itoa(port)}
		},
		ready: logged("listening on " + loopback),
	}, nil
}

// loginProblem is what keeps sshd from running commands as this user, such as nobody.
var loginProblem = sync.OnceValue(func() error {
	dir, err := os.MkdirTemp("", "sshtest-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	h, err := StartOpenSSH(dir, nil)
	if err != nil {
		return err
	}
	defer h.Close()
	client, err := h.Dial()
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	return session.Run("true")
})

// Dial logs in without XOps, to see what the server itself does.
func (h *Host) Dial() (*ssh.Client, error) {
	return ssh.Dial("tcp", h.Addr(), &ssh.ClientConfig{
		User:              h.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(h.userKey)},
		HostKeyCallback:   ssh.FixedHostKey(h.hostKey.PublicKey()),
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
}
