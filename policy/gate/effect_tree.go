package gate

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

// Move is the effect of renaming a file or a directory.
type Move struct {
	Account
	From, To  string
	Overwrite bool
}

func (e Move) propose(ctx context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Action", describeMove("move", e.From, e.To, e.Overwrite))
	if err := checkOwnName(e.From); err != nil {
		return nil, err
	}
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.From, access: policy.WriteTree}, {name: e.To, access: policy.WriteTree}},
		check:  func(at []files.Location) error { return checkDestination(at[0], at[1], e.Overwrite) },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			return Done{Path: at[1].Path}, remote.Move(ctx, at[0], at[1])
		},
	})
}

// Copy is the effect of copying a file or a tree, into To if that is a
// directory. It sets Done.Entries.
type Copy struct {
	Account
	From, To           string
	Overwrite, InPlace bool
}

func (e Copy) propose(ctx context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Action", describeMove("copy", e.From, e.To, e.Overwrite)+inPlaceWarning(e.InPlace))
	inside := path.Base(e.From)
	if inside == ".." || inside == "~" { // which are no names that the copy could have
		inside = "."
	}
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{
			{name: e.From, access: policy.ReadTree, follow: true},
			{name: e.To, access: policy.WriteTree, follow: true, inside: inside},
		},
		check: func(at []files.Location) error {
			if err := checkDestination(at[0], at[1], e.Overwrite); err != nil {
				return err
			}
			if at[0].IsDir() {
				return nil
			}
			return at[0].Regular()
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			copied, err := remote.Copy(ctx, at[0], at[1], e.InPlace)
			return Done{Path: at[1].Path, Entries: copied}, err
		},
	})
}

// Remove is the effect of removing a file, a link, or a directory and all in
// it. It sets Done.Entries.
type Remove struct {
	Account
	Path string
}

func (e Remove) propose(ctx context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Action", "remove it")
	if err := checkOwnName(e.Path); err != nil {
		return nil, err
	}
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Remove}},
		check: func(at []files.Location) error {
			if err := checkOwnName(at[0].Path); err != nil {
				return err
			}
			return at[0].Exists()
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			removed, err := remote.RemoveAll(ctx, at[0])
			return Done{Path: at[0].Path, Entries: removed}, err
		},
	})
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
		return checkFileTarget(to)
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

// checkOwnName refuses to take away a root, or a directory that is only pointed at.
func checkOwnName(name string) error {
	base := path.Base(name)
	isDrive := len(base) == 2 && base[1] == ':' && path.Clean(name) == "/"+base
	if base == "/" || base == "." || base == ".." || path.Clean(name) == "~" || isDrive {
		return fault.New(fault.InvalidPath, "%q is a root, a home, or ends in . or ..; name the file or directory itself", name)
	}
	return nil
}
