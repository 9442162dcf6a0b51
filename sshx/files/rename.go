package files

import (
	"context"

	"xops/internal/base/fault"
)

var errNoReplace = fault.New(fault.SFTPUnavailable, "this SFTP server cannot replace a file in one step "+
	"(it lacks posix-rename); choose a new name, or use inPlace: true where that is offered")

// Move renames one located name to another. It replaces only where to shows a file.
func (f *Files) Move(ctx context.Context, from, to Location) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	if err := c.checkLinksMove(ctx, from, to); err != nil {
		return err
	}
	replace := to.Info != nil
	if replace {
		err = c.renameOver(ctx, from.Path, to.Path)
	} else {
		err = c.renameToNew(ctx, from.Path, to.Path)
	}
	if hasStatus(err, statusFailed) {
		return fault.New(fault.SFTPFailed, "cannot move %q to %q: %v; across file systems, copy and then remove",
			from.Path, to.Path, err)
	}
	if err != nil {
		return explain(err, "move", from.Path)
	}
	// rename(2) does nothing to two names of one file, and reports success.
	if replace && fault.Is(c.absent(ctx, from.Path), fault.FileExists) {
		return fault.New(fault.SameFile, "%q and %q are hard links to one file, so both remain; remove one",
			from.Path, to.Path)
	}
	return nil
}

// checkLinksMove refuses to rename a link, or over one, on a server that follows
// links. ProFTPD would move what the link points to.
func (c *client) checkLinksMove(ctx context.Context, from, to Location) error {
	link := from
	if to.Info != nil && to.Info.isLink() {
		link = to
	}
	if !link.Info.isLink() {
		return nil
	}
	shown, err := c.tryLinks(ctx, to.Path)
	if err == nil && !shown.movesLink {
		return fault.New(fault.SFTPFailed, "nothing was moved: %q is a symbolic link, and this server would act on "+
			"what it points to; use a command, or remove the link", link.Path)
	}
	return err
}

// renameOver gives from the name dest in one step, whether or not that is taken.
func (c *client) renameOver(ctx context.Context, from, dest string) error {
	if !c.offers(extRename) {
		return errNoReplace
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return c.posixRename(from, dest).changed(ctx)
}

// renameToNew gives from the name dest, if that is free. It looks first, since
// some servers overwrite. OpenSSH itself moves a file by a hard link, which fails
// if the name has been taken since.
func (c *client) renameToNew(ctx context.Context, from, dest string) error {
	if err := c.absent(ctx, dest); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	err := c.rename(from, dest).changed(ctx)
	if !refused(err) {
		return err
	}
	if taken := c.absent(ctx, dest); taken != nil {
		return taken
	}
	if forbidden(err) && c.offers(extRename) {
		return c.renameOver(ctx, from, dest)
	}
	return err
}

// link gives the file at from a second name. It returns false if the server
// cannot or will not, which includes that the name is taken.
func (c *client) link(ctx context.Context, from, dest string) (linked bool, err error) {
	if !c.offers(extLink) {
		return false, nil
	}
	if err := context.Cause(ctx); err != nil {
		return false, err
	}
	if !c.isOpenSSH {
		// Only a name that was free can show afterwards that the link was made.
		if err := c.absent(ctx, dest); err != nil {
			return false, err
		}
	}
	err = c.hardlink(from, dest).changed(ctx)
	if refused(err) {
		return false, nil
	}
	if err != nil || c.isOpenSSH {
		return err == nil, err
	}
	return c.confirmLink(ctx, from, dest)
}

// confirmLink looks at both names, since rclone answers "OK" and makes no link.
func (c *client) confirmLink(ctx context.Context, from, dest string) (linked bool, err error) {
	firstName := c.look(from)
	second, secondErr := c.look(dest).info(ctx)
	if missing(secondErr) {
		return false, nil
	}
	first, firstErr := firstName.info(ctx)
	if err := firstError(secondErr, firstErr); err != nil {
		return false, &unanswered{cause: err}
	}
	return *first == *second, nil
}
