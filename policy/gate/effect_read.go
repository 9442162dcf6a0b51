package gate

import (
	"context"
	"fmt"
	"path"

	"xops/policy"
	"xops/policy/mask"
	"xops/sshx"
	"xops/sshx/files"
)

// ReadFile is the effect of reading part of a file. It sets Done.Page.
type ReadFile struct {
	Account
	Path   string
	Offset int64 // from the end, if negative
	Limit  int64
	Reveal bool // leave secrets unmasked
}

// A pendingRead is a ReadFile, and how its result is masked.
type pendingRead struct {
	ReadFile
	look   *Look
	node   *sshx.Node
	masker *mask.Masker
}

func (e ReadFile) propose(ctx context.Context, look *Look) (*proposal, error) {
	pending := &pendingRead{ReadFile: e, look: look}
	f, err := look.proposeFiles(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Read, follow: true}},
		check:  func(at []files.Location) error { return at[0].Regular() },
		act:    pending.apply,
	})
	if err != nil {
		return nil, err
	}
	pending.node = f.node
	if e.Reveal {
		f.rating = f.rating.Max(look.reveal("the file is shown without masks"))
		return f.proposal(), nil
	}
	pending.masker, err = look.snapshot.masker(f.node)
	if err != nil {
		return nil, err
	}
	return f.proposal(), nil
}

func (p *pendingRead) apply(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
	file := at[0]
	window := newPageWindow(p.masker, file.Info.Size, p.Offset, p.Limit)
	offset, limit := window.bounds()
	read, err := remote.Read(ctx, file, offset, limit)
	if err != nil {
		return Done{}, err
	}
	page, secrets := window.page(p.masker, file.Path, read)
	for _, secret := range secrets {
		p.look.snapshot.Masks.shown.add(p.look.call.Caller, p.node, "the file "+file.Path, secret)
	}
	done := doneAt(file.Path)
	done.Page = page
	done.Details = fmt.Sprintf("read %d bytes at %d", len(page.Data), page.Offset)
	return done, nil
}

// ListDir is the effect of listing a directory, or one file. It sets Done.Listing.
type ListDir struct {
	Account
	Path string
}

func (e ListDir) propose(ctx context.Context, look *Look) (*proposal, error) {
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.List, follow: true}},
		check:  func(at []files.Location) error { return at[0].Exists() },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			dir := at[0]
			done := doneAt(dir.Path)
			if !dir.IsDir() {
				done.Listing = []files.Entry{{Name: path.Base(dir.Path), FileInfo: *dir.Info}}
				return done, nil
			}
			var err error
			done.Listing, err = remote.List(ctx, dir)
			return done, err
		},
	})
}
