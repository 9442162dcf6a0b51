package gate

import (
	"context"
	"fmt"
	"io/fs"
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

func (e WriteFile) propose(ctx context.Context, look *Look) (*proposal, error) {
	action := fmt.Sprintf("create or replace the file with %d bytes", len(e.Content)) + inPlaceWarning(e.InPlace)
	if e.Append {
		action = fmt.Sprintf("append %d bytes", len(e.Content))
	}
	look.summary.addFact("Action", action)
	look.summary.addContent("Content", e.Content)
	f, err := look.proposeFiles(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Write, follow: true}},
		check:  func(at []files.Location) error { return checkFileTarget(at[0]) },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			if err := e.checkWriteBack(ctx, look.gate, remote, at[0]); err != nil {
				return Done{}, err
			}
			done := Done{Path: at[0].Path, Size: len(e.Content)}
			if !e.Append {
				done.SHA256 = digest.SumString(e.Content)
			}
			options := files.WriteOptions{Append: e.Append, InPlace: e.InPlace, Mode: look.newFileMode(at[0])}
			return done, remote.Write(ctx, at[0], []byte(e.Content), options)
		},
	})
	if err != nil {
		return nil, err
	}
	if look.mayPeek(f) && !look.mustNotLearn(f) {
		err := e.checkWriteBack(ctx, look.gate, look.gate.options.Files.On(f.node, false), f.sightings[0].Location)
		if fault.Is(err, fault.WrongEncoding) { // any other failure may be the account's alone
			return nil, err
		}
	}
	return f.proposal(), nil
}

// checkWriteBack refuses to replace bytes that are not UTF-8 with what a read showed for them.
func (e WriteFile) checkWriteBack(ctx context.Context, g *Gate, remote *files.Files, file files.Location) error {
	if e.Append || file.Info == nil || !edit.MayBeWriteBack(e.Content) {
		return nil
	}
	return g.withContent(ctx, remote, file, func(old files.Chunk) error {
		return edit.CheckWriteBack(file.Path, old.Data, e.Content)
	})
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
