//go:build unix

package e2e

import (
	"os"
	"strings"
	"testing"

	"xops/sshx/sshtest"
)

type syncedChange struct {
	Status, ChangeID string
	Results          []struct{ State, Error, RollbackError string }
}

func (s *syncRig) step(more Args) Args {
	step := s.complete(more)
	delete(step, "nodeID")
	step["action"] = "sync"
	return step
}

func (s *syncRig) applies(state string, steps ...Args) (result syncedChange) {
	s.t.Helper()
	s.forms = nil
	s.call("apply", Args{"nodeID": "web", "steps": steps}, &result)
	if result.Results[0].State != state {
		s.t.Fatalf("got %+v, want the state %s", result, state)
	}
	return result
}

func (s *syncRig) undoes(change syncedChange) (result syncedChange) {
	s.t.Helper()
	s.forms = nil
	s.call("undo", Args{"changeID": change.ChangeID}, &result)
	if result.Status != "success" {
		s.t.Fatalf("undo: got %+v, want success", result)
	}
	return result
}

// layOutUpgrade needs every kind of change.
func (s *syncRig) layOutUpgrade() {
	t := s.t
	layOut(t, s.source, append(manyFiles(20), "conf", "new conf", "mode", "m", "link", "-> b", "was file/x", "x", "was dir", "d", "same", "s")...)
	layOut(t, s.dest(), "conf", "old conf", "mode", "m", "link", "-> a", "was file", "f", "was dir/in", "i", "same", "s",
		"gone/deep/not \xff utf-8", "g", "gone/empty", "", "large", string(randomBytes(5<<20)))
	check(t, os.Chmod(s.dest()+"/mode", 0o600))
	check(t, os.Chmod(s.dest()+"/gone", 0o750))
	check(t, os.Chtimes(s.dest()+"/conf", plantedAt, plantedAt.AddDate(-1, 0, 0)))
}

func TestSyncAsAStep(t *testing.T) {
	t.Parallel()
	h := sshtest.OpenSSH(t)
	r := start(t, "stdio", "nodes:\n"+h.YAML("web")+h.YAML("twin"))
	failing := Args{"action": "run", "command": "false"}
	deleting := Args{"delete": true}

	t.Run("rolled back", func(t *testing.T) {
		s := r.syncCase(t)
		s.layOutUpgrade()
		before := describeTree(t, s.dir)
		s.applies("rolled_back", s.step(deleting), failing)
		wantText(t, s.form(), "21 added, 4 changed, 4 deleted", "/app/gone/empty")
		wantTree(t, s.dir, before)
	})
	t.Run("undone, and done again", func(t *testing.T) {
		s := r.syncCase(t)
		s.layOutUpgrade()
		before := describeTree(t, s.dir)
		change := s.applies("applied", s.step(deleting))
		s.wantMirror()
		undo := s.undoes(change)
		wantText(t, s.form(), "delete "+s.dest()+"/lib/", "restore "+s.dest()+"/conf")
		wantTree(t, s.dir, before)
		s.undoes(undo)
		s.wantMirror()
	})
	t.Run("a release", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "index", "page", "conf", "port 80\n")
		layOut(t, s.dir, "current", "-> old")
		before := describeTree(t, s.dir)
		release := s.dir + "/releases/2"
		steps := []Args{
			{"action": "run", "command": "true"},
			s.step(Args{"path": release, "fromNodeID": "twin", "fromPath": s.source}),
			{"action": "edit", "path": release + "/conf", "oldText": "80", "newText": "443"},
			{"action": "link", "path": s.dir + "/current", "target": "releases/2"},
		}
		s.applies("rolled_back", append(steps, failing)...)
		wantText(t, s.form(), "2 added")
		wantTree(t, s.dir, before)
		change := s.applies("applied", steps...)
		wantFile(t, s.dir+"/current/conf", []byte("port 443\n"))
		s.undoes(change)
		wantTree(t, s.dir, before)
	})
	t.Run("after other steps", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "file", "new")
		s.applies("applied", Args{"action": "mkdir", "path": s.dest()}, s.step(nil))
		s.wantMirror()
		s.applies("applied", Args{"action": "remove", "path": s.dest()}, s.step(nil))
		wantText(t, s.form(), "1 added")
		s.wantMirror()
	})
	t.Run("one file", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "file", "new")
		layOut(t, s.dir, "app/file", "old")
		before := describeTree(t, s.dir)
		for _, path := range []string{"/app", "/app/file", "/app/other", "/more/new/"} {
			s.undoes(s.applies("applied", s.step(Args{"localPath": s.source + "/file", "path": s.dir + path})))
			wantTree(t, s.dir, before)
		}
	})
	t.Run("what has changed since", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "a", "new", "b", "new", "dir/c", "new")
		layOut(t, s.dest(), "a", "old", "b", "old")
		change := s.applies("applied", s.step(nil))
		layOut(t, s.dest(), "a", "NEW", "dir/log", "the service's")
		before := describeTree(t, s.dir)
		wantText(t, s.refuses("undo", Args{"changeID": change.ChangeID}, "file_changed"), "/app/a")
		wantTree(t, s.dir, before)

		layOut(t, s.dest(), "a", "new")
		s.undoes(change)
		want := t.TempDir()
		layOut(t, want, "a", "old", "b", "old", "dir/log", "the service's")
		check(t, os.Chmod(want, 0o755))
		wantTree(t, s.dest(), describeTree(t, want))
	})
	t.Run("too large to keep", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "image", "new")
		layOut(t, s.dest(), "image", strings.Repeat("x", 16<<20+1))
		s.applies("rollback_failed", s.step(nil), failing)
		wantText(t, s.form(), "CANNOT BE UNDONE", "too large to keep")
		s.wantMirror()
	})
	t.Run("a source that changes", func(t *testing.T) {
		s := r.syncCase(t)
		layOut(t, s.source, "file", "approved")
		steps := []Args{{"action": "mkdir", "path": s.dir + "/first"}, s.step(nil)}
		s.Form = func(string) bool { return false }
		s.approve(s.pending("apply", Args{"nodeID": "web", "steps": steps}))
		layOut(t, s.source, "file", "swapped!")
		s.refuses("apply", Args{"nodeID": "web", "steps": steps}, "approval_required")
	})
}
