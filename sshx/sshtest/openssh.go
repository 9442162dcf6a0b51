package sshtest

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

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
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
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
	c, err := ssh.Dial("tcp", h.Addr(), &ssh.ClientConfig{User: h.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(h.userKey)}, HostKeyCallback: ssh.FixedHostKey(h.hostKey.PublicKey())})
	if err != nil {
		return err
	}
	defer c.Close()
	s, err := c.NewSession()
	if err != nil {
		return err
	}
	return s.Run("true")
})

// StartOpenSSH is OpenSSH without a test. If wrapper is set, sshd's command
// line is appended to it, and it must end by exec of that.
func StartOpenSSH(dir string, wrapper []string, config ...string) (*Host, error) {
	sshd, err := Find("sshd")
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
		os.MkdirAll("/run/sshd", 0o755) // root's sshd insists on it
	}
	lines := append(config[:len(config):len(config)], "ListenAddress 127.0.0.1", "PidFile none", "UsePAM no", "StrictModes no", "PermitRootLogin yes",
		"PasswordAuthentication no", "KbdInteractiveAuthentication no", "PermitUserRC no",
		fmt.Sprintf("HostKey %q", filepath.Join(dir, "host_key")), fmt.Sprintf("AuthorizedKeysFile %q", h.KeyPath+".pub"), fmt.Sprintf(`SetEnv "HOME=%s"`, h.Home))
	if !strings.Contains(strings.Join(config, "\n"), "Subsystem") {
		lines = append(lines, "Subsystem sftp internal-sftp")
	}
	configPath, logPath := filepath.Join(dir, "sshd_config"), filepath.Join(dir, "sshd.log")
	if err := os.WriteFile(configPath, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		return nil, err
	}
	// Given a name, a late connection would create the log again while dir is being removed.
	logFile, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()
	var log []byte
	for range 5 { // another process may take the port first
		l, port, err := listen()
		if err != nil {
			return nil, err
		}
		l.Close()
		argv := append(wrapper[:len(wrapper):len(wrapper)], sshd, "-D", "-f", configPath, "-e", "-p", fmt.Sprint(port))
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, logFile
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		exited := make(chan struct{})
		go func() {
			cmd.Wait()
			close(exited)
		}()
		h.Port, h.Close = port, func() {
			cmd.Process.Kill()
			<-exited
		}
		for began, running := time.Now(), true; running && time.Since(began) < time.Minute; {
			if log, _ = os.ReadFile(logPath); strings.Contains(string(log), fmt.Sprintf("listening on 127.0.0.1 port %d.", port)) {
				return h, nil
			}
			select {
			case <-exited:
				running = false
			case <-time.After(2 * time.Millisecond):
			}
		}
		h.Close()
	}
	return nil, fmt.Errorf("sshd did not start: %s", log)
}
