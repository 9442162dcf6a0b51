//go:build linux

package inspect

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"xops/policy"
	"xops/sshx/sshtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A node runs scripts here, as an account without privileges and with only some programs.
type node struct {
	*testing.T
	bin   string // all that is on PATH
	dir   string
	rules policy.Rules
}

// onEachUserland runs test with BusyBox alone, and with GNU's programs under dash and bash.
func onEachUserland(t *testing.T, test func(n *node)) {
	for _, shell := range []string{"busybox", "dash", "bash"} {
		t.Run(shell, func(t *testing.T) {
			// The name of t.TempDir may hold words that make a path secret.
			top, err := os.MkdirTemp("", "walk")
			check(t, err)
			t.Cleanup(func() { os.RemoveAll(top) })
			check(t, os.Chmod(top, 0o755))
			n := &node{T: t, bin: top + "/bin", dir: top + "/it's [a] $dir", rules: policy.DefaultRules()}
			check(t, os.Mkdir(n.bin, 0o755))
			check(t, os.Mkdir(n.dir, 0o755))
			check(t, os.Symlink(sshtest.Need(t, shell), n.bin+"/sh"))
			programs := "find grep ls readlink tr gzip xz bzip2 uname date uptime cat free head df"
			if shell == "busybox" {
				programs += " netstat"
			} else {
				programs += " getconf ss"
			}
			for name := range strings.FieldsSeq(programs) {
				program := name
				if shell == "busybox" {
					program = shell
				}
				check(t, os.Symlink(sshtest.Need(t, program), n.bin+"/"+name))
			}
			test(n)
		})
	}
}

func (n *node) write(name, content string) {
	n.Helper()
	check(n.T, os.MkdirAll(filepath.Dir(n.dir+"/"+name), 0o755))
	check(n.T, os.WriteFile(n.dir+"/"+name, []byte(content), 0o644))
}

func (n *node) link(name, target string) {
	n.Helper()
	check(n.T, os.MkdirAll(filepath.Dir(n.dir+"/"+name), 0o755))
	check(n.T, os.Symlink(target, n.dir+"/"+name))
}

// install puts a stand-in for a program on PATH.
func (n *node) install(name, script string) {
	n.Helper()
	os.Remove(n.bin + "/" + name)
	check(n.T, os.WriteFile(n.bin+"/"+name, []byte("#!/bin/sh\n"+script), 0o755))
}

func (n *node) run(script string) (output string, ok bool) {
	const nobody = 65534
	cmd := exec.CommandContext(n.Context(), n.bin+"/sh", "-c", script)
	cmd.Dir = n.dir
	cmd.Env = []string{"PATH=" + n.bin, "HOME=" + n.dir, "LC_ALL=C.UTF-8"}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func (n *node) root(name string) Root {
	n.Helper()
	output, _ := n.run(RootScript(name))
	root, understood := ParseRoot(output)
	if !understood {
		n.Fatalf("resolving %q printed %q", name, output)
	}
	return root
}

// ask takes q.Path from the node's directory, and leaves that out of the answer.
func (n *node) ask(q Question) (output string, ok bool) {
	n.Helper()
	var root Root
	if q.Walks() {
		q.Path = filepath.Join(n.dir, q.Path)
		root = n.root(q.Path)
	}
	check(n.T, q.Check())
	output, ok = n.run(q.Script(&n.rules, root))
	return strings.ReplaceAll(output, n.dir+"/", ""), ok
}

// wantLines wants a success with exactly one line that ends in each of want.
func (n *node) wantLines(q Question, want ...string) {
	n.Helper()
	output, ok := n.ask(q)
	lines := slices.Collect(strings.Lines(output))
	if !ok || len(lines) != len(want) {
		n.Errorf("%s %s: success is %v with %d lines, want true with %d:\n%s", q.Kind, q.Path, ok, len(lines), len(want), output)
	}
	for _, end := range want {
		if !strings.Contains(output, end+"\n") {
			n.Errorf("%s %s: no line ends in %q:\n%s", q.Kind, q.Path, end, output)
		}
	}
}

func (n *node) wantText(q Question, wantOK bool, want ...string) {
	n.Helper()
	output, ok := n.ask(q)
	if ok != wantOK {
		n.Errorf("%+v: success is %v, want %v:\n%s", q, ok, wantOK, output)
	}
	for _, text := range want {
		if !strings.Contains(output, text) {
			n.Errorf("%+v: the output lacks %q:\n%s", q, text, output)
		}
	}
}

func search(name string) Question { return Question{Kind: "search", Path: name, Pattern: "ne+dle"} }

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	w.Write([]byte(text))
	w.Close()
	return b.String()
}

func TestSearchReadsCompressedLogs(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.write("logs/app.log", "needle plain\n")
		n.write("logs/-app 'b' $(c).gz", gzipped("hay\nneedle gzip\n"))
		for suffix, program := range map[string]string{"xz": "xz", "bz2": "bzip2"} {
			pack := exec.Command(sshtest.Need(n.T, program))
			pack.Stdin = strings.NewReader("needle " + program)
			data, err := pack.Output()
			check(n.T, err)
			n.write("logs/app."+suffix, string(data))
		}
		const inGzip = "logs/-app 'b' $(c).gz:2:needle gzip"
		n.wantLines(search("logs"), "logs/app.log:1:needle plain", inGzip, "app.xz:1:needle xz", "app.bz2:1:needle bzip2")
		n.wantLines(search("logs/-app 'b' $(c).gz"), inGzip)
		n.wantLines(Question{Kind: "search", Path: "logs", Pattern: "NEEDLE g|;|[{}]", IgnoreCase: true}, inGzip)
		n.wantLines(Question{Kind: "search", Path: "logs", Pattern: "absent"})
		n.wantText(Question{Kind: "search", Path: "logs", Pattern: "(a", Name: "none"}, false, "grep")
	})
}

func TestSearchFollowsLinksToWhatMayBeRead(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.write("available/site", "needle linked\n")
		n.write("available/old.gz", gzipped("needle old\n"))
		n.write("var/lib/docker/a-json.log", "needle container\n")
		n.link("enabled/site", "../available/site")
		n.link("enabled/old", "../available/old.gz")
		n.link("enabled/pod", "../var/lib/docker/a-json.log")
		n.link("enabled/dir", "../available")
		n.link("enabled/dangling", "nothing")
		n.wantLines(search("enabled"), "enabled/site:1:needle linked", "enabled/old:1:needle old", "enabled/pod:1:needle container",
			"[skipped: 2 not followed (link to a directory or to nothing)]")
	})
}

func TestSearchReadsNothingSecretThroughALink(t *testing.T) {
	targets := strings.Fields(`.env a/ID_RSA.bak a/server.key a/db_pass-old etc/shadow- .ssh/config secrets/a/b etc/ssl/private/a
		home/ann/.config/tool/a root/.a var/lib/app/state var/lib/db/0001.log var/mail/ann proc/1/mem a/core kept/a/b own[1] own1`)
	onEachUserland(t, func(n *node) {
		n.rules.ProtectedPaths = []string{literalGlob(n.dir) + "/KE*"}
		n.rules.OwnPaths = []string{n.dir + "/own[1]", literalGlob(n.dir) + "/own[1]"}
		for i, target := range targets {
			n.write(target, "needle "+target+"\n")
			n.link(fmt.Sprint("enabled/", i), "../"+target)
		}
		n.link("chain", ".env")
		n.link("enabled/chain", "../chain")
		n.link("alias", "secrets")
		n.link("enabled/through", "../alias/a/b")
		n.link("enabled/process", "/proc/self/status")
		// Without its newline, the name of this harmless file would be that of a link to a secret.
		n.write("chain\n", "needle harmless\n")
		n.link("enabled/newline", "../chain\n")
		n.wantLines(search("enabled"), "enabled/newline:1:needle harmless",
			fmt.Sprintf("[skipped: %d secret or protected]", len(targets)+3))
	})
}

func TestWhatAWalkLeavesOutIsCounted(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.write("mixed/.env", "needle")
		n.write("mixed/.ssh/config", "needle")
		n.wantLines(search("mixed"), "[skipped: 2 secret or protected]")
		n.wantLines(Question{Kind: "find", Path: "mixed", Type: "file"}, "[skipped: 2 secret or protected]")

		n.write("barred/file", "needle")
		check(n.T, os.Chmod(n.dir+"/barred/file", 0))
		check(n.T, os.Mkdir(n.dir+"/barred/dir", 0))
		n.wantText(search("barred"), true, "barred/file", "barred/dir", "[skipped: 2 unreadable]")
		n.wantText(Question{Kind: "find", Path: "barred"}, true, "[skipped: 1 unreadable]")
		n.wantText(search("barred/file"), false, "set sudo")
		n.wantText(Question{Kind: "find", Path: "barred/dir"}, false, "set sudo")

		n.write("deep/a/top", "needle")
		n.write("deep/a/b/low", "needle")
		const deep = "[skipped: 1 not entered (directory at maxDepth)]"
		n.wantLines(Question{Kind: "search", Path: "deep", Pattern: "needle", MaxDepth: 2}, "deep/a/top:1:needle", deep)
		n.wantLines(Question{Kind: "find", Path: "deep", MaxDepth: 2}, "deep", "deep/a", "deep/a/top", "deep/a/b", deep)
		n.link("linked/dir", "../deep")
		n.wantLines(Question{Kind: "find", Path: "linked", Name: "low"}, "[skipped: 1 not followed (link to a directory or to nothing)]")

		n.write("packed/a.br", "")
		n.write("packed/b.gz", "not gzip")
		n.write("packed/c.tar.gz", gzipped("needle"))
		check(n.T, syscall.Mkfifo(n.dir+"/packed/pipe", 0o666))
		n.wantLines(search("packed"), "a.br: not searched, since brotli is not installed", "b.gz: gzip could not decompress all of it",
			"[skipped: 1 unreadable, 1 compressed (no decompressor is installed), 1 not opened (archive or journal file), "+
				"1 special (device, pipe or socket)]")

		n.write("long/a", strings.Repeat("needle\n", 50_000))
		n.wantLines(Question{Kind: "search", Path: "long", Pattern: "needle", Limit: 2}, "a:1:needle", "a:2:needle",
			"[stopped after 2 lines; raise limit or narrow the question]")

		n.write("binary/crashed.log", "\x00\x00\nneedle\n")
		n.wantText(search("binary"), true, "binary/crashed.log")
		n.wantText(search("binary/crashed.log"), true, ":needle\n")
	})
}

func TestASearchEndsAtItsLimit(t *testing.T) {
	onEachUserland(t, func(n *node) {
		opened := n.dir + "/opened"
		n.write("opened", "")
		check(n.T, os.Chmod(opened, 0o666))
		n.install("brotli", `echo >>"$HOME/opened"; cat`)
		// Each is more than a pipe holds, so the first cannot end before the report does.
		for i := range 5 {
			n.write(fmt.Sprint("logs/", i, ".br"), strings.Repeat("needle\n", 50_000))
		}
		n.wantText(Question{Kind: "search", Path: "logs", Pattern: "needle", Limit: 1}, true, "stopped after 1")
		marks, err := os.ReadFile(opened)
		check(n.T, err)
		if len(marks) != 1 {
			n.Errorf("%d files were decompressed, want 1", len(marks))
		}
	})
}

func TestFindTakesItsFilters(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.write("a/-delete", "")
		n.write("a/Big.txt", "12345")
		n.link("a/link", "Big.txt")
		n.wantLines(Question{Kind: "find", Path: "a", Name: "-delete"}, "a/-delete")
		n.wantLines(Question{Kind: "find", Path: "a", Name: "big.*", IgnoreCase: true}, "a/Big.txt")
		n.wantLines(Question{Kind: "find", Path: "a", Type: "file", MinBytes: 5}, "a/Big.txt")
		n.wantLines(Question{Kind: "find", Path: "a", Type: "file", MinBytes: 6})
		n.wantLines(Question{Kind: "find", Path: "a", Type: "link"}, "a/link -> Big.txt")
		n.wantLines(Question{Kind: "find", Path: "a/Big.txt"}, "a/Big.txt")
		if !strings.HasSuffix(n.Name(), "busybox") { // whose shell may prefer its own find
			n.install("find", "echo 'find: unknown predicate' >&2; exit 1")
			n.wantText(Question{Kind: "find", Path: "a"}, false, "unknown predicate")
		}
	})
}

func TestARootIsResolvedEvenIfNothingIsThere(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.write("vault/there", "")
		n.link("door", "vault")
		n.link("dangling", "door/gone")
		n.link("loop", "loop")
		for name, want := range map[string]Root{
			"/door/":       {Path: n.dir + "/vault"},
			"/door/there":  {Path: n.dir + "/vault/there", File: true},
			"/door/gone/a": {Path: n.dir + "/vault/gone/a", Missing: true},
			"/dangling":    {Path: n.dir + "/vault/gone", Missing: true},
			"/loop":        {Path: n.dir + "/loop", Missing: true},
		} {
			if got := n.root(n.dir + name); got != want {
				n.Errorf("%s: got %+v, want %+v", name, got, want)
			}
		}
	})
}

func TestTheSystemIsDescribedOnEachUserland(t *testing.T) {
	onEachUserland(t, func(n *node) {
		facts, _ := n.ask(Question{Kind: "facts"})
		for _, complaint := range []string{"not found", "Usage", "invalid", "CPUs: \n"} {
			if strings.Contains(facts, complaint) {
				n.Errorf("the facts hold %q:\n%s", complaint, facts)
			}
		}
		n.wantText(Question{Kind: "facts"}, true, "Linux", "CPUs: ", "Mem", "Mounted on")
		n.wantText(Question{Kind: "ports"}, true, "Local Address")
		n.wantText(Question{Kind: "service"}, false, "no systemd")
		n.wantText(Question{Kind: "logs"}, false, "/var/log")
		n.install("systemctl", `echo "$*"; exit 3`)
		n.wantLines(Question{Kind: "service", Unit: "app"}, "--all -n 10 status -- app")
	})
}

func TestLogsShowEveryMessageOrSayWhyNot(t *testing.T) {
	onEachUserland(t, func(n *node) {
		n.install("journalctl", `case $* in *--all*) printf 'one\rneedle \351\nhay\n';; *) echo blob data;; esac`)
		n.wantLines(Question{Kind: "logs", Match: "needle"}, "[newest first]", "one needle \xe9")
		n.wantLines(Question{Kind: "logs", Limit: 1}, "[newest first]", "one needle \xe9", "raise limit or narrow the question]")
		n.install("journalctl", `echo 'Hint: You are currently not seeing messages from other users and the system.' >&2`)
		n.wantText(Question{Kind: "logs", Match: "needle"}, true, "[skipped: the parts of the journal that this account may not read")
		n.install("journalctl", `echo refused >&2; exit 1`)
		n.wantText(Question{Kind: "logs", Match: "needle"}, false, "refused")
	})
}

func TestScriptsPassShellcheck(t *testing.T) {
	names, err := filepath.Glob("scripts/*.sh")
	check(t, err)
	if output, err := exec.Command(sshtest.Need(t, "shellcheck"), names...).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestSearchShowsNoLineOfAPrivateKeyUnderAnyName(t *testing.T) {
	onEachUserland(t, func(n *node) {
		label := "OPENSSH PRIVATE " + "KEY"
		n.write("app/notes.txt", "-----BEGIN "+label+"-----\nneedle\n-----END "+label+"-----\n")
		n.write("app/plain", "needle\n")
		n.wantLines(search("app"), "app/plain:1:needle", "[skipped: 1 secret or protected]")
		n.wantLines(search("app/notes.txt"), "[skipped: 1 secret or protected]")
	})
}
