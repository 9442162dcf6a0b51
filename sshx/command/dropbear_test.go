package command

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
)

func TestAStopOnDropbearEndsTheChildrenAndNothingElse(t *testing.T) {
	t.Parallel()
	h := sshtest.Dropbear(t)
	r := runnerFor(t, sshx.PoolOptions{})
	n := rootBy(t, h, "asked", "sudo", sshtest.UserPassword)
	neighbour, pid := started(t, r, n, sshx.Execution{}, Command{Text: "echo $$; sleep 50"})
	defer neighbour.Stop()

	const orphans = `a=$(sleep 50 >/dev/null & echo $!); b=$(while :; do sleep 1; done >/dev/null & echo $!)
		sleep 50 | cat & echo $$ $a $b $!; wait`
	for _, sudo := range []bool{false, true} {
		wantStopped(t, r, n, sshx.Execution{}, Command{Text: processFamily, Sudo: sudo})
		wantStopped(t, r, n, sshx.Execution{}, Command{Text: orphans, Sudo: sudo})
	}
	if !alive(pid) {
		t.Error("another command on the connection was ended")
	}
}

func TestAStopByDropbearsOwnSignalIsNotConfirmed(t *testing.T) {
	t.Parallel()
	n := rootBy(t, sshtest.Dropbear(t), "plain", "", "")
	r := runnerFor(t, sshx.PoolOptions{})
	c := Command{Text: "sleep 50 >/dev/null 2>&1 & echo $!; wait"}
	process, child := started(t, r, n, sshx.Execution{Interpreter: "server"}, c)
	defer runAs(t, r, n, sshx.Execution{}, Command{Text: "kill " + child})
	if _, confirmed := process.Stop(); confirmed {
		t.Errorf("the stop was confirmed; the child lives: %t", alive(child))
	}
}

func TestLongTextTravelsOnStdinAndLeavesTheCommandItsOwn(t *testing.T) {
	t.Parallel()
	n := rootBy(t, sshtest.Dropbear(t), "asked", "sudo", sshtest.UserPassword)
	r := runnerFor(t, sshx.PoolOptions{})
	long := randomText(rand.New(rand.NewPCG(8, 8)), awkward, 9000)
	for _, sudo := range []bool{false, true} {
		for _, stdin := range []string{"", "own\ninput"} {
			got, result := runAs(t, r, n, sshx.Execution{}, Command{Text: "cat; " + printer("sh", long), Stdin: stdin, Sudo: sudo})
			wantOutput(t, got, result, stdin+long)
		}
	}
	_, result := runAs(t, r, n, sshx.Execution{Interpreter: "server"}, Command{Text: "#" + strings.Repeat("x", 9000)})
	wantFault(t, result.Err, "invalid_command", "9000")
}

func TestNoParallelCommandFailsOnDropbear(t *testing.T) {
	t.Parallel()
	const calls = 40
	h := sshtest.Dropbear(t)
	dir := h.Home
	putFile(t, filepath.Join(dir, "runs"), "")
	wantFault(t, os.Chmod(filepath.Join(dir, "runs"), 0o666), "")
	n := rootBy(t, h, "asked", "sudo", sshtest.UserPassword)
	r := runnerFor(t, sshx.PoolOptions{})
	shell, err := r.Shell(t.Context(), n, sshx.Execution{})
	wantFault(t, err, "")
	var wg sync.WaitGroup
	for i := range calls {
		wg.Go(func() {
			got, result := r.Run(t.Context(), n, Command{Shell: shell, Text: "echo ran | tee -a runs", Cwd: dir, Sudo: i%4 == 0})
			wantOutput(t, got, result, "ran\n")
		})
	}
	wg.Wait()
	runs, err := os.ReadFile(filepath.Join(dir, "runs"))
	wantFault(t, err, "")
	if got := strings.Count(string(runs), "\n"); got != calls {
		t.Errorf("%d commands ran, want %d", got, calls)
	}
}
