package command

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"xops/sshx"
	"xops/sshx/sshtest"
)

func rootMode(t *testing.T, mode, password string) func(*sshx.Node) {
	return func(n *sshx.Node) {
		n.SudoMode = mode
		if password != "" {
			n.PrivilegePassword = secretOf(t, password)
		}
	}
}

// wantShieldWorks cuts the link under one command, and stops another after a cut.
func (r *shieldRig) wantShieldWorks(like Command) {
	r.Helper()
	like.Text = "echo up; " + strings.ReplaceAll(awaitGo, "~", r.host.Home) + "seq 30000; exit 5"
	if like.Sudo { // a program that heeds the hang-up of a terminal, as rsync does
		like.Text = "env --default-signal=HUP sh -c '" + like.Text + "'"
	}
	p, output := r.startUntil(like, "up\n")
	r.link.Cut()
	r.await("the follower", func() bool { return r.link.Dials.Load() > 1 })
	r.letGo()
	result := r.end(p)
	wantWhole(r.T, output.String(), result, "up\n"+numbers(1, 30000), 5)

	like.Text = processFamily
	p, pids := r.startUntil(like, "\n")
	r.link.Cut()
	if needed, confirmed := p.Stop(); !needed || !confirmed || r.end(p).Signal != "TERM" {
		r.Errorf("the stop was needed: %t, and confirmed: %t, with %+v; want both, and TERM", needed, confirmed, p.Result())
	}
	for pid := range strings.FieldsSeq(pids.String()) {
		if alive(pid) {
			r.Errorf("%s of %s lives on", pid, pids)
		}
	}
	r.wantNoSpool()
}

func TestHostsEveryWayToAnotherAccountIsShielded(t *testing.T) {
	slowTest(t)
	t.Parallel()
	for _, c := range []struct{ account, mode, password, runAs string }{
		{account: "plain", mode: "su", password: sshtest.RootPassword},
		{account: "tty", mode: "sudoer"},
		{account: "ttyasked", mode: "sudo", password: sshtest.UserPassword},
		{account: "asked", mode: "sudo", password: sshtest.UserPassword, runAs: "plain"},
		{account: "asked", mode: "doas", password: sshtest.UserPassword},
		{account: "trusted", mode: "doas", runAs: "plain"},
	} {
		t.Run(c.account+" "+c.mode+" "+c.runAs, func(t *testing.T) {
			t.Parallel()
			start := func(t testing.TB) *sshtest.Host { return sshtest.Accounts(t) }
			if c.mode == "doas" {
				start = sshtest.Doas
			}
			r := newShieldRig(t, start(t).As(c.account), rootMode(t, c.mode, c.password))
			r.wantShieldWorks(Command{Sudo: true, RunAs: c.runAs})
		})
	}
}

func TestHostsAShieldNeedsOnlyOrdinaryTools(t *testing.T) {
	slowTest(t)
	t.Parallel()
	t.Run("no setsid", func(t *testing.T) {
		t.Parallel()
		h := sshtest.BusyBox(t)
		wantFault(t, os.Remove(filepath.Join(h.Dir, "bin/setsid")), "")
		r := newShieldRig(t, h.As("plain"))
		got, result := r.run(Command{Text: "cat", Stdin: everyByte(5000)})
		wantWhole(t, got, result, everyByte(5000), 0)
		r.wantShieldWorks(Command{})
	})
	for _, name := range []string{"bash", "ksh"} {
		t.Run("sh is "+name, func(t *testing.T) {
			t.Parallel()
			r := newShieldRig(t, behindMounts(t, `mount --bind `+sshtest.Need(t, name)+` "$(readlink -f /bin/sh)"`))
			got, result := r.run(Command{Text: "cat", Stdin: everyByte(5000)})
			wantWhole(t, got, result, everyByte(5000), 0)
			r.wantShieldWorks(Command{})
		})
	}
}

// behindMounts starts an sshd in a mount namespace, in which setup has run with
// the place for spools as $0.
func behindMounts(t *testing.T, setup string) *sshtest.Host {
	t.Helper()
	sshtest.Need(t, "sshd")
	if err := exec.Command("unshare", "-m", "true").Run(); err != nil {
		t.Skipf("this test needs a mount namespace: %v", err)
	}
	dir := t.TempDir()
	wrapper := []string{"unshare", "-m", "sh", "-c", setup + ` && exec "$@"`, filepath.Join(dir, "tmp")}
	h, err := sshtest.StartOpenSSH(dir, wrapper)
	wantFault(t, err, "")
	t.Cleanup(h.Close)
	return h
}

func TestADiskThatFillsNeitherEndsNorHoldsUpACommand(t *testing.T) {
	t.Parallel()
	const small = `mount -t tmpfs -o size=64k,mode=1777 none `
	r := newShieldRig(t, behindMounts(t, small+`"$0" && `+small+"/var/tmp"))
	got, result := r.run(Command{Text: "seq 200000; exit 3"})
	wantWhole(t, got, result, numbers(1, 200000), 3)

	p, _ := r.startUntil(Command{Text: "echo up; " + awaitGo + "seq 200000; touch ~/done; exit 4"}, "up")
	restore := r.link.Down()
	r.letGo()
	r.awaitFile("done")
	restore()
	if result := r.end(p); !result.exitedWith(4) || !result.Cut {
		t.Errorf("with no link: got %+v, want the exit code 4 and the output marked as cut", result)
	}

	r.runner.Run(t.Context(), r.node, Command{Shell: r.shell, Text: "cat /dev/zero >$TMPDIR/filler"})
	got, result = r.run(Command{Text: "ls -A /var/tmp | wc -l; rm $TMPDIR/filler"})
	wantWhole(t, got, result, "1\n", 0) // its spool is in the next place
}

func TestTheExitIsKeptWhereNoFileCanBeMade(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, behindMounts(t, `mount -t tmpfs -o nr_inodes=20,mode=1777 none "$0"`))
	text := "echo up; " + awaitGo + "(cd $TMPDIR && seq 20 | xargs touch 2>/dev/null); touch ~/done; exit 4"
	p, _ := r.startUntil(Command{Text: text}, "up")
	restore := r.link.Down()
	r.letGo()
	r.awaitFile("done")
	restore()
	if result := r.end(p); !result.exitedWith(4) {
		t.Errorf("got %+v, want the exit code 4", result)
	}
}

func TestHostsALinkThatIsSilentDoesNotHoldUpACommand(t *testing.T) {
	slowTest(t)
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	p, output := r.startUntil(Command{Text: "echo up; " + awaitGo + "seq 900000; touch ~/done"}, "up")
	restore := r.link.Silence()
	r.letGo()
	r.awaitFile("done")
	restore()
	r.link.Cut()
	result := r.end(p)
	wantWhole(t, output.String(), result, "up\n"+numbers(1, 900000), 0)
}

func TestAChildThatIsLeftBehindOutlivesItsShield(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	got, result := r.run(Command{Text: "(" + awaitGo + "head -c 9000000 /dev/zero && touch ~/lived) & echo left"})
	if got != "left\n" || !result.OK() || !result.OutputOpen || result.Cut {
		t.Errorf("got %q and %+v, want a success with the output open", got, result)
	}
	r.link.Cut()
	r.letGo()
	r.awaitFile("lived")
	r.wantNoSpool()
}

func TestAStopSparesAProcessThatHasTakenOverTheID(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	bystander := exec.Command("sleep", "50")
	wantFault(t, bystander.Start(), "")
	defer bystander.Wait()
	defer bystander.Process.Kill()

	// This is what a reboot leaves, where even the parent's ID has come round again.
	handle := r.shielded(Command{}, time.Hour).Shield.Handle
	spool := filepath.Join(r.host.Temp, ".xops-spool-"+handle.ID)
	wantFault(t, os.Mkdir(spool, 0o700), "")
	putFile(t, filepath.Join(spool, fmt.Sprintf("pid.%d.%d", bystander.Process.Pid, os.Getpid())), "")
	p, _ := r.attach(handle)
	wantFault(t, p.Result().Err, "outcome_unknown", "reboot")
	argv := append(stopArgv(p.shielded.stream.pid, time.Second, handle.ID), "shielded")
	script := exec.Command(argv[0], argv[1:]...)
	script.Run()
	if got := script.ProcessState.ExitCode(); got != stopNotFound || !alive(fmt.Sprint(bystander.Process.Pid)) {
		t.Errorf("stop.sh gave %d, want %d and the other process left alone", got, stopNotFound)
	}
	r.end(p)
	r.wantNoSpool()
}

func TestRunAs(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	const text = "id -un; echo $PAGER $GIT_PAGER $DEBIAN_FRONTEND"
	for _, c := range []struct{ account, mode, runAs, want, code string }{
		{account: "trusted", mode: "auto", runAs: "plain", want: "plain\nown cat noninteractive\n"},
		{account: "root", mode: "root", runAs: "plain", want: "plain\nown cat noninteractive\n"},
		{account: "trusted", mode: "auto", runAs: "root", want: "root\nown cat noninteractive\n"},
		{account: "trusted", mode: "auto", runAs: "nobody-here", code: "sudo_failed"},
		{account: "named", mode: "sudoer", runAs: "plain", code: "sudo_failed"},
		{account: "trusted", mode: "none", runAs: "plain", code: "sudo_unavailable"},
		{account: "plain", mode: "su", runAs: "asked", code: "sudo_unavailable"},
		{account: "trusted", mode: "auto", runAs: "#0", code: "invalid_command"},
		{account: "trusted", mode: "auto", runAs: "-s", code: "invalid_command"},
	} {
		command := Command{Text: text, RunAs: c.runAs, Env: map[string]string{"PAGER": "own"}}
		got, result := runAs(t, runnerFor(t, sshx.PoolOptions{}), rootBy(t, h, c.account, c.mode, ""), configuredSh, withShield(command, 0))
		wantFault(t, result.Err, c.code)
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
