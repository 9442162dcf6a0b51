package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/digest"
	"xops/transfer"
)

// loseReply makes an upload whose channel ends at a step.
func (m *mover) loseReply(at, file string) *prepared {
	m.t.Helper()
	p, h := m.prepare(uploadArgs(file, newContent, true)), m.tap.hold(at)
	end := p.begin(bytes.NewReader(newContent))
	h.wait()
	h.drop()
	end()
	return p
}

func contentsOf(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	names, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, name := range names {
		data, _ := os.ReadFile(name)
		files[filepath.Base(name)] = string(data)
	}
	if len(files) == 0 {
		t.Fatalf("%s is empty", dir)
	}
	return files
}

func TestRecoverAnUnknownUpload(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	file := m.plant("file", oldContent)
	args := uploadArgs(file, newContent, true)
	args["nodeID"] = "twin"
	early := m.prepare(args)
	landed, lost := m.loseReply("publish reply", m.at("landed")), m.loseReply("publish", file)
	id, temp := lost.Task.ID, m.at(".xops-transfer-"+lost.Task.ID+".tmp")
	early.put(newContent).want(t, 409, "transfer_conflict", id)
	m.prepare(downloadArgs(file)).get().want(t, 200, "")

	// Beside the service: live states as recorded, and no actions.
	reports, _ := m.recover(0)
	if len(reports) != 4 || reports[0].Task.State != transfer.Ready || reports[2].Task.State != transfer.Unknown || reports[2].TemporaryPath != temp {
		t.Fatalf("%+v", reports)
	}
	_, stderr := m.recover(1, "--id", id, "--verify")
	wantText(t, stderr, "stop that service")
	_, stderr = m.cli(1, "mcp", "serve", "--transport", "http", "--listen", "127.0.0.1:0", "--token-file", m.Path("mcp.token"))
	wantText(t, stderr, "state_dir_in_use")
	m.Kill()

	// A copy needs no configuration, and stays as it is.
	copied, blank := filepath.Join(t.TempDir(), "copy"), &mover{rig: install(t, "not: [yaml")}
	check(t, errors.Join(os.CopyFS(copied, os.DirFS(m.Path("mcp-transfers"))), os.Remove(filepath.Join(copied, "service.lock"))))
	before := contentsOf(t, copied)
	if reports, _ = blank.recover(0, "--state-dir", copied); len(reports) != 4 || reports[0].Task.State != transfer.Expired || !maps.Equal(before, contentsOf(t, copied)) {
		t.Errorf("%+v", reports)
	}
	if stdout, _ := blank.cli(0, "mcp", "recover", "--state-dir", copied+"-none"); stdout != "[]\n" {
		t.Errorf("a missing directory lists as %q", stdout)
	}
	if screen, err := m.OnTerminal("", "mcp", "recover"); !errors.Is(err, errors.ErrUnsupported) {
		wantText(t, screen, "NEXT", id, "--verify, then --resolve-unknown")
	}

	for _, args := range [][]string{
		{"--verify"}, {"--id", id, "--resolve-unknown"}, {"--id", id, "--reason", "x"}, {"--id", id, "--verify", "--reason", "x"}, {"--listen", "127.0.0.1:1"},
		{"--id", id, "--resolve-unknown", "--reason", strings.Repeat("r", 4097)}, {"--id", id, "--resolve-unknown", "--reason", strings.Repeat(`"`, 2049)},
	} {
		m.recover(2, args...)
	}
	m.recover(1, "--id", id, "--cleanup")
	m.recover(1, "--id", digest.Random(16))
	m.recover(1, "--id", early.Task.ID, "--resolve-unknown", "--reason", "x")
	for p, want := range map[*prepared][]byte{landed: newContent, lost: oldContent} {
		reports, _ = m.recover(0, "--id", p.Task.ID, "--verify")
		if r := reports[0]; !r.Verified || !r.DestinationExists || r.ActualSHA256 != digest.Sum(want) || *r.ActualSize != int64(len(want)) || r.MatchesExpected != (p == landed) {
			t.Errorf("%+v", r)
		}
	}
	check(t, m.Configure(m.nodes+"mcp: {max_file_bytes: 5}\n"))
	_, stderr = m.recover(1, "--id", id, "--verify")
	wantText(t, stderr, "max_file_bytes")
	check(t, m.Configure(m.nodes+"guardrail: {approver: operator}\n"))
	_, stderr = m.recover(1, "--id", id, "--resolve-unknown", "--cleanup", "--reason", "x")
	wantText(t, stderr, "transfer_binding_stale")
	check(t, m.Configure(m.nodes))

	// The lock and the evidence outlive a restart, and bind stdio too.
	m.serve("http").refuses("prepare_upload", uploadArgs(file, nil, true), "transfer_conflict")
	check(t, errors.Join(m.Stop(), os.WriteFile(filepath.Join(m.WorkDir(), "local"), newContent, 0o600)))
	viaStdio := Args{"nodeID": "n", "localPath": "local", "remotePath": file, "overwrite": true}
	m.serve("stdio").refuses("upload", viaStdio, "transfer_conflict")
	wantFile(t, temp, newContent)

	reason := strings.Repeat("r", 4096)
	reports, _ = m.recover(0, "--id", id, "--resolve-unknown", "--reason", reason)
	if r := reports[0]; r.Task.State != transfer.Unknown || !r.Task.Resolved || r.Resolution != reason || r.Next != "--cleanup" {
		t.Errorf("%+v", r)
	}
	if reports, _ = m.recover(0, "--id", id, "--cleanup"); reports[0].Task.CleanupPending || reports[0].TemporaryPath != "" {
		t.Errorf("%+v", reports[0])
	}
	wantFile(t, temp, nil)
	wantFile(t, file, oldContent)
	wantText(t, lost.outcomes(), "commit_started unknown recovery_resolution_intent recovery_resolved recovery_cleanup_intent recovery_cleaned")
	m.call("upload", viaStdio, nil)
	m.serve("http")
	m.prepare(uploadArgs(file, oldContent, true)).put(oldContent).want(t, 200, "")
}

func TestRecoverATemporaryFileOfUnconfirmedOwnership(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	made, never := m.loseReply("create reply", m.at("made")), m.loseReply("create", m.at("never"))
	check(t, m.Stop())
	m.serve("http")
	never.until(func(st transfer.Status) bool { return !st.CleanupPending })
	check(t, m.Stop())
	temp := m.at(".xops-transfer-" + made.Task.ID + ".tmp")
	_, stderr := m.recover(1, "--id", made.Task.ID, "--cleanup")
	wantText(t, stderr, "ownership_unconfirmed")
	wantFile(t, temp, []byte{})
	if reports, _ := m.recover(0, "--id", made.Task.ID, "--verify", "--cleanup", "--reason", "empty, and ours"); !reports[0].Verified || reports[0].DestinationExists || reports[0].Resolution != "empty, and ours" {
		t.Errorf("%+v", reports[0])
	}
	wantFile(t, temp, nil)
}

func TestRecoverRecordsOfTheOriginalXOps(t *testing.T) {
	t.Parallel()
	m := newMover(t, "")
	dir := m.Path("mcp-transfers")
	check(t, errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, ".pending-0"), nil, 0o600), os.WriteFile(filepath.Join(dir, "notes.json"), nil, 0o600)))
	for _, v := range []string{"1", "2"} {
		name := strings.Repeat(v, 32) + ".json"
		sample, err := os.ReadFile("../../testdata/transfer-records/" + name)
		local := strings.NewReplacer("/opt/app", m.dir, digest.Sum([]byte("198.51.100.7:22\x00ops")), digest.Sum([]byte(m.link.Addr()+"\x00"+m.link.User)), "app-1", "n", "2026-08-04", "2126-08-04").Replace(string(sample))
		check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(local), 0o600)))
	}
	before := contentsOf(t, dir)
	for _, v := range []string{"1", "2"} {
		id, args := strings.Repeat(v, 32), uploadArgs(m.at("v"+v+".tar"), newContent, false)
		old := &prepared{m: m, Prepared: transfer.Prepared{Task: transfer.Status{ID: id}, Headers: map[string]string{"Authorization": "Bearer " + strings.Repeat(v, 64)}}}
		m.serve("http").refuses("prepare_upload", args, "transfer_conflict")
		var st transfer.Status
		if m.call("transfer_status", Args{"transferID": id}, &st); st != old.ends(transfer.Unknown) || strings.Contains(st.Warning, "in memory") != (v == "2") {
			t.Errorf("%+v", st)
		}
		check(t, m.Stop())
		m.recover(0, "--id", id, "--resolve-unknown", "--reason", "looked by hand")
		for _, action := range []string{"--verify", "--cleanup"} {
			_, stderr := m.recover(1, "--id", id, action)
			wantText(t, stderr, "bound to no configuration")
		}
		m.serve("http")
		if m.prepare(args).put(newContent).want(t, 200, ""); !old.status().Resolved {
			t.Error("the resolution was lost")
		}
		check(t, m.Stop())
	}
	after := contentsOf(t, dir)
	for name, data := range before {
		if got, ok := after[name]; !ok || got != data {
			t.Errorf("%s changed", name)
		}
	}

	// A later version does not hide the others from an operator.
	check(t, os.WriteFile(filepath.Join(dir, strings.Repeat("4", 32)+".json"), []byte(`{"version":4}`), 0o600))
	if reports, stderr := m.recover(1); len(reports) != 4 || !strings.Contains(stderr, "version 4") {
		t.Errorf("%d tasks; %s", len(reports), stderr)
	}
}

// One service starts on a real upload's record, cut at every byte.
func TestTransferRecordCutAtEveryByte(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	p := m.prepare(uploadArgs(m.plant("file", oldContent), newContent, true))
	p.put(newContent).want(t, 200, "")
	check(t, m.Stop())
	whole, err := os.ReadFile(m.Path("mcp-transfers/" + p.Task.ID + ".json"))
	check(t, errors.Join(err, m.Configure(""))) // with no node, no cleanup is tried
	want := map[string]transfer.State{p.Task.ID: transfer.Completed}
	for cut := range whole {
		id := fmt.Sprintf("%032x", cut)
		check(t, os.WriteFile(m.Path("mcp-transfers/"+id+".json"), bytes.ReplaceAll(whole, []byte(p.Task.ID), []byte(id))[:cut], 0o600))
		if lines := bytes.Count(whole[:cut], []byte("\n")); lines > 0 {
			want[id] = []transfer.State{"expired", "failed", "failed", "unknown"}[lines-1]
		}
	}
	for _, restarted := range []bool{false, true} {
		if restarted {
			m.serve("http") // beside it, states are listed as recorded
		}
		reports, _ := m.recover(0)
		got := map[string]transfer.State{}
		for _, r := range reports {
			got[r.Task.ID] = r.Task.State
		}
		if !maps.Equal(got, want) {
			t.Fatalf("restarted %v: %d tasks, want %d, or other states", restarted, len(got), len(want))
		}
	}
	wantFile(t, m.at("file"), newContent)
}

func TestRecoverFindsThatTheDirectoryIsGone(t *testing.T) {
	t.Parallel()
	m := serveMover(t, "")
	check(t, os.Mkdir(m.at("dir"), 0o700))
	lost := m.loseReply("publish", m.at("dir/file"))
	m.Kill()
	check(t, os.RemoveAll(m.at("dir")))
	reports, _ := m.recover(0, "--id", lost.Task.ID, "--verify", "--resolve-unknown", "--cleanup", "--reason", "gone")
	if r := reports[0]; !r.Verified || r.DestinationExists || !r.Task.Resolved || r.Task.CleanupPending {
		t.Errorf("%+v", r)
	}
}
