package tools

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/files"
)

func makeDir(ctx context.Context, r *request, in pathInput) (*operation, error) {
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.Write, follow: true}},
		check: func(at []files.Location) error {
			if at[0].Info != nil && !at[0].Info.Mode.IsDir() {
				return fault.New(fault.FileExists, "%q exists and is not a directory; choose another name", at[0].Path)
			}
			return nil
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			return doneAt(at[0]), remote.MakeDir(ctx, at[0])
		},
	})
	return plan.operation, err
}

func touch(ctx context.Context, r *request, in pathInput) (*operation, error) {
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.Write, follow: true}},
		check: func(at []files.Location) error {
			if at[0].IsDir() {
				return nil
			}
			return fileTarget(at[0])
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			return doneAt(at[0]), remote.Touch(ctx, at[0], r.newMode(at[0]))
		},
	})
	return plan.operation, err
}

type overwriteInput struct {
	Overwrite bool `json:"overwrite" doc:"Replace an existing file."`
}

// allows refuses a move or copy that would lose something unasked, or never end.
func (in overwriteInput) allows(from, to files.Location) error {
	switch {
	case from.Info == nil:
		return from.Exists()
	case from.Path == to.Path || from.IsDir() && strings.HasPrefix(to.Path, strings.TrimSuffix(from.Path, "/")+"/"):
		return fault.New(fault.InvalidPath, "%q is, or lies in, %q itself; choose a destination outside it", to.Path, from.Path)
	case to.Info == nil && !from.IsDir():
		return fileTarget(to)
	case to.Info == nil:
		return to.HasParent()
	case to.IsDir() || from.IsDir():
		return fault.New(fault.FileExists, "%q already exists, and a directory neither replaces nor is replaced; give the full new name, or remove it first", to.Path)
	case !in.Overwrite:
		return files.ErrExists(to.Path)
	case to.Info.Mode&fs.ModeSymlink != 0:
		return nil
	}
	return to.Regular()
}

func (in overwriteInput) describe(verb, from, to string) string {
	action := fmt.Sprintf("%s %q to %q", verb, from, to)
	if in.Overwrite {
		action += ", REPLACING any file there"
	}
	return action
}

type moveInput struct {
	fileNode
	OldPath string `json:"oldPath" required:"true"`
	NewPath string `json:"newPath" required:"true" doc:"The full new name."`
	overwriteInput
}

func move(ctx context.Context, r *request, in moveInput) (*operation, error) {
	if err := ownName(in.OldPath); err != nil {
		return nil, err
	}
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.OldPath, access: policy.WriteTree}, {name: in.NewPath, access: policy.WriteTree}},
		facts:  []policy.Fact{{Label: "Action", Value: in.describe("move", in.OldPath, in.NewPath)}},
		check:  func(at []files.Location) error { return in.allows(at[0], at[1]) },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			return doneAt(at[1]), remote.Move(ctx, at[0], at[1])
		},
	})
	return plan.operation, err
}

type copyInput struct {
	fileNode
	SrcPath  string `json:"srcPath" required:"true"`
	DestPath string `json:"destPath" required:"true"`
	overwriteInput
	inPlaceInput
}

// treeResult counts the files, links and directories that were copied or removed.
type treeResult struct {
	Entries int `json:"entries"`
	done
}

func copyPath(ctx context.Context, r *request, in copyInput) (*operation, error) {
	inside := path.Base(in.SrcPath)
	if inside == ".." || inside == "~" {
		inside = "."
	}
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{
			{name: in.SrcPath, access: policy.ReadTree, follow: true},
			{name: in.DestPath, access: policy.WriteTree, follow: true, inside: inside},
		},
		facts: []policy.Fact{in.note(in.describe("copy", in.SrcPath, in.DestPath))},
		check: func(at []files.Location) error {
			if err := in.allows(at[0], at[1]); err != nil || at[0].IsDir() {
				return err
			}
			return at[0].Regular()
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			n, err := remote.Copy(ctx, at[0], at[1], in.InPlace)
			return treeResult{n, doneAt(at[1])}, err
		},
	})
	return plan.operation, err
}

func remove(ctx context.Context, r *request, in pathInput) (*operation, error) {
	if err := ownName(in.Path); err != nil {
		return nil, err
	}
	plan, err := r.planFiles(ctx, in.fileNode, fileJob{
		places: []place{{name: in.Path, access: policy.Remove}},
		check:  func(at []files.Location) error { return cmp.Or(ownName(at[0].Path), at[0].Exists()) },
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (any, error) {
			n, err := remote.RemoveAll(ctx, at[0])
			return treeResult{n, doneAt(at[0])}, err
		},
	})
	return plan.operation, err
}

// ownName refuses to take away a root, or a directory that is only pointed at.
func ownName(name string) error {
	base := path.Base(name)
	drive := len(base) == 2 && base[1] == ':' && path.Clean(name) == "/"+base
	if base == "/" || base == "." || base == ".." || path.Clean(name) == "~" || drive {
		return fault.New(fault.InvalidPath, "%q is a root, a home, or ends in . or ..; name the file or directory itself", name)
	}
	return nil
}
