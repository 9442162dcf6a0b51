package local

import (
	"os"
	"path/filepath"
	"strings"

	"xops/internal/base/fault"
)

// Roots say which local files an AI client may name.
type Roots struct {
	Dirs   []string               // a file must lie under one of these
	Secret func(path string) bool // and be none of these
}

// Find returns the file that name leads to, with the links in its directory
// resolved. The file need not exist. The caller must close the result.
func (r Roots) Find(name string) (File, error) {
	if name == "" || os.IsPathSeparator(name[len(name)-1]) {
		return File{}, fault.New(fault.InvalidPath, "localPath must end in the file's name")
	}
	named, err := filepath.Abs(name)
	if err != nil {
		return File{}, missingDirectory(name, err)
	}
	// A missing directory is reported last, so that the answer tells nothing of
	// what exists outside the roots.
	resolved := named
	dir, dirErr := filepath.EvalSymlinks(filepath.Dir(named))
	if dirErr == nil {
		resolved = filepath.Join(dir, filepath.Base(named))
	}
	root, below := r.rootOf(resolved)
	switch {
	case len(r.Dirs) == 0:
		return File{}, fault.New(fault.LocalPathDenied, "no local directory is open to transfers, "+
			"as XOps was started in or above the home directory; ask the user to set mcp.local_roots")
	case root == "":
		return File{}, fault.New(fault.LocalPathDenied,
			"%q is outside mcp.local_roots; use a path under %s", name, strings.Join(r.Dirs, " or "))
	case r.Secret(named) || r.Secret(resolved):
		return File{}, fault.New(fault.LocalPathDenied,
			"%q is a secret or protected path, which transfers never touch; no approval can allow it", name)
	case dirErr != nil:
		return File{}, missingDirectory(name, dirErr)
	}
	return openBelow(root, below)
}

// FindAgain is Find for the Path of an earlier result, which must still lead to itself.
func (r Roots) FindAgain(path string) (File, error) {
	f, err := r.Find(path)
	if err != nil {
		return File{}, err
	}
	if f.Path() != path {
		f.Close()
		return File{}, fault.New(fault.FileChanged, "%q now leads elsewhere; repeat the call", path)
	}
	return f, nil
}

// rootOf returns the resolved root that holds path, and the way from there.
func (r Roots) rootOf(path string) (root, below string) {
	for _, dir := range r.Dirs {
		root, err := filepath.EvalSymlinks(dir)
		if err != nil {
			continue
		}
		below, err := filepath.Rel(root, path)
		if err == nil && filepath.IsLocal(below) {
			return root, below
		}
	}
	return "", ""
}

// openBelow opens the file's directory by way of the root, which no link can leave.
func openBelow(root, below string) (File, error) {
	top, err := os.OpenRoot(root)
	if err != nil {
		return File{}, fault.New(fault.LocalFailed, "%w; check mcp.local_roots", err)
	}
	defer top.Close()
	dir, err := top.OpenRoot(filepath.Dir(below))
	if err != nil {
		return File{}, fault.New(fault.LocalFailed,
			"the directory of %q: %w; name one that this account can use", filepath.Join(root, below), err)
	}
	return File{Dir: dir, Name: filepath.Base(below)}, nil
}

func missingDirectory(name string, cause error) error {
	return fault.New(fault.NotFound, "the directory of %q: %w; name an existing one", name, cause)
}
