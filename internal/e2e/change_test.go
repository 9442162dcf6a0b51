//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/sshtest"
)

type changeResult struct {
	ChangeID, Status, JobID string
	Next                    string
	Results                 []changeGroup
}

type changeGroup struct {
	NodeIDs                       []string
	State, Error, Output, Warning string
	RollbackError, RollbackOutput string
	FailedStep, ExitCode, Masked  int
	NotUndone                     []int
	Steps                         []struct{ Status string }
}

// states is such as "a,b:applied c:skipped", in the order of the nodes.
func (c changeResult) states() string {
	var groups []string
	for _, g := range c.Results {
		groups = append(groups, strings.Join(g.NodeIDs, ",")+":"+g.State)
	}
	slices.Sort(groups)
	return strings.Join(groups, " ")
}

func editStep(path, oldText, newText string) Args {
	return Args{"action": "edit", "path": path, "oldText": oldText, "newText": newText}
}

func writeStep(path, content string) Args {
	return Args{"action": "write", "path": path, "content": content}
}

func pathStep(action, path string) Args { return Args{"action": action, "path": path} }

func linkStep(path, target string) Args {
	return Args{"action": "link", "path": path, "target": target}
}

func runStep(command, undoCommand string) Args {
	return Args{"action": "run", "command": command, "undoCommand": undoCommand}
}

func withFields(args, more Args) Args {
	maps.Copy(args, more)
	return args
}

// A changeRig is a folder whose forms are kept. Steps name paths from it, and commands run in it.
type changeRig struct {
	folder
	forms *[]string
}

func openChanges(t *testing.T, config string) changeRig {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	r := start(t, "stdio", config+"\nnodes:\n"+sshtest.OpenSSH(t).YAML("web"))
	return changeRig{folder: folder{r, dir}, forms: r.keepForms()}
}

func (c changeRig) set(steps ...Args) Args {
	var placed []Args
	for _, step := range steps {
		step = maps.Clone(step)
		if path, has := step["path"].(string); has && !filepath.IsAbs(path) {
			step["path"] = c.path(path)
		}
		for _, key := range []string{"command", "undoCommand"} {
			if text, _ := step[key].(string); text != "" {
				step[key] = "cd " + c.dir + "; " + text
			}
		}
		placed = append(placed, step)
	}
	return Args{"nodeID": "web", "steps": placed}
}

func (r *rig) change(tool string, args Args, wantStates string) (result changeResult) {
	r.t.Helper()
	r.call(tool, args, &result)
	wantStatus := "success"
	if strings.Count(wantStates, ":") != strings.Count(wantStates, ":applied") {
		wantStatus = "failed"
	}
	if result.states() != wantStates || result.Status != wantStatus || result.ChangeID == "" {
		r.t.Fatalf("%s: got %+v, want %s with %s", tool, result, wantStatus, wantStates)
	}
	return result
}

func (c changeRig) apply(wantState string, steps ...Args) changeResult {
	c.t.Helper()
	return c.change("apply", c.set(steps...), "web:"+wantState)
}

func (c changeRig) undo(id string) string {
	c.t.Helper()
	return c.change("undo", Args{"changeID": id}, "web:applied").ChangeID
}

// onlyForm returns the one form that was shown since the last call.
func (c changeRig) onlyForm() string {
	c.t.Helper()
	forms := *c.forms
	*c.forms = nil
	if len(forms) != 1 {
		c.t.Fatalf("got %d forms, want one: %q", len(forms), forms)
	}
	return forms[0]
}

func (c changeRig) lastForm() string {
	form := (*c.forms)[len(*c.forms)-1]
	*c.forms = nil
	return form
}

// picture describes all below dir but the file "log".
func picture(t *testing.T, dir string) string {
	var lines []string
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Name() == "log" {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		lines = append(lines, fmt.Sprintf("%s %v %.60q", strings.TrimPrefix(path, dir), info.Mode(), content))
		return nil
	}))
	return strings.Join(lines, "\n")
}

func (c changeRig) wantPicture(want string) {
	c.t.Helper()
	if got := picture(c.t, c.dir); got != want {
		c.t.Fatalf("the folder holds:\n%s\nwant:\n%s", got, want)
	}
}

// everyStep sets up the folder, and returns a step of each kind.
func (c changeRig) everyStep() []Args {
	c.put("conf", "workers 2\r\nport 80\r\n")
	c.put("script", "old\n")
	c.put("tree/sub/f", "in a tree\n")
	c.put("r1/app", "one\n")
	c.link("tree/link", "sub/f")
	c.link("current", "r1")
	c.link("resolv", "conf")
	check(c.t, os.Chmod(c.path("tree/sub"), 0o750))
	return []Args{
		editStep("conf", "workers 2", "workers 4"),
		withFields(writeStep("script", "new\n"), Args{"mode": "0750"}),
		editStep("conf", "workers 4\nport 80", "workers 4\nport 443"),
		withFields(pathStep("mkdir", "r2/etc"), Args{"mode": "700"}),
		withFields(pathStep("mkdir", "r1"), Args{"mode": "711"}),
		writeStep("r2/app", "two\n"),
		linkStep("current", "r2"),
		editStep("current/app", "two", "three"),
		pathStep("remove", "tree"),
		pathStep("remove", "resolv"),
		writeStep("resolv", "a file now\n"),
		runStep("echo do >> log", "echo undo $(head -c9 conf) >> log"),
	}
}

func TestAChangeSetIsOneApprovalAndCanBeUndoneAndRedone(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	steps := c.everyStep()
	before := picture(t, c.dir)

	var dry json.RawMessage
	c.call("apply", withFields(c.set(steps...), Args{"dryRun": true}), &dry)
	wantText(t, string(dry), `-workers 2`, `+port 443`, `+three`, "echo do", `"risk":"dangerous"`)
	c.wantPicture(before)

	id := c.apply("applied", steps...).ChangeID
	form := c.onlyForm()
	wantText(t, form, "| -workers 2", "| +port 443", "| -old", "mode 0750", `from "r1" to "r2"`, "| -two", "echo undo")
	if strings.Count(form, "echo do") != 1 {
		t.Errorf("want each command once:\n%s", form)
	}
	c.holds("conf", "workers 4\r\nport 443\r\n")
	c.holds("current/app", "three\n")
	c.holds("r1/app", "one\n")
	c.holds("resolv", "a file now\n")
	c.wantMode("script", 0o750)
	c.wantMode("r2/etc", fs.ModeDir|0o700)
	c.wantMode("tree", 0)
	after := picture(t, c.dir)

	undone := c.undo(id)
	form = c.onlyForm()
	wantText(t, form, "| -workers 4", "| +workers 2", "| +old", "echo undo")
	c.wantPicture(before)
	c.refuses("undo", Args{"changeID": id}, "cannot_undo")
	c.undo(undone)
	c.wantPicture(after)
	c.undo(id)
	c.wantPicture(before)
	c.holds("log", "do\nundo workers 2\ndo\nundo workers 2\n")
}

func TestAFailedStepRollsItsNodeBack(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	secret := digest.Random(12)
	steps := append(c.everyStep(), runStep("touch log", ""), runStep("echo broken, password="+secret+"; exit 3", "echo last >> log"), runStep("touch never", "touch never"))
	before := picture(t, c.dir)
	got := c.apply("rolled_back", steps...).Results[0]
	wantText(t, c.onlyForm(), "step 13 cannot be undone: it has no undoCommand")
	if got.FailedStep != 14 || got.ExitCode != 3 || got.Masked != 1 || !slices.Equal(got.NotUndone, []int{13}) {
		t.Errorf("got %+v", got)
	}
	wantText(t, got.Output, "broken")
	wantHidden(t, "the output", got.Output, secret)
	c.wantPicture(before)
	c.holds("log", "do\nundo workers 2\nlast\n")

	failed := c.apply("rollback_failed", steps[0], runStep("false", "test -e mended || { echo not yet; false; }"))
	wantText(t, failed.Results[0].RollbackOutput, "not yet")
	c.wantPicture(before)
	c.put("mended", "")
	c.undo(failed.ChangeID)
}

func TestACheckThatOnlyReadsNeedsNoWayBack(t *testing.T) {
	t.Parallel()
	for _, confirmSeconds := range []int{0, 600} {
		t.Run(fmt.Sprint("confirmSeconds=", confirmSeconds), func(t *testing.T) {
			t.Parallel()
			c := openChanges(t, "")
			steps := []Args{runStep("uname", ""), writeStep(c.path("f"), ""), runStep("touch "+c.path("g"), ""), runStep("ls "+c.path("none"), "")}
			got := c.change("apply", Args{"nodeID": "web", "steps": steps, "confirmSeconds": confirmSeconds}, "web:rolled_back")
			if notUndone := got.Results[0].NotUndone; !slices.Equal(notUndone, []int{3}) {
				t.Errorf("the steps %v are not undone, want only 3", notUndone)
			}
			wantText(t, c.onlyForm(), "Risk: moderate: changes", "step 1 cannot be undone, and need not be: it only reads",
				"step 3 cannot be undone: it has no undoCommand")
		})
	}
}

func TestAChangeCountsAllItsMasks(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	c.put("conf", "password = "+digest.Random(12)+"\nport = 1\n")
	steps := []Args{editStep("conf", "port = 1", "port = 2"), runStep("cat conf", "")}
	var dry struct{ Masked int }
	c.call("apply", withFields(c.set(steps...), Args{"dryRun": true}), &dry)
	if got := c.apply("applied", steps...).Results[0].Masked; got != 1 || dry.Masked != 1 {
		t.Errorf("the result counts %d masks and the dry run %d, want 1 each", got, dry.Masked)
	}
}

func TestAFormShowsEachPathOnceWithWhereItLeads(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	c.put("real", "old\n")
	c.link("link", "real")
	c.apply("applied", editStep("link", "old", "new"), writeStep("plain", ""))
	form := c.onlyForm()
	wantText(t, form, fmt.Sprintf("  | %s\nThat path leads to:\n  | %q\n", c.path("link"), c.path("real")))
	if strings.Contains(form, "Path:") || strings.Count(form, c.path("plain")) != 1 {
		t.Errorf("want each path only with its step:\n%s", form)
	}
}

func TestARollbackLosesNothingThatCommandsMade(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	c.put("f", "old\n")
	got := c.apply("rolled_back", writeStep("f", "new\n"), runStep("echo theirs > f; chmod 600 f; false", ""))
	c.holds("f", "old\n")
	c.wantMode("f", 0o644)
	kept := "changes/" + got.ChangeID + "/" + digest.SumString("theirs\n")
	wantText(t, got.Results[0].Warning, kept)
	wantFile(t, c.Path(kept), []byte("theirs\n"))

	c.apply("rollback_failed", pathStep("mkdir", "d"), runStep("echo data > d/f; false", ""))
	c.holds("d/f", "data\n")

	c.undo(c.apply("applied", writeStep("f", "new\n"), runStep("echo NEW > f; chmod 600 f", "")).ChangeID)
	c.holds("f", "old\n")
	c.wantMode("f", 0o644)
}

func TestWhatFailsOnSightIsNotAskedAbout(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "guardrail: {blocked_patterns: ['*forbidden*']}")
	c.put("f", "a a b\n")
	before := picture(t, c.dir)
	first := runStep("touch ran", "")
	for _, bad := range []struct {
		code string
		step Args
	}{
		{"no_match", editStep("f", "c", "d")},
		{"many_matches", editStep("f", "a", "d")},
		{"not_regular_file", writeStep(".", "x")},
		{"file_exists", pathStep("mkdir", "f")},
		{"file_exists", linkStep("f", "x")},
		{"unknown_mask", writeStep("f", "[secret:0123abcd]")},
		{"invalid_path", pathStep("remove", "/")},
		{"invalid_arguments", pathStep("write", "f")},
		{"invalid_arguments", withFields(editStep("f", "b", "c"), Args{"mode": "600"})},
		{"invalid_arguments", withFields(writeStep("f", ""), Args{"mode": "rw"})},
		{"invalid_arguments", withFields(runStep("id", ""), Args{"runAs": "#0"})},
	} {
		wantText(t, c.refuses("apply", c.set(first, bad.step), bad.code), "step 2")
	}
	c.refuses("apply", c.set(editStep("none", "a", "b")), "not_found")
	c.refuses("apply", c.set(writeStep("none/f", "")), "not_found")
	c.refuses("apply", c.set(withFields(writeStep("f", ""), Args{"owner": "nobody-at-all"})), "not_found")
	c.refuses("apply", c.set(pathStep("remove", "f"), editStep("f", "b", "c")), "not_found")
	c.refuses("apply", c.set(), "invalid_arguments")
	c.refuses("apply", c.set(slices.Repeat([]Args{first}, 101)...), "invalid_arguments")
	c.refuses("apply", c.set(runStep("true", "echo forbidden")), "blocked")
	c.refuses("apply", withFields(c.set(runStep("echo forbidden", "")), Args{"dryRun": true}), "blocked")
	c.wantPicture(before)
	if len(*c.forms) > 0 {
		t.Errorf("got the forms %q, want none", *c.forms)
	}

	// What a command may yet make is no reason to refuse.
	c.apply("applied", runStep("mkdir made; echo a > made/f", ""), editStep("made/f", "a", "b"), writeStep("made/g", "c"))
	c.holds("made/f", "b\n")
}

func TestAStepThatIsAlreadyTrueIsUnchanged(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	c.put("conf", "workers 2\n")
	c.put("gone", "")
	steps := []Args{
		editStep("conf", "workers 2", "workers 20"),
		withFields(writeStep("f", "x"), Args{"mode": "600"}),
		pathStep("mkdir", "d"),
		linkStep("l", "d"),
		pathStep("remove", "gone"),
	}
	c.apply("applied", steps...)
	after := picture(t, c.dir)
	again := c.apply("applied", steps...)
	for i, step := range again.Results[0].Steps {
		if step.Status != "unchanged" {
			t.Errorf("step %d is %s, want unchanged", i+1, step.Status)
		}
	}
	c.wantPicture(after)
	c.refuses("undo", Args{"changeID": again.ChangeID}, "cannot_undo")
}

func TestARunStepIsRetriedAndStoppedAsAsked(t *testing.T) {
	t.Parallel()
	c := openChanges(t, "")
	c.apply("applied", withFields(runStep("echo >> log; test $(wc -l < log) = 2", ""), Args{"retrySeconds": 30}))
	c.holds("log", "\n\n")
	got := c.apply("rolled_back", writeStep("f", ""), withFields(runStep("sleep 60", ""), Args{"timeoutSeconds": 1}))
	wantText(t, got.Results[0].Error, "timeout")
	c.wantMode("f", 0)

	var running changeResult
	c.call("apply", withFields(c.set(writeStep("f", ""), runStep("touch up; sleep 60", "rm up")), Args{"waitSeconds": 0}), &running)
	awaitCondition(t, "the command", isThere(c.path("up")))
	c.refuses("undo", Args{"changeID": running.ChangeID}, "cannot_undo")
	c.change("job_cancel", Args{"jobID": running.JobID}, "web:rolled_back")
	c.wantMode("f", 0)
	c.wantMode("up", 0)
}

// A changeFleet has the nodes a, b, c and d, each with a home of its own that holds conf.
type changeFleet struct {
	*rig
	homes map[string]string
}

// hostAtHome is a server on which relative paths start in the test's own home, and not in the account's.
func hostAtHome(t *testing.T) *sshtest.Host {
	sshtest.Need(t, "sshd")
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	h, err := sshtest.StartOpenSSH(dir, nil, "Subsystem sftp internal-sftp -d "+dir+"/home")
	check(t, err)
	t.Cleanup(h.Close)
	if h.Home != dir+"/home" {
		t.Fatalf("the home is %s, want it in %s", h.Home, dir)
	}
	return h
}

func openChangeFleet(t *testing.T) changeFleet {
	config, homes := "nodes:\n", map[string]string{}
	for _, name := range []string{"a", "b", "c", "d"} {
		h := hostAtHome(t)
		config += h.YAML(name, "tags: [all]")
		homes[name] = h.Home
	}
	f := changeFleet{rig: start(t, "stdio", config), homes: homes}
	for name := range homes {
		f.put(name, "conf", "old\n")
	}
	return f
}

func (f changeFleet) put(node, name, content string) {
	check(f.t, os.WriteFile(f.homes[node]+"/"+name, []byte(content), 0o644))
}

// wantConfs takes the first word of each node's conf.
func (f changeFleet) wantConfs(want string) {
	f.t.Helper()
	var words []string
	for _, node := range slices.Sorted(maps.Keys(f.homes)) {
		content, err := os.ReadFile(f.homes[node] + "/conf")
		check(f.t, err)
		words = append(words, strings.Fields(string(content))[0])
	}
	if got := strings.Join(words, " "); got != want {
		f.t.Fatalf("the nodes hold %q, want %q", got, want)
	}
}

func TestAChangeGoesThroughAFleetWithCare(t *testing.T) {
	t.Parallel()
	f := openChangeFleet(t)
	forms := f.keepForms()
	set := func(more Args) Args {
		steps := []Args{editStep("conf", "old", "new"), runStep("test ! -e ~/fails", "true")}
		return withFields(Args{"tag": "all", "steps": steps}, more)
	}
	f.put("a", "fails", "")
	f.change("apply", set(nil), "a:rolled_back b,c,d:skipped")
	check(t, os.Rename(f.homes["a"]+"/fails", f.homes["c"]+"/fails"))
	f.change("apply", set(Args{"batch": 1}), "a,b:rolled_back c:rolled_back d:skipped")
	f.wantConfs("old old old old")
	stopped := f.change("apply", set(Args{"batch": 1, "onFailure": "stop"}), "a,b:applied c:rolled_back d:skipped")
	f.wantConfs("new new old old")

	f.put("b", "conf", "theirs\n")
	wantText(t, f.refuses("undo", Args{"changeID": stopped.ChangeID}, "file_changed"), "on b")
	f.change("undo", Args{"changeID": stopped.ChangeID, "nodeIDs": []string{"a"}}, "a:applied")
	f.wantConfs("old theirs old old")
	wantText(t, f.refuses("apply", set(nil), "no_match"), "on b")

	check(t, os.Remove(f.homes["c"]+"/fails"))
	f.put("b", "conf", "old\nand more\n")
	*forms = nil
	f.change("apply", set(nil), "a,b,c,d:applied")
	form := (*forms)[0]
	wantText(t, form, "Step 1 on a, c, d", "Step 1 on b", "and more", fmt.Sprintf("%q on c", f.homes["c"]+"/conf"))
	if strings.Count(form, "| +new") != 2 || strings.Count(form, "~/fails") != 1 {
		t.Errorf("want two diffs and one command:\n%s", form)
	}

	// A file that changes after the approval stops its node, before any step runs there.
	meddle := Args{"nodeIDs": []string{"a", "b"}, "steps": []Args{
		runStep("touch ~/ran; echo meddled >> "+f.homes["b"]+"/conf", ""),
		editStep("conf", "new", "newer"),
	}}
	got := f.change("apply", meddle, "a:rolled_back b:skipped")
	wantText(t, got.Results[0].Error, "file_changed")
	f.wantConfs("new new new new")
	if isThere(f.homes["b"] + "/ran")() {
		t.Error("a command ran on the node whose file had changed")
	}
}

func TestNodesThatShareAFileChangeItOnce(t *testing.T) {
	t.Parallel()
	h := hostAtHome(t)
	r := start(t, "stdio", "nodes:\n"+h.YAML("a")+h.YAML("b"))
	check(t, os.WriteFile(h.Home+"/conf", []byte("a\n"), 0o644))
	steps := []Args{editStep("conf", "a", "a\na"), linkStep("l", "conf"), writeStep("conf2", "x")}
	id := r.change("apply", Args{"nodeIDs": []string{"a", "b"}, "steps": steps}, "a:applied b:applied").ChangeID
	wantFile(t, h.Home+"/conf", []byte("a\na\n"))
	r.change("undo", Args{"changeID": id}, "a:applied")
	wantFile(t, h.Home+"/conf", []byte("a\n"))
}

func TestAFreezeStopsARolloutAndLeavesItsFinishedNodes(t *testing.T) {
	t.Parallel()
	f := openChangeFleet(t)
	f.put("a", "waits", "")
	steps := []Args{editStep("conf", "old", "new"), runStep("touch ~/up; while test -e ~/waits; do sleep 0.1; done", "")}
	var running changeResult
	f.call("apply", Args{"tag": "all", "steps": steps, "batch": 1, "waitSeconds": 0}, &running)
	awaitCondition(t, "the first node", isThere(f.homes["a"]+"/up"))
	f.cli(0, "freeze", "--nodes", "b", "--reason", "an incident")
	check(t, os.Remove(f.homes["a"]+"/waits"))
	got := f.change("job_status", Args{"jobID": running.JobID, "waitSeconds": 30}, "a:applied b:skipped c,d:skipped")
	wantText(t, got.Results[0].Error, "frozen")
	f.wantConfs("new old old old")
}

func TestAFreezeBetweenTwoTriesLeavesTheFinishedNodesToo(t *testing.T) {
	t.Parallel()
	f := openChangeFleet(t)
	f.put("b", "fails", "")
	steps := []Args{editStep("conf", "old", "new"), withFields(runStep("touch ~/up; test ! -e ~/fails", ""), Args{"retrySeconds": 600})}
	var running changeResult
	f.call("apply", Args{"tag": "all", "steps": steps, "batch": 1, "waitSeconds": 0}, &running)
	awaitCondition(t, "the second node", isThere(f.homes["b"]+"/up"))
	f.cli(0, "freeze", "--nodes", "b", "--reason", "an incident")
	got := f.change("job_status", Args{"jobID": running.JobID, "waitSeconds": 30}, "a:applied b:rolled_back c,d:skipped")
	wantText(t, got.Results[0].Error, "frozen")
	f.wantConfs("new old old old")
}
