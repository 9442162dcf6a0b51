//go:build linux

package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// The commands below mean the same in every login shell.

var commands = []behaviour{
	prints("a query", "ssh_query", args{"command": "echo hello", "execution": args{"interpreter": "sh"}}, "hello\n"),
	prints("one program", "ssh_run", args{"command": "echo hello"}, "hello\n"),
	prints("a pipeline", "ssh_run", args{"command": "seq 3 | tr 123 abc"}, "a\nb\nc\n"),
	prints("no last newline", "ssh_run", args{"command": "printf abc"}, "abc"),
	prints("quotes", "ssh_run", args{"command": `echo "it's" '$HOME "é" *'`}, "it's $HOME \"é\" *\n"),
	prints("several lines", "ssh_run", args{"command": "echo one\n\necho two\n"}, "one\ntwo\n"),
	prints("stderr", "ssh_run", args{"command": "sh -c 'echo oops >&2'"}, "oops\n"),
	prints("empty stdin", "ssh_run", args{"command": "cat; echo end"}, "end\n"),
	prints("stdin is data", "ssh_run", args{"command": "cat", "stdin": "echo ran\nexit 3\n"}, "echo ran\nexit 3\n"),
	prints("unread stdin", "ssh_run", args{"command": "echo ok", "stdin": strings.Repeat("echo ran\n", 50_000)}, "ok\n"),
	prints("much stdin", "ssh_run", args{"command": "wc -c", "stdin": strings.Repeat("x", 1<<20)}, "1048576\n"),
	prints("a long script", "ssh_run", args{"command": longScript}, "start\nend\n"),
	prints("a long script with stdin", "ssh_run", args{"command": longScript + "cat", "stdin": "in"}, "start\nend\nin"),
	{"exit codes", exitCodes},
	{"much output", muchOutput},
	{"cwd", workingDirectory},
	{"a missing cwd", missingDirectory},
	{"the shell that ssh gives", sameShellAsSSH},
	{"start-up files that print", noisyStartup},
	{"parallel calls", parallelCalls},
}

var sudoCommands = []behaviour{
	prints("no password", "ssh_run", args{"command": "id -u", "sudo": true}, "0\n"),
	prints("a pipeline", "ssh_run", args{"command": "id -u | tr 0 r", "sudo": true}, "r\n"),
	prints("stdin", "ssh_run", args{"command": "cat", "stdin": "in\n", "sudo": true}, "in\n"),
	prints("a long script", "ssh_run", args{"command": longScript + "id -u", "sudo": true}, "start\nend\n0\n"),
	prints("a password", "ssh_run", args{"nodeID": "asked", "command": "id -u; cat", "stdin": "in", "sudo": true}, "0\nin"),
	outlivesACut("a cut link", args{"sudo": true}),
	prints("another account", "ssh_run", args{"command": "id -un", "runAs": "plain"}, "plain\n"),
	{"first calls", firstSudoCalls},
	cancelled("a stop", args{"sudo": true}, "SLEEP | SLEEP"),
}

// longScript is far over the 9,000 bytes that Dropbear takes in a request.
var longScript = "echo start\n" + strings.Repeat("echo 'some words to fill a line' > /dev/null\n", 1300) + "echo end\n"

func prints(name, toolName string, given args, want string) behaviour {
	return behaviour{name, func(n *node) {
		n.succeeded(n.call(toolName, given), want)
	}}
}

func (n *node) succeeded(r reply, output string) {
	n.t.Helper()
	wantEqual(n.t, "status and error", r.Status+r.Error, "success")
	wantEqual(n.t, "output", r.Output, output)
}

func exitCodes(n *node) {
	for _, code := range []int{1, 42, 127, 255} {
		r := n.call("ssh_run", args{"command": fmt.Sprintf("echo before; exit %d", code)})
		wantEqual(n.t, "status", r.Status, "failed")
		wantEqual(n.t, "outcome", r.Outcome, "completed")
		wantEqual(n.t, "exit code", r.ExitCode, code)
		wantEqual(n.t, "output", r.Output, "before\n")
	}
}

func muchOutput(n *node) {
	r := n.call("ssh_run", args{"command": "seq 300000"})
	wantEqual(n.t, "status", r.Status, "success")
	wantEqual(n.t, "the start", strings.HasPrefix(r.Output, "1\n2\n"), true)
	wantEqual(n.t, "the end", strings.HasSuffix(r.Output, "299999\n300000\n"), true)
}

func workingDirectory(n *node) {
	const name = `it's a "$dir" !1 \`
	n.plant(tree{name: directory, name + "/here": file("found\n")})
	n.succeeded(n.call("ssh_run", args{"command": "cat here", "cwd": name}), "found\n")
}

func missingDirectory(n *node) {
	check(n.t, os.Chmod(n.dir, 0o777)) // for an account of any name
	r, err := tool("ssh_run", args{"command": "touch " + n.path("ran"), "cwd": "missing"})(n)
	if n.expect.isRefusal() && err != nil {
		n.refused(err, tree{})
	}
	wantText(n.t, fmt.Sprint(err, r.Output, r.Error), n.path("missing"))
	n.holds(tree{})
}

func sameShellAsSSH(n *node) {
	// A proven read would go to sh on a fish or csh account, so this has a program that is not one.
	const command = "sh -c 'readlink /proc/$PPID/exe'; sh /dev/null; true"
	r := n.call("ssh_run", args{"command": command})
	client, err := n.host.Dial()
	check(n.t, err)
	defer client.Close()
	session, err := client.NewSession()
	check(n.t, err)
	want, err := session.Output(command)
	check(n.t, err)
	n.succeeded(r, string(want))
}

// makeStartupNoisy has every shell print to both streams as it starts, until the behaviour ends.
func (n *node) makeStartupNoisy() {
	for _, name := range []string{".bashrc", ".zshenv", ".cshrc", ".config/fish/config.fish"} {
		path := n.host.Local(name)
		check(n.t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(n.t, os.WriteFile(path, []byte("echo Welcome\nsh -c 'echo warning >&2'\nprintf 'no newline'\n"), 0o644))
		n.t.Cleanup(func() { os.Remove(path) })
	}
}

func noisyStartup(n *node) {
	n.makeStartupNoisy()
	n.succeeded(n.call("ssh_run", args{"nodeID": "noisy", "command": "echo out; cat", "stdin": "in"}), "out\nin")
}

func parallelCalls(n *node) {
	const callers, callsEach = 16, 4
	n.call("ssh_run", args{"command": "echo first"})
	var calls sync.WaitGroup
	for caller := range callers {
		calls.Go(func() {
			for i := range callsEach {
				words := fmt.Sprintln(caller, i)
				r, err := tool("ssh_run", args{"command": "echo " + strings.TrimSpace(words)})(n)
				if err != nil {
					n.t.Errorf("call %d of caller %d: %v", i, caller, err)
					continue
				}
				n.succeeded(r, words)
			}
		})
	}
	calls.Wait()
}

// The first call on a connection opens several channels at once.
func firstSudoCalls(n *node) {
	for i := range freshNodes {
		r := n.call("ssh_run", args{"nodeID": fmt.Sprint("fresh", i), "command": "id -u", "sudo": true})
		n.succeeded(r, "0\n")
	}
}
