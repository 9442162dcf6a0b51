package change

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

// MakeDir is the step that makes a directory and any missing parents. The mode
// and owner are for the last, even if it exists.
type MakeDir struct {
	Path string
	Permissions
}

func (MakeDir) Action() string { return "mkdir" }

func (s MakeDir) Places() []Place { return []Place{{Name: s.Path, Access: policy.Write, Follow: true}} }

func checkDirTarget(at files.Location) error {
	if at.Info != nil && !at.IsDir() {
		return fault.New(fault.FileExists, "%q exists and is not a directory; choose another name", at.Path)
	}
	return nil
}

// missingDirs lists what does not exist of a path, from the top.
func missingDirs(at files.Location) (dirs []string) {
	for dir := at.Path; len(dirs) < at.Missing; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

func (s MakeDir) Preview(ctx context.Context, v *View) (Preview, error) {
	at := v.At[0]
	preview := Preview{Does: "make the directory" + s.describe()}
	access, knowsOwner, err := v.access(ctx, s.Permissions)
	if err != nil || !at.Told {
		return preview, err
	}
	if err := checkDirTarget(at.Location); err != nil {
		return Preview{}, err
	}
	if at.IsDir() {
		preview.Unchanged = access.IsZero() && knowsOwner || knowsOwner && !at.planned && access.HeldBy(at.Info)
		if !preview.Unchanged {
			preview.Does = "change the directory, which exists" + s.describe()
		}
	}
	v.madeDirs(missingDirs(at.Location))
	preview.leaves = &trace{path: at.Path, info: infoAfter(at.Info, access, fs.ModeDir)}
	if v.mayCheckRights(at) && !preview.Unchanged {
		err = v.Files.CheckChangeable(ctx, at.Location, access)
	}
	return preview, err
}

func (s MakeDir) Apply(ctx context.Context, w *Work) (Outcome, error) {
	at := w.At[0]
	outcome := Outcome{Path: at.Path}
	if err := checkDirTarget(at); err != nil {
		return outcome, err
	}
	access, err := s.lookUp(ctx, w.Files, w.node.owners)
	if err != nil {
		return outcome, err
	}
	if at.IsDir() && access.HeldBy(at.Info) {
		outcome.Unchanged = true
		return outcome, nil
	}
	if at.IsDir() {
		after := State{Kind: Directory, Access: accessOf(access.Over(at.Info))}
		if err := w.Record(Entry{Path: at.Path, Before: glance(at), After: after}); err != nil {
			return outcome, err
		}
		return outcome, w.Files.SetAccess(ctx, at, access)
	}
	var entries []Entry
	for _, dir := range missingDirs(at) {
		entries = append(entries, Entry{Path: dir, Before: State{Kind: Absent}, After: State{Kind: Directory}})
	}
	if err := w.Record(entries...); err != nil {
		return outcome, err
	}
	if access.IsZero() {
		return outcome, w.Files.MakeDir(ctx, at)
	}
	return outcome, w.staging().MakeDirWith(ctx, at, access)
}

// Remove is the step that removes a file, a link, or a directory and all in it.
type Remove struct{ Path string }

func (Remove) Action() string { return "remove" }

func (s Remove) Places() []Place { return []Place{{Name: s.Path, Access: policy.Remove}} }

// checkOwnName refuses to take away a root, or a directory that is only pointed at.
func checkOwnName(name string) error {
	base := path.Base(name)
	isDrive := len(base) == 2 && base[1] == ':' && path.Clean(name) == "/"+base
	if base == "/" || base == "." || base == ".." || path.Clean(name) == "~" || isDrive {
		return fault.New(fault.InvalidPath, "%q is a root, a home, or ends in . or ..; name the file or directory itself", name)
	}
	return nil
}

func (s Remove) check(at files.Location, alone bool) error {
	if err := checkOwnName(at.Path); err != nil || !alone {
		return err
	}
	return at.Exists()
}

func (s Remove) Preview(ctx context.Context, v *View) (Preview, error) {
	at := v.At[0]
	if at.Told {
		if err := s.check(at.Location, v.alone()); err != nil {
			return Preview{}, err
		}
	}
	preview, now, err := previewLoss(ctx, v, at)
	if err != nil {
		return Preview{}, err
	}
	preview.Does = "remove it"
	if at.Told && at.IsDir() {
		preview.Does = "remove the directory and all in it"
	}
	preview.Unchanged = at.Told && at.Info == nil
	preview.leaves = &trace{path: at.Path}
	preview.result = &State{Kind: Absent}
	if !v.alone() && !at.planned && (at.Told || at.Info != nil) {
		preview.expect = []State{now}
	}
	if v.mayCheckRights(at) && !preview.Unchanged {
		err = v.Files.CheckChangeable(ctx, at.Location, files.Access{})
	}
	return preview, err
}

// previewLoss says whether what is at a place can be kept, and returns its state.
func previewLoss(ctx context.Context, v *View, at Sighting) (preview Preview, now State, err error) {
	now = glance(at.Location)
	switch {
	case !at.Told || at.planned || at.Info == nil:
	case now.Kind == Directory && !at.Readable:
		return Preview{Unseen: true}, now, nil
	case now.Kind == File && at.Readable && !v.alone() && now.size() <= smallFile:
		var content []byte
		content, err = readWhole(ctx, v.Files, at.Location, maxComparedBytes)
		if err == nil {
			now = fileState(at.Info, content)
		}
	case now.Kind == File && at.Readable:
		err = v.Files.CheckReadable(ctx, at.Location)
	default:
		now, err = survey(ctx, v.Files, at.Location)
	}
	preview.planKeeping(at, now)
	preview.wasRead = now.Kind == File && at.Readable && !at.planned && err == nil
	isDenied := fault.Is(err, fault.PermissionDenied)
	switch {
	case fault.Is(err, fault.TooLarge):
		preview.Lost = fmt.Sprintf("it has over %d entries, which is too large to keep", files.MaxImageItems)
	case isDenied && v.Sudo:
		preview.Unseen = at.IsDir()
	case isDenied || fault.Is(err, fault.SFTPFailed):
		preview.Lost = lostAsUnreadable
	case err != nil:
		return Preview{}, State{}, err
	}
	return preview, now, nil
}

func (s Remove) Apply(ctx context.Context, w *Work) (Outcome, error) {
	at := w.At[0]
	outcome := Outcome{Path: at.Path, Unchanged: at.Info == nil}
	if err := s.check(at, w.node.alone()); err != nil {
		return outcome, err
	}
	if err := w.checkExpected(ctx); err != nil || outcome.Unchanged {
		return outcome, err
	}
	release, err := w.reserve(ctx, at)
	if err != nil {
		return outcome, err
	}
	entry, err := w.keepImage(ctx, at)
	release()
	if err != nil {
		return outcome, err
	}
	entry.After = State{Kind: Absent}
	if err := w.Record(entry); err != nil {
		return outcome, err
	}
	outcome.Entries, err = w.Files.RemoveAll(ctx, at)
	return outcome, err
}

// Link is the step that makes a symbolic link, or switches one in one step.
type Link struct{ Path, Target string }

func (Link) Action() string { return "link" }

// Places counts the link as a tree, since it decides where all names below it lead.
func (s Link) Places() []Place { return []Place{{Name: s.Path, Access: policy.WriteTree}} }

// leadsTo is where the link points, if it is at this resolved path.
func (s Link) leadsTo(at string) string {
	if path.IsAbs(s.Target) {
		return s.Target
	}
	return path.Join(path.Dir(at), s.Target)
}

func checkLinkTarget(at files.Location) error {
	if at.Info != nil && at.Info.Mode&fs.ModeSymlink == 0 {
		return fault.New(fault.FileExists, "%q exists and is not a symbolic link; add a remove step before this one", at.Path)
	}
	return at.HasParent()
}

func (s Link) Preview(ctx context.Context, v *View) (Preview, error) {
	at := v.At[0]
	preview := Preview{
		Does:   fmt.Sprintf("make it a link to %q", s.Target),
		leaves: &trace{path: at.Path, info: &files.FileInfo{Mode: fs.ModeSymlink}},
	}
	if !at.Told {
		return preview, nil
	}
	if err := checkLinkTarget(at.Location); err != nil || at.planned {
		return preview, err
	}
	now, err := survey(ctx, v.Files, at.Location)
	if err != nil {
		return Preview{}, err
	}
	preview.expect = []State{now}
	preview.result = &State{Kind: Symlink, Target: s.Target}
	preview.Unchanged = now.Target == s.Target
	if now.Kind == Symlink && !preview.Unchanged {
		preview.Does = fmt.Sprintf("switch the link from %q to %q", now.Target, s.Target)
	}
	if v.mayCheckRights(at) && !preview.Unchanged {
		err = v.Files.CheckChangeable(ctx, at.Location, files.Access{})
	}
	return preview, err
}

func (s Link) Apply(ctx context.Context, w *Work) (Outcome, error) {
	at := w.At[0]
	outcome := Outcome{Path: at.Path}
	if err := checkLinkTarget(at); err != nil {
		return outcome, err
	}
	now, err := survey(ctx, w.Files, at)
	if err != nil {
		return outcome, err
	}
	if !admitsAny(w.Approved.accepted(), now) {
		return outcome, files.ErrChanged(at.Path)
	}
	outcome.Unchanged = now.Target == s.Target
	if outcome.Unchanged {
		return outcome, nil
	}
	if err := w.Record(Entry{Path: at.Path, Before: now, After: State{Kind: Symlink, Target: s.Target}}); err != nil {
		return outcome, err
	}
	return outcome, w.staging().Link(ctx, at, s.Target, files.Access{})
}
