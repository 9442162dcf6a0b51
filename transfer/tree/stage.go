package tree

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx/files"
)

const (
	stagePrefix = ".xops-sync-"
	stageDigits = 16
	// stagedRoot is the root's name in the staging directory, which stays private
	// whatever the root's own mode is.
	stagedRoot = "/tree"

	ownerAll fs.FileMode = 0o700
)

func isStageName(name string) bool {
	return strings.HasPrefix(name, stagePrefix) && len(name) == len(stagePrefix)+stageDigits
}

// stagePath is in the destination or beside it, so that a rename reaches from there.
// Two hosts that share a disk stage apart.
func (c *comparison) stagePath(inside bool) string {
	dir := c.At.Path
	if !inside {
		dir = path.Dir(dir)
	}
	return path.Join(dir, stagePrefix+digest.Of(c.Files.Machine(), c.At.Path)[:stageDigits])
}

func (s *syncing) staged(name string) string { return s.stage + stagedRoot + name }

// openStage makes the staging directory, or finds that of an earlier call.
func (s *syncing) openStage(ctx context.Context) (resumed *files.FileInfo, err error) {
	resumed, err = s.openStageAt(ctx, s.stagePath(s.At.IsDir()))
	isReadOnly := s.At.IsDir() && s.At.Info.Mode&ownerAll != ownerAll // until the commit unlocks it
	if isReadOnly && fault.Is(err, fault.PermissionDenied) {
		return s.openStageAt(ctx, s.stagePath(false))
	}
	return resumed, err
}

func (s *syncing) openStageAt(ctx context.Context, stage string) (resumed *files.FileInfo, err error) {
	s.stage = stage
	if s.batch.Obeys() {
		_, err = s.batch.Do(ctx, []files.Op{files.MakeDirOp(s.stage, ownerAll)})
		if !fault.Is(err, fault.SFTPFailed) { // which is also how it says that the name is taken
			return nil, err
		}
	}
	found, lookErr := s.batch.Look(ctx, s.stage)
	switch {
	case lookErr != nil:
		return nil, lookErr
	case found[0] != nil:
		return found[0], s.checkOwnStage(ctx, found[0])
	case err != nil:
		return nil, err
	}
	// Other servers may ignore the mode, and say "OK" to a name that is taken.
	narrow := files.ModeOp(s.stage, ownerAll).Optional()
	_, err = s.batch.Do(ctx, []files.Op{files.MakeDirOp(s.stage, ownerAll)}, []files.Op{narrow})
	return nil, err
}

// checkOwnStage refuses a directory that another account has made, since its name
// can be foreseen. Only something newly made shows our own number.
func (s *syncing) checkOwnStage(ctx context.Context, stage *files.FileInfo) error {
	foreign := fault.New(fault.FileExists, "%q is in the way, and is no private directory of this account; "+
		"remove it, or finish the sync as the account that began it", s.stage)
	if !stage.Mode.IsDir() || stage.Mode&0o022 != 0 {
		return foreign
	}
	probe := s.stage + "/" + digest.Random(8)
	_, err := s.batch.Do(ctx, []files.Op{files.MakeDirOp(probe, ownerAll)})
	if fault.Is(err, fault.PermissionDenied) {
		return foreign
	}
	if err != nil {
		return err
	}
	made, err := s.batch.Look(ctx, probe)
	if err != nil {
		return err
	}
	if _, err := s.batch.Do(ctx, []files.Op{files.RemoveOp(probe, true)}); err != nil {
		return err
	}
	if made[0] == nil || made[0].UID != stage.UID {
		return foreign
	}
	return nil
}

// mirrors are the existing directories that have a twin in the staging directory,
// because something in them is placed. Parents come first.
func (s *syncing) mirrors() []string {
	needed := map[string]bool{}
	for _, e := range s.placed {
		for dir := e.Name; dir != "" && !needed[parentOf(dir)]; {
			dir = parentOf(dir)
			needed[dir] = true
		}
	}
	maps.DeleteFunc(needed, func(dir string, _ bool) bool { return !s.isOldDir(dir) })
	return slices.Sorted(maps.Keys(needed))
}

func (c *comparison) isOldDir(name string) bool {
	old := c.old(name)
	return old != nil && old.Mode.IsDir()
}

// fillStage builds all that is placed, checked and synced, with its attributes.
// It ends with the last look at the destination.
func (s *syncing) fillStage(ctx context.Context, resumed *files.FileInfo) (err error) {
	var arrived map[string]bool
	var parts map[string]int64
	if resumed != nil {
		arrived, parts, err = s.sortOutStage(ctx, *resumed)
		if err != nil {
			return err
		}
	}
	var dirs []string
	makeDir := func(name string) {
		if !arrived[name] {
			dirs = append(dirs, stagedRoot+name)
		}
	}
	for _, dir := range s.mirrors() {
		makeDir(dir)
	}
	var sending []*Entry
	var wants []files.TreeFile
	for _, e := range s.placed {
		switch {
		case e.isDir():
			makeDir(e.Name)
		case e.isFile() && !arrived[e.Name]:
			sending = append(sending, s.original(e))
			file := stagedFile(e)
			file.Arrived = parts[e.Name]
			wants = append(wants, file)
			s.Files.Warm(e.Size)
		}
	}
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	s.sent, err = s.batch.Fill(ctx, s.stage, dirs, wants, s.source.supply(sending))
	if err != nil {
		return err
	}
	var ending errgroup.Group // in one round trip
	ending.Go(func() error { return s.finishStage(ctx, arrived, resumed) })
	ending.Go(func() error { return s.lastLook(ctx) })
	return ending.Wait()
}

func stagedFile(e *Entry) files.TreeFile {
	return files.TreeFile{Name: stagedRoot + e.Name, Size: e.Size, Mode: e.Mode, ModTime: e.modTime(), SHA256: e.SHA256}
}

// original is the source's own entry, which has another name if shape has put it in a directory.
func (c *comparison) original(e *Entry) *Entry {
	if c.source.IsFile() {
		return &c.source.entries[0]
	}
	return e
}

// sortOutStage empties an earlier call's staging directory of all but what this
// call would make. It returns the entries that have arrived, and the size of those
// large files that have in part.
func (s *syncing) sortOutStage(ctx context.Context, stage files.FileInfo) (arrived map[string]bool, parts map[string]int64, err error) {
	found, err := s.listStage(ctx, stage)
	if err != nil {
		return nil, nil, err
	}
	wanted := s.byStagedName()
	arrived = map[string]bool{}
	parts = map[string]int64{}
	kept := map[string]bool{"": true}
	var whole []files.Entry
	for _, item := range found {
		e := wanted[item.Name]
		switch {
		case e == nil || e.isLink() || e.Mode.Type() != item.Mode.Type():
		case e.isDir():
			arrived[e.Name] = true
			kept[item.Name] = true
		case item.Name != stagedRoot+e.Name && item.Size > 0 && item.Size <= e.Size:
			parts[e.Name] = item.Size
			kept[item.Name] = true
		case item.Size == e.Size:
			whole = append(whole, item.Entry)
		}
	}
	sums, err := s.batch.Digests(ctx, s.stage, whole, true)
	if err != nil {
		return nil, nil, err
	}
	var reused []string
	for i, item := range whole {
		e := wanted[item.Name]
		if sums[i] == e.SHA256 {
			arrived[e.Name] = true
			kept[item.Name] = true
			delete(kept, stagedFile(e).PartName())
			reused = append(reused, item.Name)
		}
	}
	useless := slices.DeleteFunc(found, func(item files.TreeEntry) bool { return kept[item.Name] })
	if _, err := s.batch.Do(ctx, removals(s.stage, useless)); err != nil {
		return nil, nil, err
	}
	return arrived, parts, s.batch.Sync(ctx, s.stage, reused)
}

// byStagedName has all that belongs in the staging directory, and each large file
// also under the name of its part.
func (s *syncing) byStagedName() map[string]*Entry {
	wanted := map[string]*Entry{}
	for _, dir := range s.mirrors() {
		wanted[stagedRoot+dir] = new(impliedDir(dir))
	}
	for _, e := range s.placed {
		wanted[stagedRoot+e.Name] = e
		if e.Size > files.SmallFile && s.batch.Obeys() {
			wanted[stagedFile(e).PartName()] = e
		}
	}
	return wanted
}

// listStage also opens to their owner the directories that have their last modes already.
func (s *syncing) listStage(ctx context.Context, stage files.FileInfo) ([]files.TreeEntry, error) {
	found, err := s.batch.List(ctx, s.stage, stage, files.ListOptions{
		Limit: maxListed,
		Skip:  func(files.Entry) bool { return false },
		Enter: func(string) bool { return true },
	})
	if err != nil {
		return nil, err
	}
	var unlock []files.Op
	for _, item := range found {
		if item.Mode.IsDir() && item.Mode&ownerAll != ownerAll {
			unlock = append(unlock, files.ModeOp(s.stage+item.Name, ownerAll))
		}
	}
	_, err = s.batch.Do(ctx, unlock)
	return found, err
}

// removals takes entries with their parents first.
func removals(root string, all []files.TreeEntry) (ops []files.Op) {
	for _, item := range slices.Backward(all) {
		ops = append(ops, files.RemoveOp(root+item.Name, item.Mode.IsDir()))
	}
	return ops
}

func (s *syncing) removeStage(ctx context.Context) error {
	stage, err := s.batch.Look(ctx, s.stage)
	if err != nil || stage[0] == nil {
		return err
	}
	found, err := s.listStage(ctx, *stage[0])
	if err != nil {
		return err
	}
	_, err = s.batch.Do(ctx, removals(s.stage, found))
	return err
}
