//go:build unix

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"xops/sshx/sshtest"
)

var syncCases = map[string]func(*testing.T, *syncRig){
	"a new tree":                         syncsNewTree,
	"only what differs":                  syncsWhatDiffers,
	"delete and exclude":                 syncDeletes,
	"kinds that change":                  syncChangesKinds,
	"one file":                           syncsOneFile,
	"from a node":                        syncsFromNode,
	"an archive":                         syncsArchive,
	"archives that are refused":          syncRefusesArchives,
	"a source that changes":              syncIsBoundToItsSource,
	"a destination that changes":         syncIsBoundToItsDestination,
	"local secrets":                      syncLeavesOutLocalSecrets,
	"secrets on a node":                  syncNamesSecrets,
	"what cannot be seen before the yes": syncAsksAgain,
	"a dry run":                          syncsDry,
	"a fleet":                            syncsFleet,
	"bad arguments":                      syncRefusesArguments,
	"an excluded directory in the way":   syncSparesExcludedDirectories,
	"a kind that changes unseen":         syncNamesKindsThatChangeUnseen,
	"a name like the start of a key":     syncNamesAllPastANameLikeAKey,
	"a dry run of what is hidden":        syncDryRunTellsNothingHidden,
	"hard links in the destination":      syncSparesOtherNamesOfAFile,
	"the root directory, with delete":    syncNeverEmptiesTheRoot,
}

func TestSync(t *testing.T) {
	h := sshtest.OpenSSH(t)
	r := start(t, "stdio", "nodes:\n"+h.YAML("web")+h.YAML("twin")+sshtest.Down(t).YAML("down"))
	for name, test := range syncCases {
		t.Run(name, func(t *testing.T) { test(t, r.syncCase(t)) })
	}
}

func plantRelease(t *testing.T, root string) {
	layOut(t, root, manyFiles(30)...)
	layOut(t, root, "run", "#!/bin/sh\n", "empty/", "", "locked/file", "x", "current", "-> lib/1", "dangling", "-> /no/where",
		"-n odd 'name' $x *", "odd", "line\nbreak", "odd", `back\slash`, "odd", "not \xff utf-8", "odd",
		strings.Repeat("long", 60), "long", "large", string(randomBytes(4<<20+1)))
	check(t, os.Chmod(root+"/run", 0o750|fs.ModeSetgid))
	check(t, os.Chmod(root+"/locked", 0o555))
	check(t, os.Chtimes(root+"/lib", plantedAt, plantedAt))
	t.Cleanup(func() { exec.Command("chmod", "-R", "u+w", root).Run() })
}

func (s *syncRig) unlockAtEnd() {
	s.t.Cleanup(func() { exec.Command("chmod", "-R", "u+w", s.dir).Run() })
}

func syncsNewTree(t *testing.T, s *syncRig) {
	plantRelease(t, s.source)
	s.unlockAtEnd()
	s.wantCounts(s.sync(nil), 40, 0, 0, 0)
	s.wantMirror()
	wantText(t, s.form(), "40 added, 0 changed, 0 deleted", "/app/run: runs as its owner or group", `to "/no/where"`)
	if info, _ := os.Stat(s.dest() + "/lib"); !info.ModTime().Equal(plantedAt) {
		t.Errorf("a directory's time: got %v, want %v", info.ModTime(), plantedAt)
	}

	again := s.sync(nil)
	s.wantCounts(again, 0, 0, 0, 40)
	if s.forms != nil || again.BytesSent != 0 {
		t.Errorf("a repeat had %d forms and sent %d bytes, want neither", len(s.forms), again.BytesSent)
	}
	s.sync(Args{"path": s.dir + "/releases/2/app", "exclude": []string{"large"}})
	wantFile(t, s.dir+"/releases/2/app/locked/file", []byte("x"))
}

func syncsWhatDiffers(t *testing.T, s *syncRig) {
	layOut(t, s.source, append(manyFiles(20), "same size", "new", "mode", "m", "time", "t", "link", "-> a")...)
	s.sync(nil)
	layOut(t, s.dest(), "same size", "old", "extra", "stays")
	check(t, os.Chmod(s.dest()+"/mode", 0o600))
	check(t, os.Chtimes(s.dest()+"/time", plantedAt, plantedAt.Add(-1e9)))
	check(t, os.Remove(s.source+"/link"))
	layOut(t, s.source, "link", "-> b", "lib/new/file", "12345")

	reply := s.sync(nil)
	s.wantCounts(reply, 1, 4, 0, 20)
	wantText(t, s.form(), "1 added, 4 changed, 0 deleted", "mode 0600 to 0644")
	if reply.BytesSent != 8 {
		t.Errorf("sent %d bytes, want the 8 that differ", reply.BytesSent)
	}
	layOut(t, s.source, "extra", "stays")
	s.wantMirror()
}

func syncDeletes(t *testing.T, s *syncRig) {
	layOut(t, s.source, "kept", "k", "debug.log", "not sent", "cache/x", "not sent")
	layOut(t, s.dir, "outside/precious", "p")
	layOut(t, s.dest(), "old", "o", "gone/deep/file", "f", "logs/app.log", "l", "logs/other", "o", "out", "-> ../outside")
	s.wantCounts(s.sync(Args{"delete": true, "exclude": []string{"*.log", "/cache/"}}), 1, 0, 4, 0)
	wantText(t, s.form(), "DELETED", "/app/old\n", "/app/gone/deep/file\n", "/app/gone/\n", "/app/logs/other\n", "/app/out\n", "dangerous")
	want := t.TempDir()
	layOut(t, want, "app/kept", "k", "app/logs/app.log", "l", "outside/precious", "p")
	wantTree(t, s.dir, describeTree(t, want))
}

func syncChangesKinds(t *testing.T, s *syncRig) {
	layOut(t, s.source, "was link/file", "1", "was file/file", "2", "link to file", "3", "was dir", "4")
	layOut(t, s.dir, "outside/file", "precious")
	layOut(t, s.dest(), "was link", "-> ../outside", "was file", "f", "link to file", "-> ../outside/file", "was dir/in/it", "i")
	s.fails(nil, "file_exists", "was dir", "delete")
	s.sync(Args{"delete": true})
	wantText(t, s.form(), "a link becomes a directory", "/was dir/in/it")
	s.wantMirror()
	wantFile(t, s.dir+"/outside/file", []byte("precious"))
}

func syncsOneFile(t *testing.T, s *syncRig) {
	layOut(t, s.source, "dump", "rows")
	file := Args{"localPath": s.source + "/dump"}
	for path, lands := range map[string]string{"/copy": "/copy", "": "/dump", "/new/": "/new/dump"} {
		file["path"] = s.dir + path
		s.wantCounts(s.sync(file), 1, 0, 0, 0)
		wantFile(t, s.dir+lands, []byte("rows"))
	}
	layOut(t, s.source, "dump", "ROWS")
	file["path"] = s.dir + "/copy"
	s.wantCounts(s.sync(file), 0, 1, 0, 0)
	wantFile(t, s.dir+"/copy", []byte("ROWS"))
	s.fails(Args{"localPath": s.source + "/dump", "path": s.dir, "delete": true}, "invalid_arguments", "one file")
	s.fails(Args{"path": s.dir + "/copy"}, "not_directory")
}

func syncsFromNode(t *testing.T, s *syncRig) {
	s.source = t.TempDir()
	plantRelease(t, s.source)
	s.unlockAtEnd()
	layOut(t, s.source, "too large to cache", string(randomBytes(17<<20)))
	s.sync(Args{"fromNodeID": "twin", "fromPath": s.source})
	s.wantMirror()
	wantText(t, s.form(), "on twin")
}

func syncsArchive(t *testing.T, s *syncRig) {
	plantRelease(t, s.source)
	s.unlockAtEnd()
	check(t, os.Link(s.source+"/large", s.source+"/large again"))
	check(t, os.Link(s.source+"/locked/file", s.source+"/small again"))
	archive := t.TempDir() + "/release.tgz"
	check(t, exec.Command("tar", "-C", s.source, "-czf", archive, ".").Run())
	s.sync(Args{"fromPath": archive, "unpack": true})
	s.wantMirror()

	plain := tarOf(t, tar.Header{Name: "a/b/c"}, tar.Header{Name: "a/skipped/d"}, tar.Header{Name: "conf/.env"})
	layOut(t, s.source, "plain.tar", string(plain))
	s.sync(Args{"localPath": s.source + "/plain.tar", "unpack": true, "exclude": []string{"skipped"}})
	wantText(t, s.form(), "2 added", "SECRET", "conf/.env")
	wantFile(t, s.dest()+"/a/b/c", []byte("a/b/c"))
}

func syncRefusesArchives(t *testing.T, s *syncRig) {
	link := tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: s.dir}
	whole := tarOf(t, tar.Header{Name: "one"}, tar.Header{Name: "two"})
	spoilt := gzipped(t, whole)
	spoilt[len(spoilt)-6]++
	var huge bytes.Buffer
	check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	for _, c := range []struct {
		archive    []byte
		code, says string
	}{
		{tarOf(t, tar.Header{Name: "../out"}), "invalid_path", "outside"},
		{tarOf(t, tar.Header{Name: "a/../../out"}), "invalid_path", "outside"},
		{tarOf(t, tar.Header{Name: s.dir + "/out"}), "invalid_path", "outside"},
		{tarOf(t, link, tar.Header{Name: "link/out"}), "invalid_path", "below a link"},
		{tarOf(t, tar.Header{Name: "link/out"}, link), "invalid_path", "twice"},
		{tarOf(t, link, tar.Header{Name: "link"}), "invalid_path", "twice"},
		{tarOf(t, tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "/etc/hostname"}), "invalid_path", "hard link"},
		{tarOf(t, tar.Header{Name: `..\out`}), "invalid_path", "Windows"},
		{tarOf(t, tar.Header{Name: "null", Typeflag: tar.TypeChar}), "not_regular_file", "exclude"},
		{tarOf(t), "invalid_arguments", "no entries"},
		{whole[:1024], "invalid_arguments", "not a whole tar"},
		{append(whole, whole...), "invalid_arguments", "more follows"},
		{spoilt, "invalid_arguments", "checksum"},
		{[]byte("PK\x03\x04"), "invalid_arguments", "not a whole tar"},
		{huge.Bytes(), "too_large", "16 GiB"},
	} {
		layOut(t, s.source, "a.tar", string(c.archive))
		s.fails(Args{"localPath": s.source + "/a.tar", "unpack": true}, c.code, c.says)
		if s.forms != nil {
			t.Errorf("%s: a person was asked first", c.says)
		}
	}
}

func syncIsBoundToItsSource(t *testing.T, s *syncRig) {
	layOut(t, s.source, "file", "approved")
	s.beforeYes = func() { layOut(t, s.source, "file", "swapped!") } // with the same size and time
	s.fails(nil, "digest_mismatch")
	s.beforeYes = func() { layOut(t, s.source, "another", "unseen") }
	s.fails(nil, "file_changed", "another")

	layOut(t, s.source, manyFiles(20)...)
	s.beforeYes = func() { layOut(t, s.source, "file", "approved") }
	s.fails(nil, "digest_mismatch")
	s.beforeYes = func() { layOut(t, s.source, "file", "swapped!") }
	s.fails(Args{"fromPath": s.source}, "file_changed")

	// An operator's yes is for one content too.
	s.Form = func(string) bool { return false }
	s.approve(s.pending("sync", s.complete(nil)))
	layOut(t, s.source, "file", "approved")
	s.fails(nil, "approval_required")
	layOut(t, s.source, "file", "swapped!")
	s.sync(nil)
	s.wantMirror()
}

func syncIsBoundToItsDestination(t *testing.T, s *syncRig) {
	layOut(t, s.source, "sub/file", "new")
	layOut(t, s.dir, "app/sub/", "", "outside/", "")
	s.beforeYes = func() { layOut(t, s.dest(), "late", "never named") }
	s.refuses("sync", s.complete(Args{"delete": true}), "file_changed")
	wantFile(t, s.dest()+"/late", []byte("never named"))

	s.beforeYes = func() {
		check(t, os.Remove(s.dest()+"/sub"))
		layOut(t, s.dest(), "sub", "-> ../outside")
	}
	s.refuses("sync", s.complete(nil), "file_changed")
	s.beforeYes = func() {
		check(t, os.RemoveAll(s.dest()))
		layOut(t, s.dir, "app", "-> outside")
	}
	s.refuses("sync", s.complete(nil), "path_changed")
	if written, _ := filepath.Glob(s.dir + "/outside/*"); written != nil {
		t.Errorf("written outside the destination: %q", written)
	}
}

func syncLeavesOutLocalSecrets(t *testing.T, s *syncRig) {
	layOut(t, s.source, "core/app.py", "code", ".env", "local", ".ssh/config", "local")
	check(t, syscall.Mkfifo(s.source+"/pipe", 0o600))
	layOut(t, s.dest(), ".env", "the node's own")
	reply := s.sync(Args{"delete": true})
	s.wantCounts(reply, 1, 0, 0, 0)
	wantText(t, s.form(), "NOT copied", "/.env", "/.ssh", "/pipe")
	wantText(t, strings.Join(reply.LeftOut, "\n"), "/.env", "/.ssh", "/pipe")
	wantFile(t, s.dest()+"/.env", []byte("the node's own"))

	// A release needs the files that only have a secret's name.
	layOut(t, s.source, "lib/token.js", "code", ".venv/cacert.pem", "roots")
	wantText(t, strings.Join(s.sync(nil).SecretFiles, "\n"), "/lib/token.js", "/.venv/cacert.pem")
	wantText(t, s.form(), "SECRET files that are copied", s.source+"/lib/token.js", "dangerous")
	wantFile(t, s.dest()+"/lib/token.js", []byte("code"))
	wantFile(t, s.dest()+"/.venv/cacert.pem", []byte("roots"))

	layOut(t, s.source, "way out", "-> "+s.dir)
	for _, name := range []string{s.source + "/.env", s.dir, s.source + "/way out", s.source + "/way out/app"} {
		s.fails(Args{"localPath": name}, "local_path_denied")
	}
}

func syncNamesSecrets(t *testing.T, s *syncRig) {
	layOut(t, s.source, "index", "page", "conf/.env", "a=1")
	from := Args{"fromPath": s.source}
	wantText(t, strings.Join(s.sync(from).SecretFiles, "\n"), "conf/.env")
	wantText(t, s.form(), "SECRET files that are copied", s.source+"/conf/.env", s.dest()+"/conf/.env", "dangerous")
	s.wantMirror()

	// Whether a secret file equals a guess is told only after approval.
	from["dryRun"] = true
	if r := s.sync(from).Results[0]; r.NotCompared != 1 || r.Unchanged != 1 {
		t.Errorf("got %+v, want one file unchanged and one not compared", r)
	}
	from["dryRun"] = false
	s.wantCounts(s.sync(from), 0, 0, 0, 2)
	wantText(t, s.form(), "1 not compared")
}

func syncAsksAgain(t *testing.T, s *syncRig) {
	layOut(t, s.source, "index", "page")
	layOut(t, s.dest(), ".ssh/unlisted", "x")
	deleting := Args{"delete": true}
	s.fails(deleting, "path_changed", "repeat this call")
	if strings.Contains(s.form(), "unlisted") {
		t.Errorf("the first form tells what the caller may not list:\n%s", s.form())
	}
	s.sync(deleting)
	wantText(t, s.form(), "/.ssh/unlisted\n")
	s.wantMirror()
}

func syncsDry(t *testing.T, s *syncRig) {
	layOut(t, s.source, "new", "n", "changed", "c")
	layOut(t, s.dest(), "changed", "was", "old", "o")
	before := describeTree(t, s.dir)
	reply := s.sync(Args{"dryRun": true, "delete": true})
	s.wantCounts(reply, 1, 1, 1, 0)
	r := reply.Results[0]
	wantText(t, strings.Join(append(r.Changes, r.Deletions...), "\n"), "add "+s.dest()+"/new", s.dest()+"/old")
	wantTree(t, s.dir, before)
	if s.forms != nil || r.State != "planned" || r.Risk != "moderate" {
		t.Errorf("got %d forms and %+v, want a plan and no form", len(s.forms), r)
	}
}

func syncsFleet(t *testing.T, s *syncRig) {
	layOut(t, s.source, manyFiles(20)...)
	var reply syncReply
	s.call("sync", s.complete(Args{"nodeIDs": []string{"web", "down", "twin", "web"}}), &reply)
	wantText(t, s.form(), "on web, twin: 20 added", "Left out after an error")
	if first := reply.Results[0]; reply.Status != "failed" || first.State != "skipped" || first.NodeIDs[0] != "down" {
		t.Errorf("got %+v, want the node that is down first", reply)
	}
	s.wantMirror()
	entries := s.audit()
	outcomes := map[string]string{}
	for _, e := range entries[len(entries)-3:] {
		outcomes[e.Node] = e.Outcome
	}
	if outcomes["web"] != "executed" || outcomes["twin"] != "executed" || outcomes["down"] != "error" {
		t.Errorf("got the outcomes %v, want one for each node", outcomes)
	}
}

func syncRefusesArguments(t *testing.T, s *syncRig) {
	layOut(t, s.source, "file", "x")
	s.fails(Args{"localPath": ""}, "invalid_arguments", "one source")
	s.fails(Args{"fromNodeID": "web"}, "invalid_arguments", "one source")
	s.fails(Args{"localPath": s.source + "/missing"}, "not_found")
	s.fails(Args{"fromPath": s.source + "/missing"}, "not_found")
	s.fails(Args{"unpack": true}, "not_regular_file")
	s.fails(Args{"exclude": []string{"[a"}}, "invalid_arguments", "[a")
	s.fails(Args{"owner": "no such account"}, "not_found")
	if s.forms != nil {
		t.Error("a person was asked for what cannot work")
	}
}

func TestSyncRatesEachPath(t *testing.T) {
	dir := t.TempDir()
	config := "guardrail: {approval_threshold: dangerous, protected_paths: [" + dir + "/app/conf]}\nnodes:\n"
	s := start(t, "http", config+sshtest.OpenSSH(t).YAML("web")).syncCase(t)
	s.dir = dir
	s.fails(nil, "invalid_arguments", "only on stdio")

	s.source = t.TempDir()
	from := Args{"fromPath": s.source}
	layOut(t, s.source, "index", "page")
	s.sync(from)
	if s.forms != nil {
		t.Errorf("a moderate sync asked: %s", s.form())
	}
	layOut(t, s.source, "conf/site", "x")
	s.sync(from)
	wantText(t, s.form(), "dangerous: changes the protected path", "/app/conf/site: may hold secrets, or is protected")
	s.wantMirror()
}

func TestSyncSendsNoLocalSecretUnasked(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	config := fmt.Sprintf("guardrail: {approval_threshold: dangerous, protected_paths: [%s/internal]}\nmcp: {local_roots: [%[1]s]}\n", source)
	s := start(t, "stdio", config+"nodes:\n"+sshtest.OpenSSH(t).YAML("web")).syncCase(t)
	s.source = source
	layOut(t, source, "index", "page", "internal/notes", "ours", "deploy_rsa", "x")
	s.Form = func(string) bool { return false }
	s.fails(nil, "approval_required")

	reply := s.sync(Args{"exclude": []string{"deploy_rsa"}})
	s.wantCounts(reply, 1, 0, 0, 0)
	wantText(t, strings.Join(reply.LeftOut, "\n"), "/internal")
}
