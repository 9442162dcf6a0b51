package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/store"
)

// A LocalFile is a name in a directory of this machine. Holding the directory
// open keeps a link that is planted later from leading anywhere else.
type LocalFile struct {
	Dir  *os.Root
	Name string
}

// Path is for messages.
func (l LocalFile) Path() string { return filepath.Join(l.Dir.Name(), l.Name) }

// Stat describes the file, and refuses all but an ordinary one.
func (l LocalFile) Stat() (fs.FileInfo, error) {
	info, err := l.Dir.Lstat(l.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.NotFound, "local file %q: %w; check the path", l.Path(), fs.ErrNotExist)
	case err != nil:
		return nil, l.failed(err)
	case !info.Mode().IsRegular():
		return nil, fault.New(fault.NotRegularFile, "local path %q is a directory, link or special file; name an ordinary file (archive a directory first)", l.Path())
	}
	return info, nil
}

// Open opens the file that Stat described, if it is still that file.
func (l LocalFile) Open(seen fs.FileInfo) (*os.File, error) {
	f, err := l.Dir.OpenFile(l.Name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO swapped in must not hang us
	if err != nil {
		return nil, l.failed(err)
	}
	if err := l.Unchanged(f, seen); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Unchanged checks that f is the file that was seen, with that size and time.
func (l LocalFile) Unchanged(f *os.File, seen fs.FileInfo) error {
	now, err := f.Stat()
	if err != nil || !os.SameFile(seen, now) || now.Size() != seen.Size() || !now.ModTime().Equal(seen.ModTime()) {
		return fault.New(fault.FileChanged, "local file %q changed meanwhile; send it when nothing is writing to it", l.Path())
	}
	return nil
}

// CanSave refuses a destination that Save would refuse.
func (l LocalFile) CanSave(overwrite bool) error {
	_, err := l.Stat()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && !overwrite:
		return fault.New(fault.FileExists, "local file %q exists; choose another name, or ask to overwrite it", l.Path())
	}
	return err
}

// Save has fill write a private temporary file, and gives that the file's name
// once it is whole and on disk. leftover is the temporary name if it remains.
func (l LocalFile) Save(overwrite bool, fill func(io.Writer) error) (leftover string, err error) {
	if err := l.CanSave(overwrite); err != nil {
		return "", err
	}
	temp := LocalFile{l.Dir, ".xops-download-" + digest.Random(8)}
	f, err := l.Dir.OpenFile(temp.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", l.failed(err)
	}
	defer func() {
		f.Close()
		if err := l.Dir.Remove(temp.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			leftover = temp.Path()
		}
	}()
	w := &localWriter{LocalFile: l, temp: f}
	w.syncs.SetLimit(1)
	if err := fill(w); err != nil {
		return "", err
	}
	if err := errors.Join(w.syncs.Wait(), f.Sync(), f.Close()); err != nil {
		return "", l.failed(err)
	}
	if err := l.publish(temp.Name, overwrite); err != nil {
		return "", err
	}
	store.SyncDir(l.Dir.Name()) // the file is in place even where a directory cannot be synced
	return "", nil
}

// A localWriter keeps a full disk here from being blamed on the other side.
type localWriter struct {
	LocalFile
	temp     *os.File
	unsynced int
	syncs    errgroup.Group // the disk works while the link does, so the last fsync is short
}

const syncBytes = 8 << 20

func (w *localWriter) Write(p []byte) (int, error) {
	n, err := w.temp.Write(p)
	if w.unsynced += n; w.unsynced >= syncBytes && w.syncs.TryGo(w.temp.Sync) {
		w.unsynced = 0
	}
	return n, w.failed(err)
}

func (l LocalFile) publish(temp string, overwrite bool) error {
	if err := l.CanSave(overwrite); err != nil {
		return err
	}
	if overwrite {
		return l.failed(l.Dir.Rename(temp, l.Name))
	}
	// Unlike a rename, a link fails if the name was taken a moment ago.
	if err := l.Dir.Link(temp, l.Name); err != nil {
		return fault.New(fault.LocalFailed, "cannot link the download to %q (%w); if that directory lacks hard links, choose another and start again", l.Path(), err)
	}
	return nil
}

func (l LocalFile) failed(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.LocalFailed, "local file %q: %w; check its directory's permissions and free space", l.Path(), err)
}
