package gate

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
	"xops/sshx/files/edit"
)

// WriteFile is the effect of giving a file its content, or of appending to it.
// It sets Done.Size and, unless it appends, Done.SHA256.
type WriteFile struct {
	Account
	Path, Content   string
	Append, InPlace bool
}

// A pendingWrite is a WriteFile that has been proposed.
type pendingWrite struct {
	WriteFile
	look  *Look
	masks changeMasks
}

func (e WriteFile) propose(ctx context.Context, look *Look) (*proposal, error) {
	action := fmt.Sprintf("create or replace the file with %d bytes", len(e.Content)) + inPlaceWarning(e.InPlace)
	if e.Append {
		action = fmt.Sprintf("append %d bytes", len(e.Content))
	}
	if holdsMask(e.Content) {
		action += "; each mask stands for a value that the file has now"
	}
	look.summary.addFact("Action", action)
	look.summary.addContent("Content", e.Content)
	pending := &pendingWrite{WriteFile: e, look: look}
	f, err := look.proposeFiles(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Write, follow: true}},
		check:  func(at []files.Location) error { return checkFileTarget(at[0]) },
		act:    pending.apply,
	})
	if err != nil {
		return nil, err
	}
	pending.masks, err = look.newChangeMasks(f.node, e.Content)
	if err != nil {
		return nil, err
	}
	if look.mayPeek(f) && !look.mustNotLearn(f) {
		_, unmasked, err := pending.resolve(ctx, look.gate.options.Files.On(f.node, false), f.sightings[0].Location)
		if fault.Is(err, fault.WrongEncoding, fault.UnknownMask) { // any other failure may be the account's alone
			return nil, err
		}
		f.rating = f.rating.Max(pending.masks.announce(look, unmasked))
	}
	return f.proposal(), nil
}

func (p *pendingWrite) apply(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
	file := at[0]
	content, unmasked, err := p.resolve(ctx, remote, file)
	if err != nil {
		return Done{}, err
	}
	if err := p.masks.checkAnnounced(file.Path, unmasked); err != nil {
		return Done{}, err
	}
	done := Done{Path: file.Path, Size: len(content)}
	if !p.Append {
		done.SHA256 = digest.SumString(content)
	}
	options := files.WriteOptions{Append: p.Append, InPlace: p.InPlace, Mode: p.look.newFileMode(file)}
	return done, remote.Write(ctx, file, []byte(content), options)
}

// resolve returns what is to be written, and the masks that this takes off. It
// reads the file only if Content has what a read shows in the place of the
// file's own bytes: a mask, or U+FFFD.
func (p *pendingWrite) resolve(
	ctx context.Context, remote *files.Files, file files.Location,
) (content string, unmasked []string, err error) {
	mayBeWriteBack := !p.Append && edit.MayBeWriteBack(p.Content)
	if !mayBeWriteBack && !holdsMask(p.Content) {
		return p.Content, nil, nil
	}
	if file.Info == nil {
		return p.resolveAgainst(p.masks.open(file.Path, nil))
	}
	err = p.look.gate.withContent(ctx, remote, file, func(old files.Chunk) (err error) {
		content, unmasked, err = p.resolveAgainst(p.masks.open(file.Path, old.Data))
		return err
	})
	return content, unmasked, err
}

func (p *pendingWrite) resolveAgainst(old maskedFile) (content string, unmasked []string, err error) {
	content, err = old.resolve(p.Content)
	if err != nil {
		return "", nil, err
	}
	replaced := edit.Span{Start: 0, End: len(old.content)}
	if p.Append {
		replaced.Start = replaced.End
	} else if err := edit.CheckWriteBack(old.name, old.content, p.Content); err != nil {
		return "", nil, err
	}
	changed := func() []byte { return slices.Concat(old.content[:replaced.Start], []byte(content)) }
	return content, old.unmaskedBy(replaced, p.Content, changed), nil
}

func inPlaceWarning(inPlace bool) string {
	if inPlace {
		return ", in place (a failure can leave it half-written)"
	}
	return ""
}

// newFileMode is the mode of a new file, before the server's umask.
func (l *Look) newFileMode(file files.Location) fs.FileMode {
	if l.snapshot.Rules.Secret(file.Path) {
		return 0o600
	}
	return 0o666
}

// checkFileTarget refuses a place where no ordinary file can be written.
func checkFileTarget(file files.Location) error {
	if file.Info != nil {
		return file.Regular()
	}
	if strings.HasSuffix(file.Named, "/") {
		return fault.New(fault.NotFound, "the directory %q does not exist; make it first, or name a file", file.Path)
	}
	return file.HasParent()
}

// MakeDir is the effect of making a directory and any missing parents.
type MakeDir struct {
	Account
	Path string
}

func (e MakeDir) propose(ctx context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Action", "make the directory")
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Write, follow: true}},
		check: func(at []files.Location) error {
			if at[0].Info != nil && !at[0].IsDir() {
				return fault.New(fault.FileExists, "%q exists and is not a directory; choose another name", at[0].Path)
			}
			return nil
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			return Done{Path: at[0].Path}, remote.MakeDir(ctx, at[0])
		},
	})
}

// Touch is the effect of creating an empty file, or of setting a file's times.
type Touch struct {
	Account
	Path string
}

func (e Touch) propose(ctx context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Action", "create an empty file, or set its times")
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Write, follow: true}},
		check: func(at []files.Location) error {
			if at[0].IsDir() {
				return nil
			}
			return checkFileTarget(at[0])
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			return Done{Path: at[0].Path}, remote.Touch(ctx, at[0], look.newFileMode(at[0]))
		},
	})
}
