//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"xops/sshx/sshtest"
	"xops/transfer"
)

// uploadWithMode uploads by the transport's own tool, and returns the form.
func (m *mover) uploadWithMode(transport, path string, data []byte, mode string) (shown string) {
	m.t.Helper()
	m.Form = func(message string) bool { shown = message; return true }
	args := uploadArgs(path, data, true)
	if transport == "stdio" {
		args = localArgs(m.local("source", data), path, true)
	}
	if mode != "" {
		args["mode"] = mode
	}
	if transport == "stdio" {
		m.call("upload", args, nil)
	} else {
		m.prepare(args).put(data).want(m.t, 200, "")
	}
	wantFile(m.t, path, data)
	return shown
}

func wantAccess(t *testing.T, path string, mode fs.FileMode, uid int) {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); info.Mode() != mode || owner != uid {
		t.Errorf("%s has mode %v and owner %d, want %v and %d", path, info.Mode(), owner, mode, uid)
	}
}

func TestUploadModes(t *testing.T) {
	t.Parallel()
	onBothTransports(t, func(t *testing.T, transport string) {
		m := newMover(t, "")
		m.serve(transport)
		for i, c := range []struct {
			old        fs.FileMode // zero if there is no file
			mode       string
			want       fs.FileMode
			form, risk string
		}{
			{0, "", 0o600, "0600", "moderate"},
			{0, "keep", 0o600, "0600", "moderate"},
			{0, "666", 0o666, "0666", "moderate"},
			{0, "0", 0, "0000", "moderate"},
			{0o600, "", 0o600, "0600, as now", "moderate"},
			{0o644, "", 0o600, "CHANGES from 0644 to 0600", "moderate"},
			{0o644, "0755", 0o755, "CHANGES from 0644 to 0755", "moderate"},
			{0o751, "keep", 0o751, "0751, as now", "moderate"},
			{0, "4755", 0o755 | fs.ModeSetuid, "4755", "dangerous"},
			{0o755 | fs.ModeSetuid, "keep", 0o755 | fs.ModeSetuid, "4755, as now", "dangerous"},
		} {
			path := m.at(fmt.Sprint(i))
			if c.old != 0 {
				check(t, os.Chmod(m.plant(fmt.Sprint(i), oldContent), c.old))
			}
			if c.want == 0 && os.Getuid() != 0 {
				continue // the test could not read it back
			}
			data := newContent
			if c.want&fs.ModeSetuid != 0 {
				data = randomBytes(striped) // a write that came after the mode would clear the bit
			}
			shown := m.uploadWithMode(transport, path, data, c.mode)
			wantText(t, shown, c.form, c.risk)
			wantAccess(t, path, c.want, os.Getuid())
		}
		wantNoTemp(t, m.dir)
	})
}

func TestUploadModesThatAreRefused(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	for _, mode := range []string{"rw-r--r--", "0688", "10644", "-1", "Keep", " 644"} {
		args := uploadArgs(m.at("file"), newContent, false)
		args["mode"] = mode
		wantText(t, m.refuses("prepare_upload", args, "invalid_arguments"), "keep")
	}

	args := uploadArgs(m.plant("file", oldContent), newContent, true)
	args["mode"] = "keep"
	p := m.prepare(args)
	args["mode"] = "0777"
	m.refuses("prepare_upload", args, "transfer_conflict")
	check(t, os.Chmod(m.at("file"), 0o600)) // so the approved mode would now open it to others
	p.put(newContent).want(t, 502, "transfer_failed", "file_changed")
	p.ends(transfer.Failed)
	wantFile(t, m.at("file"), oldContent)
}

func TestAFormShowsNoModeAtASecretPath(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	check(t, os.Mkdir(m.at(".ssh"), 0o700))
	path := m.plant(".ssh/notes", oldContent)
	check(t, os.Chmod(path, 0o751|fs.ModeSetuid))
	if shown := m.uploadWithMode("http", path, newContent, "keep"); strings.Contains(shown, "4751") || strings.Contains(shown, "0751") {
		t.Errorf("the form tells what is at a secret path:\n%s", shown)
	}
	wantAccess(t, path, 0o751, os.Getuid())
}

func TestAFormSaysWhenAnUploadChangesTheOwner(t *testing.T) {
	t.Parallel()
	host := sshtest.Accounts(t)
	const stranger = 4321
	for _, c := range []struct {
		user, mode, form string
		want             fs.FileMode
		uid              int
	}{
		{"root", "", "CHANGES from 4321:4321 to root (0:0)", 0o600, 0},
		{"root", "keep", "4755, as now", 0o755 | fs.ModeSetuid, stranger},
		{"trusted", "keep", "from 4321:4321 to trusted", 0o755, sshtest.TrustedUID},
	} {
		m := &mover{rig: start(t, "http", "nodes:\n"+host.As(c.user).YAML("n")), dir: host.Home}
		path := m.plant("program", oldContent)
		check(t, errors.Join(os.Chown(path, stranger, stranger), os.Chmod(path, 0o755|fs.ModeSetuid)))
		wantText(t, m.uploadWithMode("http", path, newContent, c.mode), c.form)
		wantAccess(t, path, c.want, c.uid)
	}
}
