package change

import (
	"context"
	"fmt"
	"io/fs"
	"path"

	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/sshx/files/edit"
)

func (s revert) describe() string {
	before, after := s.entry.Before, s.entry.After
	switch {
	case before.Kind == Absent && after.Kind == Directory:
		return "remove the directory, if it is then empty"
	case before.Kind == Absent:
		return "remove the " + string(after.Kind)
	case before.Kind == Symlink:
		return fmt.Sprintf("make it a link to %q again", before.Target)
	case before.Kind == File && after.Kind == File && after.Access != nil && *before.Access == *after.Access:
		return "put back the earlier content"
	case before.Kind == Tree:
		return "put back the directory and all that it held"
	}
	return fmt.Sprintf("put back the %s, with mode %s and owner %d:%d", before.Kind, before.Access.Mode, before.Access.UID, before.Access.GID)
}

func (s revert) Preview(ctx context.Context, v *View) (Preview, error) {
	at := v.At[0]
	preview := Preview{Does: s.describe(), leaves: s.leaves()}
	if !s.force {
		preview.expect = []State{s.entry.After, s.entry.Before}
	}
	release, err := v.previewer.Engine.reserve(ctx, max(s.entry.Before.size(), s.entry.After.size()))
	if err != nil {
		return Preview{}, err
	}
	defer release()
	old, err := s.oldImage(v.Kept)
	if err != nil {
		return Preview{}, err
	}

	now, content, isSeen := s.entry.After, []byte(nil), false
	if at.Told && !at.planned && (at.Readable || now.Kind != File && now.Kind != Tree) {
		now, content, err = s.compare(ctx, v.Files, at.Location)
		isSeen = err == nil
		if v.Sudo && fault.Is(err, fault.PermissionDenied) {
			now, err = s.entry.After, nil
		}
	}
	if err != nil {
		return Preview{}, err
	}
	preview.Unchanged = isSeen && s.entry.Before.admits(now)
	if preview.Unchanged {
		return preview, nil
	}
	if isSeen {
		if err := s.checkEmptied(ctx, v.Files, at.Location); err != nil {
			return Preview{}, err
		}
	}
	preview.planKeeping(Sighting{Told: true}, now)
	if now.Kind == Tree && now.Size == nil {
		preview.Lost = "it is too large to keep"
	}
	preview.wasRead = isSeen && at.Readable && (content != nil || at.Info == nil)
	if at.planned && at.content != nil {
		preview.wasRead, content = true, at.content
	}
	if s.entry.WasRead && s.entry.Content != "" && s.entry.Before.size() <= smallFile {
		preview.leaves = &trace{path: at.Path, info: new(files.FileInfo), content: notNil(old.Items[0].Data)}
	}
	preview.Diff, err = s.diff(v, old, content, preview.wasRead)
	return preview, err
}

func (s revert) leaves() *trace {
	if s.entry.Before.Kind == Absent {
		return &trace{path: s.entry.Path}
	}
	if s.entry.Before.Kind == Directory {
		return &trace{path: s.entry.Path, info: &files.FileInfo{Mode: fs.ModeDir}}
	}
	return nil
}

// checkEmptied refuses a new directory in which someone else has since put something.
func (s revert) checkEmptied(ctx context.Context, remote *files.Files, at files.Location) error {
	if !s.removesEmptyDir() || s.ours == nil || !at.IsDir() {
		return nil
	}
	listing, _ := remote.List(ctx, at) // root may yet be able to, and nothing but an empty directory goes
	for _, listed := range listing {
		if !s.ours[path.Join(at.Path, listed.Name)] {
			return errChangedSince(at.Path)
		}
	}
	return nil
}

// diff is made from the two versions if the caller could read both unasked.
// Otherwise it is the reverse of the diff that was approved, which tells nothing new.
func (s revert) diff(v *View, old files.Image, content []byte, wasRead bool) (string, error) {
	before, name := s.entry.Before, s.entry.Path
	show := func(content []byte) string {
		return v.masks().Open(name, content, nil).Show(edit.Span{Start: 0, End: len(content)})
	}
	var oldContent []byte
	switch {
	case s.entry.Appended && int64(len(content)) >= before.size():
		oldContent = content[:before.size()]
	case before.Kind == File && old.Items != nil:
		oldContent = old.Items[0].Data
	}
	mayShowOld := s.entry.WasRead || s.entry.Appended || before.Kind == Absent
	if wasRead && mayShowOld {
		return edit.LinesOf(content, oldContent, show), nil
	}
	if s.entry.Diff == "" {
		return "", nil
	}
	shown, err := v.Kept(s.entry.Diff)
	return edit.Reverse(string(shown), func(text string) string { return show([]byte(text)) }), err
}
