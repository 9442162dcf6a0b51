package tools

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/policy/gate"
	"xops/store"
	"xops/transfer"
)

type localInput struct {
	NodeID     string `json:"nodeID" required:"true"`
	LocalPath  string `json:"localPath" required:"true" max:"4096" doc:"The file on this machine: absolute, or relative to the working directory."`
	RemotePath string `json:"remotePath" required:"true" doc:"Absolute path of the file on the node."`
	Overwrite  bool   `json:"overwrite" doc:"Replace an existing destination."`
}

type localResult struct {
	Status     string `json:"status"`
	LocalPath  string `json:"localPath"`
	RemotePath string `json:"remotePath"`
	Bytes      int64  `json:"bytes"`
	SHA256     string `json:"sha256"`
	Warning    string `json:"warning,omitempty"`
}

func localTools() []tool {
	const rules = " One ordinary file (archive a directory first), into an existing directory. It appears whole or not at all, with mode 0600."
	return []tool{
		define(spec{
			name: "upload", pkg: "transfer", access: gate.Write, hints: mcp.Hints{Destructive: true},
			description: sentences{"Copy a local file to a node." + rules},
		}, upload),
		define(spec{
			name: "download", pkg: "transfer", access: gate.Write, hints: mcp.Hints{Destructive: true},
			description: sentences{"Copy a file from a node to this machine." + rules},
		}, download),
	}
}

func upload(r request, in localInput) (gate.Operation, error) {
	var seen fs.FileInfo
	path, err := r.withLocal(in.LocalPath, "", func(f transfer.LocalFile) (err error) {
		seen, err = f.Stat()
		return err
	})
	if err != nil {
		return gate.Operation{}, err
	}
	effect, plan, err := transferEffect(r, transfer.Request{
		Endpoint: r.Caller().Key(), Direction: transfer.Upload, NodeID: in.NodeID, RemotePath: in.RemotePath, Size: seen.Size(), Overwrite: in.Overwrite,
	})
	// With its size and time in the approval, a file that changes needs a new one.
	effect.Facts = append(effect.Facts, gate.Fact{Label: "From local file", Value: fmt.Sprintf("%s (%d bytes, modified %s)", path, seen.Size(), seen.ModTime().UTC().Format(time.RFC3339Nano))})
	return gate.Operation{Effect: effect, Act: func(ctx context.Context, permit *gate.Permit) (any, error) {
		return permit.Transfer(func(entry store.Entry) (any, error) {
			return r.moveLocal(path, *plan, func(f transfer.LocalFile, report func(int64)) (transfer.Status, error) {
				return r.transfers.Send(ctx, *plan, entry, f, seen, report)
			})
		})
	}}, err
}

func download(r request, in localInput) (gate.Operation, error) {
	path, err := r.withLocal(in.LocalPath, "", func(f transfer.LocalFile) error { return f.CanSave(in.Overwrite) })
	if err != nil {
		return gate.Operation{}, err
	}
	effect, plan, err := transferEffect(r, transfer.Request{Endpoint: r.Caller().Key(), Direction: transfer.Download, NodeID: in.NodeID, RemotePath: in.RemotePath})
	effect.SavedAs = path
	effect.Facts = []gate.Fact{{Label: "To local file", Value: path}, overwriteFact(in.Overwrite)}
	return gate.Operation{Effect: effect, Act: func(ctx context.Context, permit *gate.Permit) (any, error) {
		return permit.Transfer(func(entry store.Entry) (any, error) {
			return r.moveLocal(path, *plan, func(f transfer.LocalFile, report func(int64)) (transfer.Status, error) {
				return r.transfers.Fetch(ctx, *plan, entry, f, in.Overwrite, report)
			})
		})
	}}, err
}

func (r request) moveLocal(path string, plan *transfer.Plan, move func(transfer.LocalFile, func(int64)) (transfer.Status, error)) (any, error) {
	var st transfer.Status
	_, err := r.withLocal(path, path, func(f transfer.LocalFile) (err error) {
		st, err = move(f, func(done int64) { r.progress(done, plan.Size(), "") })
		return err
	})
	return localResult{"success", path, st.RemotePath, st.Bytes, st.SHA256, st.Warning}, err
}

// withLocal lends use a file that lies in a local root and is no secret, and
// returns its path with the directory resolved. That must be approved, if given.
func (r request) withLocal(name, approved string, use func(transfer.LocalFile) error) (string, error) {
	abs, err := filepath.Abs(name)
	if name == "" || os.IsPathSeparator(name[len(name)-1]) {
		return "", fault.New(fault.InvalidPath, "localPath must end in the file's name")
	}
	dir, dirErr := filepath.EvalSymlinks(filepath.Dir(abs))
	err = cmp.Or(err, dirErr)
	path := filepath.Join(cmp.Or(dir, filepath.Dir(abs)), filepath.Base(abs))
	root, rel := r.localRoot(path)
	switch {
	case len(r.Limits().LocalRoots) == 0:
		return "", fault.New(fault.LocalPathDenied, "no local directory is open to transfers, as XOps was started in or above the home directory; ask the user to set mcp.local_roots")
	case root == "":
		return "", fault.New(fault.LocalPathDenied, "%q is outside mcp.local_roots; use a path under %s", name, strings.Join(r.Limits().LocalRoots, " or "))
	case r.Secret(abs) || r.Secret(path):
		return "", fault.New(fault.LocalPathDenied, "%q is a secret or protected path, which transfers never touch; no approval can allow it", name)
	case err != nil:
		return "", fault.New(fault.NotFound, "the directory of %q: %w; name an existing one", name, err)
	case approved != "" && path != approved:
		return "", fault.New(fault.FileChanged, "%q now leads elsewhere; repeat the call", name)
	}
	top, err := os.OpenRoot(root)
	if err != nil {
		return "", fault.New(fault.LocalFailed, "%w; check mcp.local_roots", err)
	}
	defer top.Close()
	parent, err := top.OpenRoot(filepath.Dir(rel))
	if err != nil {
		return "", fault.New(fault.LocalFailed, "the directory of %q: %w; name one that this account can use", name, err)
	}
	defer parent.Close()
	return path, use(transfer.LocalFile{Dir: parent, Name: filepath.Base(rel)})
}

// localRoot returns the resolved root that holds path, and the way from there.
func (r request) localRoot(path string) (root, rel string) {
	for _, root := range r.Limits().LocalRoots {
		root, err := filepath.EvalSymlinks(root)
		if rel, relErr := filepath.Rel(root, path); err == nil && relErr == nil && filepath.IsLocal(rel) {
			return root, rel
		}
	}
	return "", ""
}
