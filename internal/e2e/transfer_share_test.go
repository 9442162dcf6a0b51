package e2e

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"xops/internal/base/digest"
	"xops/transfer"
)

// secondProcess starts a stdio server beside the mover's service, on the same configuration.
func (m *mover) secondProcess() *rig {
	second := *m.rig
	return second.serve("stdio")
}

func TestAnUploadAndAnEditOfOneFileTakeTurns(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	// The edit goes by the other name, since the tap holds up a whole channel.
	startEdit := func(editor *rig, file string) <-chan error {
		edited := make(chan error, 1)
		args := Args{"nodeID": "twin", "path": file, "oldText": "old", "newText": "edited"}
		go func() { edited <- editor.Call(t.Context(), "xops_edit_file", args, nil) }()
		return edited
	}
	for name, editor := range map[string]*rig{"one process": m.rig, "two processes": m.secondProcess()} {
		m.sub(name+", the edit is first", func(t *testing.T, m *mover) {
			file := m.plant("file", oldContent)
			upload := m.prepare(uploadArgs(file, newContent, true))
			editCommits := m.tap.hold("publish")
			edited := startEdit(editor, file)
			editCommits.wait()

			end := upload.begin(bytes.NewReader(newContent))
			upload.until(func(st transfer.Status) bool { return st.SHA256 != "" })
			// A whole upload that starts later gives the first every chance to commit.
			m.prepare(uploadArgs(m.at("other"), newContent, false)).put(newContent).want(t, 200, "")
			if state := upload.status().State; state != transfer.Verifying {
				t.Errorf("the upload is %s during the edit's commit, want it to wait as verifying", state)
			}
			editCommits.pass()
			check(t, <-edited)
			end().want(t, 200, "")
			wantFile(t, file, newContent)
		})
		m.sub(name+", the upload is first", func(t *testing.T, m *mover) {
			file := m.plant("file", oldContent)
			upload := m.prepare(uploadArgs(file, newContent, true))
			uploadCommits := m.tap.hold("publish")
			end := upload.begin(bytes.NewReader(newContent))
			uploadCommits.wait()

			edited := startEdit(editor, file)
			check(t, <-startEdit(editor, m.plant("other", oldContent)))
			wantFile(t, file, oldContent)
			uploadCommits.pass()
			end().want(t, 200, "")
			if err := <-edited; err == nil {
				t.Error("the edit succeeded, though the upload had replaced its text")
			}
			wantFile(t, file, newContent)
		})
	}
}

func TestFileToolsLeaveTheEvidenceOfAnUnknownUploadAlone(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	stdio := m.secondProcess()
	check(t, os.Mkdir(m.at("dir"), 0o700))
	file := m.plant("dir/file", oldContent)
	write := func(path string) Args { return Args{"nodeID": "twin", "path": path, "content": "written"} }
	stdio.call("write_file", write(m.at("dir/before")), nil) // so that it has seen the directory without the task

	lost := m.loseReply("publish", file)
	temp := m.at("dir/.xops-transfer-" + lost.Task.ID + ".tmp")
	for _, r := range []*rig{m.rig, stdio} {
		wantText(t, r.refuses("write_file", write(file), "transfer_conflict"), lost.Task.ID)
		r.refuses("edit_file", Args{"nodeID": "n", "path": file, "oldText": "old", "newText": "x"}, "transfer_conflict")
		for _, path := range []string{file, temp, m.at("dir")} {
			r.refuses("fs_rm", Args{"nodeID": "n", "path": path}, "transfer_conflict")
		}
		r.call("read_file", Args{"nodeID": "n", "path": file}, nil)
		r.call("write_file", write(m.at("dir/file2")), nil)
	}
	wantFile(t, file, oldContent)
	wantFile(t, temp, newContent)

	check(t, m.Stop())
	m.recover(0, "--id", lost.Task.ID, "--resolve-unknown", "--reason", "it is the old one")
	stdio.call("write_file", write(file), nil)
}

func TestOneEndpointCannotShutAnotherOutOfTransfers(t *testing.T) {
	t.Parallel()
	m := newMover(t, "mcp: {max_ready_transfers: 3, max_transfer_records: 5, max_active_transfers: 2}\n"+
		"endpoints:\n  look: {packages: [transfer], token_env: LOOK_TOKEN}\n")
	token := digest.Random(32)
	m.Env = []string{"LOOK_TOKEN=" + token}
	m.serve("http")
	writer := m.Client
	large := m.plant("large", nil)
	check(t, os.Truncate(large, 256<<20))
	m.aged("large")

	// Alone, the read endpoint gets all that the limits allow, and no more.
	m.Client = HTTPClient(m.URL+"/look/mcp", token)
	for range 2 {
		m.prepare(downloadArgs(large)).dial("\r\n")
	}
	small := m.plant("small", oldContent)
	waiting := m.prepare(downloadArgs(small))
	m.prepare(downloadArgs(small))
	m.prepare(downloadArgs(small))
	m.refuses("prepare_download", downloadArgs(small), "transfer_busy")
	waiting.get().want(t, 429, "transfer_busy")

	m.Client = writer
	m.prepare(uploadArgs(m.at("new"), newContent, false)).put(newContent).want(t, 200, "")
	m.prepare(downloadArgs(small)).get().want(t, 200, "")
}

func TestATransferCanBeCancelledWhileTheLogIsBroken(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	running := m.prepare(uploadArgs(m.at("running"), newContent, false))
	ready := m.prepare(uploadArgs(m.at("ready"), newContent, false))
	running.stalled()
	check(t, errors.Join(os.Remove(m.Path("audit.log")), os.Mkdir(m.Path("audit.log"), 0o700)))
	for _, p := range []*prepared{running, ready} {
		m.call("transfer_cancel", Args{"transferID": p.Task.ID}, nil)
		wantText(t, p.ends(transfer.Cancelled).Warning, "audit log")
		m.call("transfer_status", Args{"transferID": p.Task.ID}, nil)
	}
	wantNoTemp(t, m.dir)
}

func TestARefusedTransferStartsNoBulkLogin(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	check(t, os.Mkdir(m.at(".ssh"), 0o700))
	secret := m.plant(".ssh/large", make([]byte, striped))
	check(t, os.Symlink(filepath.Dir(secret), m.at("plain")))
	m.Form = func(string) bool { return false }
	m.pending("prepare_upload", uploadArgs(m.at("new"), make([]byte, striped), false))
	m.pending("prepare_download", downloadArgs(m.at("plain/large")))

	m.Form = Yes
	check(t, errors.Join(os.Remove(m.Path("audit.log")), os.Mkdir(m.Path("audit.log"), 0o700)))
	m.refuses("prepare_upload", uploadArgs(m.at("new"), make([]byte, striped), false), "audit_unavailable")
	check(t, m.Stop())
	if dials := m.link.Dials.Load(); dials != 1 {
		t.Errorf("the node saw %d connections, want only the one for the look", dials)
	}
}
