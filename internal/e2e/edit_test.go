//go:build unix

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"xops/sshx/sshtest"
)

func editOf(oldText, newText string) Args {
	return Args{"path": "f", "oldText": oldText, "newText": newText}
}

func TestAnEditSpeaksTheFilesDialect(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	f.put("f", "a\r\nb\r\nc\r\n")
	f.do("edit_file", editOf("a\nb", "a\nnew\nb"))
	f.holds("f", "a\r\nnew\r\nb\r\nc\r\n")

	const latin1 = "caf\xe9 au lait\nport 80\n"
	f.put("f", latin1)
	var read struct {
		Content, Encoding string
		InvalidUTF8       bool
	}
	f.call("read_file", f.args(Args{"path": "f"}), &read)
	if want := "caf\uFFFD au lait\nport 80\n"; read.Content != want || !read.InvalidUTF8 {
		t.Errorf("got %+v, want %q with invalidUTF8", read, want)
	}
	f.fails("write_file", Args{"path": "f", "content": read.Content}, "wrong_encoding", "U+FFFD")
	f.fails("edit_file", editOf("lait", "thé"), "wrong_encoding", "not UTF-8")
	f.holds("f", latin1)
	f.do("edit_file", editOf("80", "443"))
	f.holds("f", "caf\xe9 au lait\nport 443\n")

	// A file that may not be read unasked is checked after the approval.
	f.put(".env", latin1)
	f.fails("write_file", Args{"path": ".env", "content": read.Content}, "wrong_encoding")
	f.holds(".env", latin1)
}

func TestEditsThatAreApprovedTogetherAllApply(t *testing.T) {
	doubled := func(letter string) string { return letter + letter }
	for _, c := range []struct {
		name, old, want string
		replace         func(letter string) string
	}{
		{"f", "a\nb\nc\nd\ne\n", "aa\nbb\ncc\ndd\nee\n", doubled},
		// This one is not read before approval.
		{".env", "a\nb\nc\nd\ne\n", "aa\nbb\ncc\ndd\nee\n", doubled},
		// An answer brings what was read for its form, which the other edits have since outdated unseen.
		{"same-size", "a\nb\nc\n", "A\nB\nC\n", strings.ToUpper},
	} {
		t.Run("by form, "+c.name, func(t *testing.T) {
			letters := strings.Fields(c.old)
			f := openFolder(t, sshtest.OpenSSH(t))
			f.put(c.name, c.old)
			var shown, edits sync.WaitGroup
			shown.Add(len(letters))
			f.Form = func(string) bool { shown.Done(); shown.Wait(); return true }
			for _, letter := range letters {
				edits.Go(func() {
					args := f.args(Args{"path": c.name, "oldText": letter, "newText": c.replace(letter)})
					if err := f.Call(t.Context(), "xops_edit_file", args, nil); err != nil {
						t.Errorf("the edit of %s: %v", letter, err)
					}
				})
			}
			edits.Wait()
			f.holds(c.name, c.want)
		})
	}
	t.Run("by an operator", func(t *testing.T) {
		f := openFolder(t, sshtest.OpenSSH(t))
		f.put("f", "a\nb\n")
		f.Form = nil
		f.approve(f.pending("edit_file", f.args(editOf("a", "A"))))
		f.approve(f.pending("edit_file", f.args(editOf("b", "B"))))
		f.do("edit_file", editOf("a", "A"))
		f.do("edit_file", editOf("b", "B"))
		f.holds("f", "A\nB\n")
	})
}

func TestAYesToAFileThatHasSinceChangedBringsANewForm(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	for _, line := range []string{"appended", "same"} { // the second shows only in the file's time
		f.put("f", "a\nsize\n")
		check(t, os.Chtimes(f.path("f"), time.Time{}, time.Now().Add(-time.Minute)))
		f.Form = func(string) bool { f.put("f", "a\n"+line+"\n"); return true }
		result, err := f.Result(t.Context(), "xops_edit_file", f.args(editOf("a\n", "b\n")))
		check(t, err)
		wantText(t, result.InputRequests["approval"].Params.Message, "changed while the form was open", line)
		f.holds("f", "a\n"+line+"\n")
	}
}

// putUnnoticed gives a file the same time whenever it is written.
func (f folder) putUnnoticed(name, content string) {
	f.put(name, content)
	check(f.t, os.Chtimes(f.path(name), time.Time{}, time.Unix(1e9, 0)))
}

// The call that brings the answer reads no file whose size and time are as they were.
func TestAYesNeverOverwritesAChangeThatSizeAndTimeHide(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string][]Args{
		"an edit":            {editStep("f", "a", "b")},
		"a write":            {writeStep("f", "b 1\n")},
		"one already true":   {writeStep("f", "a 1\n")},
		"after a command":    {runStep("touch ran", ""), editStep("f", "a", "b")},
		"beside another one": {editStep("g", "a", "b"), editStep("f", "a", "b")},
	} {
		t.Run(name, func(t *testing.T) {
			c := openChanges(t, "")
			c.put("g", "a 1\n")
			c.putUnnoticed("f", "a 1\n")
			c.Form = func(string) bool { c.putUnnoticed("f", "a 2\n"); return true }
			wantText(t, c.change("apply", c.set(steps...), "web:skipped").Results[0].Error, "file_changed")
			c.holds("f", "a 2\n")
			c.holds("g", "a 1\n")
			if isThere(c.path("ran"))() {
				t.Error("a command ran on the node whose file had changed")
			}

			c.putUnnoticed("f", "a 1\n")
			c.fails("edit_file", editOf("a", "b"), "file_changed")
			c.holds("f", "a 2\n")
		})
	}
}

func TestAnEditThatAnotherHasMadeMeanwhileIsNotMadeTwice(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	for name, earlier := range map[string]func(){
		"nothing":                    func() {},
		"the same edit, taken back":  func() { f.do("edit_file", editOf("ab", "ba")) },
		"the same edit, edited back": func() { f.do("edit_file", editOf("ab", "ba")); f.do("edit_file", editOf("ba", "ab")) },
	} {
		t.Log("before it came", name)
		f.Form = Yes
		f.putUnnoticed("f", "abb\n")
		earlier()
		f.putUnnoticed("f", "abb\n")
		f.Form = func(string) bool { f.putUnnoticed("f", "bab\n"); return true }
		f.fails("edit_file", editOf("ab", "ba"), "file_changed")
		f.holds("f", "bab\n")
	}
}

func TestRemovingOneFileIsNotCalledRecursive(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t))
	f.put("f", "x")
	var shown string
	f.Form = func(form string) bool { shown = form; return true }
	f.do("fs_rm", Args{"path": "f"})
	if strings.Contains(shown, "recursively") {
		t.Errorf("the form says:\n%s", shown)
	}
}

func TestHostsManyEditsOfALargeFileStayUnder256MiB(t *testing.T) {
	if os.Getenv("XOPS_HOSTS") == "" || os.Getenv("XOPS_RACE") != "" {
		t.Skip("set XOPS_HOSTS=1")
	}
	for name, approved := range map[string]bool{"unapproved": false, "approved": true} {
		t.Run(name, func(t *testing.T) {
			f := openFolder(t, sshtest.OpenSSH(t))
			f.Form = func(string) bool { return approved }
			calls := map[bool]int{false: 32, true: 8}[approved]
			var content bytes.Buffer
			for i := range calls {
				fmt.Fprintf(&content, "<%d>\r\n", i)
			}
			f.put("f", content.String()+strings.Repeat("filler\r\n", 30_000_000/8))
			var edits sync.WaitGroup
			for i := range calls {
				edits.Go(func() {
					err := f.Call(t.Context(), "xops_edit_file", f.args(editOf(fmt.Sprintf("<%d>", i), "x")), nil)
					if refused := strings.HasPrefix(fmt.Sprint(err), "approval_required"); approved && err != nil || !approved && !refused {
						t.Errorf("edit %d: %v", i, err)
					}
				})
			}
			edits.Wait()
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.Process.Pid))
			check(t, err)
			peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
			t.Logf("peak memory: %d MiB", peak>>10)
			if peak > 256<<10 {
				t.Error("want under 256 MiB")
			}
		})
	}
}
