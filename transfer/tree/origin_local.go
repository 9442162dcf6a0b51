package tree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/transfer/local"
)

const (
	localAtOnce  = 4    // files being read
	namesPerRead = 1024 // of a directory, so that a huge one is refused early
)

// A localOrigin is a file or a directory of this machine. Every use finds it
// again, and opens nothing outside it.
type localOrigin struct {
	roots    local.Roots
	withheld Withheld
	path     string
}

// Withheld says that a local entry is never read or sent, nor anything below it.
type Withheld func(path string, isDir bool) bool

// Local finds a path under the roots.
func Local(roots local.Roots, withheld Withheld, name string) (Origin, error) {
	if trimmed := strings.TrimRight(filepath.FromSlash(name), string(filepath.Separator)); trimmed != "" {
		name = trimmed
	}
	found, err := roots.Find(name)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	resolved, err := filepath.EvalSymlinks(found.Path())
	if err != nil {
		return nil, errLocal(found.Path(), err)
	}
	// Where it leads is held to the roots by every use.
	return &localOrigin{roots: roots, withheld: withheld, path: resolved}, nil
}

func errLocal(path string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return fault.New(fault.NotFound, "the local path %q does not exist; check it", path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = pathErr.Err
	}
	return fault.New(fault.LocalFailed, "cannot read the local path %q: %w; mend that, or exclude it", path, cause)
}

func (o *localOrigin) Path() string { return o.path }

// A localTree is a localOrigin while it is open.
type localTree struct {
	path string
	dir  *os.Root // the origin, or the directory above it if it is a file
	top  string   // the origin's name in dir

	// Files come sorted, so most lie where the one before did.
	mu       sync.Mutex
	lastDir  *os.Root
	lastName string
}

func (t *localTree) close() {
	if t.lastDir != nil {
		t.lastDir.Close()
	}
	t.dir.Close()
}

// openFile saves going down from the top for each file.
func (t *localTree) openFile(name string) (*os.File, error) {
	dirName, base := path.Split(t.top + name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastDir == nil || t.lastName != dirName {
		dir, err := t.dir.OpenRoot(dirName + ".")
		if err != nil {
			return nil, err
		}
		if t.lastDir != nil {
			t.lastDir.Close()
		}
		t.lastDir, t.lastName = dir, dirName
	}
	// Without O_NONBLOCK, a FIFO that has taken the name would hang the open.
	return t.lastDir.OpenFile(base, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (o *localOrigin) open() (*localTree, error) {
	found, err := o.roots.FindAgain(o.path)
	if err != nil {
		return nil, err
	}
	info, err := found.Dir.Lstat(found.Name)
	if err == nil && !info.IsDir() {
		return &localTree{path: o.path, dir: found.Dir, top: found.Name}, nil
	}
	defer found.Close()
	dir, err := found.Dir.OpenRoot(found.Name)
	if err != nil {
		return nil, errLocal(o.path, err)
	}
	return &localTree{path: o.path, dir: dir, top: "."}, nil
}

func localEntry(name string, info fs.FileInfo) (Entry, bool) {
	mode := info.Mode()
	if runtime.GOOS == "windows" { // which says that anyone may write
		mode &^= 0o022
	}
	return entryOf(name, files.FileInfo{Size: info.Size(), Mode: mode, ModTime: info.ModTime()})
}

func (o *localOrigin) list(ctx context.Context, exclude Exclude, earlier *Source) (listing, error) {
	t, err := o.open()
	if err != nil {
		return listing{}, err
	}
	defer t.close()
	info, err := t.dir.Lstat(t.top)
	if err != nil {
		return listing{}, errLocal(o.path, err)
	}
	root, _ := localEntry("", info)
	if !root.isFile() && !root.isDir() {
		return listing{}, errNotSendable(o.path)
	}
	w := &localWalk{localTree: t, withheld: o.withheld, exclude: exclude, limits: tally{maxBytes: MaxBytes}}
	w.entries = entries{root}
	if earlier != nil {
		w.cleared = earlier.entries
	}
	for i := 0; i < len(w.entries); i++ {
		if !w.entries[i].isDir() {
			continue
		}
		if err := w.addAllIn(ctx, w.entries[i].Name); err != nil {
			return listing{}, err
		}
	}
	w.entries.sort()
	return w.listing, nil
}

func errNotSendable(path string) error {
	return fault.New(fault.NotRegularFile, "%q is %s; name a file or a directory", path, whySpecial)
}

// A localWalk is a listing under way.
type localWalk struct {
	*localTree
	listing
	withheld Withheld
	cleared  entries // those that an earlier walk did not withhold
	exclude  Exclude
	limits   tally
}

func (w *localWalk) addAllIn(ctx context.Context, dir string) error {
	opened, err := w.dir.OpenFile(w.top+dir, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return errLocal(w.path+dir, err)
	}
	defer opened.Close()
	for ctx.Err() == nil {
		infos, err := opened.Readdir(namesPerRead)
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return errLocal(w.path+dir, err)
		}
		for _, info := range infos {
			if err := w.add(dir+"/"+info.Name(), info); err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

func (w *localWalk) add(name string, info fs.FileInfo) (err error) {
	e, sendable := localEntry(name, info)
	if w.exclude.matches(name, e.isDir()) {
		return nil
	}
	if e.isLink() {
		e.Target, err = w.dir.Readlink(w.top + name)
		if err != nil {
			return errLocal(w.path+name, err)
		}
	}
	switch {
	case w.cleared.find(name) == nil && w.withheld(w.path+name, e.isDir()):
		e.Size = 0
		w.leftOut = append(w.leftOut, LeftOut{Name: name, Why: "a protected local path, or a hidden one that may hold secrets"})
	case !sendable:
		w.leftOut = append(w.leftOut, LeftOut{Name: name, Why: whySpecial})
	default:
		w.entries = append(w.entries, e)
	}
	return w.limits.add(&e)
}

// ContentPath is the path by which to ask whether an entry is secret. A directory
// counts only if all in it does: "core" is a dump only as a file.
func ContentPath(path string, isDir bool) string {
	if isDir {
		return path + "/x"
	}
	return path
}

func (o *localOrigin) digest(ctx context.Context, wanted []*Entry) error {
	return o.read(ctx, wanted, func(i int, content io.Reader) (err error) {
		wanted[i].SHA256, err = digestOf(content)
		return err
	})
}

func (o *localOrigin) read(ctx context.Context, wanted []*Entry, take takeFunc) error {
	t, err := o.open()
	if err != nil {
		return err
	}
	defer t.close()
	return eachFile(ctx, wanted, localAtOnce, func(ctx context.Context, i int) error {
		file, err := t.openListed(wanted[i])
		if err != nil {
			return err
		}
		defer file.Close()
		e := wanted[i]
		return take(i, &localReader{ctx: ctx, file: file, path: t.path + e.Name, size: e.Size, left: e.Size})
	})
}

func (t *localTree) openListed(listed *Entry) (*os.File, error) {
	file, err := t.openFile(listed.Name)
	if err != nil {
		return nil, errLocal(t.path+listed.Name, err)
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, errLocal(t.path+listed.Name, err)
	}
	if now, _ := localEntry(listed.Name, info); !now.sameAs(listed) {
		file.Close()
		return nil, errSourceChanged(t.path + listed.Name)
	}
	return file, nil
}

// A localReader gives as many bytes as were listed, or an error that says why not.
type localReader struct {
	ctx        context.Context
	file       *os.File
	path       string
	size, left int64
}

func (r *localReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	n, err := r.file.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	switch {
	case err == io.EOF:
		return n, errSourceChanged(r.path)
	case err != nil:
		return n, errLocal(r.path, err)
	}
	return n, nil
}

func (r *localReader) SkipTo(offset int64) error {
	if _, err := r.file.Seek(offset, io.SeekStart); err != nil {
		return errLocal(r.path, err)
	}
	r.left = r.size - offset
	return nil
}
