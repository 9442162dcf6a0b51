package command

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

func rootBy(t *testing.T, h *sshtest.Host, account, mode, password string) *sshx.Node {
	return nodetest.Node(t, h.As(account), func(n *sshx.Node) {
		if n.SudoMode = mode; password != "" {
			n.PrivilegePassword = secretOf(t, password)
		}
	})
}

func TestEverySudoMode(t *testing.T) {
	t.Parallel()
	h, p := sshtest.Accounts(t), runnerFor(t, sshx.PoolOptions{})
	user, root := sshtest.UserPassword, sshtest.RootPassword
	for _, c := range [][4]string{
		{"root", "root", "", ""},
		{"root", "auto", "", ""},
		{"trusted", "sudoer", "", ""},
		{"trusted", "auto", "", ""},
		{"trusted", "sudo", user, ""}, // no prompt comes, so no password may go
		{"asked", "sudo", user, ""},
		{"asked", "auto", user, ""},
		{"plain", "su", root, ""},
		{"plain", "auto", root, ""},
		{"trusted", "none", "", "sudo_unavailable"},
		{"asked", "sudoer", user, "sudo_failed"},
		{"asked", "sudo", "", "sudo_failed"},
		{"asked", "sudo", "wrong", "sudo_failed"},
		{"plain", "sudo", user, "sudo_failed"},
		{"plain", "su", "wrong", "sudo_failed"},
		{"plain", "auto", "", "sudo_failed"},
		{"plain", "auto", "wrong", "sudo_failed"},
	} {
		// The command poses as a prompt, then shows all it was given.
		got, result := runAs(t, p, rootBy(t, h, c[0], c[1], c[2]), sshx.Execution{}, Command{Sudo: true, Cwd: "/usr", Text: "printf 'Password: '; cat; id -u; pwd; exit 3"})
		if c[3] != "" && (fault.CodeOf(result.Err).String() != c[3] || result.Outcome != NotStarted || got != "") {
			t.Errorf("%q: %+v, %q", c, result, got)
		}
		if c[3] == "" && (got != "Password: 0\n/usr\n" || *result.ExitCode != 3) {
			t.Errorf("%q: %+v, %q", c, result, got)
		}
		if c[2] != "" && strings.Contains(fmt.Sprint(result.Err), c[2]) {
			t.Errorf("%q: the error shows the password", c)
		}
	}

	n := nodetest.Node(t, h.As("asked"), func(n *sshx.Node) { n.Password = secretOf(t, user) })
	if got, _ := runAs(t, p, n, sshx.Execution{}, Command{Sudo: true, Text: "cat", Stdin: "line 1\nline 2"}); got != "line 1\nline 2" {
		t.Errorf("stdin after the login password: %q", got)
	}
	channel, err := p.Channel(t.Context(), n, true, []string{"sh", "-c", "echo noise >&2; id -u; cat"})
	if err != nil {
		t.Fatal(err)
	}
	defer channel.Close()
	channel.Write([]byte("\x00\xff\r\n"))
	channel.CloseWrite()
	if got, _ := io.ReadAll(channel); string(got) != "0\n\x00\xff\r\n" {
		t.Errorf("the stream as root: %q", got)
	}
}

// started runs c, and returns once it has printed a line.
func started(t *testing.T, p *Runner, n *sshx.Node, e sshx.Execution, c Command) (*Process, string) {
	t.Helper()
	var err error
	if c.Shell, err = p.Shell(t.Context(), n, e); err != nil {
		t.Fatal(err)
	}
	output := new(recording)
	process, err := p.Start(t.Context(), n, c, output)
	if err != nil {
		t.Fatal(err)
	}
	for began := time.Now(); time.Since(began) < time.Minute && !isClosed(process.done); time.Sleep(5 * time.Millisecond) {
		if line := output.String(); strings.HasSuffix(line, "\n") {
			return process, strings.TrimSpace(line)
		}
	}
	t.Fatalf("no line came: %+v", process.result)
	return nil, ""
}

func alive(pid string) bool {
	state, _ := exec.Command("ps", "-o", "state=", "-p", pid).Output()
	return len(state) > 0 && state[0] != 'Z'
}

// processFamily prints the IDs of its processes. timeout makes a group of its own.
const processFamily = `sleep 50 >/dev/null 2>&1 & a=$!; timeout 50 sleep 50 & echo $$ $a $!; wait`

// wantStopped stops c once it has printed the IDs of processes that must end.
func wantStopped(t *testing.T, r *Runner, n *sshx.Node, e sshx.Execution, c Command) {
	t.Helper()
	process, pids := started(t, r, n, e, c)
	if needed, confirmed := process.Stop(); !needed || !confirmed {
		t.Errorf("%+v: the stop was needed: %t, and confirmed: %t; want both", c, needed, confirmed)
	}
	if result := process.Result(); result.Outcome != Completed {
		t.Errorf("%+v: got %+v, want it completed", c, result)
	}
	for pid := range strings.FieldsSeq(pids) {
		if alive(pid) {
			t.Errorf("%+v: %s of %s lives on", c, pid, pids)
		}
	}
}

func TestStopEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	h, p := sshtest.Accounts(t, "fish"), runnerFor(t, sshx.PoolOptions{})
	sshtest.Need(t, "ps")
	p.killAfter = time.Second
	for name, c := range map[string]struct {
		node *sshx.Node
		e    sshx.Execution
		sudo bool
		text string
	}{
		"account":      {rootBy(t, h, "plain", "", ""), sshx.Execution{}, false, processFamily},
		"root":         {rootBy(t, h, "root", "", ""), sshx.Execution{}, false, processFamily},
		"fish account": {rootBy(t, h, "fish", "", ""), sshx.Execution{Interpreter: "sh"}, false, processFamily},
		"sudo":         {rootBy(t, h, "asked", "sudo", sshtest.UserPassword), sshx.Execution{}, true, processFamily},
		"sudoer":       {rootBy(t, h, "trusted", "sudoer", ""), sshx.Execution{}, true, processFamily},
		"su":           {rootBy(t, h, "plain", "su", sshtest.RootPassword), sshx.Execution{}, true, processFamily},
		"server":       {rootBy(t, h, "plain", "", ""), sshx.Execution{Interpreter: "server"}, false, `sleep 50 & echo $$ $!; wait`},
		"deaf to TERM": {rootBy(t, h, "trusted", "", ""), sshx.Execution{}, true, `trap '' TERM; sleep 50 & echo $$ $!; wait`},
	} {
		t.Run(name, func(t *testing.T) {
			wantStopped(t, p, c.node, c.e, Command{Text: c.text, Sudo: c.sudo})
		})
	}
}

func TestStopIsNotConfirmedUnseen(t *testing.T) {
	s := sshtest.InProcess(t, sshtest.Options{Exec: sshtest.Shell}) // it refuses signals
	process, _ := started(t, runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, s.Host), sshx.Execution{Interpreter: "server"}, Command{Text: "echo; exec sleep 50"})
	if _, confirmed := process.Stop(); confirmed || process.Result().Outcome != Unknown {
		t.Errorf("confirmed %t, %+v", confirmed, process.Result())
	}
}

func TestLeftoverChild(t *testing.T) {
	t.Parallel()
	h, p := sshtest.OpenSSH(t), runnerFor(t, sshx.PoolOptions{})
	// The link is narrow, so the exit status overtakes output.
	n := nodetest.Node(t, sshtest.Via(t, h, 30*time.Millisecond, 8<<20).Host)
	plan, err := p.Shell(t.Context(), n, sshx.Execution{Interpreter: "sh"})
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int64{5, 2<<20 + 60_000} {
		dir, output := t.TempDir(), new(recording)
		process, err := p.Start(t.Context(), n, Command{Shell: plan, Cwd: dir, Text: fmt.Sprintf(
			`(for i in $(seq 600); do [ -e go ] && break; sleep 0.05; done; head -c 5000000 /dev/zero && touch survived) & head -c %d /dev/zero`, size)}, output)
		if err != nil {
			t.Fatal(err)
		}
		result := process.Result()
		putFile(t, filepath.Join(dir, "go"), "")
		for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			if _, err := os.Stat(filepath.Join(dir, "survived")); err == nil {
				break
			} else if time.Since(began) > 30*time.Second {
				t.Fatal("the child could not write its output")
			}
		}
		if got := int64(len(output.String())); got != size || !result.OK() || result.Cut || !result.OutputOpen {
			t.Errorf("%d of %d bytes, %+v", got, size, result)
		}
	}
	if _, result := runAs(t, p, n, sshx.Execution{}, Command{Text: "(for i in $(seq 9000); do echo x || exit; sleep 0.001; done) & exit 4"}); result.ExitCode == nil || *result.ExitCode != 4 {
		t.Errorf("beside a chatty child: %+v", result)
	}
}

func TestLostLinkIsUnknown(t *testing.T) {
	link := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0)
	p, n := runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, link.Host)
	process, _ := started(t, p, n, sshx.Execution{}, Command{Text: "echo ran >> ~/runs; echo up; sleep 30"})
	link.Cut()
	if result := process.Result(); result.Outcome != Unknown || result.ExitCode != nil || fault.CodeOf(result.Err).String() != "outcome_unknown" {
		t.Errorf("got %+v", result)
	}
	if got, _ := runAs(t, p, n, sshx.Execution{}, Command{Text: "cat ~/runs"}); got != "ran\n" {
		t.Errorf("runs: %q", got)
	}
}

func TestHostsQuietCommandOutlivesIdleAndKeepaliveLimits(t *testing.T) {
	slowTest(t)
	t.Parallel()
	const keepalive = 500 * time.Millisecond // sshd may stall for ten of these
	p := runnerFor(t, sshx.PoolOptions{Keepalive: keepalive, Idle: 2 * keepalive})
	text := fmt.Sprintf("sleep %.0f; echo awake", (14 * keepalive).Seconds())
	if got, result := runAs(t, p, nodetest.Node(t, sshtest.OpenSSH(t)), sshx.Execution{}, Command{Text: text}); got != "awake\n" || !result.OK() {
		t.Errorf("%+v, %q", result, got)
	}
}

func TestStopWhenEverySessionIsTaken(t *testing.T) {
	t.Parallel()
	p, n := runnerFor(t, sshx.PoolOptions{}), nodetest.Node(t, sshtest.OpenSSH(t, "MaxSessions 1"))
	var all []*Process
	for range 16 { // the connections that a node gets
		process, _ := started(t, p, n, sshx.Execution{Interpreter: "sh", Dialect: "posix"}, Command{Text: "echo up; sleep 50"})
		all = append(all, process)
	}
	var stops sync.WaitGroup
	for i, process := range all {
		stops.Go(func() {
			if _, confirmed := process.Stop(); !confirmed {
				t.Errorf("command %d: %+v", i, process.Result())
			}
		})
	}
	stops.Wait()
}

func TestForcedCommands(t *testing.T) {
	p := runnerFor(t, sshx.PoolOptions{})
	forced := nodetest.Node(t, sshtest.OpenSSH(t, `ForceCommand printf '<%s>' "$SSH_ORIGINAL_COMMAND"`))
	if got, result := runAs(t, p, forced, sshx.Execution{Interpreter: "server"}, Command{Text: "deploy 'a b'"}); got != "<deploy 'a b'>" || !result.OK() {
		t.Errorf("%+v, %q", result, got)
	}
	// An echo of our line is neither the probe's answer nor the prologue.
	for _, n := range []*sshx.Node{forced, nodetest.Node(t, sshtest.OpenSSH(t, "ForceCommand internal-sftp"))} {
		if _, err := p.Shell(t.Context(), n, sshx.Execution{}); fault.CodeOf(err).String() != "shell_unknown" {
			t.Errorf("the probe gave %v", err)
		}
		if _, result := runAs(t, p, n, sshx.Execution{Interpreter: "sh", Dialect: "posix"}, Command{Text: "true"}); result.Outcome == Completed {
			t.Errorf("got %+v", result)
		}
	}
}
