package files

import (
	"context"

	"xops/internal/base/fault"
)

// ReadLink returns the text of the symbolic link at l.
func (f *Files) ReadLink(ctx context.Context, l Location) (string, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return "", err
	}
	defer r.release()
	target, err := r.client.readlink(l.Path).name(ctx)
	return target, explain(err, "read the link", l.Path)
}

// Link makes l a symbolic link in one step, in the place of nothing, a link or a
// file, if that is still as l shows it. l is resolved without following its last
// name. Of a, only the owner counts.
func (f *Files) Link(ctx context.Context, l Location, target string, a Access) error {
	if err := firstError(CheckPath(target), l.Linkable()); err != nil {
		return err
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
	if err := c.checkMakesLinks(ctx, l.Path); err != nil {
		return err
	}
	s := c.staging(l.Path, tempPathOr(l.Path, f.tempID))
	s.overwrite = l.Info != nil
	s.old = l.Info
	err = c.makeLink(ctx, s.temp, target, l.Path)
	if err == nil {
		err = s.giveAccess(ctx, s.temp, a)
	}
	if err == nil {
		err = s.Commit(ctx)
	}
	return s.end(ctx, err)
}

// Linkable returns an error unless a symbolic link could take this place.
func (l Location) Linkable() error {
	if l.IsDir() {
		return fault.New(fault.FileExists, "%q is a directory, so it was left alone; "+
			"remove it first, or name a link inside it", l.Path)
	}
	return l.HasParent()
}

// checkMakesLinks refuses a server that would spoil a link, or rename what it points to.
func (c *client) checkMakesLinks(ctx context.Context, name string) error {
	shown, err := c.tryLinks(ctx, name)
	if err == nil && !(shown.keepsText && shown.movesLink) {
		return fault.New(fault.SFTPFailed, "%q was left alone: this server makes no symbolic links, changes their text, "+
			"or acts on what they point to; use a command", name)
	}
	return err
}

// makeLink creates a link under a temporary name, and reads it back. Errors call it dest.
func (c *client) makeLink(ctx context.Context, temp, target, dest string) error {
	if err := c.symlink(target, temp).changed(ctx); err != nil {
		return explainTemp(err, "create", dest, temp)
	}
	made, err := c.readlink(temp).name(ctx)
	if err == nil && made != target {
		return fault.New(fault.SFTPFailed, "%q was left alone: this server changes the text of the link; use a command", dest)
	}
	return explain(err, "read the link", dest)
}

// giveAccess gives a to a name at or below temp.
func (s *Staged) giveAccess(ctx context.Context, name string, a Access) error {
	if a.IsZero() {
		return nil
	}
	made, err := s.client.look(name).info(ctx)
	if err != nil {
		return explain(err, "look at", name)
	}
	now, err := s.client.giveAccess(ctx, name, made, a.Over(made))
	if err == nil && !a.HeldBy(now) {
		return errAccessRefused(s.dest, a.Over(made))
	}
	return explain(err, "set the mode and owner of", s.dest)
}
