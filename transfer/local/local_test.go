package local

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/fault"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRoots returns a root, inside a directory that is none.
func newRoots(t *testing.T) (roots Roots, root string) {
	parent, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	root = filepath.Join(parent, "root")
	check(t, os.MkdirAll(filepath.Join(root, "secret"), 0o700))
	isSecret := func(path string) bool { return strings.HasPrefix(path, filepath.Join(root, "secret")) }
	return Roots{Dirs: []string{root}, Secret: isSecret}, root
}

func TestNamesCannotLeaveTheRootsOrReachASecret(t *testing.T) {
	roots, root := newRoots(t)
	check(t, os.Symlink("..", filepath.Join(root, "up")))
	check(t, os.Symlink("secret", filepath.Join(root, "plain")))
	for name, want := range map[string]fault.Code{
		"../file":      fault.LocalPathDenied,
		"../none/file": fault.LocalPathDenied,
		"up/file":      fault.LocalPathDenied,
		"secret/file":  fault.LocalPathDenied,
		"plain/file":   fault.LocalPathDenied,
		"none/file":    fault.NotFound,
		"file/":        fault.InvalidPath,
	} {
		if _, err := roots.Find(root + "/" + name); !fault.Is(err, want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}

func TestAPathThatLeadsElsewhereByNowIsRefused(t *testing.T) {
	roots, root := newRoots(t)
	dir := filepath.Join(root, "dir")
	check(t, os.Mkdir(dir, 0o700))
	file, err := roots.FindAgain(filepath.Join(dir, "file"))
	check(t, err)
	check(t, file.Close())
	check(t, errors.Join(os.Rename(dir, dir+"2"), os.Symlink("dir2", dir)))
	if _, err := roots.FindAgain(file.Path()); !fault.Is(err, fault.FileChanged) {
		t.Errorf("got %v, want file_changed", err)
	}
}

func TestASaveThatFailsLeavesTheOldFileAndNothingElse(t *testing.T) {
	roots, root := newRoots(t)
	check(t, os.WriteFile(filepath.Join(root, "secret", "old"), []byte("old"), 0o600))
	roots.Secret = func(string) bool { return false }
	file, err := roots.Find(filepath.Join(root, "secret", "old"))
	check(t, err)
	defer file.Close()
	broken := errors.New("the link broke")
	_, err = file.Save(true, func(w io.Writer) error {
		io.WriteString(w, "half")
		return broken
	})
	if err != broken {
		t.Errorf("got %v, want %v", err, broken)
	}
	if got, _ := os.ReadFile(file.Path()); string(got) != "old" {
		t.Errorf("the file holds %q, want %q", got, "old")
	}
	if entries, _ := os.ReadDir(file.Dir.Name()); len(entries) != 1 {
		t.Errorf("the directory holds %v, want only the old file", entries)
	}
}
