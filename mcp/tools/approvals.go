package tools

import (
	"context"
	"time"

	"xops/mcp"
	"xops/mcp/tools/tool"
	"xops/policy/gate"
)

// ApprovalWait is in the package ssh, but is of use wherever a call can need approval.
const ApprovalWait = "approval_wait"

func approvalTools() []tool.Tool {
	return []tool.Tool{tool.DefineAttending(tool.Spec{
		Name: ApprovalWait, Package: "ssh", Access: gate.Both, Hints: mcp.Hints{ReadOnly: true},
		Description: tool.Sentences{"Wait for the answer to a request that approval_required named. Once it is approved, repeat that call unchanged."},
	}, awaitApproval)}
}

type approvalWaitInput struct {
	ID          string `json:"id" required:"true"`
	WaitSeconds *int   `json:"waitSeconds" min:"0" max:"3600" doc:"Default 45."`
}

type approvalResult struct {
	ID        string     `json:"id"`
	State     gate.State `json:"state"`
	By        string     `json:"by,omitempty"`
	Reason    string     `json:"reason,omitempty"` // of a denial
	ExpiresAt time.Time  `json:"expiresAt,omitzero"`
	Link      string     `json:"link,omitempty"`
	Next      string     `json:"next"`
	Status    string     `json:"status"`
}

func awaitApproval(ctx context.Context, _ tool.Request, own *gate.Own, in approvalWaitInput) (any, error) {
	standing, err := own.AwaitRequest(ctx, in.ID, waitFor(in.WaitSeconds))
	if err != nil {
		return nil, err
	}
	result := approvalResult{
		ID:        in.ID,
		State:     standing.State,
		By:        standing.By,
		Reason:    standing.DenialReason,
		ExpiresAt: standing.ExpiresAt.Truncate(time.Second),
		Status:    statusSuccess,
	}
	switch standing.State {
	case gate.StatePending:
		result.Link = standing.Link
		result.Next = "Nobody has answered yet. Wait again, or tell the user."
	case gate.StateApproved:
		result.Next = "Nothing has run yet. Repeat the call with the same arguments before expiresAt, and it runs once."
	case gate.StateDenied:
		result.Next = "Nothing ran. Do not repeat the call or try it another way; tell the user."
	default:
		result.Next = "The request has expired, or another call has used it. If none has, repeat the call to ask again."
	}
	return result, nil
}
