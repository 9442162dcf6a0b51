package tools

import (
	"context"

	"xops/internal/base/fault"
	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
	"xops/transfer"
)

// This file has the transfer tools of the HTTP service. Those of stdio are in local.go.

type prepareDownloadInput struct {
	RequestID  string `json:"requestID" required:"true" doc:"Any new string. If the reply is lost, repeat the call with the same one."`
	NodeID     string `json:"nodeID" required:"true"`
	RemotePath string `json:"remotePath" required:"true" doc:"Absolute path of the file."`
}

func (in prepareDownloadInput) taskRequest(caller gate.Caller) transfer.Request {
	return transfer.Request{
		Endpoint:   caller.Key(),
		RequestID:  in.RequestID,
		Direction:  transfer.Download,
		NodeID:     in.NodeID,
		RemotePath: in.RemotePath,
	}
}

type prepareUploadInput struct {
	prepareDownloadInput
	Size      int64  `json:"size" required:"true" min:"0" doc:"Of the local file, in bytes."`
	SHA256    string `json:"sha256" required:"true" doc:"Of the local file, in lower-case hex."`
	Overwrite bool   `json:"overwrite" doc:"Replace an existing file."`
	modeInput
}

type modeInput struct {
	Mode string `json:"mode" doc:"Octal, such as 0644, or keep for that of the replaced file."`
}

func (in prepareUploadInput) taskRequest(caller gate.Caller) transfer.Request {
	req := in.prepareDownloadInput.taskRequest(caller)
	req.Direction = transfer.Upload
	req.Size = in.Size
	req.SHA256 = in.SHA256
	req.Overwrite = in.Overwrite
	req.Mode = in.Mode
	return req
}

type transferInput struct {
	TransferID string `json:"transferID" required:"true"`
}

// transferStatus is the status object, and what to do about it.
type transferStatus struct {
	transfer.Status
	Next string `json:"next"`
}

const oneWholeFile = "One ordinary file, into an existing directory. " +
	"It appears whole or not at all, by default with mode 0600."

const directoriesBySync = "To send a directory, use xops_sync."

var uploadAdvice = tool.Advice{fault.NotFound: {"xops_fs_mkdir makes a directory on the node."}}

func transferTools() []tool.Tool {
	const thenRunIt = "returns a one-use command to run in your own shell, which is step 2."
	return []tool.Tool{
		tool.Define(tool.Spec{
			Name:        "prepare_upload",
			Package:     "transfer",
			Access:      gate.Write,
			Hints:       mcp.Hints{Destructive: true},
			Description: tool.Sentences{"Step 1 of sending a local file to a node; " + thenRunIt, oneWholeFile, directoriesBySync},
			Advice:      uploadAdvice,
		}, planPrepareUpload),
		tool.Define(tool.Spec{
			Name:    "prepare_download",
			Package: "transfer",
			Access:  gate.Read,
			Hints:   mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{
				"Step 1 of saving one ordinary file from a node to your machine; " + thenRunIt,
				"Meanwhile the file may only grow.",
				"Nothing is masked, so a file with secrets needs approval.",
				"To just read text, use xops_read_file.",
			},
		}, planPrepareDownload),
		tool.DefineAttending(tool.Spec{
			Name:    "transfer_status",
			Package: "transfer",
			Access:  gate.Both,
			Hints:   mcp.Hints{ReadOnly: true},
			Description: tool.Sentences{
				"Show a prepared transfer's state, and what to do next.",
				"Call it after any failure or timeout, instead of resending.",
			},
		}, showTransfer),
		tool.DefineAttending(tool.Spec{
			Name:    "transfer_cancel",
			Package: "transfer",
			Access:  gate.Both,
			Hints:   mcp.Hints{Idempotent: true, Stops: true},
			Description: tool.Sentences{
				"Cancel a prepared or running transfer.",
				"An upload that is committing cannot be stopped, so check the state returned.",
			},
		}, cancelTransfer),
	}
}

func planPrepareUpload(r tool.Request, in prepareUploadInput) (gate.Operation, error) {
	return planTask(r, in.taskRequest(r.Caller()))
}

func planPrepareDownload(r tool.Request, in prepareDownloadInput) (gate.Operation, error) {
	return planTask(r, in.taskRequest(r.Caller()))
}

func planTask(r tool.Request, req transfer.Request) (gate.Operation, error) {
	earlierID, err := r.Tasks.Earlier(req)
	if err != nil {
		return gate.Operation{}, err
	}
	if earlierID != "" {
		return planRepeat(r, earlierID), nil
	}
	node, err := r.Node(req.NodeID)
	if err != nil {
		return gate.Operation{}, err
	}
	effect, err := r.Tasks.Effect(req, node)
	if err != nil {
		return gate.Operation{}, err
	}
	act := func(ctx context.Context, permit *gate.Permit) (any, error) {
		var task transfer.Prepared
		err := permit.Transfer(ctx, func(admitted *gate.TransferPermit) (err error) {
			task, err = r.Tasks.Prepare(ctx, req, admitted)
			return err
		})
		return task, err
	}
	return gate.Operation{Effect: effect, Act: act}, nil
}

// planRepeat answers a request that has already made a task. That very request
// has been through the gate, so it is not rated again.
func planRepeat(r tool.Request, id string) gate.Operation {
	act := func(_ context.Context, permit *gate.Permit) (any, error) {
		var task transfer.Prepared
		err := permit.Repeat(func() (err error) {
			task, err = r.Tasks.Reissue(r.Caller().Key(), id)
			return err
		})
		return task, err
	}
	return gate.Operation{Effect: gate.RepeatedTransfer{ID: id}, Act: act}
}

func showTransfer(_ context.Context, r tool.Request, own *gate.Own, in transferInput) (any, error) {
	status, err := r.Tasks.Status(own.Caller().Key(), in.TransferID)
	if err != nil {
		return nil, err
	}
	own.Note("Transfer", status.ID)
	return transferStatus{Status: status, Next: status.Next()}, nil
}

func cancelTransfer(_ context.Context, r tool.Request, own *gate.Own, in transferInput) (any, error) {
	status, err := r.Tasks.Cancel(own.Caller().Key(), in.TransferID)
	if err != nil {
		return nil, err
	}
	own.Note("Transfer", status.ID)
	return transferStatus{Status: status, Next: status.Next()}, nil
}
