package tree

import (
	"context"
	"maps"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// commit changes the destination. Deletions wait until all that is new has its name.
func (s *syncing) commit(ctx context.Context) error {
	if s.BeforeCommit != nil {
		if err := s.BeforeCommit(); err != nil {
			return err
		}
	}
	touched := s.touchedDirs()
	early, late := s.deletions()
	done, err := s.batch.Do(ctx, s.unlocks(touched), early, s.renames(), s.stageRemovals())
	if err == nil {
		var more int
		ops := s.lastAttributes(touched)
		more, err = s.batch.Do(ctx, late, ops.owners, ops.modes, ops.times)
		done += more
	}
	if err == nil {
		err = s.checkCommitted(ctx)
	}
	switch {
	case err == nil:
		return nil
	case fault.EffectOf(err) == fault.UnknownEffect:
		return fault.Unknown("the node stopped answering while the paths in %q were changed, so each is either old or "+
			"new; the same call finishes the work", s.At.Path)
	case done > 0:
		return fault.Partial(fault.CodeOf(err), "the sync of %q stopped partway, and each path is either old or new: %s",
			s.At.Path, strings.TrimPrefix(err.Error(), fault.CodeOf(err).String()+": "))
	}
	return err
}

// lastLook checks that nothing has changed while the content was sent: neither a
// path that is about to change, nor a directory on the way to one.
func (s *syncing) lastLook(ctx context.Context) error {
	names := map[string]bool{}
	for _, change := range s.plan.Changes {
		if change.Name != "" && !s.isOldDir(parentOf(change.Name)) {
			continue
		}
		for name := change.Name; !names[name]; name = parentOf(name) {
			names[name] = true
		}
	}
	sorted := slices.Sorted(maps.Keys(names))
	paths := make([]string, len(sorted))
	for i, name := range sorted {
		paths[i] = s.path(name)
	}
	rechecked := make(chan error, 1)
	go func() {
		_, err := s.Files.Recheck(ctx, s.At.Path)
		rechecked <- err
	}()
	infos, err := s.batch.Look(ctx, paths...)
	if recheckErr := <-rechecked; recheckErr != nil {
		return recheckErr
	}
	if err != nil {
		return err
	}
	for i, now := range infos {
		if !isAsListed(now, s.old(sorted[i])) {
			return files.ErrChanged(paths[i])
		}
	}
	return nil
}

func isAsListed(now *files.FileInfo, old *files.TreeEntry) bool {
	switch {
	case now == nil || old == nil:
		return now == nil && old == nil
	case old.Mode.IsRegular():
		return *now == old.FileInfo
	}
	return now.Mode.Type() == old.Mode.Type()
}

// touchedDirs are the existing directories whose entries change.
func (s *syncing) touchedDirs() map[string]bool {
	touched := map[string]bool{}
	for _, change := range s.plan.Changes {
		if change.Name != "" && change.Kind != Adjust && s.isOldDir(parentOf(change.Name)) {
			touched[parentOf(change.Name)] = true
		}
	}
	return touched
}

// unlocks let the account change read-only directories of its own, until lastAttributes.
func (s *syncing) unlocks(touched map[string]bool) (ops []files.Op) {
	for _, dir := range slices.Sorted(maps.Keys(touched)) {
		if old := s.old(dir); old.Mode&ownerAll != ownerAll {
			ops = append(ops, files.ModeOp(s.path(dir), old.Mode|ownerAll).Optional())
		}
	}
	return ops
}

// deletions come with children first. The early ones make room: a directory and
// anything else cannot be renamed over each other, and where case is ignored a
// late deletion of "Readme" would take the new "README".
func (s *syncing) deletions() (early, late []files.Op) {
	var folded map[string]bool
	inTheWay := func(name string) bool {
		if folded == nil {
			folded = map[string]bool{}
			for _, e := range s.placed {
				folded[strings.ToLower(e.Name)] = true
			}
		}
		for ; name != ""; name = parentOf(name) {
			if folded[strings.ToLower(name)] {
				return true
			}
		}
		return false
	}
	for _, change := range slices.Backward(s.plan.Changes) {
		wasDir := s.isOldDir(change.Name)
		switch {
		case change.Kind == Replace && wasDir != change.IsDir, change.Kind == Delete && inTheWay(change.Name):
			early = append(early, files.RemoveOp(s.path(change.Name), wasDir))
		case change.Kind == Delete:
			late = append(late, files.RemoveOp(s.path(change.Name), wasDir))
		}
	}
	return early, late
}

func (s *syncing) renames() (ops []files.Op) {
	for _, e := range s.placed {
		old := s.old(e.Name)
		switch {
		case !s.isTop(e):
		case old != nil && !old.Mode.IsDir() && !e.isDir():
			ops = append(ops, files.ReplaceOp(s.staged(e.Name), s.path(e.Name)))
		default:
			ops = append(ops, files.NameOp(s.staged(e.Name), s.path(e.Name)))
		}
	}
	return ops
}

// stageRemovals take only what is empty, and so can follow a rename that has failed.
func (s *syncing) stageRemovals() (ops []files.Op) {
	if s.placed == nil {
		return nil
	}
	for _, dir := range slices.Backward(s.mirrors()) {
		ops = append(ops, files.RemoveOp(s.staged(dir), true).Uncounted())
	}
	return append(ops, files.RemoveOp(s.stage, true).Uncounted())
}

// lastAttributes are those of what stays where it was, and the modes that stagedMode has put off.
func (s *syncing) lastAttributes(touched map[string]bool) (ops attributeOps) {
	for i := range slices.Backward(s.wanted) {
		e := &s.wanted[i]
		old := s.old(e.Name)
		change := s.plan.find(e.Name)
		if change != nil && change.Kind != Adjust {
			if s.stagedMode(e) != e.Mode {
				ops.modes = append(ops.modes, s.batch.BestEffort(files.ModeOp(s.path(e.Name), e.Mode)))
			}
			continue
		}
		if change == nil && !e.isDir() {
			continue
		}
		name := s.path(e.Name)
		wanted := s.wantedAccess(e, old)
		newOwner := wanted.UID != old.UID || wanted.GID != old.GID
		if newOwner {
			ops.owners = append(ops.owners, files.OwnerOp(name, e.isLink(), wanted.UID, wanted.GID))
		}
		switch {
		case wanted.Mode != old.Mode, newOwner && wanted.Mode&setIDBits != 0:
			ops.modes = append(ops.modes, s.batch.BestEffort(files.ModeOp(name, wanted.Mode)))
		case touched[e.Name] && old.Mode&ownerAll != ownerAll:
			ops.modes = append(ops.modes, files.ModeOp(name, old.Mode).Optional())
		}
		switch {
		case e.isFile():
			ops.times = append(ops.times, s.batch.BestEffort(files.TimeOp(name, false, e.modTime())))
		case e.isDir() && !e.implied && (touched[e.Name] || e.Name == "" || !old.ModTime.Equal(e.modTime())):
			// Others may share a directory, and only its owner can set its time.
			ops.times = append(ops.times, files.TimeOp(name, false, e.modTime()).Optional())
		}
	}
	for dir := range touched { // those that stay only for something excluded
		if old := s.old(dir); s.spared[dir] && s.wanted.find(dir) == nil && old.Mode&ownerAll != ownerAll {
			ops.modes = append(ops.modes, files.ModeOp(s.path(dir), old.Mode).Optional())
		}
	}
	return ops
}

// checkCommitted looks at the deletions and adjustments on a server that may say "OK" and do otherwise.
func (s *syncing) checkCommitted(ctx context.Context) error {
	if s.batch.Obeys() {
		return nil
	}
	var adjusted []*Entry
	var deleted []string
	for _, change := range s.plan.Changes {
		switch {
		case change.Kind == Adjust && (change.Name != "" || !change.IsDir):
			adjusted = append(adjusted, s.wanted.find(change.Name))
		case change.Kind == Delete && s.plan.find(parentOf(change.Name)) == nil: // or else its parent tells
			deleted = append(deleted, s.path(change.Name))
		}
	}
	infos, err := s.batch.Look(ctx, deleted...)
	if err != nil {
		return err
	}
	for i, info := range infos {
		if info != nil {
			return fault.New(fault.SFTPFailed, "%q is still there; look at it", deleted[i])
		}
	}
	return s.checkMade(ctx, adjusted, s.path)
}
