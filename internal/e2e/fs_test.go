//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/sshx/sshtest"
)

func TestListingIsPaged(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		f.Form = nil
		var want, got []string
		for i := range 1250 {
			want = append(want, fmt.Sprintf("%04d", i))
			f.put("d/"+want[i], "")
		}
		for page := f.do("fs_ls", Args{"path": "d"}); ; page = f.do("fs_ls", Args{"path": "d", "offset": page.NextOffset, "limit": 5000}) {
			for _, file := range page.Files {
				got = append(got, file.Name)
			}
			if page.Total != len(want) || !slices.Contains([]int{200, 1200, 0}, page.NextOffset) {
				t.Fatalf("total %d, next %d", page.Total, page.NextOffset)
			}
			if page.NextOffset == 0 {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("the pages hold %d names, want %d in order", len(got), len(want))
		}
		check(t, os.Remove(f.path("d/0000")))
		if total := f.do("fs_ls", Args{"path": "d", "offset": 200}).Total; total != len(want)-1 {
			t.Errorf("after a removal a later page counts %d names, want %d", total, len(want)-1)
		}

		f.put("e/file", "abc")
		f.link("e/link", "../d")
		check(t, os.Mkdir(f.path("e/dir"), 0o755))
		check(t, os.Chmod(f.path("e/dir"), fs.ModeSticky|0o777))
		check(t, os.Chmod(f.path("e/file"), fs.ModeSetuid|0o640))
		e := f.do("fs_ls", Args{"path": "e/"}).Files
		for i, want := range []string{"dir drwxrwxrwt true", "file -rwSr----- false", "link lrwxrwxrwx false"} {
			if got := fmt.Sprintf("%s %s %t", e[i].Name, e[i].Mode, e[i].IsDir); got != want {
				t.Errorf("entry %d is %q, want %q", i, got, want)
			}
		}
		if e[1].Size != 3 {
			t.Errorf("the file's size is %d, want 3", e[1].Size)
		}
		if one := f.do("fs_ls", Args{"path": "e/file"}).Files; len(one) != 1 || one[0] != e[1] {
			t.Errorf("a file is listed as %+v, want only %+v", one, e[1])
		}
		if empty := f.do("fs_ls", Args{"path": "e/dir"}).Files; empty == nil || len(empty) > 0 {
			t.Errorf("an empty directory is listed as %#v, want an empty list", empty)
		}
	})
}

func TestRelativePathsStartAtHome(t *testing.T) {
	h := sshtest.InProcess(t, sshtest.Options{})
	f := openFolder(t, h.Host)
	f.call("write_file", Args{"nodeID": "web", "path": "~/notes", "content": "x"}, nil)
	var got fileResult
	f.call("read_file", Args{"nodeID": "web", "path": "notes"}, &got)
	if got.Content != "x" || !strings.HasSuffix(got.Path, "/home/notes") {
		t.Errorf("%+v", got)
	}
	if commands := h.Commands(); len(commands) > 0 {
		t.Errorf("file tools ran %q", commands)
	}
}

func TestMkdirAndTouch(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		f.do("fs_mkdir", Args{"path": "a/b/c/"})
		f.do("fs_mkdir", Args{"path": "a/b"})
		f.do("fs_touch", Args{"path": "a/b/c/new"})
		f.holds("a/b/c/new", "")
		f.put("old", "kept")
		check(t, os.Chtimes(f.path("old"), time.Time{}, time.Unix(1, 0)))
		f.do("fs_touch", Args{"path": "old"})
		f.holds("old", "kept")
		if info, _ := os.Stat(f.path("old")); time.Since(info.ModTime()) > time.Hour {
			t.Errorf("modified %v", info.ModTime())
		}
		f.fails("fs_mkdir", Args{"path": "old"}, "file_exists")
		f.fails("fs_mkdir", Args{"path": "old/x"}, "not_directory")
		f.fails("fs_touch", Args{"path": "none/x"}, "not_found")
	})
}

func TestMove(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		f.put("a", "a")
		f.put("d/b", "b")
		f.link("link", "d")
		f.fails("fs_mv", Args{"oldPath": "a", "newPath": "d/b"}, "file_exists", "overwrite")
		f.fails("fs_mv", Args{"oldPath": "a", "newPath": "d", "overwrite": true}, "file_exists", "full new name")
		f.fails("fs_mv", Args{"oldPath": "d", "newPath": "link/inner"}, "invalid_path")
		f.fails("fs_mv", Args{"oldPath": "none", "newPath": "x"}, "not_found")
		f.holds("d/b", "b")
		f.do("fs_mv", Args{"oldPath": "a", "newPath": "c"})
		f.do("fs_mv", Args{"oldPath": "c", "newPath": "d/b", "overwrite": true})
		f.do("fs_mv", Args{"oldPath": "link", "newPath": "link2"})
		f.do("fs_mv", Args{"oldPath": "d", "newPath": "e"})
		f.holds("e/b", "a")
		for _, old := range []string{"a", "c", "d", "link"} {
			f.wantMode(old, 0)
		}
		if mode := f.mode("link2"); mode.Type() != fs.ModeSymlink {
			t.Errorf("the moved link has mode %v, want a link", mode)
		}
	})
}

func TestCopyAndRemove(t *testing.T) {
	onFileServers(t, func(t *testing.T, f folder) {
		big, deep := strings.Repeat("0123456789", 300_000), strings.Repeat("d/", 40)
		f.put("outside/precious", "kept")
		files := map[string]string{"big": big, "empty": "", deep + "f": "deep", "odd \n'*/é": "odd", "locked/f": "locked"}
		for i := range 450 {
			files[fmt.Sprint("many/", i)] = fmt.Sprint(i)
		}
		for name, content := range files {
			f.put("src/"+name, content)
		}
		f.link("src/out", f.path("outside"))
		check(t, os.Chmod(f.path("src/big"), 0o700))
		check(t, os.Chmod(f.path("src/locked"), 0o500))
		copied := f.do("fs_cp", Args{"srcPath": "src", "destPath": "copy"}).Entries
		for name, content := range files {
			f.holds("copy/"+name, content)
		}
		f.wantMode("copy/big", 0o700)
		f.wantMode("copy/locked", fs.ModeDir|0o500)
		if to, _ := os.Readlink(f.path("copy/out")); to != f.path("outside") || copied != len(files)+45 {
			t.Errorf("the link leads to %q; %d entries", to, copied)
		}
		check(t, os.Chmod(f.path("src/locked"), 0o700))
		check(t, os.Chmod(f.path("copy/locked"), 0o700))

		f.fails("fs_cp", Args{"srcPath": "src", "destPath": "src/many"}, "invalid_path")
		f.fails("fs_cp", Args{"srcPath": "src/big", "destPath": "outside/precious"}, "file_exists", "overwrite")
		f.do("fs_cp", Args{"srcPath": "src/big", "destPath": "outside"})
		f.holds("outside/big", big)
		f.do("fs_cp", Args{"srcPath": "src/many/7", "destPath": "outside/big", "overwrite": true})
		f.holds("outside/big", "7")

		for name, code := range map[string]string{"copy/.": "invalid_path", "copy/many/..": "invalid_path", "copy/out/": "not_directory", "none": "not_found"} {
			f.fails("fs_rm", Args{"path": name}, code)
		}
		var shown string
		f.Form = func(form string) bool { shown = form; return true }
		if removed := f.do("fs_rm", Args{"path": "copy/"}).Entries; removed != copied {
			t.Errorf("copied %d, removed %d", copied, removed)
		}
		wantText(t, shown, "dangerous")
		f.do("fs_rm", Args{"path": "src/out"})
		f.wantMode("copy", 0)
		f.wantMode("src/out", 0)
		f.holds("outside/precious", "kept")
	})
}

// The server here serves no files at all, so a missing guard could remove none.
func TestRootsAreNeverRemoved(t *testing.T) {
	h := sshtest.InProcess(t, sshtest.Options{SFTP: func(ssh.Channel) {}})
	r := start(t, "stdio", "guardrail: {enabled: false}\nnodes:\n"+h.YAML("web"))
	for _, root := range []string{"/", "//", "/.", "/tmp/..", "~", "~/", ".", "/C:/", ""} {
		r.refuses("fs_rm", Args{"nodeID": "web", "path": root}, "invalid_path")
	}
}

func TestAFailedCopyLeavesNothing(t *testing.T) {
	f := openFolder(t, sshtest.OpenSSH(t, "Subsystem sftp internal-sftp -P symlink"))
	f.put("src/a/f", "x")
	f.put("kept", "x")
	f.link("src/a/link", "f")
	f.fails("fs_cp", Args{"srcPath": "src", "destPath": "copy"}, "permission_denied", "link")
	f.wantMode("copy", 0)
	f.holds("kept", "x")
}

func TestAFullDiskKeepsTheOldContent(t *testing.T) {
	server := "/usr/lib/openssh/sftp-server"
	if _, err := os.Stat(server); err != nil {
		sshtest.Lacks(t, server)
	}
	script := t.TempDir() + "/limited"
	check(t, os.WriteFile(script, []byte("trap '' XFSZ; ulimit -f 64; exec "+server), 0o644))
	f := openFolder(t, sshtest.OpenSSH(t, "Subsystem sftp /bin/sh "+script))
	f.put("f", "old")
	for _, inPlace := range []bool{false, true} {
		f.fails("write_file", Args{"path": "f", "content": strings.Repeat("x", 1<<20), "inPlace": inPlace}, "sftp_failed", "full disk")
		f.holds("f", "old")
	}
}
