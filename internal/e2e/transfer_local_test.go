package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"xops/internal/base/digest"
)

func localArgs(local, remote string, overwrite bool) Args {
	return Args{"nodeID": "n", "localPath": local, "remotePath": remote, "overwrite": overwrite}
}

func (m *mover) local(name string, data []byte) string {
	m.t.Helper()
	path := filepath.Join(m.WorkDir(), name)
	if data != nil {
		check(m.t, os.WriteFile(path, data, 0o644))
	}
	return path
}

func TestLocalTransfers(t *testing.T) {
	t.Parallel()
	m := newMover(t, "")
	m.serve("stdio")
	var shown string
	m.Form = func(message string) bool { shown = message; return true }
	for _, size := range []int{0, 1, striped + 1} {
		data, name := randomBytes(size), fmt.Sprintf("a \"file\"\n%d", size)
		var out struct {
			Status, SHA256 string
			Bytes          int
		}
		m.local(name, data)
		m.call("upload", localArgs(name, m.at(name), false), &out)
		wantText(t, shown, "From local file", m.WorkDir(), fmt.Sprint(size, " bytes"))
		wantFile(t, m.at(name), data)
		m.refuses("upload", localArgs(name, m.at(name), false), "file_exists")

		back := m.local("back", oldContent)
		m.refuses("download", localArgs(back, m.at(name), false), "file_exists")
		m.call("download", localArgs(back, m.aged(name), true), &out)
		wantText(t, shown, "To local file", back, "moderate")
		if wantFile(t, back, data); out.Status != "success" || out.Bytes != size || out.SHA256 != digest.Sum(data) {
			t.Errorf("%+v", out)
		}
	}

	// More calls than slots take turns.
	m.Form = Yes
	var calls sync.WaitGroup
	for i := range 6 {
		calls.Go(func() {
			if err := m.Call(t.Context(), "xops_upload", localArgs("back", m.at(fmt.Sprint(i%3)), true), nil); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	wantFile(t, m.at("2"), randomBytes(striped+1))
	wantNoTemp(t, m.dir)
	wantNoTemp(t, m.WorkDir())
	if _, err := os.Stat(m.Path("mcp-transfers")); err == nil {
		t.Error("a stdio server made the state directory")
	}
}

func TestLocalTransferReportsProgress(t *testing.T) {
	t.Parallel()
	m := newMover(t, "guardrail: {approval_threshold: dangerous}\n")
	server, h := m.Command("mcp", "serve"), m.tap.hold("fsync")
	in, errIn := server.StdinPipe()
	out, errOut := server.StdoutPipe()
	check(t, errors.Join(errIn, errOut, server.Start()))
	defer server.Wait()
	defer in.Close()
	defer h.pass()
	defer time.AfterFunc(patience, func() { server.Process.Kill() }).Stop()
	check(t, json.NewEncoder(in).Encode(request{"2.0", 1, "tools/call", Args{
		"name": "xops_upload", "arguments": localArgs(m.local("file", newContent), m.at("file"), false),
		"_meta": Args{"progressToken": "p", "io.modelcontextprotocol/protocolVersion": protocolVersion, "io.modelcontextprotocol/clientCapabilities": Args{}},
	}}))
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), `"progress":30,"total":30`) {
			return
		} else if strings.Contains(lines.Text(), `"id":1`) {
			t.Fatal(lines.Text())
		}
	}
	t.Error("no progress came")
}

func TestLocalPathsAreConfined(t *testing.T) {
	t.Parallel()
	m := newMover(t, "")
	m.serve("stdio")
	remote, outside := m.plant("file", oldContent), filepath.Join(m.Home, "outside")
	check(t, errors.Join(os.WriteFile(outside, oldContent, 0o600), os.Mkdir(m.local(".ssh", nil), 0o700), syscall.Mkfifo(m.local("fifo", nil), 0o600),
		os.Symlink(outside, m.local("link", nil)), os.Symlink(m.Home, m.local("home", nil)), os.Symlink(".ssh", m.local("plain", nil))))
	m.local(".env", oldContent)
	m.local(".ssh/notes", oldContent)
	refuses := func(path, code string) {
		t.Helper()
		m.refuses("upload", localArgs(path, m.at("new"), true), code)
		m.refuses("download", localArgs(path, remote, true), code)
	}
	for _, path := range []string{outside, "../outside", "home/outside", "../none/file", ".env", "plain/notes", m.WorkDir() + "-2/file"} {
		refuses(path, "local_path_denied")
	}
	for path, code := range map[string]string{"link": "not_regular_file", "fifo": "not_regular_file", ".": "not_regular_file", "none/file": "not_found", "file/": "invalid_path"} {
		refuses(path, code)
	}

	wantText(t, m.refuses("upload", localArgs(".", m.at("new"), false), "not_regular_file"), "use xops_sync")

	// A root opens nothing that is secret, and the home directory is none by default.
	check(t, m.Configure(m.nodes+fmt.Sprintf("mcp: {local_roots: [%q]}\n", m.Home)))
	m.serve("stdio").call("upload", localArgs(outside, m.at("allowed"), false), nil)
	refuses(m.Path("mcp.token"), "local_path_denied")
	check(t, errors.Join(m.Configure(m.nodes), os.RemoveAll(m.WorkDir()), os.Symlink(m.Home, m.WorkDir())))
	m.serve("stdio")
	wantText(t, m.refuses("upload", localArgs("outside", m.at("new"), false), "local_path_denied"), "mcp.local_roots")
	wantFile(t, m.at("new"), nil)
}

func TestLocalTransfersThatGoWrong(t *testing.T) {
	t.Parallel()
	m := newMover(t, "")
	m.serve("stdio")
	during := func(at, tool string, args Args, meddle func(*hold)) string {
		h, done := m.tap.hold(at), make(chan error)
		go func() { done <- m.Call(t.Context(), "xops_"+tool, args, nil) }()
		h.wait()
		meddle(h)
		return fmt.Sprint(<-done)
	}
	source, file := m.local("source", newContent), m.plant("file", oldContent)
	wantText(t, during("create", "upload", localArgs(source, file, true), func(h *hold) { os.Truncate(source, 31); h.pass() }), "longer than 30")
	wantText(t, during("create", "upload", localArgs(source, file, true), func(h *hold) { os.Chtimes(source, time.Time{}, time.Unix(1, 0)); h.pass() }), "file_changed")
	wantFile(t, file, oldContent)
	wantNoTemp(t, m.dir)

	wantText(t, during("read", "download", localArgs("saved", file, false), func(h *hold) { m.local("saved", newContent); h.pass() }), "file_exists")
	wantText(t, during("read", "download", localArgs("saved", file, true), (*hold).drop), "connection_lost")
	wantFile(t, m.local("saved", nil), newContent)
	wantNoTemp(t, m.WorkDir())

	wantText(t, during("publish reply", "upload", localArgs("saved", file, true), (*hold).drop), "outcome_unknown:", digest.Sum(newContent))
	if lines := m.audit(); lines[len(lines)-1].Outcome != "unknown" {
		t.Errorf("%+v", lines[len(lines)-1])
	}

	// An approval is for the file that was shown.
	m.Form = nil
	args := localArgs("saved", m.at("approved"), false)
	m.approve(m.pending("upload", args))
	m.local("saved", oldContent)
	m.pending("upload", args)
}
