package files

import (
	"context"
	"io/fs"
	"path"
	"slices"

	"xops/internal/base/fault"
)

// MakeDir makes a located directory and any that are missing above it.
func (f *Files) MakeDir(ctx context.Context, l Location) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	var dirs []string
	for dir := l.Path; len(dirs) < l.Missing; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	outcomes := inOrder(ctx, c, dirs, func(dir string) *call { return c.mkdir(dir, attrs{}) })
	for i, err := range outcomes {
		switch {
		case err == nil:
		case refused(err) && c.checkStillDir(ctx, dirs[i]) == nil: // someone else made it
		case i > 0:
			return halfDone(err, "create", dirs[i])
		default:
			return explain(err, "create", dirs[i])
		}
	}
	return nil
}

// MakeDirWith is MakeDir, but the last directory gets a mode and an owner. All
// that is missing appears in one step. A directory that exists is only given them.
func (f *Files) MakeDirWith(ctx context.Context, l Location, a Access) error {
	if l.IsDir() {
		return f.SetAccess(ctx, l, a)
	}
	if l.Info != nil {
		return fault.New(fault.FileExists, "%q exists and is not a directory; choose another name", l.Path)
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	if err := c.checkAsSeen(ctx, l); err != nil {
		return err
	}
	top := l.FirstMissing()
	s := c.staging(top, tempPathOr(top, f.tempID))
	for dir := l.Path; len(dir) >= len(top); dir = path.Dir(dir) {
		s.tree = append(s.tree, Entry{Name: dir[len(top):], FileInfo: FileInfo{Mode: fs.ModeDir}})
	}
	slices.Reverse(s.tree)
	err = s.makeDirs(ctx, s.tree, attrs{})
	if err == nil {
		err = s.giveAccess(ctx, s.temp+l.Path[len(top):], a)
	}
	if err == nil {
		err = s.Commit(ctx)
	}
	return s.end(ctx, err)
}

// makeDirs creates directories at and below temp, parents first.
func (s *Staged) makeDirs(ctx context.Context, dirs []Entry, a attrs) error {
	c := s.client
	outcomes := inOrder(ctx, c, dirs, func(dir Entry) *call { return c.mkdir(s.temp+dir.Name, a) })
	for i, err := range outcomes {
		if err != nil {
			return explainTemp(err, "create", s.dest+dirs[i].Name, s.temp)
		}
	}
	return nil
}
