package change

import (
	"context"
	"fmt"
	"io/fs"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx/files"
	"xops/sshx/files/edit"
)

// Permissions are the mode and owner that a step gives. What is left out stays
// as it is, or is the node's choice for something new.
type Permissions struct {
	Mode  *fs.FileMode
	Owner string
}

func (p Permissions) lookUp(ctx context.Context, remote *files.Files, known map[string]files.Access) (files.Access, error) {
	access, isKnown := known[p.Owner]
	if p.Owner != "" && !isKnown {
		var err error
		access, err = remote.LookUpOwner(ctx, p.Owner)
		if err != nil {
			return files.Access{}, err
		}
		known[p.Owner] = access
	}
	access.Mode = p.Mode
	return access, nil
}

func (p Permissions) describe() (words string) {
	if p.Mode != nil {
		words += ", mode " + files.ModeText(*p.Mode)
	}
	if p.Owner != "" {
		words += fmt.Sprintf(", owner %q", p.Owner)
	}
	return words
}

// A rewriter is a step that gives one file new content. Those that follow each
// other are applied together: see rewrite.go.
type rewriter interface {
	Step
	// needsOld reports whether the new content depends on the old.
	needsOld(masks Masks) bool
	// rewrite makes the new content. old is nil if there is no file, or if it was not read.
	rewrite(masks Masks, at files.Location, old []byte, alone bool) (rewritten, error)
	options() (permissions Permissions, inPlace bool)
}

// rewritten is what a step makes of a file's content.
type rewritten struct {
	content  []byte
	line     int
	unmasked []string
	diff     func() string // needs the old content
}

// readLimit is the size up to which a step's file is read, if otherwise it is at most usual.
func readLimit(step rewriter, masks Masks, usual int64) int64 {
	if step.needsOld(masks) {
		return maxEditBytes
	}
	return usual
}

// Write is the step that gives a file its content.
type Write struct {
	Path, Content string
	Permissions
	InPlace bool
}

func (Write) Action() string { return "write" }

func (s Write) Places() []Place { return []Place{{Name: s.Path, Access: policy.Write, Follow: true}} }

func (s Write) options() (Permissions, bool) { return s.Permissions, s.InPlace }

// needsOld is true if Content has what a read shows in the place of the file's
// own bytes: a mask, or U+FFFD.
func (s Write) needsOld(masks Masks) bool {
	return edit.MayBeWriteBack(s.Content) || masks.InText(s.Content)
}

func (s Write) rewrite(masks Masks, at files.Location, old []byte, _ bool) (rewritten, error) {
	if err := CheckFileTarget(at); err != nil {
		return rewritten{}, err
	}
	whole := edit.Span{Start: 0, End: len(old)}
	// What the caller wrote is shown as it is, since a mask could hide what it does.
	diff := func() string { return edit.Lines(masks.Open(at.Path, old, nil).Show(whole), s.Content) }
	if !s.needsOld(masks) {
		return rewritten{content: []byte(s.Content), diff: diff}, nil
	}
	file := masks.Open(at.Path, old, nil)
	resolved, err := file.Resolve(s.Content)
	if err != nil {
		return rewritten{}, err
	}
	if err := edit.CheckWriteBack(at.Path, old, s.Content); err != nil {
		return rewritten{}, err
	}
	content := []byte(resolved)
	unmasked := file.UnmaskedBy(whole, s.Content, func() []byte { return content })
	return rewritten{content: content, unmasked: unmasked, diff: diff}, nil
}

func (s Write) Preview(ctx context.Context, v *View) (Preview, error) {
	at := v.At[0]
	if at.Told {
		if err := CheckFileTarget(at.Location); err != nil {
			return Preview{}, err
		}
	}
	preview, err := previewRewrite(ctx, v, s)
	if err != nil {
		return Preview{}, err
	}
	verb := "create or replace"
	switch {
	case at.Told && at.Info == nil:
		verb = "create"
	case at.Told:
		verb = "replace"
	}
	preview.Does = verb + " the file"
	if v.alone() {
		preview.Does += fmt.Sprintf(" with %d bytes (sha256 %s)", len(s.Content), digest.SumString(s.Content))
	}
	preview.Does += s.describe() + describeInPlace(s.InPlace) + describeMasks(v.masks(), s.Content)
	if !preview.wasRead {
		preview.Does += "; what it holds now is not shown"
	}
	preview.allNew = !preview.wasRead || at.Info == nil
	switch {
	case preview.allNew && v.alone(): // the form has ContentToShow, and this is for an undo's
		preview.Diff = edit.Added(text.Clip(s.Content, smallFile))
	case preview.allNew:
		preview.Diff = edit.Added(s.Content)
	}
	return preview, nil
}

// ContentToShow returns the text of a write that has no old content to be compared with.
func ContentToShow(planned PlannedStep) (content string, isAllNew bool) {
	switch step := planned.Step.(type) {
	case Write:
		return step.Content, planned.Preview.allNew
	case Append:
		return step.Content, true
	}
	return "", false
}

func (s Write) Apply(context.Context, *Work) (Outcome, error) { return Outcome{}, errNotByItself }

var errNotByItself = fault.New(fault.InternalError, "nothing was written: a step was taken out of its group")

// Edit is the step that replaces the one occurrence of a text in a file.
type Edit struct {
	Path, OldText, NewText string
	ExpectedSHA256         string // if set, what the file must have
	InPlace                bool
}

func (Edit) Action() string { return "edit" }

func (s Edit) Places() []Place { return []Place{{Name: s.Path, Access: policy.Write, Follow: true}} }

func (s Edit) options() (Permissions, bool) { return Permissions{}, s.InPlace }

func (Edit) needsOld(Masks) bool { return true }

func (s Edit) rewrite(masks Masks, at files.Location, old []byte, alone bool) (rewritten, error) {
	if err := at.Regular(); err != nil {
		return rewritten{}, err
	}
	if s.ExpectedSHA256 != "" && !strings.EqualFold(s.ExpectedSHA256, digest.Sum(old)) {
		return rewritten{}, fault.New(fault.FileChanged, "%q has sha256 %s, not the expected one; read it again", at.Path, digest.Sum(old))
	}
	file := s.open(masks, at.Path, old)
	oldText, err := file.Resolve(s.OldText)
	if err != nil {
		return rewritten{}, err
	}
	newText, err := file.Resolve(s.NewText)
	if err != nil {
		return rewritten{}, err
	}
	if !alone && edit.IsDone(old, file.Hidden(), oldText, newText) {
		return rewritten{content: old, diff: func() string { return "" }}, nil
	}
	found, err := edit.Find(at.Path, old, file.Hidden(), oldText, newText)
	if err != nil {
		return rewritten{}, err
	}
	content := found.Apply()
	return rewritten{
		content:  content,
		line:     found.Line(),
		unmasked: file.UnmaskedBy(found.Replaced(), s.NewText, func() []byte { return content }),
		diff:     func() string { return found.Diff(file.Show, s.NewText) },
	}, nil
}

// maxSearchedWhole is the size up to which all of a file is always searched for secrets.
const maxSearchedWhole = 256 << 10

// open searches all of a file for secrets, unless it is large and the edit has
// no mask and only one place where it could match.
func (s Edit) open(masks Masks, name string, content []byte) MaskedFile {
	if len(content) > maxSearchedWhole && !masks.InText(s.OldText) && !masks.InText(s.NewText) {
		if found, err := edit.Find(name, content, nil, s.OldText, s.NewText); err == nil {
			return masks.Open(name, content, new(found.Replaced()))
		}
	}
	return masks.Open(name, content, nil)
}

// Preview describes the edit from its file if that may be read, and otherwise
// from the caller's two texts.
func (s Edit) Preview(ctx context.Context, v *View) (Preview, error) {
	at := v.At[0]
	if at.Told {
		if err := at.Regular(); err != nil {
			return Preview{}, err
		}
	}
	preview, err := previewRewrite(ctx, v, s)
	preview.Does = "edit the file"
	if !preview.wasRead {
		preview.Diff = edit.Diff(s.OldText, s.NewText)
	} else if v.alone() {
		preview.Does += fmt.Sprintf(" (sha256 %s) at line %d", preview.contentDigest(), preview.Line)
	}
	preview.Does += describeInPlace(s.InPlace)
	return preview, err
}

func (s Edit) Apply(context.Context, *Work) (Outcome, error) { return Outcome{}, errNotByItself }

func describeInPlace(inPlace bool) string {
	if inPlace {
		return ", in place (a failure can leave it half-written)"
	}
	return ""
}

func describeMasks(masks Masks, callerText string) string {
	if masks.InText(callerText) {
		return "; each mask stands for a value that the file has now"
	}
	return ""
}

// CheckFileTarget refuses a place where no ordinary file can be written.
func CheckFileTarget(file files.Location) error {
	if file.Info != nil {
		return file.Regular()
	}
	if strings.HasSuffix(file.Named, "/") {
		return fault.New(fault.NotFound, "the directory %q does not exist; make it first, or name a file", file.Path)
	}
	return file.HasParent()
}

// NewFileMode is the mode of a new file, before the server's umask.
func NewFileMode(private bool) fs.FileMode {
	if private {
		return 0o600
	}
	return 0o666
}
