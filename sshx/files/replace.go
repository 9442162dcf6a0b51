package files

import (
	"context"
	"fmt"
	"io/fs"

	"xops/internal/base/fault"
)

// This file holds what a draft does about modes, owners and all else that a file has.

func errWouldLose(name, what string) error {
	return fault.New(fault.NotAtomic, "%q was left alone, because replacing it in one step %s; "+
		"pass inPlace: true to rewrite the file itself, which a failure can leave half-written", name, what)
}

func (d *draft) checkPossible(c *client) error {
	if !d.replaces() {
		return nil
	}
	if err := d.at.Regular(); err != nil {
		return err
	}
	if !c.offers(extRename) {
		return errWouldLose(d.at.Path, "takes posix-rename, which this server lacks")
	}
	return nil
}

// stage creates the temporary file. It is private until it gets its own mode,
// unless that is left to the server.
func (d *draft) stage(ctx context.Context, c *client) (err error) {
	name := d.at.Path
	mode := privateMode
	if !d.replaces() && d.options.Access.Mode == nil {
		mode, err = c.lessUmask(ctx, name, d.options.Mode)
		if err != nil {
			return err
		}
	}
	d.staged, err = c.stage(ctx, name, tempPathOr(name, d.options.TempID), mode)
	if d.replaces() && fault.Is(err, fault.PermissionDenied) {
		return fmt.Errorf("%w; if only the file itself is writable, pass inPlace: true", err)
	}
	if err != nil {
		return err
	}
	d.staged.overwrite = d.replaces()
	d.staged.old = d.at.Info
	d.staged.expect = d.options.Expect
	d.staged.unchanged = d.extendsOld
	return nil
}

func (c *client) lessUmask(ctx context.Context, beside string, mode fs.FileMode) (fs.FileMode, error) {
	if mode == ordinaryMode || isPrivate(mode) {
		return mode, nil
	}
	umask, err := c.umask(ctx, beside)
	return mode &^ umask, err
}

// put starts to write, unless the temporary file is open to more accounts than
// the content is meant for.
func (d *draft) put(ctx context.Context, like *FileInfo) error {
	given := d.staged.created.Info.Mode
	if !isPrivate(given) && isPrivate(d.options.Mode) || opensToOthers(given, like.Mode) {
		return errNotPrivate(d.at.Path, given)
	}
	return d.with.put(ctx, d.staged.file.stripes, 0, d.with.size)
}

// fillNew is for a place where there is no file.
func (d *draft) fillNew(ctx context.Context) error {
	s := d.staged
	like := d.options.Access.Over(s.created.Info)
	if err := d.put(ctx, like); err != nil {
		return err
	}
	if d.options.Access.IsZero() {
		return s.seal(ctx, d.with.size)
	}
	s.mayRemove = s.client.checkPermit(s.client.remove)
	return d.sealAs(ctx, like)
}

// fillReplacement gives the new file the old one's mode and owner, where no
// others are asked for.
func (d *draft) fillReplacement(ctx context.Context, inspecting *inspection) error {
	like := d.options.Access.Over(d.at.Info)
	if err := d.put(ctx, like); err != nil {
		return err
	}
	// Such a mode is right whatever the inspection finds, so nothing waits for that.
	if like.Mode == withoutGroupPrivilege(like.Mode) && like.Mode&setIDBits == 0 {
		sealErr := d.sealAs(ctx, like)
		return firstError(d.judgeHidden(ctx, inspecting), sealErr)
	}
	if err := d.judgeHidden(ctx, inspecting); err != nil {
		return err
	}
	if d.keepOld {
		like.Mode = withoutGroupPrivilege(like.Mode)
	}
	return d.sealAs(ctx, like)
}

// judgeHidden refuses to lose what SFTP does not show, and sets keepOld.
func (d *draft) judgeHidden(ctx context.Context, inspecting *inspection) (err error) {
	c := d.staged.client
	d.hidden = inspecting.wait(ctx, d.at.Path)
	if d.hidden.loss != "" {
		return errWouldLose(d.at.Path, "would "+d.hidden.loss)
	}
	// What could not be seen stays only if the old file itself does.
	if !d.hidden.seen && !d.extendsOld {
		d.keepOld, err = c.keepsContent(ctx, d.at.Path, openWrite)
		if err != nil {
			return err
		}
	}
	if d.keepOld && d.hidden.mayHaveCapabilities(d.at.Info) {
		return c.checkNoProgram(ctx, d.at)
	}
	return nil
}

func (d *draft) sealAs(ctx context.Context, like *FileInfo) error {
	s := d.staged
	adopted, err := s.file.sealAs(ctx, d.with.size, s.created.Info, like)
	switch {
	case adopted || err != nil:
		return err
	case d.options.Access.IsZero():
		return errWouldLose(s.dest, "would change its owner, group or mode")
	}
	return errAccessRefused(s.dest, like)
}

// withoutGroupPrivilege gives the group no more than others have. Under an ACL
// the group's bits are only a mask, and may promise more than the group has.
func withoutGroupPrivilege(mode fs.FileMode) fs.FileMode {
	const group, others = 0o070, 0o007
	othersAsGroup := mode & others << 3
	return mode&^group | mode&othersAsGroup
}

// commitKeepingOld is for a file that may have an ACL, links, mounts or attributes
// that we cannot see. The staged file stands in for it while it is rewritten
// under a second name. So its path always holds one whole version, and it keeps
// all that it had.
func (s *Staged) commitKeepingOld(ctx context.Context, with content, a Access) error {
	c := s.client
	aside := c.staging(s.dest, randomTempPath(s.dest))
	linked, err := c.link(ctx, s.dest, aside.temp)
	if err != nil {
		return explainTemp(err, "create", aside.temp, aside.temp)
	}
	if !linked {
		return errWouldLose(s.dest, "could lose an ACL, hard links or attributes, which this account cannot check for")
	}
	rewriting, err := c.beginRewrite(ctx, Location{Path: aside.temp, Info: s.old}, with, a)
	if fault.Is(err, fault.PermissionDenied) && s.old.Mode&0o222 == 0 {
		return aside.end(ctx, fault.New(fault.PermissionDenied, "%q was left alone: it is read-only, and this node "+
			"cannot show what a new file in its place would lose; make it writable, or remove it and write it anew", s.dest))
	}
	if err != nil {
		return aside.end(ctx, fmt.Errorf("%w; that was a second name of %q, which was left alone", err, s.dest))
	}
	err = s.Commit(ctx)
	if err != nil && !s.unknown {
		rewriting.stripes.close()
		return aside.end(ctx, err)
	}

	defer rewriting.stripes.close()
	ctx, cancel := withGrace(ctx)
	defer cancel()
	if err == nil {
		err = rewriting.run(ctx)
	}
	if err == nil {
		err = explain(c.renameOver(ctx, aside.temp, s.dest), "replace", s.dest)
	}
	if err != nil {
		return fault.Unknown("%q is whole and may be new, but its first permissions and links may have stayed with %q, "+
			"which may be half-written; look at both before trying again (%v)", s.dest, aside.temp, err)
	}
	return nil
}
