package change

import (
	"context"
	"io/fs"
	"slices"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

// A revert is the step that brings a path back to how an entry found it.
type revert struct {
	entry Entry
	// force has it done whatever is there now, which is then kept. It is for where
	// the change itself may have left something other than the entry's After.
	force bool
	// ours are the paths that the change made, where all else in a new directory is
	// someone else's. It is nil if commands of the change could have made more.
	ours map[string]bool
}

// reverse returns the steps that take back the entries that stand, last first,
// and those entries. commanded says that commands ran beside them.
func (e *Engine) reverse(entries []*Entry, commanded bool) (steps []Step, reversed []*Entry, err error) {
	var ours map[string]bool
	if !commanded {
		ours = map[string]bool{}
		for _, entry := range entries {
			ours[entry.Path] = true
			ours[files.TempPath(entry.Path, entry.TempID)] = true
		}
	}
	for i, entry := range slices.Backward(entries) {
		if !entry.stands() || entry.Lost != "" {
			continue
		}
		var step Step = revert{entry: *entry, force: entry.mayBeTorn() || isCovered(entries, i), ours: ours}
		switch {
		case entry.From != "":
			step = moveBack{entry: *entry}
		case entry.Kind != "" && e.options.Reverse[entry.Kind] == nil:
			return nil, nil, fault.New(fault.CannotUndo, "this release cannot take back a step of the kind %q", entry.Kind)
		case entry.Kind != "":
			step, err = e.options.Reverse[entry.Kind](*entry)
			if err != nil {
				return nil, nil, err
			}
		}
		steps = append(steps, step)
		reversed = append(reversed, entry)
	}
	return steps, reversed, nil
}

// mayBeTorn reports whether the path may be neither as before nor as after.
func (e *Entry) mayBeTorn() bool {
	return e.Stage == Begun && (e.InPlace || e.Before.Kind == Tree || e.Before.Kind == Directory)
}

// isCovered reports whether a later entry replaced the same path, or a tree that
// holds it. Once that is taken back, the path is as the change itself left it.
func isCovered(entries []*Entry, index int) bool {
	return slices.ContainsFunc(entries[index+1:], func(later *Entry) bool {
		rest, isBelow := below(entries[index].Path, later.Path)
		replacesAll := rest == "" || later.Before.Kind != Directory
		return isBelow && replacesAll && later.stands() && later.Lost == "" && later.From == ""
	})
}

func (revert) Action() string { return "restore" }

func (s revert) Places() []Place {
	access := policy.Write
	switch {
	case s.entry.After.Kind == Tree:
		access = policy.Remove
	case s.entry.Before.Kind == Tree || s.entry.Before.Kind == Symlink || s.entry.After.Kind == Symlink:
		access = policy.WriteTree
	}
	return []Place{{Name: s.entry.Path, Access: access}}
}

func errChangedSince(name string) error {
	return fault.New(fault.FileChanged, "%q has changed since, so it was left alone; look at it, and undo the later change first or mend it by hand", name)
}

// compare looks at the path, and refuses it unless the step may go on.
func (s revert) compare(ctx context.Context, remote *files.Files, at files.Location) (now State, content []byte, err error) {
	if at.Path != s.entry.Path {
		return State{}, nil, errChangedSince(s.entry.Path)
	}
	now, content, err = observe(ctx, remote, at, s.entry.After, s.entry.Before)
	if err == nil && !s.force && !admitsAny([]State{s.entry.After, s.entry.Before}, now) {
		return State{}, nil, errChangedSince(at.Path)
	}
	return now, content, err
}

func (s revert) removesEmptyDir() bool {
	return s.entry.Before.Kind == Absent && s.entry.After.Kind == Directory
}

// oldImage returns what was kept, if anything was. A file's content comes as one item.
func (s revert) oldImage(kept func(sum string) ([]byte, error)) (files.Image, error) {
	switch {
	case s.entry.Content != "":
		content, err := kept(s.entry.Content)
		return files.FileImage(new(files.FileInfo), content), err
	case s.entry.Image != "":
		encoded, err := kept(s.entry.Image)
		if err != nil {
			return files.Image{}, err
		}
		return files.DecodeImage(encoded)
	}
	return files.Image{}, nil
}

func (s revert) Apply(ctx context.Context, w *Work) (Outcome, error) {
	at := w.At[0]
	outcome := Outcome{Path: at.Path}
	err := s.entry.dropTemp(ctx, w.Files)
	if err == nil && s.entry.Stage == Begun { // a rename that was still on its way cannot land after this look
		at, err = w.Files.Recheck(ctx, s.entry.Path)
	}
	if err != nil {
		return outcome, err
	}
	release, err := w.node.engine.reserve(ctx, max(s.entry.Before.size(), s.entry.After.size(), glance(at).size()))
	if err != nil {
		return outcome, err
	}
	defer release()
	now, content, err := s.compare(ctx, w.Files, at)
	if err != nil {
		return outcome, err
	}
	outcome.Unchanged = s.entry.Before.admits(now)
	switch {
	case outcome.Unchanged:
		return outcome, nil
	case at.IsDir() && s.removesEmptyDir():
		return outcome, s.removeDir(ctx, w, at)
	case at.IsDir() && s.entry.Before.Kind == Directory:
		return outcome, s.setAccess(ctx, w, at)
	}
	err = s.putBack(ctx, w, at, now, content)
	if err == nil && w.RollingBack && at.Info == nil { // a new file may keep its temporary name, and no undo will follow
		err = s.entry.dropTemp(ctx, w.Files)
	}
	return outcome, err
}

func (s revert) removeDir(ctx context.Context, w *Work, at files.Location) error {
	listing, err := w.Files.List(ctx, at)
	switch {
	case err != nil:
		return err
	case len(listing) > 0 && w.RollingBack:
		return fault.New(fault.FileChanged, "the directory %q was left, since it holds what no file step put there; remove it if that may go", at.Path)
	case len(listing) > 0 && s.ours != nil:
		return errChangedSince(at.Path)
	case len(listing) > 0:
		w.Warn("the directory %q was left, since it holds what no file step put there", at.Path)
		return nil
	}
	if err := w.Record(Entry{Path: at.Path, Before: glance(at), After: State{Kind: Absent}}); err != nil {
		return err
	}
	return w.Files.RemoveDir(ctx, at.Path)
}

func (s revert) setAccess(ctx context.Context, w *Work, at files.Location) error {
	access, err := s.entry.Before.given()
	if err != nil {
		return err
	}
	if err := w.Record(Entry{Path: at.Path, Before: glance(at), After: s.entry.Before}); err != nil {
		return err
	}
	return w.Files.SetAccess(ctx, at, access)
}

// putBack replaces what is there now, whose content is given if it has been read.
func (s revert) putBack(ctx context.Context, w *Work, at files.Location, now State, content []byte) error {
	before := s.entry.Before
	old, err := s.oldImage(w.Kept)
	if err != nil {
		return err
	}
	access, err := before.given()
	if err != nil {
		return err
	}
	if s.entry.Appended {
		old, content, err = s.withoutAppended(ctx, w.Files, at, content)
		if err != nil {
			return err
		}
		before = fileState(at.Info, old.Items[0].Data)
	}
	rewrites := before.Kind == File && now.Kind == File
	inPlace := rewrites && (s.entry.InPlace || s.entry.Appended) // whoever appends may have the file open
	if err := s.keepDisplaced(ctx, w, at, now, content, Entry{After: before, InPlace: inPlace}); err != nil {
		return err
	}

	// Every way back uses the step's own temporary name, so each finds what another has left.
	remote := w.Files.WithTempID(s.entry.TempID)
	switch {
	case rewrites:
		options := files.WriteOptions{InPlace: inPlace, Mode: *access.Mode, Access: access, Expect: content, TempID: s.entry.TempID}
		return remote.Write(ctx, at, old.Items[0].Data, options)
	case before.Kind == Directory && at.Info == nil:
		return remote.MakeDirWith(ctx, at, access)
	case before.Kind == Directory:
		return errChangedSince(at.Path)
	case before.Kind == Symlink && old.Items == nil:
		old = files.LinkImage(access.Over(&files.FileInfo{Mode: fs.ModeSymlink | fs.ModePerm}), before.Target)
	case s.entry.Content != "":
		old = files.FileImage(access.Over(new(files.FileInfo)), old.Items[0].Data)
		old.Items[0].ModTime = w.node.change.began
	}
	return remote.Restore(ctx, at, old)
}

// withoutAppended returns the file as it was, and as it is.
func (s revert) withoutAppended(ctx context.Context, remote *files.Files, at files.Location, content []byte) (files.Image, []byte, error) {
	if content == nil {
		var err error
		content, err = readWhole(ctx, remote, at, MaxKeptFile)
		if err != nil {
			return files.Image{}, nil, err
		}
	}
	if int64(len(content)) != s.entry.After.size() {
		return files.Image{}, nil, errChangedSince(at.Path)
	}
	return files.FileImage(at.Info, content[:s.entry.Before.size()]), content, nil
}

// keepDisplaced keeps what is about to be replaced, so that an undo can be undone.
// A rollback keeps only what the step did not write itself.
func (s revert) keepDisplaced(ctx context.Context, w *Work, at files.Location, now State, content []byte, planned Entry) (err error) {
	if w.RollingBack && (s.entry.After.admits(now) || at.Info == nil) {
		return nil
	}
	var entry Entry
	switch {
	case now.Kind == File && (planned.After.Kind == File || w.RollingBack):
		entry, err = w.keepFile(ctx, at, content)
	case now.Kind == Symlink && now.Target != "":
		entry = Entry{Path: at.Path, Before: now}
	default:
		entry, err = w.keepImage(ctx, at)
	}
	if err != nil {
		return err
	}
	if w.RollingBack {
		w.node.noteDisplaced(entry)
	}
	entry.After = planned.After
	entry.InPlace = planned.InPlace
	entry.TempID = s.entry.TempID
	return w.Record(entry)
}
