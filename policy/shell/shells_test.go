package shell_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/policy/shell"
	"xops/policy/shell/shelltest"
	"xops/sshx/sshtest"
)

type realShell struct {
	argv []string
	// lacks matches the spellings to which the parser gives bash's meaning, and this shell another.
	lacks string
}

var realShells = []realShell{
	{argv: []string{"bash", "--norc"}},
	{argv: []string{"dash"}, lacks: `\{.*(,|\.\.).*\}|&>|\$'`},
	{argv: []string{"busybox", "ash"}, lacks: `\{.*(,|\.\.).*\}`},
	{argv: []string{"zsh", "-f"}, lacks: `[\s=:<"']=\S|\[[\w.,:=+@%-]*($|[\s;&|<>)\x60])`},
	// Without pipefail, ksh waits only for the end of a pipeline.
	{argv: []string{"ksh", "-o", "pipefail"}, lacks: `&>>`},
}

// standIn records its name, its arguments and its input. b fails, and c prints words that a shell may split.
const standIn = `#!/bin/sh
call="<${0##*/}>"
for word; do call="$call<$word>"; done
while read -r line; do call="$call($line)"; done
printf '%s\0' "$call" >>"$RECORD"
case $0 in
*/b) exit 1 ;;
*/c) echo 'f* y' ;;
esac
`

// A sandbox is a directory with awkward names, and a PATH that has only stand-ins.
type sandbox struct{ bin, home string }

func newSandbox(t *testing.T) sandbox {
	s := sandbox{bin: t.TempDir(), home: t.TempDir()}
	files := map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		files[filepath.Join(s.bin, name)] = standIn
	}
	for _, name := range []string{"f1", "f 2", "g\n3", "-o", "x", "x'y", "$(a)", "*", "[fg]", "{x,y}", "~", ".f", "é", "d/1"} {
		files[filepath.Join(s.home, name)] = "content\n"
	}
	for path, content := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

// An outcome is what a script did. The calls are sorted, since the stages of a pipeline race.
type outcome struct {
	calls  string
	output string
	failed bool
}

func (s sandbox) run(t *testing.T, argv []string, script string) outcome {
	record := filepath.Join(t.TempDir(), "calls")
	cmd := exec.Command(argv[0], slices.Concat(argv[1:], []string{"-c", script})...)
	cmd.Dir = s.home
	cmd.Env = []string{"PATH=" + s.bin, "HOME=" + s.home, "RECORD=" + record, "LC_ALL=C.UTF-8", "v=p q", "e="}
	cmd.Stderr = new(bytes.Buffer) // a pipe, so that Output waits for every stage
	output, err := cmd.Output()
	data, _ := os.ReadFile(record) // missing if nothing was called
	calls := slices.Sorted(strings.SplitSeq(string(data), "\x00"))
	return outcome{calls: strings.Join(calls, ""), output: string(output), failed: err != nil}
}

func render(t *testing.T, text string) string {
	list, err := shell.ParseScript(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return list.String()
}

func TestEveryShellPassesTheSameArguments(t *testing.T) {
	text := `a x{,y} {1..2} === $'\t' x^y x#y ! {} @{1} -F[/:] k==v "\$ \x" 'x\' "x'" f? [g]* '' "$v" é &>/dev/null`
	want := "<a><x><xy><1><2><===><\t><x^y><x#y><!><{}><@{1}><-F[/:]><k==v><$ \\x><x\\><x'><f1><g\n3><><p q><é>"
	s := newSandbox(t)
	withOptions := []realShell{
		{argv: []string{"bash", "--norc", "-O", "extglob", "-O", "nullglob"}},
		{argv: []string{"zsh", "-f", "-o", "extendedglob", "-o", "magicequalsubst", "-o", "braceccl", "-o", "rcquotes"}},
	}
	for _, sh := range slices.Concat(realShells, withOptions) {
		sshtest.Need(t, sh.argv[0])
		if got := s.run(t, sh.argv, render(t, text)).calls; got != want {
			t.Errorf("%v: got %q, want %q", sh.argv, got, want)
		}
	}
}

func TestTheRenderingDoesWhatTheTextDoes(t *testing.T) {
	compareWithShells(t, append(shelltest.Scripts(15), shelltest.Seeds...))
}

func TestHostsTheRenderingDoesWhatTheTextDoes(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this")
	}
	compareWithShells(t, shelltest.Scripts(500))
}

func compareWithShells(t *testing.T, scripts []string) {
	s := newSandbox(t)
	for _, sh := range realShells {
		t.Run(sh.argv[0], func(t *testing.T) {
			sshtest.Need(t, sh.argv[0])
			t.Parallel()
			// $$ is another number in each run.
			skipped := regexp.MustCompile(`(?s)` + strings.TrimSuffix(`\$\{?\$|`+sh.lacks, "|"))
			for _, text := range scripts {
				if skipped.MatchString(text) {
					continue
				}
				rendered := render(t, text)
				want := s.run(t, sh.argv, text)
				if got := s.run(t, sh.argv, rendered); got != want {
					t.Errorf("%q\nis rendered as %q\n got %#v\nwant %#v", text, rendered, got, want)
				}
			}
		})
	}
}
