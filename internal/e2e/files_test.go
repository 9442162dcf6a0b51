//go:build unix

package e2e

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

// A folder is a directory on the node "web", which is this machine.
type folder struct {
	*rig
	dir string
}

func openFolder(t *testing.T, h *sshtest.Host, node ...string) folder {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	config := fmt.Sprintf("guardrail: {protected_paths: [%q]}\nnodes:\n", dir+"/vault") + h.YAML("web", node...)
	return folder{start(t, "stdio", config), dir}
}

// args adds the node, and makes the paths absolute.
func (f folder) args(args Args) Args {
	all := Args{"nodeID": "web"}
	maps.Copy(all, args)
	for key, value := range args {
		if strings.HasSuffix(strings.ToLower(key), "path") && !filepath.IsAbs(value.(string)) {
			all[key] = f.path(value.(string))
		}
	}
	return all
}

type fileResult struct {
	Content, Encoding, SHA256, Path, Status                      string
	EOF                                                          bool
	Size, Offset, NextOffset, Total, Entries, Line, BytesWritten int
	Files                                                        []struct {
		Name, Mode string
		Size       int
		IsDir      bool
	}
}

func (f folder) do(tool string, args Args) (result fileResult) {
	f.t.Helper()
	f.call(tool, f.args(args), &result)
	if result.Status != "success" {
		f.t.Fatalf("%s: status %q", tool, result.Status)
	}
	return result
}

func (f folder) fails(tool string, args Args, code string, parts ...string) {
	f.t.Helper()
	wantText(f.t, f.refuses(tool, f.args(args), code), parts...)
}

func (f folder) path(name string) string { return f.dir + "/" + name }

func (f folder) put(name, content string) {
	f.t.Helper()
	check(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	check(f.t, os.WriteFile(f.path(name), []byte(content), 0o644))
}

func (f folder) link(name, to string) { check(f.t, os.Symlink(to, f.path(name))) }

func (f folder) holds(name, want string) {
	f.t.Helper()
	if got, err := os.ReadFile(f.path(name)); err != nil || string(got) != want {
		f.t.Fatalf("%q holds %.80q (%v), want %.80q", name, got, err, want)
	}
	if left, _ := filepath.Glob(filepath.Dir(f.path(name)) + "/.xops-*"); len(left) > 0 {
		f.t.Fatalf("left behind: %q", left)
	}
}

// mode is 0 for what does not exist.
func (f folder) mode(name string) fs.FileMode {
	if info, err := os.Lstat(f.path(name)); err == nil {
		return info.Mode()
	}
	return 0
}

func (f folder) wantMode(name string, want fs.FileMode) {
	f.t.Helper()
	if got := f.mode(name); got != want {
		f.t.Errorf("%s has mode %v, want %v", name, got, want)
	}
}

func (f folder) run(program string, args ...string) string {
	f.t.Helper()
	cmd := exec.Command(sshtest.Need(f.t, program), args...)
	cmd.Dir = f.dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func onFileServers(t *testing.T, test func(t *testing.T, f folder)) {
	t.Run("openssh", func(t *testing.T) { test(t, openFolder(t, sshtest.OpenSSH(t))) })
	t.Run("sftp only", func(t *testing.T) { test(t, openFolder(t, sshtest.OpenSSH(t, "ForceCommand internal-sftp"))) })
	t.Run("in-process", func(t *testing.T) { test(t, openFolder(t, sshtest.InProcess(t, sshtest.Options{}).Host)) })
}

func TestFileToolsAreListedBriefly(t *testing.T) {
	var list struct{ Tools []json.RawMessage }
	check(t, start(t, "stdio", "endpoints: {a: {packages: [files], auth: none}}", "--endpoint", "a").Request(t.Context(), "tools/list", Args{}, &list))
	tools := list.Tools
	list.Tools = nil
	check(t, start(t, "stdio", `endpoints: {a: {packages: ["files:write"], auth: none}}`, "--endpoint", "a").Request(t.Context(), "tools/list", Args{}, &list))
	if all, _ := json.Marshal(append(tools, list.Tools...)); len(tools)+len(list.Tools) != 11 || len(all) > 7000 {
		t.Errorf("%d bytes: %s", len(all), all)
	}
}

func TestReadFile(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		f.Form = nil
		whole := strings.Repeat("aé世🙂\r\n", 10_000)
		f.put("text", whole)
		for _, limit := range []int{0, 4099, 1 << 30} {
			var got strings.Builder
			for page := (fileResult{}); !page.EOF; got.WriteString(page.Content) {
				page = f.do("read_file", Args{"path": "text", "offset": page.NextOffset, "limit": limit})
				if page.Encoding != "" || page.SHA256 != "" || page.Size != len(whole) || len(page.Content) > min(cmp.Or(limit, 32768), 102400) {
					t.Fatalf("limit %d: %+.20v", limit, page)
				}
			}
			if got.String() != whole {
				t.Errorf("pages of %d do not add up", limit)
			}
		}
		if got := f.do("read_file", Args{"path": "text", "tail": true, "limit": 8}); got.Content != "🙂\r\n" || !got.EOF || got.Offset != len(whole)-6 {
			t.Errorf("tail: %+v", got)
		}
		if got := f.do("read_file", Args{"path": "text", "offset": 1 << 40}); got.Content != "" || !got.EOF || got.Size != len(whole) {
			t.Errorf("past the end: %+v", got)
		}
		for content, encoding := range map[string]string{"": "", "\ufeffbom": "", "\xff\xfe\xe9": "base64", "a\x00b": "base64", strings.Repeat("x", 32768): ""} {
			f.put("f", content)
			want := content
			if encoding != "" {
				want = base64.StdEncoding.EncodeToString([]byte(content))
			}
			if got := f.do("read_file", Args{"path": "f"}); got.Content != want || got.Encoding != encoding || !got.EOF || got.SHA256 != digest.Sum([]byte(content)) {
				t.Errorf("%.10q: %+.20v", content, got)
			}
		}
		f.fails("read_file", Args{"path": "none"}, "not_found")
		f.fails("read_file", Args{"path": "."}, "not_regular_file", "directory")
	})
}

func TestReadFilesThatReportNoSize(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	for i, name := range []string{"/proc/version", "/proc/filesystems", "/sys/devices/system/cpu/online"} {
		want, err := os.ReadFile(name)
		if err != nil {
			continue
		}
		if got := f.do("read_file", Args{"path": name}); got.Content != string(want) || !got.EOF || got.Size != len(want) {
			t.Errorf("%s: %+v", name, got)
		}
		if got := f.do("read_file", Args{"path": name, "tail": true, "limit": 2}); got.Content != string(want[len(want)-2:]) {
			t.Errorf("tail of %s: %+v", name, got)
		}
		f.do("fs_cp", Args{"srcPath": name, "destPath": fmt.Sprint(i)})
		f.holds(fmt.Sprint(i), string(want))
	}
}

func TestFilesAreJudgedByWhereTheyLead(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		f.put("vault/key", "hunter2\n")
		f.put("app/.env", "hunter2\n")
		f.put("plain", "x")
		f.link("innocent", "app/.env")
		f.link("door", "vault")
		f.link(".env", "plain")
		var shown string
		f.Form = func(form string) bool { shown += form; return false }
		for _, name := range []string{"innocent", "door/key", "door/none", "app/../vault/key", ".env"} {
			f.pending("read_file", f.args(Args{"path": name}))
		}
		// An edit must not answer questions about a secret, nor quote it.
		f.pending("edit_file", f.args(Args{"path": "innocent", "oldText": "wrong", "newText": "y"}))
		f.pending("edit_file", f.args(Args{"path": "innocent", "oldText": "h", "newText": "y"}))
		wantText(t, shown, f.path("app/.env"), f.path("vault/key"))
		if strings.Contains(shown, "unter2") || strings.Contains(shown, digest.Sum([]byte("hunter2\n"))) {
			t.Errorf("a form gave the secret away:\n%s", shown)
		}

		// A link that is turned between the two rounds of an approval gets none.
		f.put("a/f", "a")
		f.link("current", "a")
		asked := false
		f.Form = func(string) bool {
			if asked = !asked; asked {
				os.Remove(f.path("current"))
				f.link("current", "vault")
			}
			return asked
		}
		if err := f.Call(t.Context(), "xops_write_file", f.args(Args{"path": "current/key", "content": "x"}), nil); err == nil {
			t.Error("the write went through")
		}
		f.holds("vault/key", "hunter2\n")
	})
}

func TestWriteFile(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		for _, name := range []string{"f", "a b", `it's "x"`, "*?[a]", "line\nbreak", "-rf", "файл 文件", "$(id)`id`"} {
			for _, content := range []string{"first\r\n", "", strings.Repeat("long ", 100_000)} {
				if got := f.do("write_file", Args{"path": name, "content": content}); got.BytesWritten != len(content) || got.SHA256 != digest.Sum([]byte(content)) {
					t.Errorf("%+v", got)
				}
				f.holds(name, content)
			}
		}
		f.do("write_file", Args{"path": "log", "content": "one\n", "append": true})
		f.do("write_file", Args{"path": "log", "content": "two\n", "append": true})
		f.holds("log", "one\ntwo\n")

		f.link("link", "log")
		f.link("dangling", "new")
		check(t, os.Chmod(f.path("log"), fs.ModeSetuid|0o750))
		f.do("write_file", Args{"path": "link", "content": "through"})
		f.do("write_file", Args{"path": "dangling", "content": "made"})
		f.holds("log", "through")
		f.holds("new", "made")
		f.wantMode("log", fs.ModeSetuid|0o750)
		if f.mode("link").Type() != fs.ModeSymlink {
			t.Error("the link is gone")
		}
		f.do("write_file", Args{"path": ".env", "content": "hunter2"})
		f.wantMode(".env", 0o600)
		f.fails("write_file", Args{"path": "none/f", "content": ""}, "not_found", "xops_fs_mkdir")
		f.fails("write_file", Args{"path": "none/", "content": ""}, "not_found")
		log, _ := json.Marshal(f.audit())
		if !strings.Contains(string(log), digest.SumString("through")) {
			t.Error("the audit log must hold the content's digest")
		}
		if strings.Contains(string(log), "hunter2") || strings.Contains(string(log), digest.SumString("hunter2")) {
			t.Error("the audit log holds a secret file's content, or a digest to test guesses against")
		}
	})
}

func TestReplacingLosesNothing(t *testing.T) {
	prepare := func(f folder) (acl string) {
		f.put("linked", "old")
		f.put("listed", "old")
		f.put("heir/f", "old")
		check(f.t, os.Link(f.path("linked"), f.path("twin")))
		f.run("setfacl", "-m", "u:12345:rw", "listed")
		f.run("setfacl", "-m", "d:u:12345:rw", "heir")
		return f.run("getfacl", "listed", "heir/f")
	}
	verify := func(f folder, acl string) {
		for _, name := range []string{"linked", "twin", "listed", "heir/f"} {
			f.holds(name, "newer")
		}
		if now := f.run("getfacl", "listed", "heir/f"); now != acl {
			f.t.Errorf("the ACLs were\n%s\nand are\n%s", acl, now)
		}
	}
	t.Run("with a shell", func(t *testing.T) {
		f := openFolder(t, sshtest.OpenSSH(t))
		acl := prepare(f)
		f.put("source", "newer")
		for name, why := range map[string]string{"linked": "hard links", "listed": "ACL"} {
			f.fails("write_file", Args{"path": name, "content": "newer"}, "not_atomic", why, "inPlace")
			f.fails("edit_file", Args{"path": name, "oldText": "old", "newText": "newer"}, "not_atomic", why)
			f.fails("fs_cp", Args{"srcPath": "source", "destPath": name, "overwrite": true}, "not_atomic", why)
			f.holds(name, "old")
			f.do("write_file", Args{"path": name, "content": "a longer one", "inPlace": true})
			f.do("edit_file", Args{"path": name, "oldText": "a longer one", "newText": "n", "inPlace": true})
			f.holds(name, "n")
			f.do("fs_cp", Args{"srcPath": "source", "destPath": name, "overwrite": true, "inPlace": true})
		}
		f.do("write_file", Args{"path": "heir/f", "content": "newer"})
		verify(f, acl)
	})
	t.Run("without one", func(t *testing.T) {
		f := openFolder(t, sshtest.OpenSSH(t, "ForceCommand internal-sftp"))
		acl := prepare(f)
		for _, name := range []string{"linked", "listed", "heir/f"} {
			f.do("write_file", Args{"path": name, "content": "newer"})
		}
		verify(f, acl)
	})
	for _, lacking := range []string{"ForceCommand internal-sftp -P hardlink", "Subsystem sftp internal-sftp -P posix-rename,fsync"} {
		f := openFolder(t, sshtest.OpenSSH(t, lacking))
		f.do("write_file", Args{"path": "f", "content": "old"})
		f.fails("write_file", Args{"path": "f", "content": "new"}, "not_atomic", "inPlace")
		f.holds("f", "old")
		f.do("write_file", Args{"path": "f", "content": "new", "inPlace": true})
		f.holds("f", "new")
	}
}

func TestEditFile(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		const before = "\ufeff1\r\n2\r\n3\r\n4\r\nport 80\r\naaa\r\n\xff no newline"
		f.put("f", before)
		edit := func(oldText, newText string) Args { return Args{"path": "f", "oldText": oldText, "newText": newText} }
		f.fails("edit_file", edit("81", "x"), "no_match")
		f.fails("edit_file", edit("aa", "x"), "many_matches", "lines 6 and 6")
		f.fails("edit_file", edit("", "x"), "invalid_arguments")
		f.fails("edit_file", Args{"path": "f", "oldText": "80", "newText": "", "expectedSHA256": digest.Sum(nil)}, "file_changed", digest.Sum([]byte(before)))
		f.holds("f", before)

		var shown string
		f.Form = func(form string) bool { shown = form; return true }
		after := strings.Replace(before, "80", "$1 443", 1)
		if got := f.do("edit_file", edit("80", "$1 443")); got.Line != 5 || got.SHA256 != digest.Sum([]byte(after)) {
			t.Errorf("%+v", got)
		}
		f.holds("f", after)
		wantText(t, shown, "|  4", "| -port 80", "| +port $1 443", "|  aaa")

		theirs := strings.Replace(after, "aaa", "bbb", 1) // the same size, and the same second
		asked := false
		f.Form = func(string) bool { f.put("f", theirs); asked = !asked; return asked }
		if err := f.Call(t.Context(), "xops_edit_file", f.args(edit("443", "8443")), nil); err == nil {
			t.Error("an edit was applied to a file that changed during its approval")
		}
		f.holds("f", theirs)
	})
}

func TestParallelEditsLoseNone(t *testing.T) {
	f := folder{start(t, "stdio", "guardrail: {approval_threshold: dangerous}\nnodes:\n"+sshtest.OpenSSH(t).YAML("web")), t.TempDir()}
	f.put("f", "abcdefgh")
	var wg sync.WaitGroup
	for _, letter := range strings.Split("abcdefgh", "") {
		wg.Go(func() {
			edit := f.args(Args{"path": "f", "oldText": letter, "newText": strings.ToUpper(letter)})
			if err := f.Call(t.Context(), "xops_edit_file", edit, nil); err != nil {
				t.Errorf("the edit of %q failed: %v", letter, err)
			}
		})
	}
	wg.Wait()
	f.holds("f", "ABCDEFGH")
}

func TestSpecialFilesAreRefused(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	f.put("tree/f", "x")
	check(t, syscall.Mkfifo(f.path("tree/pipe"), 0o644))
	f.link("pipe", "tree/pipe")
	for tool, args := range map[string]Args{
		"read_file": {"path": "pipe"}, "write_file": {"path": "pipe", "content": "x", "append": true}, "fs_touch": {"path": "pipe"},
		"edit_file": {"path": "pipe", "oldText": "a", "newText": "b"}, "fs_cp": {"srcPath": "tree", "destPath": "copy"},
	} {
		f.fails(tool, args, "not_regular_file", "pipe")
	}
	f.fails("fs_cp", Args{"srcPath": "pipe", "destPath": "copy"}, "not_regular_file")
	f.fails("fs_cp", Args{"srcPath": "tree/f", "destPath": "pipe", "overwrite": true}, "not_regular_file")
	f.fails("fs_mv", Args{"oldPath": "tree/f", "newPath": "tree/pipe", "overwrite": true}, "not_regular_file")
	f.wantMode("copy", 0)
}

func TestAFormShowsAllThatWillBeWritten(t *testing.T) {
	f := openFolder(t, sshtest.InProcess(t, sshtest.Options{}).Host)
	var shown string
	f.Form = func(form string) bool { shown = form; return true }
	padding := strings.Repeat("# harmless\n", 2000)
	f.do("write_file", Args{"path": "f", "content": padding + "first\n"})
	wantText(t, shown, "| first")
	f.do("edit_file", Args{"path": "f", "oldText": "first\n", "newText": padding + "second"})
	wantText(t, shown, "| +second", "No newline at the end")
}

func TestNothingIsToldOfAProtectedPathUnasked(t *testing.T) {
	f := openFolder(t, sshtest.InProcess(t, sshtest.Options{}).Host)
	f.put("vault/dir/a", "old")
	f.put("plain", "x")
	var shown string
	f.Form = func(form string) bool { shown = form; return false }
	for _, name := range []string{"vault/dir", "vault/dir/a", "vault/none"} {
		f.pending("read_file", f.args(Args{"path": name + "/../../plain"}))
	}
	edit := func(name string) (id, form string) {
		id = f.pending("edit_file", f.args(Args{"path": name, "oldText": "old", "newText": "new"}))
		return id, strings.ReplaceAll(shown, name, "")
	}
	id, present := edit("vault/dir/a")
	if _, absent := edit("vault/dir/b"); present != absent {
		t.Errorf("the forms tell which file exists:\n%s\n%s", present, absent)
	}
	f.put("vault/dir/a", "old and more")
	if again, _ := edit("vault/dir/a"); again == id {
		t.Error("a request outlived a change to its file")
	}
}

func TestOnlyTheFormTellsWhereAGuardedLinkLeads(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	f.put("vault/unlisted", "old")
	f.link(".env", "vault/unlisted")
	var shown string
	f.Form = func(form string) bool { shown = form; return false }

	write := f.args(Args{"path": ".env", "content": "new"})
	told := f.refuses("write_file", write, "approval_required")
	wantText(t, told, "dangerous")
	wantHidden(t, "the error", told, "unlisted")
	wantText(t, shown, f.path("vault/unlisted"))

	steps := []Args{{"action": "write", "path": f.path(".env"), "content": "new"}}
	told = f.refuses("apply", Args{"nodeID": write["nodeID"], "steps": steps}, "approval_required")
	wantHidden(t, "the error of a change", told, "unlisted")
	wantText(t, shown, f.path("vault/unlisted"))

	var dryRun json.RawMessage
	if err := f.Call(t.Context(), "xops_apply", Args{"nodeID": write["nodeID"], "steps": steps, "dryRun": true}, &dryRun); err != nil {
		t.Fatal(err)
	}
	wantText(t, string(dryRun), "dangerous")
	wantHidden(t, "a dry run", string(dryRun), "unlisted")
}

func TestAnEndpointThatCannotReadLearnsNothingByEditing(t *testing.T) {
	config := "guardrail: {approver: operator}\nendpoints: {a: {packages: ['files:write'], auth: none}}\nnodes:\n"
	f := folder{start(t, "stdio", config+sshtest.InProcess(t, sshtest.Options{}).YAML("web"), "--endpoint", "a"), t.TempDir()}
	f.put("f", "aab")
	for _, guess := range []string{"a", "b", "c"} {
		f.pending("edit_file", f.args(Args{"path": "f", "oldText": guess, "newText": "x"}))
	}
}

func TestFileToolsStartNoCommandOnADevice(t *testing.T) {
	for _, execution := range []string{"{interpreter: server}", "{interpreter: server, launch_dialect: unknown}", "{launch_dialect: unknown}"} {
		node := sshtest.InProcess(t, sshtest.Options{})
		f := openFolder(t, node.Host, "execution: "+execution)
		f.put("f", "old")
		f.do("write_file", Args{"path": "f", "content": "new"})
		f.holds("f", "new")
		f.fails("read_file", Args{"path": "f", "sudo": true}, "sudo_unavailable")
		if got := node.Commands(); len(got) != 0 {
			t.Errorf("with %s the node got %.80q", execution, got)
		}
	}
}

func TestACallThatFailsBeforeItsRatingIsAuditedWithItsNode(t *testing.T) {
	f := openFolder(t, sshtest.InProcess(t, sshtest.Options{}).Host, "alias: [front]")
	f.fails("read_file", Args{"nodeID": "front", "path": "missing"}, "not_found")
	f.refuses("ssh_run", Args{"nodeID": "front", "command": "id"}, "shell_unknown")
	entries := f.audit()
	if len(entries) != 2 || entries[0].Node != "web" || entries[1].Node != "web" {
		t.Errorf("got %+v", entries)
	}
}
