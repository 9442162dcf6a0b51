package gate

import (
	"context"
	"fmt"
	"path"

	"xops/policy"
	"xops/sshx/files"
)

// ReadFile is the effect of reading part of a file. It sets Done.Chunk.
type ReadFile struct {
	Account
	Path   string
	Offset int64 // from the end, if negative
	Limit  int64
}

func (e ReadFile) propose(ctx context.Context, look *Look) (*proposal, error) {
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Read, follow: true}},
		check:  func(at []files.Location) error { return at[0].Regular() },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			chunk, err := remote.Read(ctx, at[0], e.Offset, e.Limit)
			if err != nil {
				return Done{}, err
			}
			return Done{Path: at[0].Path, Chunk: chunk, details: fmt.Sprintf("read %d bytes at %d", len(chunk.Data), chunk.Offset)}, nil
		},
	})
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
			if !dir.IsDir() {
				return Done{Path: dir.Path, Listing: []files.Entry{{Name: path.Base(dir.Path), FileInfo: *dir.Info}}}, nil
			}
			listing, err := remote.List(ctx, dir)
			return Done{Path: dir.Path, Listing: listing}, err
		},
	})
}
