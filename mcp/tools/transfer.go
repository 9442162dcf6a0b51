package tools

import (
	"context"
	"fmt"
	"slices"

	"xops/mcp"
	"xops/policy"
	"xops/transfer"
)

type prepareDownloadInput struct {
	RequestID  string `json:"requestID" required:"true" doc:"Any new string. If the reply is lost, repeat the call with the same one."`
	NodeID     string `json:"nodeID" required:"true"`
	RemotePath string `json:"remotePath" required:"true" doc:"Absolute path of the file."`
}

type prepareUploadInput struct {
	prepareDownloadInput
	Size      int64  `json:"size" required:"true" min:"0" doc:"Of the local file, in bytes."`
	SHA256    string `json:"sha256" required:"true" doc:"Of the local file, in lower-case hex."`
	Overwrite bool   `json:"overwrite" doc:"Replace an existing file."`
}

type transferInput struct {
	TransferID string `json:"transferID" required:"true"`
}

// transferStatus is the status object, and what to do about it.
type transferStatus struct {
	transfer.Status
	Next string `json:"next"`
}

func transferTools() []tool {
	return []tool{
		define(spec{
			name: "prepare_upload", pkg: "transfer", access: Write, hints: mcp.Hints{Destructive: true},
			description: "Step 1 of sending a local file to a node; returns a one-use command to run in your own shell, which is step 2. " +
				"One ordinary file (archive a directory first), into an existing directory. It appears whole or not at all, with mode 0600.",
		}, func(ctx context.Context, r *request, in prepareUploadInput) (*operation, error) {
			return prepare(ctx, r, transfer.Request{
				Direction: transfer.Upload, RequestID: in.RequestID, NodeID: in.NodeID, RemotePath: in.RemotePath,
				Size: in.Size, SHA256: in.SHA256, Overwrite: in.Overwrite,
			})
		}),
		define(spec{
			name: "prepare_download", pkg: "transfer", access: Read, hints: mcp.Hints{ReadOnly: true},
			description: "Step 1 of saving one ordinary file from a node to your machine; returns a one-use command to run in your own shell, which is step 2. " +
				"The file must not change meanwhile. To just read text, use xops_read_file.",
		}, func(ctx context.Context, r *request, in prepareDownloadInput) (*operation, error) {
			return prepare(ctx, r, transfer.Request{Direction: transfer.Download, RequestID: in.RequestID, NodeID: in.NodeID, RemotePath: in.RemotePath})
		}),
		define(spec{
			name: "transfer_status", pkg: "transfer", access: Both, hints: mcp.Hints{ReadOnly: true},
			description: "Show a prepared transfer's state, and what to do next. Call it after any failure or timeout, instead of resending.",
		}, func(_ context.Context, r *request, in transferInput) (*operation, error) {
			st, err := r.svc.Transfers.Status(r.endpoint.Name, in.TransferID)
			return &operation{answer: transferStatus{st, st.Next()}}, err
		}),
		define(spec{
			name: "transfer_cancel", pkg: "transfer", access: Both, hints: mcp.Hints{Idempotent: true},
			description: "Cancel a prepared or running transfer. An upload that is committing cannot be stopped, so check the state returned.",
		}, func(_ context.Context, r *request, in transferInput) (*operation, error) {
			if _, err := r.svc.Transfers.Status(r.endpoint.Name, in.TransferID); err != nil {
				return nil, err
			}
			op := &operation{act: func(context.Context, *policy.Permit) (any, error) {
				st, err := r.svc.Transfers.Cancel(r.endpoint.Name, in.TransferID)
				return transferStatus{st, st.Next()}, err
			}}
			op.Facts = []policy.Fact{{Label: "Transfer", Value: in.TransferID}}
			return op, nil
		}),
	}
}

func prepare(ctx context.Context, r *request, req transfer.Request) (*operation, error) {
	req.Endpoint = r.endpoint.Name
	tasks := r.svc.Transfers
	if id, err := tasks.Earlier(req); id != "" || err != nil {
		// This very request has been through the gate, so it is not rated again.
		op := &operation{act: func(context.Context, *policy.Permit) (any, error) { return tasks.Reissue(req.Endpoint, id) }}
		op.Facts = []policy.Fact{{Label: "Repeats transfer", Value: id}}
		return op, err
	}
	op, plan, err := planTransfer(ctx, r, req)
	if err != nil {
		return nil, err
	}
	if req.Direction == transfer.Upload {
		op.Facts = append(op.Facts, policy.Fact{Label: "Content", Value: fmt.Sprintf("%d bytes, sha256 %s", req.Size, req.SHA256)})
	}
	op.act = func(_ context.Context, permit *policy.Permit) (any, error) {
		return tasks.Prepare(plan, permit.Entry())
	}
	return op, nil
}

// planTransfer inspects and rates the remote side. The task writes its own outcomes.
func planTransfer(ctx context.Context, r *request, req transfer.Request) (*operation, *transfer.Plan, error) {
	n, err := r.node(req.NodeID)
	if err != nil {
		return nil, nil, err
	}
	_, binding := r.Lookup(r.endpoint.Name, n.ID)
	plan, err := r.svc.Transfers.Plan(ctx, req, n, binding)
	if err != nil {
		return nil, nil, err
	}
	look := r.rateLook(req.RemotePath, plan.Path())
	if plan.Refusal != nil && look.Risk == policy.Safe {
		return nil, nil, plan.Refusal
	}
	paths, access := slices.Compact([]string{req.RemotePath, plan.Path()}), policy.Read
	var facts []policy.Fact
	if req.Direction == transfer.Upload {
		access, facts = policy.Write, []policy.Fact{overwriteFact(req.Overwrite)}
	}
	op := on(n, r.Rules.RatePath(access, paths...).Max(look))
	op.Paths, op.Facts, op.detached = paths, facts, true
	return op, plan, nil
}

func overwriteFact(overwrite bool) policy.Fact {
	if overwrite {
		return policy.Fact{Label: "Overwrite", Value: "YES: an existing file is replaced, and the new one has mode 0600"}
	}
	return policy.Fact{Label: "Overwrite", Value: "no"}
}
