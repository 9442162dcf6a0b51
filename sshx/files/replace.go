package files

import (
	"context"
	"fmt"
	"io/fs"

	"xops/internal/base/fault"
)

// A replacement is new content for a file that exists.
type replacement struct {
	at         Location
	with       content
	options    WriteOptions
	extendsOld bool // the content starts with the old file's, which must not change meanwhile
}

func errWouldLose(name, what string) error {
	return fault.New(fault.NotAtomic, "%q was left alone, because replacing it in one step %s; "+
		"pass inPlace: true to rewrite the file itself, which a failure can leave half-written", name, what)
}

// replace swaps in a new file with the old one's mode and owner.
func (f *Files) replace(ctx context.Context, c *client, r replacement) error {
	name := r.at.Path
	if err := r.at.Regular(); err != nil {
		return err
	}
	if !c.offers(extRename) {
		return errWouldLose(name, "takes posix-rename, which this server lacks")
	}
	inspecting := f.beginInspection(ctx, c)
	defer inspecting.stop()
	s, err := c.stage(ctx, name, randomTempPath(name), privateMode)
	if fault.Is(err, fault.PermissionDenied) {
		return fmt.Errorf("%w; if only the file itself is writable, pass inPlace: true", err)
	}
	if err != nil {
		return err
	}
	s.overwrite = true
	s.old = r.at.Info
	s.expect = r.options.Expect
	s.unchanged = r.extendsOld
	inspecting.examine(name, s.temp)
	err = f.fillAndSwap(ctx, s, r, inspecting)
	return s.end(ctx, explain(err, "write", name))
}

func (f *Files) fillAndSwap(ctx context.Context, s *Staged, r replacement, inspecting *inspection) error {
	given := s.created.Info.Mode
	if !isPrivate(given) && isPrivate(r.options.Mode) || opensToOthers(given, s.old.Mode) {
		return errNotPrivate(s.dest, given)
	}
	if err := r.with.put(ctx, s.file.stripes, 0, r.with.size); err != nil {
		return err
	}
	if err := s.file.stripes.settle(ctx); err != nil {
		return err
	}
	hidden := inspecting.wait(ctx)
	if hidden.loss != "" {
		return errWouldLose(s.dest, "would "+hidden.loss)
	}
	// What could not be seen stays only if the old file itself does.
	keepOld := false
	if !hidden.seen && !r.extendsOld {
		var err error
		keepOld, err = s.client.keepsContent(ctx, s.dest, openWrite)
		if err != nil {
			return err
		}
	}
	if keepOld && hidden.mayHaveCapabilities(s.old) {
		if err := s.client.checkNoProgram(ctx, r.at); err != nil {
			return err
		}
	}

	like := *s.old
	if keepOld {
		like.Mode = withoutGroupPrivilege(like.Mode)
	}
	adopted, err := s.file.adopt(ctx, s.created.Info, &like)
	if err != nil {
		return err
	}
	if !adopted {
		return errWouldLose(s.dest, "would change its owner, group or mode")
	}
	if err := s.seal(ctx, r.with.size); err != nil {
		return err
	}
	if keepOld {
		err = s.commitKeepingOld(ctx, r.with)
		if err == nil {
			f.warnOfCapabilities(r.at, hidden)
		}
		return err
	}
	err = s.Commit(ctx)
	if err == nil && !hidden.seen {
		f.warn("this server can only replace %q by a new file; whatever it does not show of the old one "+
			"(its real mode and owner, links, mounts, attributes) was not kept", s.dest)
	}
	return err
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
func (s *Staged) commitKeepingOld(ctx context.Context, with content) error {
	c := s.client
	aside := c.staging(s.dest, randomTempPath(s.dest))
	linked, err := c.link(ctx, s.dest, aside.temp)
	if err != nil {
		return explainTemp(err, "create", aside.temp, aside.temp)
	}
	if !linked {
		return errWouldLose(s.dest, "could lose an ACL, hard links or attributes, which this account cannot check for")
	}
	rewriting, err := c.beginRewrite(ctx, Location{Path: aside.temp, Info: s.old}, with)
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
