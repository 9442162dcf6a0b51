package tools

import (
	"context"
	"fmt"

	"xops/mcp"
	"xops/policy/gate"
	"xops/sshx"
	"xops/store"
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
			name: "prepare_upload", pkg: "transfer", access: gate.Write, hints: mcp.Hints{Destructive: true},
			description: sentences{"Step 1 of sending a local file to a node; returns a one-use command to run in your own shell, which is step 2.",
				"One ordinary file (archive a directory first), into an existing directory. It appears whole or not at all, with mode 0600."},
		}, func(r request, in prepareUploadInput) (gate.Operation, error) {
			return prepare(r, transfer.Request{
				Direction: transfer.Upload, RequestID: in.RequestID, NodeID: in.NodeID, RemotePath: in.RemotePath,
				Size: in.Size, SHA256: in.SHA256, Overwrite: in.Overwrite,
			})
		}),
		define(spec{
			name: "prepare_download", pkg: "transfer", access: gate.Read, hints: mcp.Hints{ReadOnly: true},
			description: sentences{"Step 1 of saving one ordinary file from a node to your machine; returns a one-use command to run in your own shell, which is step 2.",
				"The file must not change meanwhile.", "To just read text, use xops_read_file."},
		}, func(r request, in prepareDownloadInput) (gate.Operation, error) {
			return prepare(r, transfer.Request{Direction: transfer.Download, RequestID: in.RequestID, NodeID: in.NodeID, RemotePath: in.RemotePath})
		}),
		defineAttending(spec{
			name: "transfer_status", pkg: "transfer", access: gate.Both, hints: mcp.Hints{ReadOnly: true},
			description: sentences{"Show a prepared transfer's state, and what to do next. Call it after any failure or timeout, instead of resending."},
		}, func(_ context.Context, r request, _ *gate.Own, in transferInput) (any, error) {
			st, err := r.transfers.Status(r.Caller().Key(), in.TransferID)
			return transferStatus{st, st.Next()}, err
		}),
		defineAttending(spec{
			name: "transfer_cancel", pkg: "transfer", access: gate.Both, hints: mcp.Hints{Idempotent: true, Stops: true},
			description: sentences{"Cancel a prepared or running transfer. An upload that is committing cannot be stopped, so check the state returned."},
		}, func(_ context.Context, r request, own *gate.Own, in transferInput) (any, error) {
			own.Note("Transfer", in.TransferID)
			st, err := r.transfers.Cancel(r.Caller().Key(), in.TransferID)
			return transferStatus{st, st.Next()}, err
		}),
	}
}

func prepare(r request, req transfer.Request) (gate.Operation, error) {
	req.Endpoint = r.Caller().Key()
	if id, err := r.transfers.Earlier(req); id != "" || err != nil {
		// This very request has been through the gate, so it is not rated again.
		return gate.Operation{Effect: gate.Repeat{TransferID: id}, Act: func(_ context.Context, permit *gate.Permit) (any, error) {
			return permit.Transfer(func(store.Entry) (any, error) { return r.transfers.Reissue(req.Endpoint, id) })
		}}, err
	}
	effect, plan, err := transferEffect(r, req)
	if req.Direction == transfer.Upload {
		effect.Facts = append(effect.Facts, gate.Fact{Label: "Content", Value: fmt.Sprintf("%d bytes, sha256 %s", req.Size, req.SHA256)})
	}
	return gate.Operation{Effect: effect, Act: func(_ context.Context, permit *gate.Permit) (any, error) {
		return permit.Transfer(func(entry store.Entry) (any, error) { return r.transfers.Prepare(*plan, entry) })
	}}, err
}

func transferEffect(r request, req transfer.Request) (gate.Transfer, **transfer.Plan, error) {
	node, err := r.Node(req.NodeID)
	plan := new(*transfer.Plan)
	effect := gate.Transfer{Node: node, Path: req.RemotePath, Upload: req.Direction == transfer.Upload}
	if effect.Upload {
		effect.Facts = []gate.Fact{overwriteFact(req.Overwrite)}
	}
	effect.Check = func(ctx context.Context, n *sshx.Node, configuration string) (resolved string, refusal, err error) {
		if *plan, err = r.transfers.Plan(ctx, req, n, configuration); err != nil {
			return "", nil, err
		}
		return (*plan).Path(), (*plan).Refusal, nil
	}
	return effect, plan, err
}

func overwriteFact(overwrite bool) gate.Fact {
	if overwrite {
		return gate.Fact{Label: "Overwrite", Value: "YES: an existing file is replaced, and the new one has mode 0600"}
	}
	return gate.Fact{Label: "Overwrite", Value: "no"}
}
