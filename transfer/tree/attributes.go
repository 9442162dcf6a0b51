package tree

import (
	"context"
	"io/fs"
	"math"
	"slices"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

const (
	setIDBits = fs.ModeSetuid | fs.ModeSetgid
	sameID    = math.MaxUint32 // tells chown to leave an ID as it is
)

// attributeOps are sent in this order, since a new owner clears the set-ID bits.
type attributeOps struct{ owners, modes, times []files.Op }

func (s *syncing) setAttributes(ctx context.Context, ops attributeOps) (int, error) {
	return s.batch.Do(ctx, ops.owners, ops.modes, ops.times)
}

// finishStage makes the links, and sets all that Fill has not. Links come after
// the last write, so that none can be written through, even where case is ignored.
func (s *syncing) finishStage(ctx context.Context, arrived map[string]bool, resumed *files.FileInfo) error {
	var links, keptOwners []files.Op
	var ops attributeOps
	for _, e := range slices.Backward(s.placed) { // a directory's mode may bar the way to its children
		name := s.staged(e.Name)
		if e.isLink() {
			links = append(links, files.MakeLinkOp(name, e.Target))
		}
		base := files.FileInfo{UID: sameID, GID: sameID}
		old := s.old(e.Name)
		inherits := old != nil && old.Mode.Type() == e.Mode.Type()
		switch {
		case s.source.past != nil && !e.implied:
			inherits = true
			base = e.info()
		case inherits:
			base = old.FileInfo
		case arrived[e.Name]: // the earlier call may have given it another owner
			base = *resumed
		}
		owner := s.Owner.Over(&base)
		giveOwner := files.OwnerOp(name, e.isLink(), owner.UID, owner.GID)
		switch {
		case !s.Owner.IsZero():
			ops.owners = append(ops.owners, giveOwner)
		case inherits:
			keptOwners = append(keptOwners, s.batch.BestEffort(giveOwner))
		case arrived[e.Name]:
			ops.owners = append(ops.owners, giveOwner.Optional())
		}
		if e.isFile() && !arrived[e.Name] && e.Mode&setIDBits == 0 {
			continue
		}
		if !e.isLink() {
			ops.modes = append(ops.modes, s.batch.BestEffort(files.ModeOp(name, s.stagedMode(e))))
		}
		if !e.implied {
			ops.times = append(ops.times, s.batch.BestEffort(files.TimeOp(name, e.isLink(), e.modTime())))
		}
	}
	if _, err := s.batch.Do(ctx, links); err != nil {
		return err
	}
	if err := s.keepOwners(ctx, keptOwners); err != nil {
		return err
	}
	if _, err := s.setAttributes(ctx, ops); err != nil {
		return err
	}
	return s.checkMade(ctx, s.placed, s.staged)
}

func (s *syncing) keepOwners(ctx context.Context, ops []files.Op) error {
	_, err := s.batch.Do(ctx, ops)
	if fault.Is(err, fault.PermissionDenied) {
		s.warn("some files that were replaced now have this account's owner or group, since it may not give them " +
			"their old ones")
		return nil
	}
	return err
}

// isTop says that a placed entry is renamed by itself, and not with its parent.
func (c *comparison) isTop(e *Entry) bool { return e.Name == "" || c.isOldDir(parentOf(e.Name)) }

// stagedMode lets the account write a directory that it has yet to move.
func (s *syncing) stagedMode(e *Entry) fs.FileMode {
	if e.isDir() && s.isTop(e) {
		return e.Mode | ownerAll
	}
	return e.Mode
}

// checkServer refuses, before any content is sent, a server that would spoil the tree.
func (s *syncing) checkServer(ctx context.Context) error {
	if s.batch.Obeys() {
		return nil
	}
	var modes []files.TreeFile
	hasLinks := false
	for _, e := range s.placed {
		old := s.old(e.Name)
		hasLinks = hasLinks || e.isLink() || old != nil && old.Mode&fs.ModeSymlink != 0
		if e.isFile() {
			modes = append(modes, files.TreeFile{Name: s.path(e.Name), Mode: e.Mode})
		}
	}
	if hasLinks {
		if err := s.batch.CheckLinks(ctx, s.stage); err != nil {
			return err
		}
	}
	return s.batch.CheckModes(ctx, s.stage, modes)
}

// checkMade looks at entries on a server that may say "OK" and do otherwise.
func (s *syncing) checkMade(ctx context.Context, made []*Entry, pathOf func(name string) string) error {
	if s.batch.Obeys() {
		return nil
	}
	paths := make([]string, len(made))
	for i, e := range made {
		paths[i] = pathOf(e.Name)
	}
	infos, err := s.batch.Look(ctx, paths...)
	if err != nil {
		return err
	}
	for i, e := range made {
		info := infos[i]
		switch {
		case info == nil || info.Mode.Type() != e.Mode.Type():
			return fault.New(fault.SFTPFailed, "the server has not made %q as it was told; check it with xops doctor", paths[i])
		case e.isLink():
		case !s.Owner.HeldBy(info):
			return fault.New(fault.SFTPFailed, "the server has not given %q its owner; leave out owner", s.path(e.Name))
		case info.Mode&^e.Mode&0o066 != 0 && s.plan.find(e.Name).Kind != Adjust: // which was as open before
			return fault.New(fault.NotPrivate, "the server ignores modes, and gives %q mode %s, which opens it to more "+
				"accounts than the source's %s; exclude it", s.path(e.Name), files.ModeText(info.Mode), files.ModeText(e.Mode))
		case info.Mode != s.stagedMode(e):
			s.warn("the server has not kept all modes")
		case e.isFile() && !info.ModTime.Equal(e.modTime()):
			s.warn("the server has not kept all times")
		}
	}
	return nil
}
