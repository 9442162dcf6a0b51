//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

// stagedBytes is how much lies in dir's staging directories.
func stagedBytes(dir string) (total int64) {
	filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(path, ".xops-sync-") {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return nil
	})
	return total
}

// cutMidway has a sync fail on a cut link, once half of size has arrived.
func (s *syncRig) cutMidway(link *sshtest.Link, given Args, size int64) {
	s.t.Helper()
	ended := make(chan error)
	go func() { ended <- s.Call(s.t.Context(), "xops_sync", s.complete(given), nil) }()
	awaitCondition(s.t, "half of the content", func() bool { return stagedBytes(s.dir) > size/2 })
	link.Cut()
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "the same call goes on from there") {
		s.t.Fatalf("got %v, want an error that says how to go on", err)
	}
	if _, err := os.Lstat(s.dest()); err == nil {
		s.t.Fatal("a part of a new directory has its name")
	}
}

func TestSyncGoesOnAfterACut(t *testing.T) {
	t.Parallel()
	const size = 24 << 20
	h := sshtest.OpenSSH(t)
	link := sshtest.Via(t, h, 0, 60<<20)
	r := start(t, "stdio", "nodes:\n"+link.YAML("web")+h.YAML("near"))
	goesOn := func(s *syncRig, given Args) {
		s.cutMidway(link, given, size)
		if sent := s.sync(given).BytesSent; sent > size*9/10 {
			s.t.Errorf("the repeat sent %d of %d bytes", sent, size)
		}
		s.wantMirror()
	}
	t.Run("small files", func(t *testing.T) {
		s := r.syncCase(t)
		for i := range 48 {
			layOut(t, s.source, fmt.Sprint("dir/", i), string(randomBytes(size/48)))
		}
		goesOn(s, nil)
	})
	t.Run("a large file from a node", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "dump", string(randomBytes(size)))
		goesOn(s, Args{"fromNodeID": "near", "fromPath": s.source})
	})
	t.Run("a part that is spoilt", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "dump", string(randomBytes(size)))
		s.cutMidway(link, nil, size)
		parts, _ := filepath.Glob(s.dir + "/.xops-sync-*/tree/.xops-transfer-*")
		check(t, os.WriteFile(parts[0], randomBytes(size/2), 0o600))
		s.sync(nil)
		s.wantMirror()
	})
}

func TestSyncUnderSudo(t *testing.T) {
	t.Parallel()
	h := sshtest.Accounts(t)
	s := start(t, "stdio", "nodes:\n"+h.As("trusted").YAML("web")).syncCase(t)
	s.dir = h.Dir + "/files"
	from := h.Dir + "/private"
	layOut(t, from, append(manyFiles(20), "link", "-> lib")...)
	check(t, os.Chmod(from, 0o700))
	check(t, os.Mkdir(s.dir, 0o755))
	s.fails(Args{"fromPath": from}, "permission_denied")

	asRoot := Args{"fromPath": from, "sudo": true, "owner": "trusted"}
	s.sync(asRoot)
	wantText(t, s.form(), "as root", "NOT ALL SEEN")
	s.source = from
	s.wantMirror()
	f := folder{s.rig, s.dest()}
	for _, name := range []string{".", "lib/1/file1"} {
		if got, want := f.owner(name), fmt.Sprint(sshtest.TrustedUID, ":0"); got != want {
			t.Errorf("the owner of %s: got %s, want %s", name, got, want)
		}
	}

	layOut(t, from, "lib/.env", "a=1")
	s.fails(asRoot, "path_changed", "lib/.env")
	s.sync(asRoot)
	wantText(t, s.form(), "SECRET files that are copied", "lib/.env")
	s.wantMirror()
}

func TestSyncOnAFullDisk(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	h, err := sshtest.StartOpenSSH(t.TempDir(), nil, "ForceCommand "+strings.Join(disk.enter, " ")+
		` sh -c 'eval "$SSH_ORIGINAL_COMMAND"'`, "Subsystem sftp "+sshtest.Need(t, "/usr/lib/openssh/sftp-server"))
	check(t, err)
	t.Cleanup(h.Close)
	s := start(t, "stdio", "nodes:\n"+h.YAML("web")).syncCase(t)
	for i := range 20 {
		layOut(t, s.source, fmt.Sprint(i), string(randomBytes(100<<10)))
	}
	wantText(t, s.refuses("sync", s.complete(Args{"path": disk.inside + "/app"}), "sftp_failed"), "full disk")
	if left, _ := os.ReadDir(disk.outside); len(left) > 0 {
		t.Errorf("left on the disk: %v", left)
	}
}

func TestSyncTrustsNeitherTarNorWhatHasTheStagingName(t *testing.T) {
	t.Parallel()
	programs := t.TempDir()
	check(t, os.WriteFile(programs+"/tar", []byte("#!/bin/sh\n/bin/tar \"$@\" && echo spoilt >tree/lib/1/file1\n"), 0o700))
	h := sshtest.OpenSSH(t, "ForceCommand PATH="+programs+`:$PATH; eval "$SSH_ORIGINAL_COMMAND"`,
		"Subsystem sftp "+sshtest.Need(t, "/usr/lib/openssh/sftp-server"))
	link := sshtest.Via(t, h, 0, 60<<20)
	s := start(t, "stdio", "nodes:\n"+link.YAML("web")).syncCase(t)
	layOut(t, s.source, manyFiles(20)...)
	s.sync(nil)
	s.wantMirror()

	check(t, os.RemoveAll(s.dest()))
	layOut(t, s.source, "large", string(randomBytes(16<<20)))
	s.cutMidway(link, nil, 8<<20)
	stage, _ := filepath.Glob(s.dir + "/.xops-sync-*")
	check(t, os.RemoveAll(stage[0]))
	layOut(t, s.dir, "outside/", "", filepath.Base(stage[0]), "-> outside")
	s.fails(nil, "file_exists", "in the way")
}

func TestManySmallFilesStayOffTheConnectionOfCommands(t *testing.T) {
	t.Parallel()
	link := sshtest.Via(t, sshtest.OpenSSH(t), 0, 0)
	s := start(t, "stdio", "nodes:\n"+link.YAML("web")).syncCase(t)
	content := string(randomBytes(2 << 20))
	for i := range 16 {
		layOut(t, s.source, fmt.Sprint(i), content)
	}
	if sent := s.sync(nil).BytesSent; sent != 32<<20 {
		t.Errorf("sent %d bytes, want each file once", sent)
	}
	s.wantMirror()
	if dials := link.Dials.Load(); dials != 5 {
		t.Errorf("got %d connections, want one for commands and four for tar", dials)
	}
}
