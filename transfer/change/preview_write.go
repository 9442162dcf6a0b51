package change

import (
	"bytes"
	"context"
	"io/fs"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// previewRewrite is all of a rewriter's preview but its words.
func previewRewrite(ctx context.Context, v *View, step rewriter) (preview Preview, err error) {
	at := v.At[0]
	permissions, inPlace := step.options()
	access, knowsOwner, err := v.access(ctx, permissions)
	if err != nil {
		return Preview{}, err
	}
	var rightsErr error // which does not matter if the step is already true
	if v.mayCheckRights(at) {
		rightsErr = v.Files.CheckWrite(ctx, at.Location, files.WriteOptions{InPlace: inPlace, Access: access})
	}

	now := glance(at.Location)
	preview.planKeeping(at, now)
	if !at.planned && (at.Told || at.Info != nil) {
		preview.expect = []State{now}
	}
	if at.Told {
		preview.leaves = &trace{path: at.Path, info: infoAfter(at.Info, access, 0)}
	}
	isNew := at.Told && at.Info == nil
	if at.content == nil && !isNew {
		if err := preview.explainUnread(v, step); err != nil {
			return Preview{}, err
		}
		return preview, rightsErr
	}

	made, err := step.rewrite(v.masks(), at.Location, at.content, v.alone())
	if err != nil {
		return Preview{}, err
	}
	preview.wasRead = true
	if !v.alone() {
		preview.result = new(fileState(nil, made.content))
	}
	preview.Line = made.line
	preview.Unmasked = made.unmasked
	preview.leaves.info.Size = int64(len(made.content))
	if made.unmasked == nil { // or the next step's diff could show a value
		preview.leaves.content = notNil(made.content)
	}
	if isNew {
		return preview, rightsErr
	}
	preview.Diff = made.diff()
	preview.expect = []State{fileState(nil, at.content)}
	if !at.planned {
		preview.expect[0].Access = now.Access
	}
	knowsAccess := knowsOwner && (access.IsZero() || !at.planned)
	preview.Unchanged = knowsAccess && access.HeldBy(at.Info) && bytes.Equal(made.content, at.content)
	if preview.Unchanged {
		return preview, nil
	}
	return preview, rightsErr
}

// explainUnread is for a file whose content the preview lacks. It returns an
// error if the step is bound to fail for the same reason.
func (p *Preview) explainUnread(v *View, step rewriter) error {
	at := v.At[0]
	if !at.Readable || at.planned {
		return nil
	}
	needsOld := step.needsOld(v.masks())
	err := v.previewer.contents[at.Path].err
	isDenied := fault.Is(err, fault.PermissionDenied)
	switch {
	case needsOld && at.Info.Size > maxEditBytes:
		return errTooLargeToEdit(at.Path)
	case isDenied && v.Sudo:
		return nil
	case isDenied && !needsOld:
		p.Lost = lostAsUnreadable
		return nil
	}
	return err
}

func errTooLargeToEdit(name string) error {
	return fault.New(fault.TooLarge, "%q is over the %d MiB that can be edited; use a command", name, maxEditBytes>>20)
}

// infoAfter is a file or directory once it has been given access. Of a new one, only its kind is known.
func infoAfter(old *files.FileInfo, access files.Access, kind fs.FileMode) *files.FileInfo {
	if old == nil {
		return &files.FileInfo{Mode: kind}
	}
	return access.Over(old)
}
