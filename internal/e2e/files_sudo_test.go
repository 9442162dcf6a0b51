//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"xops/sshx/sshtest"
)

// rootsFolder belongs to root, and "web" logs in as another account.
func rootsFolder(t *testing.T, user string, node ...string) folder {
	h := sshtest.Accounts(t, "fish")
	r := install(t, "credential: {stores: {env: {type: env}}}\nnodes:\n"+h.As(user).YAML("web", node...))
	r.Env = append(r.Env, "SUDO_PASSWORD="+sshtest.UserPassword)
	f := folder{r.serve("stdio"), h.Dir + "/files"}
	f.put("conf", "port 80\n")
	f.put("private/notes", "hunter2\n")
	check(t, os.Chmod(f.path("private"), 0o700))
	return f
}

func (f folder) owner(name string) string {
	info, err := os.Stat(f.path(name))
	check(f.t, err)
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Uid, ":", stat.Gid)
}

func TestFileToolsUnderSudo(t *testing.T) {
	for _, user := range []string{"asked", "trusted", "fish"} {
		t.Run(user, func(t *testing.T) {
			f := rootsFolder(t, user, "privilege_password_ref: {store_id: env, item_id: SUDO_PASSWORD}")
			f.fails("read_file", Args{"path": "private/notes"}, "permission_denied", "sudo")
			f.fails("write_file", Args{"path": "conf", "content": ""}, "permission_denied", "sudo")

			var shown string
			f.Form = func(form string) bool { shown = form; return true }
			root := func(tool string, args Args) fileResult {
				t.Helper()
				args["sudo"], shown = true, ""
				result := f.do(tool, args)
				wantText(t, shown, "as root")
				return result
			}
			check(t, os.Chown(f.path("conf"), 1234, 5678))
			root("edit_file", Args{"path": "conf", "oldText": "80", "newText": "443"})
			wantText(t, shown, "+port 443")
			f.holds("conf", "port 443\n")
			if f.owner("conf") != "1234:5678" {
				t.Errorf("the owner is %s", f.owner("conf"))
			}
			root("edit_file", Args{"path": "private/notes", "oldText": "2", "newText": "3"})
			if strings.Contains(shown, "hunter") {
				t.Errorf("root's file was read before approval:\n%s", shown)
			}
			root("fs_mkdir", Args{"path": "private/a/b"})
			root("fs_touch", Args{"path": "private/a/b/empty"})
			root("write_file", Args{"path": "private/a/new", "content": "new"})
			root("fs_cp", Args{"srcPath": "private/a", "destPath": "private/copy"})
			root("fs_mv", Args{"oldPath": "private/copy/new", "newPath": "private/moved"})
			root("fs_rm", Args{"path": "private/a"})
			if got := root("read_file", Args{"path": "private/notes"}).Content; got != "hunter3\n" || root("fs_ls", Args{"path": "private"}).Total != 3 {
				t.Errorf("read %q, or the listing is wrong", got)
			}
			f.holds("private/moved", "new")
			if f.owner("private/moved") != "0:0" {
				t.Errorf("the owner is %s", f.owner("private/moved"))
			}

			// What only root can see was not approved.
			f.link("private/link", "../conf")
			check(t, os.Link(f.path("private/notes"), f.path("private/twin")))
			f.fails("write_file", Args{"path": "private/link", "content": "", "sudo": true}, "path_changed", f.path("conf"))
			f.fails("write_file", Args{"path": "private/notes", "content": "", "sudo": true}, "not_atomic", "hard links")
			f.holds("conf", "port 443\n")
		})
	}
}

func TestFileSudoFailuresNameTheirCause(t *testing.T) {
	read := Args{"path": "private/notes", "sudo": true}
	rootsFolder(t, "trusted", "sudo_mode: su").fails("read_file", read, "sudo_unavailable", "sudo_mode su")
	rootsFolder(t, "trusted", "sftp_server: /nowhere").fails("read_file", read, "sftp_unavailable", "sftp_server")
	rootsFolder(t, "asked", "sudo_mode: sudo").fails("read_file", read, "sudo_failed", "password")
}

func TestAnOrdinaryAccountLosesNothing(t *testing.T) {
	f := rootsFolder(t, "plain")
	f.put("open/theirs", "old")
	f.put("shut/writable", "old")
	f.put("open/tree/roots/f", "x")
	f.put("open/tree/removable", "x")
	for name, mode := range map[string]fs.FileMode{"open": 0o777, "open/tree": 0o777, "open/theirs": 0o666, "shut/writable": 0o666} {
		check(t, os.Chmod(f.path(name), mode))
	}
	for name, code := range map[string]string{"open/theirs": "not_atomic", "shut/writable": "permission_denied"} {
		f.fails("write_file", Args{"path": name, "content": "new"}, code, "inPlace")
		f.holds(name, "old")
		f.do("write_file", Args{"path": name, "content": "new", "inPlace": true})
		f.holds(name, "new")
		if f.owner(name) != "0:0" {
			t.Errorf("the owner is %s", f.owner(name))
		}
	}
	f.fails("fs_mv", Args{"oldPath": "shut/writable", "newPath": "open/moved"}, "permission_denied")
	f.wantMode("open/moved", 0)
	f.fails("fs_rm", Args{"path": "open/tree"}, "permission_denied", "partway", "3 are left", "permission denied", "roots/f")
}
