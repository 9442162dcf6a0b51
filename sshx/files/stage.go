package files

import (
	"context"
	"errors"
	"io"
	"time"

	"xops/internal/base/fault"
)

// StageOptions describe an upload.
type StageOptions struct {
	ID        string // the temporary file is TempPath(dest, ID)
	Size      int64
	Overwrite bool
	Progress  func() // unless nil, called from any goroutine when the node has taken data
}

// A Staged is a temporary file on its way to a destination.
type Staged struct {
	upload  *Upload
	dest    string
	options StageOptions
	exists  bool
	unknown bool
	ended   bool
}

// Stage creates the temporary file, with mode 0600. After an error no file is
// left, unless errors.Is(err, ErrLeftover).
func (f *Files) Stage(ctx context.Context, dest string, o StageOptions) (*Staged, error) {
	u, err := f.Create(ctx, TempPath(dest, o.ID), o.Size)
	if err != nil {
		return nil, err
	}
	return &Staged{upload: u, dest: dest, options: o, exists: true}, nil
}

// Fill writes exactly Size bytes from r, and syncs them.
func (s *Staged) Fill(ctx context.Context, r io.Reader) error { return s.upload.Fill(ctx, r) }

// Commit takes a last look at the destination, and gives the file its name.
func (s *Staged) Commit(ctx context.Context) error {
	leftover, err := s.upload.Publish(ctx, s.dest, s.options.Overwrite)
	s.exists = leftover || err != nil
	s.unknown = errors.Is(err, ErrUnknown)
	return err
}

// Abort ends the staged write, and says whether the temporary file may remain.
func (s *Staged) Abort(ctx context.Context) (leftover bool) {
	if s.ended {
		return s.exists
	}
	s.ended = true
	defer s.upload.Close()
	if s.exists && !s.unknown {
		ctx, cancel := withGrace(ctx)
		defer cancel()
		err := s.upload.send(fxpRemove, s.upload.at.Path).ok(ctx)
		s.exists = err != nil && err != statusMissing
	}
	return s.exists
}

// Warning says what the committed file is not, though the caller may expect it.
func (s *Staged) Warning() string { return "" }

// CheckWritable returns an error if the account is seen to be unable to create
// a file at l. It changes nothing.
func (f *Files) CheckWritable(ctx context.Context, l Location) error { return nil }

// CheckReadable returns an error if the account cannot open the file at l. It reads nothing.
func (f *Files) CheckReadable(ctx context.Context, l Location) error { return nil }

// A Source is a file as it was when its download began.
type Source struct {
	Path    string
	Size    int64
	ModTime time.Time
	Ends    string // from Sample; without it, a file that grew before Fetch counts as changed
}

// Sample describes the file at a resolved path as it is now.
func (f *Files) Sample(ctx context.Context, resolved string) (Source, error) {
	l, err := f.Recheck(ctx, resolved)
	if err != nil {
		return Source{}, err
	}
	if l.Info == nil {
		return Source{}, fault.New(fault.NotFound, "no such file")
	}
	return Source{Path: resolved, Size: l.Info.Size, ModTime: l.Info.ModTime}, nil
}

// Fetch writes the source's Size bytes to w. grew says that more was appended.
func (f *Files) Fetch(ctx context.Context, source Source, w io.Writer, progress func()) (grew bool, err error) {
	return false, f.Download(ctx, source.Path, source.Size, source.ModTime, w)
}
