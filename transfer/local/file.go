package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"xops/internal/base/fault"
)

// A File is a name in a directory of this machine. Holding the directory open
// keeps a link that is planted later from leading anywhere else.
type File struct {
	Dir  *os.Root
	Name string
}

// Path is for messages and ratings.
func (f File) Path() string { return filepath.Join(f.Dir.Name(), f.Name) }

// Close closes the directory.
func (f File) Close() error { return f.Dir.Close() }

// Stat describes the file, and refuses all but an ordinary one.
func (f File) Stat() (fs.FileInfo, error) {
	info, err := f.Dir.Lstat(f.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.NotFound, "local file %q: %w; check the path", f.Path(), fs.ErrNotExist)
	case err != nil:
		return nil, f.failure(err)
	case !info.Mode().IsRegular():
		return nil, fault.New(fault.NotRegularFile,
			"local path %q is a directory, link or special file; name an ordinary file",
			f.Path())
	}
	return info, nil
}

// Open opens the file that Stat described, if it is still that file.
func (f File) Open(seen fs.FileInfo) (*os.File, error) {
	// Without O_NONBLOCK, a FIFO that has taken the name would hang the open.
	opened, err := f.Dir.OpenFile(f.Name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, f.failure(err)
	}
	if err := f.CheckUnchanged(opened, seen); err != nil {
		opened.Close()
		return nil, err
	}
	return opened, nil
}

// CheckUnchanged checks that opened is the file that was seen, with that size and time.
func (f File) CheckUnchanged(opened *os.File, seen fs.FileInfo) error {
	now, err := opened.Stat()
	if err != nil {
		return f.failure(err)
	}
	if !os.SameFile(seen, now) || now.Size() != seen.Size() || !now.ModTime().Equal(seen.ModTime()) {
		return fault.New(fault.FileChanged,
			"local file %q changed meanwhile; send it when nothing is writing to it", f.Path())
	}
	return nil
}

func (f File) failure(cause error) error {
	return fault.New(fault.LocalFailed,
		"local file %q: %w; check its directory's permissions and free space", f.Path(), cause)
}
