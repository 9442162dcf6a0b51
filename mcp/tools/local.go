package tools

import (
	"context"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/transfer"
	"xops/transfer/local"
)

// This file has the transfer tools of stdio, where the local files are at hand.

type localInput struct {
	NodeID     string `json:"nodeID" required:"true"`
	LocalPath  string `json:"localPath" required:"true" max:"4096" doc:"The file on this machine: absolute, or relative to the working directory."`
	RemotePath string `json:"remotePath" required:"true" doc:"Absolute path of the file on the node."`
	Overwrite  bool   `json:"overwrite" doc:"Replace an existing destination."`
}

type uploadInput struct {
	localInput
	modeInput
}

type localResult struct {
	Status     string `json:"status"`
	LocalPath  string `json:"localPath"`
	RemotePath string `json:"remotePath"`
	Bytes      int64  `json:"bytes"`
	SHA256     string `json:"sha256"`
	Warning    string `json:"warning,omitempty"`
}

func localTools() []tool.Tool {
	return []tool.Tool{
		tool.Define(tool.Spec{
			Name:        "upload",
			Package:     "transfer",
			Access:      gate.Write,
			Hints:       mcp.Hints{Destructive: true},
			Description: tool.Sentences{"Copy a local file to a node.", oneWholeFile, directoriesBySync},
			Advice:      tool.Advice{fault.NotRegularFile: {directoriesBySync}},
		}, planUpload),
		tool.Define(tool.Spec{
			Name:        "download",
			Package:     "transfer",
			Access:      gate.Write, // it writes on this machine
			Hints:       mcp.Hints{Destructive: true},
			Description: tool.Sentences{"Copy a file from a node to this machine.", oneWholeFile, "Archive a directory first."},
		}, planDownload),
	}
}

func planUpload(r tool.Request, in uploadInput) (gate.Operation, error) {
	file, err := localRoots(r).Find(in.LocalPath)
	if err != nil {
		return gate.Operation{}, err
	}
	defer file.Close()
	seen, err := file.Stat()
	if err != nil {
		return gate.Operation{}, err
	}
	node, err := r.Node(in.NodeID)
	if err != nil {
		return gate.Operation{}, err
	}
	if err := r.Copier.CheckArguments(in.RemotePath, seen.Size()); err != nil {
		return gate.Operation{}, err
	}
	effect := gate.Upload{
		Node:          node,
		Path:          in.RemotePath,
		Size:          seen.Size(),
		Overwrite:     in.Overwrite,
		Mode:          in.Mode,
		LocalPath:     file.Path(),
		LocalModified: seen.ModTime(),
		Check:         r.Copier.Check,
	}
	send := func(ctx context.Context, job transfer.Copy) (transfer.Copied, error) {
		return r.Copier.Send(ctx, job, seen)
	}
	return copyOperation(r, effect, effect.LocalPath, send), nil
}

func planDownload(r tool.Request, in localInput) (gate.Operation, error) {
	file, err := localRoots(r).Find(in.LocalPath)
	if err != nil {
		return gate.Operation{}, err
	}
	defer file.Close()
	if err := file.CanSave(in.Overwrite); err != nil {
		return gate.Operation{}, err
	}
	node, err := r.Node(in.NodeID)
	if err != nil {
		return gate.Operation{}, err
	}
	if err := r.Copier.CheckArguments(in.RemotePath, 0); err != nil {
		return gate.Operation{}, err
	}
	effect := gate.Download{
		Node:           node,
		Path:           in.RemotePath,
		LocalPath:      file.Path(),
		OverwriteLocal: in.Overwrite,
		Check:          r.Copier.Check,
	}
	fetch := func(ctx context.Context, job transfer.Copy) (transfer.Copied, error) {
		return r.Copier.Fetch(ctx, job, in.Overwrite)
	}
	return copyOperation(r, effect, effect.LocalPath, fetch), nil
}

func localRoots(r tool.Request) local.Roots {
	return local.Roots{Dirs: r.Limits().LocalRoots, Secret: r.IsSecret}
}

// A copyFunc moves the bytes in one direction.
type copyFunc func(context.Context, transfer.Copy) (transfer.Copied, error)

// copyOperation finds the local file again once the effect is admitted, since
// approval may have taken long, and then has move copy it.
func copyOperation(r tool.Request, effect gate.Effect, localPath string, move copyFunc) gate.Operation {
	report := func(done, size int64) { r.Progress(done, size, "") }
	act := func(ctx context.Context, permit *gate.Permit) (any, error) {
		var copied transfer.Copied
		err := permit.Transfer(ctx, func(admitted *gate.TransferPermit) error {
			file, err := localRoots(r).FindAgain(localPath)
			if err != nil {
				return err
			}
			defer file.Close()
			copied, err = move(ctx, transfer.Copy{Permit: admitted, File: file, Report: report})
			return err
		})
		if err != nil {
			return nil, err
		}
		return localResult{
			Status:     "success",
			LocalPath:  localPath,
			RemotePath: copied.RemotePath,
			Bytes:      copied.Bytes,
			SHA256:     copied.SHA256,
			Warning:    copied.Warning,
		}, nil
	}
	return gate.Operation{Effect: effect, Act: act}
}
