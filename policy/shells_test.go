package policy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"xops/policy/readonly"
	"xops/policy/shell"
	"xops/sshx/sshtest"
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// safeMutants changes the safe cases at random, with every character that a
// shell might treat specially, and returns those that are still rated safe.
func safeMutants(t *testing.T, dialect string, n int) (mutants []string) {
	var seeds []string
	for _, c := range riskCases(t, "risk-*.jsonl") {
		if c.Max == Safe {
			seeds = append(seeds, c.Command)
		}
	}
	pieces := []string{" ", " ", "&&", "||", " 2>&1", " 2>/dev/null", " 2> /dev/null", " =", " %", " @", " +", " -", ":", " a=", "\u00a0", "é", "; echo ", "| tr "}
	for c := range rune(128) {
		pieces = append(pieces, string(c), " "+string(c))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for len(mutants) < n {
		text := pick(random, seeds) + pick(random, []string{"", "|", " && ", "||", ";"}) + pick(random, []string{"", "echo ls", pick(random, seeds)})
		for range 1 + random.IntN(4) {
			at := random.IntN(len(text) + 1)
			text = text[:at] + pick(random, pieces) + text[at:]
		}
		if rateAs(dialect, text).Risk == Safe {
			mutants = append(mutants, text)
		}
	}
	return mutants
}

// expectedCalls is what a shell should run if every program exits with status.
func expectedCalls(steps []shell.Step, status int) (calls []string) {
	runs := true
	for _, s := range steps {
		if runs {
			calls = append(calls, "<"+strings.Join(s.Words, "><")+">")
		}
		if s.Then != shell.Pipe {
			runs = s.Then == shell.Sequence || (s.Then == shell.And) == (status == 0)
		}
	}
	slices.Sort(calls)
	return calls
}

// recorders returns a directory in which every safe program only records its words in $RECORD.
func recorders(t *testing.T) string {
	bin := t.TempDir()
	recorder := "#!/bin/sh\nline=\"<${0##*/}>\"; for word; do line=\"$line<$word>\"; done; printf '%s\\n' \"$line\" >>\"$RECORD\"; exit $STATUS\n"
	for _, name := range readonly.FormNames() {
		if err := os.WriteFile(filepath.Join(bin, strings.Fields(name)[0]), []byte(recorder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return bin
}

// No real program runs here: PATH holds only recorders, and functions stand in for the builtins.
func TestShellsPassExactlyTheWordsThatWereProven(t *testing.T) {
	bin := recorders(t)
	prelude := ""
	for name := range strings.FieldsSeq("true false pwd cd echo printf test which type ulimit umask command") {
		prelude += fmt.Sprintf("%s() { \"$PATH/%[1]s\" \"$@\"; }\n", name)
	}
	count := 200
	if os.Getenv("XOPS_LONG") != "" {
		count = 3000
	}
	mutants := safeMutants(t, "posix", count)
	// Without pipefail, ksh waits only for the end of a pipeline.
	for _, argv := range [][]string{{"bash", "--norc", "-O", "extglob"}, {"dash"}, {"ksh", "-o", "pipefail"}, {"zsh", "-f", "-o", "extendedglob", "-o", "magicequalsubst"}} {
		t.Run(argv[0], func(t *testing.T) {
			sshtest.Need(t, argv[0])
			home, record := t.TempDir(), filepath.Join(t.TempDir(), "calls")
			for i, text := range mutants {
				cmd := exec.Command(argv[0], append(argv[1:], "-c", prelude+text)...)
				cmd.Dir, cmd.Env = home, []string{"PATH=" + bin, "HOME=" + home, "RECORD=" + record, fmt.Sprint("STATUS=", i%2)}
				output, _ := cmd.CombinedOutput() // the status is the recorders'
				data, _ := os.ReadFile(record)
				os.Remove(record)
				steps, _ := shell.Parse(text)
				got, want := slices.Sorted(strings.FieldsSeq(string(data))), expectedCalls(steps, i%2)
				if !slices.Equal(got, want) || len(output) > 0 {
					t.Errorf("%q ran %q, want %q; it printed %q", text, got, want, output)
				}
			}
			if left, _ := os.ReadDir(home); len(left) > 0 {
				t.Errorf("the shell wrote %v", left)
			}
		})
	}
}

// csh gives && and || another precedence, so which steps run is left open.
func TestCshPassesOnlyWordsThatWereProven(t *testing.T) {
	tcsh := sshtest.Need(t, "tcsh")
	bin, home, record := recorders(t), t.TempDir(), filepath.Join(t.TempDir(), "calls")
	aliases := ""
	for name := range strings.FieldsSeq("cd echo which umask printenv") {
		aliases += fmt.Sprintf("alias %s %s/%[1]s\n", name, bin)
	}
	for i, text := range safeMutants(t, "csh", 100) {
		cmd := exec.Command(tcsh, "-f", "-c", aliases+text)
		cmd.Dir, cmd.Env = home, []string{"PATH=" + bin, "HOME=" + home, "RECORD=" + record, fmt.Sprint("STATUS=", i%2)}
		output, _ := cmd.CombinedOutput() // the status is the recorders'
		data, _ := os.ReadFile(record)
		os.Remove(record)
		steps, _ := shell.Parse(text)
		proven := map[string]bool{}
		for _, step := range steps {
			proven["<"+strings.Join(step.Words, "><")+">"] = true
		}
		if len(data) == 0 || len(output) > 0 {
			t.Errorf("%q ran %q and printed %q, want a call and no output", text, data, output)
		}
		for call := range strings.FieldsSeq(string(data)) {
			if !proven[call] {
				t.Errorf("%q ran %s, which was not proven", text, call)
			}
		}
	}
	if left, _ := os.ReadDir(home); len(left) > 0 {
		t.Errorf("the shell wrote %v", left)
	}
}

// procps rereads a line that it cannot parse as BSD flags, among which e shows
// environments. It runs in a PID namespace, where it sees only this test's.
func TestNoSafePsPrintsAnEnvironment(t *testing.T) {
	isolated := []string{"--map-root-user", "--pid", "--fork", "--mount-proc", "sh"}
	if err := exec.Command("unshare", append(isolated, "-c", "ps ax")...).Run(); err != nil {
		t.Skipf("needs ps and a PID namespace: %v", err)
	}
	words := strings.Fields(`-e -e -e -ef -eF -el -ej -eH -eL -eT -eLf -ejH -efl -efj -elj -eFf -efH -eLH -ew -A -Ae -a -d -f -F -H -j -l -L -T -w -x -y -t -ely -ax -u -U -C -G -g -p
		-o -eo -eLo -eHo -eTo -uaxe -Ce args cmd pid,args e axe ex 1 root nobody9 aux ax f u ww axo k --forest --no-headers --sort=pid --ppid --user --format`)
	count := 400
	if os.Getenv("XOPS_LONG") != "" {
		count = 10000
	}
	random, lines := rand.New(rand.NewPCG(3, 4)), map[string]bool{"ps axe": true}
	for len(lines) < count {
		line := "ps"
		for range 1 + random.IntN(4) {
			line += " " + pick(random, words)
		}
		if rateAs("posix", line).Risk == Safe {
			lines[line] = true
		}
	}
	script := ""
	for _, line := range slices.Sorted(maps.Keys(lines)) {
		script += fmt.Sprintf("case $(%s 2>&1) in *MARK=*) echo %[1]s;; esac\n", line)
	}
	cmd := exec.Command("unshare", isolated...)
	cmd.Env, cmd.Stdin = []string{"MARK=1", "COLUMNS=500", "PATH=" + os.Getenv("PATH")}, strings.NewReader(script)
	if leaks, err := cmd.Output(); err != nil || string(leaks) != "ps axe\n" {
		t.Errorf("these printed an environment, and only the control, ps axe, should have (%v):\n%s", err, leaks)
	}
}
