//go:build unix

package e2e

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/digest"
)

func (c changeRig) tool(name string, args Args) (changeID string) {
	c.t.Helper()
	var result struct{ ChangeID string }
	c.call(name, c.args(args), &result)
	return result.ChangeID
}

func TestEachFileToolCanBeUndoneAndRedone(t *testing.T) {
	t.Parallel()
	onFileServers(t, func(t *testing.T, f folder) {
		t.Parallel()
		c := changeRig{folder: f, forms: f.keepForms()}
		c.put("f", "one\ntwo\n")
		c.put("g", "other\n")
		c.put("tree/sub/f", "in a tree\n")
		check(t, os.Chmod(c.path("g"), 0o640))
		before := picture(t, c.dir)
		for _, call := range []struct {
			tool string
			args Args
			diff string
		}{
			{"write_file", Args{"path": "f", "content": "one\n2\n"}, "| +two"},
			{"write_file", Args{"path": "new", "content": "x\n"}, "| -x"},
			{"write_file", Args{"path": "f", "content": "three\n", "append": true}, "| -three"},
			{"edit_file", Args{"path": "f", "oldText": "one", "newText": "1", "inPlace": true}, "| +one"},
			{"fs_mkdir", Args{"path": "a/b"}, ""},
			{"fs_mv", Args{"oldPath": "f", "newPath": "g", "overwrite": true}, ""},
			{"fs_mv", Args{"oldPath": "tree", "newPath": "moved"}, ""},
			{"fs_cp", Args{"srcPath": "f", "destPath": "g", "overwrite": true}, "| +other"},
			{"fs_cp", Args{"srcPath": "tree", "destPath": "copy"}, ""},
			{"fs_rm", Args{"path": "g"}, "| +other"},
			{"fs_rm", Args{"path": "tree"}, ""},
		} {
			t.Log(call.tool, call.args)
			id := c.tool(call.tool, call.args)
			after := picture(t, c.dir)
			undone := c.undo(id)
			wantText(t, c.lastForm(), call.diff)
			c.wantPicture(before)
			redone := c.undo(undone)
			c.wantPicture(after)
			c.undo(redone)
			c.wantPicture(before)
		}
	})
}

func TestAnUndoRefusesWhatHasChangedSince(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	refused := func(id string) {
		t.Helper()
		now := picture(t, c.dir)
		*c.forms = nil
		c.refuses("undo", Args{"changeID": id}, "file_changed")
		c.wantPicture(now)
		if len(*c.forms) > 0 {
			t.Errorf("got the forms %q, want none", *c.forms)
		}
	}
	c.put("f", "1\n2\n3\n4\n5\n6\n7\n8\n9\n")
	id := c.tool("write_file", Args{"path": "f", "content": "one\n2\n3\n4\n5\n6\n7\n8\nnine\n"})
	wantText(t, c.onlyForm(), "| -1\n  | +one\n  |  2", "| -9\n  | +nine")
	check(t, os.Chmod(c.path("f"), 0o600))
	refused(id)

	id = c.tool("write_file", Args{"path": "g", "content": "a"})
	c.put("g", "b") // of the same size, in the same second
	refused(id)
	id = c.tool("fs_rm", Args{"path": "g"})
	c.put("g", "theirs")
	refused(id)
	id = c.tool("fs_mkdir", Args{"path": "d"})
	c.put("d/f", "a")
	refused(id)
	id = c.tool("fs_cp", Args{"srcPath": "d", "destPath": "copy"})
	c.put("copy/f", "b")
	refused(id)
	id = c.tool("fs_mv", Args{"oldPath": "g", "newPath": "h"})
	c.put("g", "theirs")
	refused(id)

	// A file that may not be read before approval is compared after it, and before any other is touched.
	id = c.apply("applied", writeStep(".env", "a"), writeStep("h", "a")).ChangeID
	c.put(".env", "b")
	c.change("undo", Args{"changeID": id}, "web:skipped")
	c.holds("h", "a")
}

func TestAnUndoIsAskedAboutLikeAnyChange(t *testing.T) {
	t.Parallel()
	h := hostAtHome(t)
	config := "endpoints:\n  a: {auth: none, packages: ['change:write']}\n  b: {auth: none, packages: ['change:write']}\nnodes:\n" + h.YAML("web")
	r := start(t, "http", config)
	a, b := r.at("a", ""), r.at("b", "")
	id := a.change("apply", Args{"nodeID": "web", "steps": []Args{writeStep("f", "x"), runStep("true", "echo back")}}, "web:applied").ChangeID
	b.refuses("undo", Args{"changeID": id}, "change_not_found")
	a.refuses("undo", Args{"changeID": "../" + id}, "change_not_found")
	a.Form = func(string) bool { return false }
	a.pending("undo", Args{"changeID": id})
	r.cli(0, "freeze", "--reason", "an audit")
	a.refuses("undo", Args{"changeID": id}, "frozen")
	r.cli(0, "freeze", "--lift")

	check(t, r.Stop())
	check(t, r.Configure("guardrail: {blocked_patterns: ['echo back']}\n"+config))
	r.serve("http").at("a", "").refuses("undo", Args{"changeID": id}, "blocked")
	wantFile(t, h.Home+"/f", []byte("x"))
}

func TestAChangeShowsNothingThatAReadWouldNot(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	secret := digest.Random(12)
	c.put("app.ini", "host = db1\npassword = "+secret+"\n")
	c.put(".env", "PLAIN=words\n")
	masked := strings.Fields(c.do("read_file", Args{"path": "app.ini"}).Content)[5]
	var shown strings.Builder
	dryRun := func(steps ...Args) string {
		var result json.RawMessage
		c.call("apply", withFields(c.set(steps...), Args{"dryRun": true}), &result)
		shown.Write(result)
		return string(result)
	}
	wantText(t, dryRun(writeStep("app.ini", "")), "-password = "+masked)
	dryRun(editStep("app.ini", "password", "colour"), editStep("app.ini", "db1", "db2"), editStep("app.ini", "= "+secret[:1], "="))
	right, wrong := dryRun(editStep(".env", "wor", "x")), dryRun(editStep(".env", "zzz", "x"))
	if strings.ReplaceAll(right, "wor", "zzz") != wrong {
		t.Errorf("a right guess gets %s, and a wrong one %s", right, wrong)
	}

	id := c.apply("applied", editStep("app.ini", "password = "+masked, "old_password = "+masked), writeStep(".env", "NEW=1\n")).ChangeID
	c.holds("app.ini", "host = db1\nold_password = "+secret+"\n")
	c.undo(c.undo(c.undo(id)))
	c.holds(".env", "PLAIN=words\n")
	wantText(t, (*c.forms)[1], "| +password = "+masked, "| -NEW=1")
	screen, _ := c.cli(0, "changes", "show", id, "--json")
	for _, hidden := range []string{secret, "words"} {
		wantHidden(t, "a dry run, a form or the journal", shown.String()+strings.Join(*c.forms, "")+screen, hidden)
	}
	check(t, filepath.Walk(c.Path("changes"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v, want it private", path, info.Mode())
		}
		return err
	}))

	// A read that is only proven with the node's help is not sent unasked.
	*c.forms = nil
	c.link("innocent", ".env")
	c.change("apply", Args{"nodeID": "web", "steps": []Args{runStep("cat "+c.path("innocent"), "")}}, "web:applied")
	wantText(t, c.onlyForm(), "step 1 cannot be undone, and need not be")
}

func TestAnEndpointThatCannotReadLearnsNothingFromAChange(t *testing.T) {
	t.Parallel()
	h := hostAtHome(t)
	config := "guardrail: {approver: operator}\nendpoints: {a: {packages: ['change:write'], auth: none}}\nnodes:\n"
	r := start(t, "stdio", config+h.YAML("web"), "--endpoint", "a")
	check(t, os.WriteFile(h.Home+"/f", []byte("private words\n"), 0o644))
	var result json.RawMessage
	r.call("apply", Args{"nodeID": "web", "dryRun": true, "steps": []Args{editStep("f", "no match", "x"), writeStep("f", "")}}, &result)
	wantHidden(t, "a dry run", string(result), "private")
	r.pending("apply", Args{"nodeID": "web", "steps": []Args{editStep("f", "no match", "x")}})
}

func TestWhatIsKeptIsBoundedAndExpires(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "mcp: {max_change_bytes: 100000}")
	c.put("huge", "")
	check(t, os.Truncate(c.path("huge"), 17<<20))
	id := c.tool("fs_rm", Args{"path": "huge"})
	wantText(t, c.onlyForm(), "CANNOT BE UNDONE", "too large to keep")
	wantText(t, c.refuses("undo", Args{"changeID": id}, "cannot_undo"), "too large to keep")

	for _, name := range []string{"a", "b", "c"} {
		c.put(name, strings.Repeat(name, 60_000))
	}
	older := c.apply("applied", writeStep("a", "new"), writeStep("b", "new")).ChangeID
	wantText(t, c.onlyForm(), "step 2 cannot be undone", "too large to keep")
	newer := c.tool("fs_rm", Args{"path": "c"})
	wantText(t, c.refuses("undo", Args{"changeID": older}, "cannot_undo"), "expired")
	c.undo(newer)

	id = c.tool("fs_rm", Args{"path": "c"})
	check(t, c.Stop())
	config, err := os.ReadFile(c.Path("xops_config.yaml"))
	check(t, err)
	check(t, c.Configure(strings.Replace(string(config), "max_change_bytes: 100000", "change_retention: 1ms", 1)))
	c.rig = c.serve("stdio")
	awaitCondition(t, "the removal of all changes", func() bool {
		left, _ := os.ReadDir(c.Path("changes"))
		return len(left) == 0
	})
	c.refuses("undo", Args{"changeID": id}, "change_not_found")
}

func TestWithoutAJournalNothingChanges(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	check(t, os.WriteFile(c.Path("changes"), nil, 0o600))
	c.refuses("apply", c.set(runStep("touch f", "")), "journal_unavailable")
	c.fails("write_file", Args{"path": "f", "content": ""}, "journal_unavailable")
	c.wantMode("f", 0)
}

func TestAfterACrashTheJournalTellsAndUndoWorks(t *testing.T) {
	t.Parallel()
	f := openChangeFleet(t)
	f.put("b", "waits", "")
	steps := []Args{
		editStep("conf", "old", "new"),
		runStep("touch ~/up; while test -e ~/waits; do sleep 0.1; done", "rm ~/up"),
	}
	var running changeResult
	f.call("apply", Args{"nodeIDs": []string{"a", "b", "c"}, "steps": steps, "batch": 1, "waitSeconds": 0, "reason": "try it"}, &running)
	awaitCondition(t, "the second node", isThere(f.homes["b"]+"/up"))
	id := running.ChangeID
	shown, _ := f.cli(0, "changes", "show", id)
	wantText(t, shown, "b: running", "c: waiting")
	check(t, f.Process.Kill())
	f.Stop()

	shown, _ = f.cli(0, "changes", "show", id)
	wantText(t, shown, "a: applied", "b: unknown", "c: skipped", "its end was not seen", "sha256 "+digest.SumString("new\n")[:8])
	listed, _ := f.cli(0, "changes", "list")
	wantText(t, listed, id, "1 applied, 1 skipped, 1 unknown", "try it")
	check(t, os.Remove(f.homes["b"]+"/waits"))
	shown, _ = f.cli(0, "changes", "show", id, "--check")
	wantText(t, shown, "b: applied", "is new")

	f.rig = f.serve("stdio")
	f.wantConfs("new new old old")
	f.change("undo", Args{"changeID": id, "nodeIDs": []string{"b"}}, "b:applied")
	f.wantConfs("new old old old")

	_, err := f.OnTerminal("no\n", "changes", "undo", id)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip("typing on a terminal is tested on Linux only")
	}
	f.wantConfs("new old old old")
	screen, err := f.OnTerminal("yes\n", "changes", "undo", id)
	check(t, err)
	wantText(t, screen, "+old", "rm ~/up", "a: undone")
	f.wantConfs("old old old old")
	shown, _ = f.cli(0, "changes", "show", id)
	wantText(t, shown, "a: rolled_back (undone by", "b: rolled_back (undone by")
}

func TestAnUndoThatFailsSaysSoOfItsChange(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	id := c.apply("applied", writeStep("f", ""), runStep("echo do >> log", "test -e mended")).ChangeID
	wantText(t, c.change("undo", Args{"changeID": id}, "web:rollback_failed").Next, "another undo of "+id)
	c.wantMode("f", 0)
	c.holds("log", "do\n")
	shown, _ := c.cli(0, "changes", "show", id)
	wantText(t, shown, "web: rollback_failed")
	c.put("mended", "")
	c.undo(id)
	wantText(t, c.lastForm(), "may have run the undoCommand of step 2 already")
}

func TestAChangeUnderSudoRestoresOwners(t *testing.T) {
	f := rootsFolder(t, "trusted")
	c := changeRig{folder: f, forms: f.keepForms()}
	check(t, os.Chown(c.path("conf"), 1234, 5678))
	before := picture(t, c.dir)
	steps := []Args{
		withFields(writeStep("conf", "port 443\n"), Args{"owner": "trusted", "mode": "640"}),
		editStep("private/notes", "2", "3"),
		pathStep("remove", "private"),
		withFields(runStep(`test "$(id -un)" = asked`, ""), Args{"runAs": "asked"}),
	}
	c.refuses("apply", c.set(writeStep("conf", "")), "permission_denied")
	c.refuses("apply", c.set(runStep("true", ""), writeStep("new", "")), "permission_denied")
	c.change("apply", withFields(c.set(append(steps, runStep("false", ""))...), Args{"sudo": true}), "web:rolled_back")
	c.wantPicture(before)
	id := c.change("apply", withFields(c.set(steps...), Args{"sudo": true}), "web:applied").ChangeID
	if c.owner("conf") == "1234:5678" {
		t.Error("the owner was not given")
	}
	c.undo(id)
	c.wantPicture(before)
	if got := c.owner("conf"); got != "1234:5678" {
		t.Errorf("the owner is %s, want 1234:5678", got)
	}
	wantHidden(t, "a form", strings.Join(*c.forms, ""), "hunter")
}
