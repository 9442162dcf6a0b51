//go:build unix

package e2e

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

func syncSparesExcludedDirectories(t *testing.T, s *syncRig) {
	layOut(t, s.source, "uploads", "-> shared")
	layOut(t, s.dest(), "uploads/photo", "a customer's")
	s.fails(Args{"delete": true, "exclude": []string{"uploads/"}}, "file_exists", "uploads")
}

func syncNamesKindsThatChangeUnseen(t *testing.T, s *syncRig) {
	layOut(t, s.source, "secrets/notes/page", "x")
	layOut(t, s.dest(), "secrets/notes", "the only copy")
	s.fails(nil, "path_changed", "a file becomes a directory")
	s.sync(nil)
	wantText(t, s.form(), "/secrets/notes: a file becomes a directory")
	s.wantMirror()
}

// rawDryRuns gives all that the caller is told of a sync, as a tool and as a step.
func (s *syncRig) rawDryRuns(given Args) string {
	s.t.Helper()
	var asTool, asStep json.RawMessage
	args := s.complete(given)
	args["dryRun"] = true
	s.call("sync", args, &asTool)
	s.call("apply", Args{"nodeID": "web", "dryRun": true, "steps": []Args{s.step(given)}}, &asStep)
	return string(asTool) + "\n" + string(asStep)
}

func syncNamesAllPastANameLikeAKey(t *testing.T, s *syncRig) {
	keyStart := "-----BEGIN " + "PRIVATE KEY-----"
	layOut(t, s.source, keyStart, "x")
	layOut(t, s.dest(), keyStart+"old", "x", "precious", "p", "password", "p")
	deleting := Args{"delete": true}
	if told := s.rawDryRuns(deleting); strings.Count(told, "/app/precious") != 2 {
		t.Errorf("a dry run does not name a deletion:\n%s", told)
	}
	s.applies("applied", s.step(deleting))
	wantText(t, s.form(), "/app/precious\n", "/app/password: may hold secrets")
}

func syncDryRunTellsNothingHidden(t *testing.T, s *syncRig) {
	layOut(t, s.source, "index", "page")
	layOut(t, s.dir, "secrets/current", "-> unlisted", "secrets/unlisted/", "")
	wantHidden(t, "a dry run", s.rawDryRuns(Args{"path": s.dir + "/secrets/current"}), "unlisted")
	wantHidden(t, "a dry run", s.rawDryRuns(Args{"fromPath": s.dir + "/secrets/current"}), "unlisted")

	// What an approval has brought to light is for the next form only.
	layOut(t, s.dest(), ".ssh/unlisted", "x")
	s.fails(Args{"delete": true}, "path_changed")
	wantHidden(t, "a dry run", s.rawDryRuns(Args{"delete": true}), "unlisted")
}

func TestSyncTellsNothingToACallerThatCannotRead(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	config := "guardrail: {nodes: {vault: {approver: operator}}}\nendpoints: {a: {packages: ['change:write'], auth: none}}\n"
	s := start(t, "stdio", config+"nodes:\n"+h.YAML("web")+h.YAML("vault"), "--endpoint", "a").syncCase(t)
	layOut(t, s.source, "pin", "1234")
	layOut(t, s.dest(), "pin", "1234")

	from := Args{"fromNodeID": "vault", "fromPath": s.source}
	told := s.rawDryRuns(from)
	for _, part := range []string{"sha256", "1 unchanged", `"unchanged":1`} {
		wantHidden(t, "a dry run", told, part)
	}
	s.sync(from)
	s.form()

	to := Args{"nodeIDs": []string{"vault"}}
	s.fails(to, "approval_required")
	to["dryRun"] = true
	s.wantCounts(s.sync(to), 0, 0, 0, 0)
}

func syncSparesOtherNamesOfAFile(t *testing.T, s *syncRig) {
	layOut(t, s.source, "mode", "same", "time", "same", "alone", "same")
	outside := s.dir + "/outside"
	layOut(t, outside, "mode", "same", "time", "same", "alone", "same")
	check(t, os.Mkdir(s.dest(), 0o755))
	for _, name := range []string{"/mode", "/time", "/alone"} {
		check(t, os.Link(outside+name, s.dest()+name))
	}
	check(t, os.Chmod(outside+"/mode", 0o600))
	check(t, os.Chmod(outside+"/alone", 0o600))
	check(t, os.Chtimes(outside+"/time", plantedAt, plantedAt.AddDate(-1, 0, 0)))
	before := describeTree(t, outside)

	s.sync(Args{"localPath": s.source + "/alone", "path": s.dest() + "/alone"})
	s.sync(nil)
	s.wantMirror()
	wantTree(t, outside, before)
}

func TestSyncIsBoundToAnArchiveThatItMayNotRead(t *testing.T) {
	t.Parallel()
	s := start(t, "stdio", "nodes:\n"+sshtest.OpenSSH(t).YAML("web")).syncCase(t)
	const name = "var/lib/app/backup.tar" // which may be listed, and not read
	layOut(t, s.source, name, string(tarOf(t, tar.Header{Name: "approved"})))
	from := Args{"fromPath": s.source + "/" + name, "unpack": true}
	s.Form = func(string) bool { return false }
	s.approve(s.pending("sync", s.complete(from)))
	layOut(t, s.source, name, string(tarOf(t, tar.Header{Name: "swapped"}, tar.Header{Name: "longer"})))
	s.fails(from, "approval_required")
}

func syncNeverEmptiesTheRoot(t *testing.T, s *syncRig) {
	for _, root := range []string{"/", "/srv/.."} {
		s.fails(Args{"nodeID": "down", "path": root, "delete": true, "dryRun": true}, "blocked")
	}
}

func TestAFreezeStopsASyncThatOnlyDeletes(t *testing.T) {
	t.Parallel()
	tapped := newTap(t, sshtest.Need(t, "/usr/lib/openssh/sftp-server"))
	s := start(t, "stdio", "nodes:\n"+sshtest.OpenSSH(t, "Subsystem sftp "+tapped.subsystem()).YAML("web")).syncCase(t)
	layOut(t, s.dest(), "old", "o")
	comparing := make(chan *hold, 1)
	s.beforeYes = func() { comparing <- tapped.hold("opendir") }
	ended := make(chan error, 1)
	go func() { ended <- s.Call(t.Context(), "xops_sync", s.complete(Args{"delete": true}), nil) }()
	held := <-comparing
	held.wait()
	s.cli(0, "freeze", "--reason", "an audit")
	held.pass()
	wantText(t, fmt.Sprint(<-ended), "frozen")
	wantFile(t, s.dest()+"/old", []byte("o"))
}

func TestADryRunTellsNothingOfASourceWhereEachReadAsks(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	s := start(t, "stdio", "guardrail: {nodes: {strict: {approval_threshold: safe}}}\nnodes:\n"+h.YAML("web")+h.YAML("strict")).syncCase(t)
	layOut(t, s.source, "current", "-> unlisted", "unlisted/file", "x")
	wantHidden(t, "a dry run", s.rawDryRuns(Args{"fromNodeID": "strict", "fromPath": s.source + "/current"}), "unlisted")
}
