package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

func plantTree(t *testing.T, dir string, files map[string]string) {
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
}

// answerLines counts the lines of output, but for the one that says what was skipped.
func answerLines(output string) int {
	return strings.Count(output, "\n") - strings.Count("\n"+output, "\n[skipped: ")
}

func TestInspectWalksPastSecrets(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's [a] $dir")
	odd := "-a 'b' $(c).log"
	plantTree(t, dir, map[string]string{
		"app/" + odd: "one\nneedle $(x)\n", "app/big.txt": strings.Repeat("needle\n", 300),
		"app/.env": "needle hidden", "app/ID_RSA.bak": "needle hidden", "app/.ssh/config": "needle hidden", "app/kept/x": "needle hidden", "other/kept": "needle hidden",
	})
	check(t, os.Symlink(dir+"/app/.env", dir+"/app/link.log"))
	check(t, os.Symlink(dir+"/other", dir+"/current"))
	r, _ := onRealSSH(t, "stdio", `guardrail: {protected_paths: ["`+dir+`/app/kept", "`+dir+`/current/kept"]}`)
	ask := func(args Args) string {
		t.Helper()
		got := r.command("inspect", args)
		if got.Status != "success" || strings.Contains(got.Output, "hidden") {
			t.Errorf("%v: %+v", args, got)
		}
		return got.Output
	}
	// These are approved, and still leave secrets out.
	ask(Args{"kind": "search", "path": dir + "/current", "pattern": "needle"})
	check(t, os.RemoveAll(dir+"/other"))
	if got := ask(Args{"kind": "search", "path": dir, "pattern": `NEEDLE (h|\$\(x\))`, "ignoreCase": true}); got != dir+"/app/"+odd+":2:needle $(x)\n"+
		"[skipped: 5 secret or protected, 1 not followed (link to a directory or to nothing)]\n" {
		t.Errorf("search: %q", got)
	}
	if got := ask(Args{"kind": "find", "path": dir, "type": "file"}); answerLines(got) != 2 {
		t.Errorf("find: %q", got)
	}
	for _, name := range []string{".env", "config", "x"} {
		if got := ask(Args{"kind": "find", "path": dir, "name": name}) + ask(Args{"kind": "search", "path": dir, "name": name, "pattern": "needle"}); answerLines(got) != 0 {
			t.Errorf("asked for by name: %q", got)
		}
	}
	if got := ask(Args{"kind": "find", "path": dir, "name": "*.txt", "minBytes": 2100}) + ask(Args{"kind": "find", "path": dir, "type": "file", "minBytes": 2101}); answerLines(got) != 1 {
		t.Errorf("find by size: %q", got)
	}

	r.Form = nil
	big := dir + "/app/big.txt"
	if got := ask(Args{"kind": "search", "path": big, "pattern": "needle", "limit": 3}); strings.Count(got, "needle") != 3 || !strings.Contains(got, "stopped after 3") {
		t.Errorf("limit: %q", got)
	}
	if got := ask(Args{"kind": "search", "path": big, "pattern": "absent"}); got != "" {
		t.Errorf("no match: %q", got)
	}
	if got := r.command("inspect", Args{"kind": "search", "path": big, "pattern": "(a"}); got.Status != "failed" || got.Output == "" {
		t.Errorf("a bad pattern: %+v", got)
	}
	for _, path := range []string{dir + "/app", dir + "/app/.env", dir + "/app/link.log", dir + "/app/kept/x"} {
		r.pending("inspect", Args{"nodeID": "web", "kind": "search", "path": path, "pattern": "n"})
	}
	r.pending("inspect", Args{"nodeID": "web", "kind": "facts", "sudo": true})
	r.refuses("inspect", Args{"nodeID": "web", "kind": "find", "path": dir + "/none"}, "not_found")
	for _, args := range []Args{
		{"kind": "find", "path": "-delete"}, {"kind": "service", "unit": "-H x"}, {"kind": "logs", "since": "; id"},
		{"kind": "facts", "unit": "x"}, {"kind": "search", "path": big}, {"kind": "logs", "match": `\d+`},
	} {
		args["nodeID"] = "web"
		r.refuses("inspect", args, "invalid_arguments")
	}
}

func TestInspectLooksAtTheSystemUnasked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("inspect is for Linux hosts")
	}
	// A test machine need not run systemd: stand-ins show what they were asked.
	bin := t.TempDir()
	plantTree(t, bin, map[string]string{
		"systemctl":  "#!/bin/sh\necho \"$*\"; exit 3",
		"journalctl": "#!/bin/sh\ncase $* in *broken*) echo refused >&2; exit 1;; esac\nprintf '%s\\n' \"$@\"",
	})
	h := sshtest.OpenSSH(t, `SetEnv "HOME=`+bin+`" "PATH=`+bin+`:/usr/bin:/bin"`)
	r := start(t, "stdio", "nodes:\n"+h.YAML("web"))
	r.Form = nil
	for _, c := range []struct {
		args Args
		want []string
	}{
		{Args{"kind": "facts"}, []string{"Linux", "CPUs: ", "Mem", "Mounted on"}},
		{Args{"kind": "service", "unit": "app@1.service"}, []string{"status -- app@1.service"}},
		{Args{"kind": "logs", "unit": "app", "since": "2h", "priority": "err", "match": "=(a|-|e)"}, []string{"first]\n--unit=app\n--since=-2h\n--priority=err\n"}},
	} {
		got := r.command("inspect", c.args)
		if wantText(t, got.Output, c.want...); got.Status != "success" {
			t.Errorf("%v: %+v", c.args, got)
		}
	}
	if got := r.command("inspect", Args{"kind": "logs", "unit": "broken", "match": "x"}); got.Status != "failed" || !strings.Contains(got.Output, "refused") {
		t.Errorf("a failing journalctl: %+v", got)
	}
	sshtest.Need(t, "ss")
	wantText(t, r.command("inspect", Args{"kind": "ports"}).Output, h.Addr())
}

func TestSearchMissesNoMatch(t *testing.T) {
	dir := t.TempDir()
	plantTree(t, dir, map[string]string{"a.conf": "x {};\n", "crashed.log": "\x00\x00\nneedle\n", "core": "\x00needle"})
	r, _ := onRealSSH(t, "stdio", "")
	for _, c := range [][3]string{
		{"", ";", "a.conf:1:"}, {"", "x [{}]", "a.conf:1:"}, {"", "needle", "crashed.log"}, {"/crashed.log", "needle", "crashed.log:2:needle"},
	} {
		got := r.command("inspect", Args{"kind": "search", "path": dir + c[0], "pattern": c[1]})
		if got.Status != "success" || !strings.Contains(got.Output, c[2]) || answerLines(got.Output) != 1 {
			t.Errorf("%q: %+v", c, got)
		}
	}
}

func TestInspectAsRootFollowsNoUnratedLink(t *testing.T) {
	h, dir := sshtest.Accounts(t), t.TempDir()
	plantTree(t, dir, map[string]string{"app/open": "needle shown", "app/kept/x": "needle hidden"})
	check(t, os.Symlink(dir+"/app", dir+"/link"))
	check(t, os.Chmod(dir, 0o700))
	r := start(t, "stdio", `guardrail: {protected_paths: ["`+dir+`/app/kept"]}`+"\nnodes:\n"+h.As("trusted").YAML("web"))
	for path, want := range map[string]string{"/link": "leads to", "/link/kept/x": "leads to", "/app/../app": "shown", "//app/": "shown"} {
		got := r.command("inspect", Args{"kind": "search", "path": dir + path, "pattern": "needle", "sudo": true})
		if !strings.Contains(got.Output, want) || strings.Contains(got.Output, "hidden") {
			t.Errorf("%s: %+v", path, got)
		}
	}
}

func TestAProtectedJournalIsNotReadUnasked(t *testing.T) {
	node := sshtest.InProcess(t, sshtest.Options{})
	r := start(t, "stdio", "execution: {launch_dialect: posix}\nguardrail: {protected_paths: [/var/log]}\nnodes:\n"+node.YAML("web"))
	r.Form = nil
	for _, kind := range []string{"logs", "service"} {
		r.pending("inspect", Args{"nodeID": "web", "kind": kind, "unit": "app"})
	}
	wantRuns(t, node)
}
