//go:build unix

package policy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/policy/mask"
	"xops/sshx/sshtest"
)

// A node is a directory that stands for a home, and a shell that runs scripts in it.
type node struct {
	*testing.T
	home  string
	shell []string
	path  string
	env   []string
	rules Rules
}

// An outcome is what the gate would make of a command.
type outcome struct {
	output string
	asks   bool
	why    string
	raw    string // as it came from the node
}

// onEachShell runs test on a fresh node of each kind. The last has only BusyBox's programs.
func onEachShell(t *testing.T, test func(n *node)) {
	for _, name := range []string{"bash", "dash", "zsh", "ksh", "busybox"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newNode(t, name))
		})
	}
}

func newNode(t *testing.T, shell string) *node {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	program := sshtest.Need(t, shell)
	n := &node{T: t, home: home, shell: []string{program}, path: "/usr/bin:/bin", rules: DefaultRules()}
	if shell == "busybox" {
		n.shell = []string{program, "ash"}
		n.path = t.TempDir()
		if out, err := exec.Command(program, "--install", "-s", n.path).CombinedOutput(); err != nil {
			t.Fatalf("installing BusyBox: %v: %s", err, out)
		}
	}
	return n
}

func (n *node) write(name, content string) {
	n.Helper()
	name = filepath.Join(n.home, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		n.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o700); err != nil {
		n.Fatal(err)
	}
}

func (n *node) link(name, target string) {
	n.Helper()
	if err := os.Symlink(target, filepath.Join(n.home, name)); err != nil {
		n.Fatal(err)
	}
}

func (n *node) has(name string) bool {
	_, err := os.Lstat(filepath.Join(n.home, name))
	return err == nil
}

// only leaves the node no other programs.
func (n *node) only(programs ...string) {
	n.path = filepath.Join(n.home, "bin")
	n.write("bin/.keep", "")
	for _, program := range programs {
		n.link("bin/"+program, sshtest.Need(n.T, program))
	}
}

func (n *node) start(text string) string {
	cmd := exec.CommandContext(n.Context(), n.shell[0], append(n.shell[1:len(n.shell):len(n.shell)], "-c", text)...)
	cmd.Dir = n.home
	cmd.Env = append([]string{"HOME=" + n.home, "PATH=" + n.path, "LC_ALL=C"}, n.env...)
	out, _ := cmd.CombinedOutput() // many of the commands fail, as they should
	return string(out)
}

// run sends text as the gate does, unless its text alone makes it ask.
func (n *node) run(text string) outcome {
	n.Helper()
	verdict := n.rules.Judge(shellCommand(text))
	if n.rules.DecideCommand("web", verdict) != Allow {
		return outcome{asks: true, why: "by its text: " + verdict.Rating.Reason}
	}
	nonce := digest.Random(8)
	script := n.rules.Script("web", verdict, nonce)
	masker, err := mask.New([]byte("key"), nil)
	if err != nil {
		n.Fatal(err)
	}
	var shown strings.Builder
	masked := masker.NewWriter(&shown)
	result := outcome{raw: n.start(script.Text)}
	if script.Guarded {
		reader := n.rules.NewReader(nonce, masked, masker, masked.Learn)
		reader.Write([]byte(result.raw))
		reader.Close()
		if reader.Failure() != nil {
			result.asks = true
			result.why = reader.Failure().Error()
		}
	} else {
		masked.Write([]byte(result.raw))
	}
	masked.Close()
	result.output = shown.String()
	return result
}

// wantRefused checks that the guards, and not the text, make the command ask.
func (n *node) wantRefused(text, why string) outcome {
	n.Helper()
	got := n.run(text)
	if !got.asks || strings.HasPrefix(got.why, "by its text") || !strings.Contains(got.why, why) {
		n.Errorf("%s: asks %v because %q, with output %.200q; want a failed check that says %q",
			text, got.asks, got.why, got.output, why)
	}
	return got
}
