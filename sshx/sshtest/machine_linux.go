package sshtest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// machineInit is the first process of a Machine. It reaps what is orphaned, and
// all others end with it.
const machineInit = `ip link set lo up && echo up && while :; do sleep 1000 & wait; done`

// Machine is a host with the accounts of NewestOpenSSH, and with processes and a
// network of its own: only loopback. A test may start servers there, on any port.
// Its files are this machine's, but for /run and /var/log, until it mounts others.
func Machine(t testing.TB) *Host {
	t.Helper()
	for _, program := range []string{"sudo", "ip", "nsenter"} {
		Need(t, program)
	}
	s := newSandbox(t)
	s.addAccounts(Need(t, "bash"))
	s.appendTo("etc/sudoers", "Defaults secure_path=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n") // as on Debian
	check(t, os.Chmod(s.host.Home, 0o777))
	sshd, err := configureSSHD(s.host, Need(t, "sshd"), nil)
	check(t, err)
	enter := s.boot()

	// Nothing can dial into that network, so sshd is handed each connection, as by inetd.
	listener, port, err := listen()
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	s.host.Port = port
	argv := sshd.argv(port)
	argv[slices.Index(argv, "-D")] = "-i"
	go serveAsInetd(listener, slices.Concat(enter, argv), filepath.Join(s.host.Dir, "sshd.log"))
	return s.host
}

// boot makes the namespaces, and returns the words that run a program in them.
func (s *sandbox) boot() (enter []string) {
	own := []string{"--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	args := slices.Concat(own, []string{"sh", "-c", sandboxScript, "sandbox.sh"}, s.mounts, []string{"--", "bash", "-c", machineInit})
	holder := exec.Command("unshare", args...)
	holder.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}
	said, toUs, err := os.Pipe()
	check(s.t, err)
	defer said.Close()
	holder.Stdout, holder.Stderr = toUs, toUs
	exited, err := startTied(holder)
	toUs.Close()
	check(s.t, err)
	s.host.Close = func() {
		holder.Process.Kill()
		<-exited
	}
	s.t.Cleanup(s.host.Close)
	if line, _ := bufio.NewReader(said).ReadString('\n'); line != "up\n" {
		s.t.Fatalf("the machine did not start: %s", line)
	}
	spaces := fmt.Sprintf("/proc/%d/ns/", holder.Process.Pid)
	return []string{"nsenter", "--mount=" + spaces + "mnt", "--net=" + spaces + "net", "--pid=" + spaces + "pid_for_children"}
}

func serveAsInetd(listener net.Listener, argv []string, logPath string) {
	log, err := os.Create(logPath)
	if err != nil {
		return
	}
	defer log.Close()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		socket, err := conn.(*net.TCPConn).File()
		conn.Close()
		if err != nil {
			return
		}
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = socket, socket, log
		if cmd.Start() == nil {
			go cmd.Wait()
		}
		socket.Close()
	}
}
