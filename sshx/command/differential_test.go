package command

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"xops/sshx"
	"xops/sshx/sshtest"
	"xops/sshx/sshtest/nodetest"
)

// A loginShell is an account, and start-up files in its language.
type loginShell struct {
	name        string
	startupFile string // "" if it reads none for a command
	startups    map[string]string
	texts       []string // in its own language
}

// Whatever a start-up file prints holds this word.
const noiseWord = "NOISE"

var (
	posixStartups = map[string]string{
		"prints":   "echo NOISE; echo NOISE >&2",
		"asks":     `echo "NOISE?" >&2; read -r answer || :`,
		"defines":  "greet() { echo \"hello $1\"; }; unexported=1; export SHELL=/bin/false PATH=$PATH:/more",
		"switches": `case $- in *i*) exec /bin/sh ;; esac`,
		"strict":   "set -eu; umask 077; cd /usr",
	}
	posixTexts = []string{
		"echo $0", "echo $LINENO\necho $LINENO", "echo ${unexported-unset}", "cat <<E\n$HOME\nE", "if (",
		"echo first\necho 'open", "pgrep -c -s 0 -f itself", "echo $# $-",
	}
	anyShellTexts = []string{
		"echo one", "exit 7", "no-such-program", "greet you", "ls /no/such; echo after", "printf '%s' 世 'a b'",
		"echo $PATH $SHELL; pwd; umask", "false", "# only a comment", "cat",
	}

	loginShells = []loginShell{
		{name: "bash", startupFile: ".bashrc", startups: posixStartups, texts: posixTexts},
		{name: "zsh", startupFile: ".zshenv", startups: posixStartups, texts: posixTexts},
		{name: "dash", texts: posixTexts},
		{name: "ksh", texts: posixTexts},
		{name: "ash", texts: posixTexts},
		{
			name:        "fish",
			startupFile: ".config/fish/config.fish",
			startups: map[string]string{
				"prints":   "echo NOISE; echo NOISE >&2",
				"asks":     "read -P NOISE answer",
				"defines":  "function greet; echo hello $argv; end; set -gx SHELL /bin/false",
				"switches": "status is-interactive; and exec /bin/sh",
			},
			texts: []string{"set -l v a b; echo $v[2]", "for i in 1 2\necho $i\nend", "count $argv"},
		},
		{
			name:        "tcsh",
			startupFile: ".cshrc",
			startups: map[string]string{
				"prints":  "echo NOISE; sh -c 'echo NOISE >&2'",
				"asks":    "set answer = $<",
				"defines": "alias greet echo hello; setenv SHELL /bin/false",
			},
			texts: []string{"set v = (a b); echo $v[2]", "if (1) then\necho yes\nendif", "echo 'open", `echo a\!b`},
		},
	}
)

// bySSH runs text with OpenSSH's client, and returns what is not noise.
func bySSH(t *testing.T, h *sshtest.Host, text string) (lines []string, exitCode int) {
	t.Helper()
	client := exec.Command(sshtest.Need(t, "ssh"), "-n", "-F", "/dev/null", "-i", h.KeyPath, "-p", strconv.Itoa(h.Port),
		"-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "LogLevel=ERROR",
		"-o", "UserKnownHostsFile="+h.KnownHosts, "-o", "HostKeyAlias="+sshtest.Alias,
		"-o", "KexAlgorithms=curve25519-sha256", "--", h.User+"@127.0.0.1", text)
	client.Env = []string{"HOME=" + t.TempDir()}
	var stdout, stderr bytes.Buffer
	client.Stdout = &stdout
	client.Stderr = &stderr
	client.Run()
	lines = sortedLines(stdout.String() + stderr.String())
	isNoise := func(line string) bool { return strings.Contains(line, noiseWord) }
	return slices.DeleteFunc(lines, isNoise), client.ProcessState.ExitCode()
}

// sortedLines leaves out the order, which ssh does not keep between its two streams.
func sortedLines(output string) []string { return slices.Sorted(strings.Lines(output)) }

func TestHostsCommandsBehaveAsUnderSSH(t *testing.T) {
	slowTest(t)
	for _, shell := range loginShells {
		startups := map[string]string{"none": ""}
		maps.Copy(startups, shell.startups)
		for name, content := range startups {
			t.Run(fmt.Sprint(shell.name, "/", name), func(t *testing.T) {
				t.Parallel()
				h := sshtest.Accounts(t, shell.name).As(shell.name)
				if content != "" {
					file := filepath.Join(h.Home, shell.startupFile)
					wantFault(t, os.MkdirAll(filepath.Dir(file), 0o755), "")
					putFile(t, file, content+"\n")
				}
				texts := []string{"echo one", "greet you", "echo $PATH $SHELL; pwd; umask", "ls /no/such; echo after"}
				if content == "" {
					texts = slices.Concat(anyShellTexts, shell.texts)
				}
				r := runnerFor(t, sshx.PoolOptions{})
				n := nodetest.Node(t, h)
				for _, text := range texts {
					compareWithSSH(t, r, n, h, text)
				}
				wantEveryFeature(t, r, n)
			})
		}
	}
}

func compareWithSSH(t *testing.T, r *Runner, n *sshx.Node, h *sshtest.Host, text string) {
	t.Helper()
	wantLines, wantCode := bySSH(t, h, text)
	for _, c := range []Command{{Text: text}, withShield(Command{Text: text}, 0)} {
		output, result := runAs(t, r, n, sshx.Execution{}, c)
		if !result.exitedWith(wantCode) || result.Durable != (c.Shield != nil) {
			t.Errorf("%q, shielded: %t: got %+v, and ssh the exit code %d", text, c.Shield != nil, result, wantCode)
		}
		if got := sortedLines(output); !slices.Equal(got, wantLines) {
			t.Errorf("%q, shielded: %t: got %q, and ssh %q", text, c.Shield != nil, got, wantLines)
		}
	}
}

// wantEveryFeature tries what ssh has no counterpart for.
func wantEveryFeature(t *testing.T, r *Runner, n *sshx.Node) {
	t.Helper()
	for _, sudo := range []bool{false, true} {
		c := Command{Text: "/bin/pwd; cat", Cwd: "/usr/share", Stdin: "first\nsecond\n", Sudo: sudo}
		got, result := runAs(t, r, n, sshx.Execution{}, c)
		wantOutput(t, got, result, "/usr/share\nfirst\nsecond\n")
		got, result = runAs(t, r, n, sshx.Execution{}, withShield(c, 0))
		wantOutput(t, got, result, "/usr/share\nfirst\nsecond\n")

		_, result = runAs(t, r, n, sshx.Execution{}, Command{Text: "echo ran", Cwd: "/no/such!", Sudo: sudo})
		wantFault(t, result.Err, "invalid_cwd", "/no/such!")

		wantFault(t, echoThrough(t, r, n, sudo, everyByte(1000)), "")
		wantStopped(t, r, n, sshx.Execution{}, Command{Text: `sh -c 'echo $$; exec sleep 50' ; echo late`, Sudo: sudo})
	}
}
