package change

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx/files"
	"xops/sshx/files/edit"
)

// These are the steps that only file tools take, each as a change of its own.

// Append is the step that adds to the end of a file. The old content is the start
// of the new, so none is kept.
type Append struct{ Path, Content string }

func (Append) Action() string { return "append" }

func (s Append) Places() []Place { return []Place{{Name: s.Path, Access: policy.Write, Follow: true}} }

// resolve returns what is to be added, and the masks that this takes off.
func (s Append) resolve(ctx context.Context, e *Engine, remote *files.Files, masks Masks, at files.Location) (string, []string, error) {
	if !masks.InText(s.Content) {
		return s.Content, nil, nil
	}
	release, err := e.reserve(ctx, glance(at).size())
	if err != nil {
		return "", nil, err
	}
	defer release()
	var old []byte
	if at.Info != nil {
		old, err = readWhole(ctx, remote, at, maxEditBytes)
		if err != nil {
			return "", nil, err
		}
	}
	file := masks.Open(at.Path, old, nil)
	added, err := file.Resolve(s.Content)
	if err != nil {
		return "", nil, err
	}
	changed := func() []byte { return slices.Concat(old, []byte(added)) }
	return added, file.UnmaskedBy(edit.Span{Start: len(old), End: len(old)}, s.Content, changed), nil
}

func (s Append) Preview(ctx context.Context, v *View) (preview Preview, err error) {
	at := v.At[0]
	preview.Does = fmt.Sprintf("append %d bytes", len(s.Content)) + describeMasks(v.masks(), s.Content)
	preview.Diff = edit.Added(text.Clip(s.Content, smallFile))
	if at.Told {
		if err := CheckFileTarget(at.Location); err != nil {
			return Preview{}, err
		}
		preview.Lost = lostByAppending(glance(at.Location).size() + int64(len(s.Content)))
	}
	if at.Readable {
		_, preview.Unmasked, err = s.resolve(ctx, v.previewer.Engine, v.Files, v.masks(), at.Location)
	}
	if fault.Is(err, fault.UnknownMask) { // any other failure may be the account's alone
		return Preview{}, err
	}
	return preview, nil
}

func lostByAppending(newSize int64) string {
	if newSize > MaxKeptFile {
		return lostAsTooLarge(newSize)
	}
	return ""
}

func (s Append) Apply(ctx context.Context, w *Work) (Outcome, error) {
	at := w.At[0]
	if err := CheckFileTarget(at); err != nil {
		return Outcome{}, err
	}
	added, unmasked, err := s.resolve(ctx, w.node.engine, w.Files, w.node.masks(), at)
	if err != nil {
		return Outcome{}, err
	}
	if err := checkAnnounced(at.Path, unmasked, w.Approved); err != nil {
		return Outcome{}, err
	}
	entry := Entry{Path: at.Path, Before: glance(at), Appended: at.Info != nil}
	entry.Before.Stamp = ""
	entry.After = State{Kind: File, Size: new(entry.Before.size() + int64(len(added)))}
	entry.Lost = lostByAppending(entry.After.size())
	if err := w.Record(entry); err != nil {
		return Outcome{}, err
	}
	options := files.WriteOptions{Append: true, Mode: NewFileMode(w.node.Plan.Steps[w.index].At[0].Private), TempID: w.entries[0].TempID}
	return Outcome{Path: at.Path, Size: len(added)}, w.Files.Write(ctx, at, []byte(added), options)
}

// Move is the step that renames a file or a directory.
type Move struct {
	From, To  string
	Overwrite bool
}

func (Move) Action() string { return "move" }

func (s Move) Places() []Place {
	return []Place{{Name: s.From, Access: policy.WriteTree}, {Name: s.To, Access: policy.WriteTree}}
}

func (s Move) Preview(ctx context.Context, v *View) (Preview, error) {
	if v.At[0].Told && v.At[1].Told {
		if err := checkDestination(v.At[0].Location, v.At[1].Location, s.Overwrite); err != nil {
			return Preview{}, err
		}
	}
	return previewMove(ctx, v, describeMove("move", s.From, s.To, s.Overwrite), s.Overwrite)
}

func previewMove(ctx context.Context, v *View, does string, overwrite bool) (preview Preview, err error) {
	if overwrite {
		preview, _, err = previewLoss(ctx, v, v.At[1])
	}
	preview.Does = does
	return preview, err
}

func (s Move) Apply(ctx context.Context, w *Work) (Outcome, error) {
	from, to := w.At[0], w.At[1]
	if err := checkDestination(from, to, s.Overwrite); err != nil {
		return Outcome{}, err
	}
	var entries []Entry
	if to.Info != nil {
		release, err := w.reserve(ctx, to)
		if err != nil {
			return Outcome{}, err
		}
		replaced, err := w.keepImage(ctx, to)
		release()
		if err != nil {
			return Outcome{}, err
		}
		replaced.After = State{Kind: Absent}
		entries = append(entries, replaced)
	}
	moved := witnessToMove(ctx, w.Files, from)
	entries = append(entries, Entry{Path: to.Path, From: from.Path, Before: State{Kind: Absent}, After: moved})
	if err := w.Record(entries...); err != nil {
		return Outcome{}, err
	}
	return Outcome{Path: to.Path}, w.Files.Move(ctx, from, to)
}

// Copy is the step that copies a file or a tree, into To if that is a directory.
type Copy struct {
	From, To           string
	Overwrite, InPlace bool
}

func (Copy) Action() string { return "copy" }

func (s Copy) Places() []Place {
	inside := path.Base(s.From)
	if inside == ".." || inside == "~" { // which are no names that the copy could have
		inside = "."
	}
	return []Place{
		{Name: s.From, Access: policy.ReadTree, Follow: true},
		{Name: s.To, Access: policy.WriteTree, Follow: true, Inside: inside},
	}
}

func (s Copy) check(from, to files.Location) error {
	if err := checkDestination(from, to, s.Overwrite); err != nil || from.IsDir() {
		return err
	}
	return from.Regular()
}

func (s Copy) Preview(ctx context.Context, v *View) (Preview, error) {
	if v.At[0].Told && v.At[1].Told {
		if err := s.check(v.At[0].Location, v.At[1].Location); err != nil {
			return Preview{}, err
		}
	}
	preview, err := previewMove(ctx, v, describeMove("copy", s.From, s.To, s.Overwrite)+describeInPlace(s.InPlace), s.Overwrite)
	preview.wasRead = preview.wasRead && v.At[0].Readable // an undo's diff shows both
	return preview, err
}

func (s Copy) Apply(ctx context.Context, w *Work) (Outcome, error) {
	from, to := w.At[0], w.At[1]
	if err := s.check(from, to); err != nil {
		return Outcome{}, err
	}
	entry := Entry{Path: to.Path, Before: glance(to)}
	if to.Info != nil {
		release, err := w.reserve(ctx, to)
		if err != nil {
			return Outcome{}, err
		}
		entry, err = w.keepFile(ctx, to, nil)
		release()
		if err != nil {
			return Outcome{}, err
		}
	}
	entry.InPlace = s.InPlace
	entry.After = State{Kind: File, Size: new(from.Info.Size)}
	if from.IsDir() {
		entry.After = State{Kind: Tree}
	}
	if err := w.Record(entry); err != nil {
		return Outcome{}, err
	}
	copied, err := w.staging().Copy(ctx, from, to, s.InPlace)
	return Outcome{Path: to.Path, Entries: copied}, err
}

func describeMove(verb, from, to string, overwrite bool) string {
	action := fmt.Sprintf("%s %q to %q", verb, from, to)
	if overwrite {
		action += ", REPLACING any file there"
	}
	return action
}

// checkDestination refuses a move or copy that would lose something unasked, or never end.
func checkDestination(from, to files.Location, overwrite bool) error {
	intoItself := from.IsDir() && strings.HasPrefix(to.Path, strings.TrimSuffix(from.Path, "/")+"/")
	switch {
	case from.Info == nil:
		return from.Exists()
	case from.Path == to.Path || intoItself:
		return fault.New(fault.InvalidPath, "%q is, or lies in, %q itself; choose a destination outside it", to.Path, from.Path)
	case to.Info == nil && !from.IsDir():
		return CheckFileTarget(to)
	case to.Info == nil:
		return to.HasParent()
	case to.IsDir() || from.IsDir():
		return fault.New(fault.FileExists,
			"%q already exists, and a directory neither replaces nor is replaced; give the full new name, or remove it first", to.Path)
	case !overwrite:
		return files.ErrExists(to.Path)
	case to.Info.Mode&fs.ModeSymlink != 0:
		return nil
	}
	return to.Regular()
}
