//go:build unix

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
)

// A syncRig has a source directory under the gateway's local root, and a folder
// on the nodes, which are this machine.
type syncRig struct {
	*rig
	source string
	dir    string
	forms  []string
	// beforeYes, if set, runs once while a form is open.
	beforeYes func()
}

// syncCase gives a test folders of its own on a server that is running.
func (r *rig) syncCase(t *testing.T) *syncRig {
	source, err := os.MkdirTemp(r.WorkDir(), "source")
	check(t, err)
	check(t, os.Chmod(source, 0o755))
	s := &syncRig{rig: &rig{t: t, Gateway: r.Gateway, Server: r.Server}, source: source, dir: t.TempDir()}
	s.Form = func(form string) bool {
		s.forms = append(s.forms, form)
		if s.beforeYes != nil {
			s.beforeYes()
			s.beforeYes = nil
		}
		return true
	}
	return s
}

type syncReply struct {
	Status      string
	BytesSent   int64
	LeftOut     []string
	SecretFiles []string
	Results     []struct {
		NodeIDs                                         []string
		State, Error, Warning, Risk                     string
		Added, Changed, Deleted, Unchanged, NotCompared int
		Changes, Deletions, Sensitive                   []string
	}
}

func (s *syncRig) dest() string { return s.dir + "/app" }

// complete sends the source directory to dest on "web", unless given says otherwise.
func (s *syncRig) complete(given Args) Args {
	s.forms = nil
	args := Args{"path": s.dest()}
	if given["fromPath"] == nil {
		args["localPath"] = s.source
	} else {
		args["fromNodeID"] = "web"
	}
	if given["nodeIDs"] == nil {
		args["nodeID"] = "web"
	}
	maps.Copy(args, given)
	return args
}

func (s *syncRig) sync(given Args) (reply syncReply) {
	s.t.Helper()
	s.call("sync", s.complete(given), &reply)
	if reply.Status != "success" {
		s.t.Fatalf("got %+v, want success", reply)
	}
	return reply
}

// fails wants an error, and the folder on the node as it was.
func (s *syncRig) fails(given Args, code string, parts ...string) {
	s.t.Helper()
	before := describeTree(s.t, s.dir)
	wantText(s.t, s.refuses("sync", s.complete(given), code), parts...)
	wantTree(s.t, s.dir, before)
}

func (s *syncRig) form() string {
	s.t.Helper()
	if len(s.forms) != 1 {
		s.t.Fatalf("got %d forms, want one: %q", len(s.forms), s.forms)
	}
	return s.forms[0]
}

func (s *syncRig) wantCounts(reply syncReply, added, changed, deleted, unchanged int) {
	s.t.Helper()
	r := reply.Results[0]
	got, want := [...]int{r.Added, r.Changed, r.Deleted, r.Unchanged}, [...]int{added, changed, deleted, unchanged}
	if got != want {
		s.t.Errorf("added, changed, deleted, unchanged: got %v, want %v", got, want)
	}
}

var plantedAt = time.Date(2021, time.March, 4, 5, 6, 7, 0, time.UTC)

// layOut takes pairs of a name and a content. A name that ends in a slash is a
// directory, and a content that starts with "-> " is a link.
func layOut(t *testing.T, root string, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(root, pair[0])
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		target, isLink := strings.CutPrefix(pair[1], "-> ")
		switch {
		case strings.HasSuffix(pair[0], "/"):
			check(t, os.MkdirAll(path, 0o755))
		case isLink:
			check(t, os.Symlink(target, path))
		default:
			check(t, os.WriteFile(path, []byte(pair[1]), 0o644))
			check(t, os.Chtimes(path, plantedAt, plantedAt))
		}
	}
}

// manyFiles are enough for tar to be used.
func manyFiles(count int) (pairs []string) {
	for i := range count {
		pairs = append(pairs, fmt.Sprintf("lib/%d/file%d", i%5, i), strings.Repeat(fmt.Sprintln("line", i), i))
	}
	return pairs
}

// describeTree gives each entry's mode and content, and each file's time.
func describeTree(t *testing.T, root string) map[string]string {
	t.Helper()
	found := map[string]string{}
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		what := info.Mode().String()
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			target, _ := os.Readlink(path)
			what += " -> " + target
		case 0:
			content, err := os.ReadFile(path)
			check(t, err)
			what += fmt.Sprint(" ", info.ModTime().Unix(), " ", digest.Sum(content)[:12])
		}
		found[strings.TrimPrefix(path, root)] = what
		return nil
	}))
	return found
}

func wantTree(t *testing.T, root string, want map[string]string) {
	t.Helper()
	got := describeTree(t, root)
	all := maps.Clone(got)
	maps.Copy(all, want)
	for name := range all {
		if got[name] != want[name] {
			t.Errorf("%q in %s: got %q, want %q", name, root, got[name], want[name])
		}
	}
}

// wantMirror wants the destination to equal the source, with nothing beside it.
func (s *syncRig) wantMirror() {
	s.t.Helper()
	wantTree(s.t, s.dest(), describeTree(s.t, s.source))
	if beside, _ := filepath.Glob(s.dir + "/.xops*"); beside != nil {
		s.t.Errorf("left beside the destination: %q", beside)
	}
}

// tarOf gives each ordinary member its name as its content.
func tarOf(t *testing.T, members ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, member := range members {
		member.Mode = 0o644
		if member.Typeflag == 0 {
			member.Size = int64(len(member.Name))
		}
		check(t, w.WriteHeader(&member))
		_, err := w.Write([]byte(member.Name)[:member.Size])
		check(t, err)
	}
	check(t, w.Close())
	return archive.Bytes()
}

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(data)
	check(t, err)
	check(t, w.Close())
	return packed.Bytes()
}
