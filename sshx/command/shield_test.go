package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

func withShield(c Command, timeout time.Duration) Command {
	c.Shield = &Shield{Handle: NewHandle(c, timeout)}
	return c
}

// A shieldRig is a node behind a link that can fail.
type shieldRig struct {
	*testing.T
	host   *sshtest.Host
	link   *sshtest.Link
	node   *sshx.Node
	runner *Runner
	shell  Shell
}

func newShieldRig(t *testing.T, h *sshtest.Host, changes ...func(*sshx.Node)) *shieldRig {
	t.Helper()
	r := &shieldRig{T: t, host: h, link: sshtest.Via(t, h, 0, 0), runner: runnerFor(t, sshx.PoolOptions{})}
	r.node = nodetest.Node(t, r.link.Host, changes...)
	var err error
	r.shell, err = r.runner.Shell(t.Context(), r.node, sshx.Execution{})
	wantFault(t, err, "")
	return r
}

func (r *shieldRig) shielded(c Command, timeout time.Duration) Command {
	c.Shell = r.shell
	return withShield(c, timeout)
}

func (r *shieldRig) start(c Command) (*Process, *recording) {
	r.Helper()
	if c.Shield == nil {
		c = r.shielded(c, 0)
	}
	output := new(recording)
	p, err := r.runner.Start(r.Context(), r.node, c, output)
	wantFault(r.T, err, "")
	return p, output
}

// startUntil returns once the command has printed the text.
func (r *shieldRig) startUntil(c Command, text string) (*Process, *recording) {
	r.Helper()
	p, output := r.start(c)
	r.await("the output "+text, func() bool { return strings.Contains(output.String(), text) })
	return p, output
}

// attach is what another process does.
func (r *shieldRig) attach(h Handle) (*Process, *recording) {
	output := new(recording)
	return runnerFor(r.T, sshx.PoolOptions{}).Attach(r.Context(), r.node, Shield{Handle: h}, output), output
}

func (r *shieldRig) end(p *Process) Result {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	result := p.resultWithin(ctx)
	p.Collect()
	p.runner.AwaitCollected(ctx)
	return result
}

func (r *shieldRig) run(c Command) (string, Result) {
	r.Helper()
	p, output := r.start(c)
	result := r.end(p)
	return output.String(), result
}

func (r *shieldRig) await(what string, happened func() bool) {
	r.Helper()
	for began := time.Now(); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

func (r *shieldRig) has(name string) bool {
	_, err := os.Stat(filepath.Join(r.host.Home, name))
	return err == nil
}

func (r *shieldRig) awaitFile(name string) {
	r.Helper()
	r.await("the file "+name, func() bool { return r.has(name) })
}

// awaitGo holds a command until letGo is called, or its test has ended.
const awaitGo = `while [ -d ~ ] && [ ! -e ~/go ]; do sleep 0.05; done; `

func (r *shieldRig) letGo() { putFile(r.T, filepath.Join(r.host.Home, "go"), "") }

func (r *shieldRig) wantNoSpool() {
	r.Helper()
	if left := r.host.Spools(); len(left) > 0 {
		r.Errorf("got the spools %q, want none", left)
	}
}

func wantWhole(t *testing.T, got string, result Result, want string, code int) {
	t.Helper()
	if !result.exitedWith(code) || !result.Durable || result.Cut || result.OutputOpen || result.DroppedBytes != 0 {
		t.Errorf("got %+v, want the exit code %d, durable and whole", result, code)
	}
	if got != want {
		t.Errorf("got %d bytes of output, %.200q; want %d, %.200q", len(got), got, len(want), want)
	}
}

func numbers(from, to int) string {
	var b strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

func TestAShieldedCommandIsAsAnAttachedOne(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), `echo read >>~/starts; PATH=$PATH:/more; own=1; umask 027
		greet() { echo "hello $own"; }; shopt -s expand_aliases; alias ll='echo aliased'
		declare -A map=([a b]=1); readonly lines=$'a\nb'; large=$(seq 20000); set -o pipefail
		trap 'echo failed' ERR`)
	r := newShieldRig(t, h)
	for _, c := range []Command{
		{Text: "greet; ll; umask; pwd; echo $0 $# $-; cat; exit 143"},
		{Text: "env | sort; ls /proc/self/fd; grep ^Sig[IB] /proc/self/status"},
		{Text: "declare -p map lines; echo ${#large}; false | true"},
		{Text: "kill -TERM $$"},
		{Text: "kill -KILL 0"},
		{Text: "env | sort; kill -KILL 0", Stdin: "unread"},
		{Text: "pgrep -c -f 'a word that only this text has'"},
		{Text: "if ("},
		{Text: "cksum; echo $VALUE", Stdin: everyByte(70_000), Env: map[string]string{"VALUE": "it's\n世"}, Cwd: "/usr"},
		{Text: `printf '\036\035no newline\036'`},
	} {
		c.Shell = r.shell
		want, attached := r.runner.Run(t.Context(), r.node, c)
		os.Remove(filepath.Join(h.Home, "starts"))
		got, result := r.run(c)
		if got != want || fmt.Sprint(ptrText(result.ExitCode), result.Signal) != fmt.Sprint(ptrText(attached.ExitCode), attached.Signal) {
			t.Errorf("%q: got %q and %+v, and attached %q and %+v", c.Text, got, result, want, attached)
		}
		if starts, _ := os.ReadFile(filepath.Join(h.Home, "starts")); len(starts) > len("read\n") {
			t.Errorf("%q: the start-up file ran more than once: %q", c.Text, starts)
		}
	}
	r.wantNoSpool()
}

func ptrText(code *int) string {
	if code == nil {
		return "none"
	}
	return fmt.Sprint(*code)
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("a fault") }

func TestAPanicOverOutputEndsOnlyItsCommand(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	attached := Command{Shell: r.shell, Text: "echo up; sleep 0.3"}
	shielded := withShield(attached, 0)
	for _, c := range []Command{attached, shielded} {
		p, err := r.runner.Start(t.Context(), r.node, c, panickingWriter{})
		wantFault(t, err, "")
		wantFault(t, p.Result().Err, "outcome_unknown", "fault of its own")
	}
	p := r.runner.Attach(t.Context(), r.node, *shielded.Shield, panickingWriter{})
	wantFault(t, p.Result().Err, "outcome_unknown", "fault of its own")

	p, output := r.attach(shielded.Shield.Handle)
	result := r.end(p)
	wantWhole(t, output.String(), result, "up\n", 0)
}

func TestAShieldKeepsTheFunctionsOfAStrictlyPosixBash(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), "export POSIXLY_CORRECT=1; greet() { printenv POSIXLY_CORRECT; }")
	got, result := newShieldRig(t, h).run(Command{Text: "greet"})
	wantWhole(t, got, result, "1\n", 0)
}

func TestACutLosesNoByteAndRepeatsNone(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	text := "echo ran >>~/runs; seq 1000; " + awaitGo + "seq 1001 400000; rm ~/go; " + awaitGo + "echo last; exit 7"
	p, output := r.startUntil(Command{Text: text}, "1000\n")
	r.link.Cut()
	r.letGo()
	r.await("the middle", func() bool { return strings.HasSuffix(output.String(), "400000\n") && !r.has("go") })
	r.link.Cut()
	r.letGo()
	result := r.end(p)
	wantWhole(t, output.String(), result, numbers(1, 400000)+"last\n", 7)
	if runs, _ := os.ReadFile(filepath.Join(r.host.Home, "runs")); string(runs) != "ran\n" {
		t.Errorf("got the runs %q, want one", runs)
	}
	r.wantNoSpool()
}

func TestTheSpoolIsPrivateAndKeepsBothEnds(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	const lines, line = 400_000, "a line of 100 bytes" + "................................................................................"
	c := r.shielded(Command{
		Text:  "echo first; " + awaitGo + fmt.Sprintf("yes '%s' | head -n %d; echo last; touch ~/done", line, lines),
		Stdin: "private input",
		Env:   map[string]string{"TOKEN": "private value"},
	}, 0)
	first, _ := r.startUntil(c, "first\n")
	first.Abandon()
	r.letGo()
	r.awaitFile("done")

	size := 0
	filepath.Walk(r.host.Spools()[0], func(name string, info os.FileInfo, err error) error {
		if err != nil {
			return nil // a part has just been dropped
		}
		content, _ := os.ReadFile(name)
		size += len(content)
		if info.Mode().Perm()&0o077 != 0 || strings.Contains(string(content), "private") {
			t.Errorf("%s has the mode %v, or holds the input; want it private, with output only", name, info.Mode())
		}
		return nil
	})
	if size > 16<<20 {
		t.Errorf("the spool has %d bytes, want at most 16 MiB", size)
	}

	p, output := r.attach(c.Shield.Handle)
	result := r.end(p)
	note := fmt.Sprintf("\n[%d bytes were dropped on the node]\n", result.DroppedBytes)
	head, tail, _ := strings.Cut(output.String(), note)
	if !result.OK() || !strings.HasPrefix(head, "first\n") || !strings.HasPrefix(tail, line) || !strings.HasSuffix(tail, "last\n") {
		t.Errorf("got %+v, %.20q and %.20q; want both ends, with whole lines after the note", result, head, tail)
	}
	if got, want := len(head)+int(result.DroppedBytes)+len(tail), len("first\nlast\n")+lines*len(line+"\n"); got != want {
		t.Errorf("kept and dropped are %d bytes, want %d", got, want)
	}
	r.wantNoSpool()
}

func TestACommandThatWasCalledNotStartedNeverStarts(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	late := r.shielded(Command{Text: "touch ~/ran"}, 0)
	p, _ := r.attach(late.Shield.Handle)
	if result := r.end(p); result.Outcome != NotStarted {
		t.Errorf("before it was sent: got %+v, want it not started", result)
	}
	r.run(late)
	if r.has("ran") {
		t.Error("it started late")
	}
	r.wantNoSpool()
}

func TestAMissingSpoolProvesNothingAfterAStartOrAReboot(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	for name, change := range map[string]func(*Handle){
		"seen to start":       func(h *Handle) { h.Started = true },
		"run attached":        func(h *Handle) { h.Attached = true },
		"older than the boot": func(h *Handle) { h.Made = h.Made.AddDate(-20, 0, 0) },
		"damaged":             func(h *Handle) { h.ID = "../x" },
	} {
		handle := r.shielded(Command{}, 0).Shield.Handle
		change(&handle)
		p, _ := r.attach(handle)
		if result := r.end(p); result.Outcome != Unknown {
			t.Errorf("%s: got %+v, want it unknown", name, result)
		}
	}
}

func TestInputThatIsCutShortStartsNothing(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	r := newShieldRig(t, h)
	l, err := newLaunch(request{Command: r.shielded(Command{Text: "touch ~/ran", Stdin: "one\ntwo\n"}, 0)},
		method{mode: sudoRoot}, server{isOpenSSH: true})
	wantFault(t, err, "")
	client, err := h.Dial()
	wantFault(t, err, "")
	defer client.Close()
	whole := l.inputLine()
	for _, size := range []int{0, len(`one\n`), len(whole) - 2, len(whole)} {
		session, err := client.NewSession()
		wantFault(t, err, "")
		session.Stdin = strings.NewReader(l.gateLine() + whole[:size])
		session.Run(l.line)
		if got, want := r.has("ran"), size == len(whole); got != want {
			t.Errorf("with %d of %d bytes it ran: %t, want %t", size, len(whole), got, want)
		}
	}
}

func TestTheNodeEndsACommandAtItsLimit(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	const slowToEnd = `sh -c 'trap "sleep 0.5; exit" TERM; echo $$; sleep 50 & wait' & wait`
	c := r.shielded(Command{Text: slowToEnd}, time.Second)
	first, child := r.startUntil(c, "\n")
	first.Abandon()
	p, _ := r.attach(c.Shield.Handle)
	if result := r.end(p); !result.TimedOut || !result.StopSeen || result.Signal != "TERM" {
		t.Errorf("got %+v, want it timed out by TERM, and the stop seen", result)
	}
	if alive(strings.TrimSpace(child.String())) {
		t.Error("its child lives on")
	}
}

// replaceTool puts a script first on the account's PATH.
func replaceTool(t *testing.T, h *sshtest.Host, name, script string) {
	putFile(t, filepath.Join(h.Home, name), "#!/bin/sh\n"+script+"\n")
	putFile(t, filepath.Join(h.Home, ".bashrc"), "PATH=~:$PATH")
}

func TestABrokenSleepDoesNotBringTheLimitNearer(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	replaceTool(t, h, "sleep", "exit 1")
	r := newShieldRig(t, h)
	got, result := r.run(r.shielded(Command{Text: "/bin/sleep 1; echo whole"}, 20*time.Second))
	wantWhole(t, got, result, "whole\n", 0)
}

func TestOutputThatAKilledHelperHeldIsMarkedAsMissing(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	replaceTool(t, h, "tee", "head -c 1 >/dev/null; kill -9 $$")
	r := newShieldRig(t, h)
	if _, result := r.run(Command{Text: "seq 100000; exit 3"}); !result.exitedWith(3) || !result.Cut {
		t.Errorf("got %+v, want the exit code 3 and the output marked as cut", result)
	}
}

func TestAStopThatTheNodeCouldNotSeeThroughIsNotCalledSeen(t *testing.T) {
	for code, want := range map[string]Result{
		"0":    {TimedOut: true, StopSeen: true},
		"3":    {},
		"4":    {TimedOut: true},
		"none": {TimedOut: true},
	} {
		h := NewHandle(Command{}, 0)
		s := newStream(newProcess(nil, nil, "", io.Discard), h, io.Discard)
		fmt.Fprintf(s.newSource(), "\x1e%[1]s timeout %s 0\n\x1e%[1]s exit 143 TERM\n", h.ID, code)
		if got := s.result(nil); got.TimedOut != want.TimedOut || got.StopSeen != want.StopSeen {
			t.Errorf("where stop.sh gives %s: got %+v, want %+v", code, got, want)
		}
	}
}

func TestASpoolIsFoundWhereEachLoginHasItsOwnTemp(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), "export TMPDIR=$(mktemp -d -p ~)")
	r := newShieldRig(t, h.As("plain"))
	c := r.shielded(Command{Text: "echo ran; exit 3"}, 0)
	first, _ := r.start(c)
	first.Result()
	p, output := r.attach(c.Shield.Handle) // which does not say that it has started
	result := r.end(p)
	wantWhole(t, output.String(), result, "ran\n", 3)
}

func TestAShellThatFailsForAWhileLeavesNothingUnknown(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	r := newShieldRig(t, h)
	p, output := r.startUntil(Command{Text: "echo up; " + awaitGo + "exit 3"}, "up\n")
	putFile(t, filepath.Join(h.Home, ".bashrc"), `echo >>~/logins; [ $(wc -l <~/logins) -gt 3 ] || exit 1`)
	r.link.Cut()
	r.letGo()
	result := r.end(p)
	wantWhole(t, output.String(), result, "up\n", 3)
}

func TestAShieldTakesAnyTextThatFitsWithoutOne(t *testing.T) {
	dash := Shell{Interpreter: "sh", Dialect: sshx.DialectPosix, Own: true, Probed: true}
	c := withShield(Command{Shell: dash, Text: strings.Repeat("'", 64<<10)}, 0)
	_, err := newLaunch(request{Command: c}, method{mode: sudoRoot}, server{isOpenSSH: true})
	wantFault(t, err, "")
}

func TestAStopWaitsForTheNodeToReturn(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	p, pids := r.startUntil(Command{Text: processFamily}, "\n")
	restore := r.link.Down()
	dials := r.link.Dials.Load()
	go func() {
		for r.link.Dials.Load() < dials+4 && t.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		restore()
	}()
	if needed, confirmed := p.Stop(); !needed || !confirmed || r.end(p).Signal != "TERM" {
		t.Errorf("the stop was needed: %t, and confirmed: %t, with %+v; want both, and TERM", needed, confirmed, p.Result())
	}
	for pid := range strings.FieldsSeq(pids.String()) {
		if alive(pid) {
			t.Errorf("%s lives on", pid)
		}
	}
	r.wantNoSpool()
}

func TestANodeThatStaysAwayLeavesItUnknown(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	r.runner.awayLimit = 200 * time.Millisecond
	p, _ := r.startUntil(Command{Text: "echo up; " + awaitGo}, "up")
	r.link.Down()
	wantFault(t, r.end(p).Err, "outcome_unknown", "could not be asked")
}

func TestACommandMayClearThePlaceOfItsSpool(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	clear := "find " + r.host.Temp + " -mindepth 1 -delete; "
	got, result := r.run(Command{Text: clear + "seq 3000; exit 3"})
	wantWhole(t, got, result, numbers(1, 3000), 3)

	c := r.shielded(Command{Text: clear + "echo up; " + awaitGo + "exit 4"}, 0)
	first, _ := r.startUntil(c, "up")
	first.Abandon()
	p, _ := r.attach(c.Shield.Handle)
	r.await("the follower", func() bool {
		voids, _ := filepath.Glob(filepath.Join(r.host.Temp, "*.void"))
		return len(voids) > 0
	})
	r.letGo()
	if result := r.end(p); !result.exitedWith(4) || !result.Cut {
		t.Errorf("got %+v, want the exit code 4 and the output marked as cut", result)
	}
	r.wantNoSpool()
}

func TestOrphansAreSweptAfterAWeek(t *testing.T) {
	t.Parallel()
	r := newShieldRig(t, sshtest.OpenSSH(t))
	for name, days := range map[string]int{".xops-spool-old": 8, ".xops-spool-new": 5, "other": 8} {
		dir := filepath.Join(r.host.Temp, name)
		then := time.Now().AddDate(0, 0, -days)
		wantFault(t, errors.Join(os.Mkdir(dir, 0o700), os.Chtimes(dir, then, then)), "")
	}
	r.run(Command{Text: "true"})
	if left, _ := filepath.Glob(filepath.Join(r.host.Temp, "*")); len(left) != 2 || !strings.HasSuffix(left[0], "new") {
		t.Errorf("got %q, want all but the old spool", left)
	}
}

func TestWithoutASpoolTheHandleSaysSoBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	putFile(t, filepath.Join(h.Home, ".bashrc"), "ulimit -S -f 0") // no place takes a byte
	r := newShieldRig(t, h.As("plain"))
	for _, refusal := range []error{errors.New("no record"), nil} {
		c := r.shielded(Command{Text: "touch ~/ran; echo ran"}, 0)
		told := false
		c.Shield.Update = func(h Handle) error {
			told = h.Attached && !r.has("ran")
			return refusal
		}
		got, result := r.run(c)
		if !told || result.Durable || !errors.Is(result.Err, refusal) || (got == "ran\n") != (refusal == nil) {
			t.Errorf("where the update gives %v: it was told first: %t, with %q and %+v", refusal, told, got, result)
		}
	}
	r.wantNoSpool()
}

func TestAnOrdinaryShieldedCommandFitsIntoAShortLine(t *testing.T) {
	bash := Shell{Interpreter: "bash", Dialect: sshx.DialectPosix, Own: true, Probed: true}
	c := withShield(Command{Shell: bash, Text: strings.Repeat("x", 500)}, time.Hour)
	for _, mode := range []string{sudoRoot, sudoSudo} {
		l, err := newLaunch(request{Command: c}, method{mode: mode}, server{isDropbear: true})
		wantFault(t, err, "")
		if l.gates() != 0 {
			t.Errorf("as %s it waits for %d answers, with a line of %d bytes; want none", mode, l.gates(), len(l.longLine))
		}
	}
}
