//go:build linux

package change

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"xops/internal/base/fault"
	"xops/sshx/command"
	"xops/sshx/sshtest"
)

// A guardedDir is a folder of this machine, whose sh runs a guard's scripts.
type guardedDir struct {
	*testing.T
	*guard
	dir string
}

// newGuardedDir arms a guard, and does not renew it. With busybox, all programs are that one's.
func newGuardedDir(t *testing.T, seconds int, busybox bool) guardedDir {
	sh := "sh"
	env := []string{"PATH=" + os.Getenv("PATH")}
	if busybox {
		bin := t.TempDir()
		if out, err := exec.Command(sshtest.Need(t, "busybox"), "--install", "-s", bin).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		sh = bin + "/sh"
		env = []string{"PATH=" + bin}
	}
	d := guardedDir{T: t, dir: t.TempDir()}
	d.guard = newGuard(t.Name(), "node", seconds, func(ctx context.Context, s command.Script) (string, error) {
		cmd := exec.CommandContext(ctx, sh, append([]string{"-c", s.Text, "sh"}, s.Args...)...)
		cmd.Dir = d.dir
		cmd.Env = append([]string{"TMPDIR=" + t.TempDir()}, env...) // a new one for each login
		printed, _ := cmd.Output()
		return string(printed), nil
	})
	place := t.TempDir()
	d.must(os.Chmod(place, os.ModeSticky|0o700))
	d.places = "/no/such/place " + place
	d.must(d.arm(t.Context()))
	d.stopRenewing()
	return d
}

func (d guardedDir) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d guardedDir) sh(script string) string {
	d.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = d.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

func (d guardedDir) undo(text string) guardPart {
	return commandPart([]string{"sh", "-c", text}, "", time.Minute)
}

func (d guardedDir) rollBackAll(ctx context.Context) (guardReport, error) { return d.rollBack(ctx) }

func (d guardedDir) onNode() string {
	found, _ := filepath.Glob(strings.Fields(d.places)[1] + "/.xops-guard-*")
	return strings.Join(found, " ")
}

func (d guardedDir) endsAs(want guardState, end func(context.Context) (guardReport, error)) guardReport {
	d.Helper()
	report, err := end(d.Context())
	if err != nil || report.state != want {
		d.Fatalf("the guard ends as %+v (%v), want %s", report, err, want)
	}
	return report
}

func TestAGuardTakesBackEachKindOfStep(t *testing.T) {
	t.Parallel()
	for _, busybox := range []bool{false, true} {
		t.Run(fmt.Sprint("busybox=", busybox), func(t *testing.T) {
			t.Parallel()
			d := newGuardedDir(t, 600, busybox)
			const odd = "it's $(odd)\n*"
			const describe = `find . -mindepth 1 ! -name 'undo*' -printf '%p %y %m %U:%G %l\n' | sort; cat conf tree/f it* twin twin2; test twin -ef twin2`
			d.must(os.WriteFile(d.dir+"/"+odd, []byte("odd"), 0o600))
			d.sh("echo old >conf; chmod 640 conf; mkdir one two tree open; echo f >tree/f; ln -s one current; echo a >twin; ln twin twin2")
			d.sh("chmod 755 open twin")
			before := d.sh(describe)
			open := Access{Mode: "0755", UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}
			for _, step := range []struct {
				part   guardPart
				script string
			}{
				{copyPart(d.dir+"/conf", ""), "echo new >conf; chmod 600 conf"},
				{d.undo("cat conf >>undone"), ":"},
				{copyPart(d.dir+"/conf", ""), "echo newer >conf"},
				{copyPart(d.dir+"/"+odd, ""), "rm it*"},
				{copyPart(d.dir+"/current", ""), "ln -sfn two current"},
				{copyPart(d.dir+"/tree", ""), "rm -r tree"},
				{copyPart(d.dir+"/tree", ""), "echo file >tree"},
				{madeDirPart(d.dir + "/made"), "mkdir made"},
				{copyPart(d.dir+"/made/new", ""), "echo new >made/new"},
				{accessPart(d.dir+"/open", open), "chmod 2700 open"},
				{partFor(&Entry{Path: d.dir + "/twin", InPlace: true, Before: State{Kind: File, Access: &open}}), "echo b >twin; chmod 600 twin"},
				{d.undo("echo second >>undone"), ":"},
			} {
				d.must(d.hold(t.Context(), step.part))
				d.sh(step.script)
			}
			for name, kind := range map[string]Kind{"/conf": Absent, "/none": File} {
				if err := d.hold(t.Context(), copyPart(d.dir+name, kind)); !fault.Is(err, fault.NotConfirmed) {
					t.Errorf("holding %s, which is not %s, got %v", name, kind, err)
				}
			}
			if info, err := os.Stat(d.onNode()); err != nil || info.Mode().Perm() != 0o700 {
				t.Errorf("the guard's directory is %v (%v), want it private", info, err)
			}
			d.endsAs(guardRolledBack, d.rollBackAll)
			if after := d.sh(describe); after != before {
				t.Errorf("the folder is\n%s\nwant\n%s", after, before)
			}
			if got := d.sh("cat undone"); got != "old\nsecond\n" {
				t.Errorf("the commands wrote %q, want them in order, after the files", got)
			}
			if err := d.hold(t.Context(), copyPart(d.dir+"/conf", "")); !fault.Is(err, fault.NotConfirmed) {
				t.Errorf("a step after the rollback got %v, want a refusal", err)
			}
			d.forget(t.Context())
			if left := d.onNode(); left != "" {
				t.Errorf("%s is left", left)
			}
		})
	}
}

func TestConfirmationAndRollbackExcludeEachOther(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup
	for i := range 12 {
		all.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				d := newGuardedDir(t, 600, false)
				d.must(d.hold(t.Context(), copyPart(d.dir+"/made", "")))
				d.sh("touch made")
				var both sync.WaitGroup
				var confirmed guardReport
				both.Go(func() { confirmed, _ = d.send(t.Context(), time.Minute, true, "confirm") })
				both.Go(func() { d.send(t.Context(), time.Minute, false, "renew") })
				report, err := d.rollBack(t.Context())
				both.Wait()
				_, missing := os.Stat(d.dir + "/made")
				isConfirmed := report.state == guardConfirmed
				if err != nil || isConfirmed != (confirmed.state == guardConfirmed) || isConfirmed != (missing == nil) {
					t.Errorf("one was told %s, the other %s (%v), and the file: %v", confirmed.state, report.state, err, missing)
				}
			})
		})
	}
	all.Wait()
}

func TestAGuardThatIsLeftAloneRollsBackAndSaysWhatFailed(t *testing.T) {
	t.Parallel()
	d := newGuardedDir(t, 2, false)
	d.must(d.hold(t.Context(), d.undo("echo no such service; exit 3"), d.undo("touch undone")))
	report := d.endsAs(guardRollbackFailed, d.await)
	if !strings.Contains(report.output, "no such service") || !strings.Contains(report.output, "status 3") {
		t.Errorf("the rollback printed %q, want the command's words and status", report.output)
	}
	d.sh("test -e undone")
	if err := d.confirm(t.Context()); !fault.Is(err, fault.NotConfirmed) {
		t.Errorf("a late confirmation got %v, want a refusal", err)
	}
}

func TestAGuardWhoseWatcherIsDeadHandsTheRollbackOver(t *testing.T) {
	t.Parallel()
	d := newGuardedDir(t, 600, false)
	var pid int
	fmt.Sscan(d.sh("cat "+d.onNode()+"/watcher"), &pid)
	if pid <= 1 {
		t.Fatalf("the watcher has the ID %d", pid)
	}
	d.must(syscall.Kill(pid, syscall.SIGKILL))
	for d.hold(t.Context()) == nil {
		time.Sleep(time.Millisecond)
	}
	d.endsAs(guardReleased, d.rollBackAll)
}
