package local

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/store"
)

// syncBytes is how much is written between syncs. The disk then works while the
// link does, and the last sync is short.
const syncBytes = 8 << 20

// CanSave refuses a destination that Save would refuse.
func (f File) CanSave(overwrite bool) error {
	_, err := f.Stat()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && !overwrite:
		return fault.New(fault.FileExists,
			"local file %q exists; choose another name, or ask to overwrite it", f.Path())
	}
	return err
}

// Save has fill write a private temporary file, and gives that the file's name
// once it is whole and on disk. leftover is the temporary file if it remains.
func (f File) Save(overwrite bool, fill func(io.Writer) error) (leftover string, err error) {
	if err := f.CanSave(overwrite); err != nil {
		return "", err
	}
	temp := File{Dir: f.Dir, Name: ".xops-download-" + digest.Random(8)}
	opened, err := f.Dir.OpenFile(temp.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", f.failure(err)
	}
	defer func() {
		opened.Close()
		if err := f.Dir.Remove(temp.Name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			leftover = temp.Path()
		}
	}()

	w := &syncingWriter{destination: f, temp: opened}
	w.syncs.SetLimit(1)
	if err := fill(w); err != nil {
		return "", err
	}
	if err := w.finish(); err != nil {
		return "", f.failure(err)
	}
	if err := f.replaceWith(temp, overwrite); err != nil {
		return "", err
	}
	store.SyncDir(f.Dir.Name()) // the file is in place even where a directory cannot be synced
	return "", nil
}

func (f File) replaceWith(temp File, overwrite bool) error {
	if err := f.CanSave(overwrite); err != nil {
		return err
	}
	if overwrite {
		if err := f.Dir.Rename(temp.Name, f.Name); err != nil {
			return f.failure(err)
		}
		return nil
	}
	// Unlike a rename, a link fails if the name was taken a moment ago.
	if err := f.Dir.Link(temp.Name, f.Name); err != nil {
		return fault.New(fault.LocalFailed,
			"cannot link the download to %q (%w); if that directory lacks hard links, choose another and start again",
			f.Path(), err)
	}
	return nil
}

// A syncingWriter fills the temporary file. Its errors name the local file, so
// that a full disk here is not blamed on the other side.
type syncingWriter struct {
	destination File
	temp        *os.File
	unsynced    int
	syncs       errgroup.Group // of one at a time
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.temp.Write(p)
	if err != nil {
		return n, w.destination.failure(err)
	}
	w.unsynced += n
	if w.unsynced >= syncBytes {
		if started := w.syncs.TryGo(w.temp.Sync); started {
			w.unsynced = 0
		}
	}
	return n, nil
}

func (w *syncingWriter) finish() error {
	if err := w.syncs.Wait(); err != nil {
		return err
	}
	if err := w.temp.Sync(); err != nil {
		return err
	}
	return w.temp.Close()
}
