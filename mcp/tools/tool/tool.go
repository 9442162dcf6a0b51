package tool

import (
	"context"
	"errors"

	"xops/mcp"
	"xops/policy/gate"
	"xops/transfer"
)

// A Spec is how a tool is listed and chosen.
type Spec struct {
	Name        string // without gate.ToolPrefix
	Package     string
	Access      gate.Access
	Hints       mcp.Hints
	Description Sentences
	Advice      Advice // beside generalAdvice
}

// A Tool is a Spec and the way to serve it.
type Tool struct {
	Spec
	bind func(binding) *mcp.Tool
}

// A binding ties a tool to one endpoint. No plan is given one.
type binding struct {
	service *Service
	caller  gate.Caller
	offered toolSet
}

// A Request is what a tool gets beside its arguments.
type Request struct {
	*gate.Look
	Progress func(done, total int64, message string)
	Tasks    *transfer.Tasks  // on HTTP
	Copier   *transfer.Copier // on stdio
}

// Define makes a tool that does something on a node.
func Define[In any](s Spec, plan func(Request, In) (gate.Operation, error)) Tool {
	return newTool(s, func(ctx context.Context, g *gate.Gate, call gate.Call, r Request, in In) (any, error) {
		return g.Run(ctx, call, func(look *gate.Look) (gate.Operation, error) {
			r.Look = look
			return plan(r, in)
		})
	})
}

// DefineAnswer makes a tool that answers from the configuration.
func DefineAnswer[In any](s Spec, answer func(Request, In) (any, error)) Tool {
	return newTool(s, func(_ context.Context, g *gate.Gate, call gate.Call, r Request, in In) (any, error) {
		return g.Tell(call, func(look *gate.Look) (any, error) {
			r.Look = look
			return answer(r, in)
		})
	})
}

// DefineAttending makes a tool that follows or stops the caller's own work.
func DefineAttending[In any](s Spec, attend func(context.Context, Request, *gate.Own, In) (any, error)) Tool {
	return newTool(s, func(ctx context.Context, g *gate.Gate, call gate.Call, r Request, in In) (any, error) {
		return g.Attend(call, func(own *gate.Own) (any, error) {
			r.Look = own.Look
			return attend(ctx, r, own, in)
		})
	})
}

// newTool joins the protocol to the gate, for the three functions above.
func newTool[In any](s Spec, serve func(context.Context, *gate.Gate, gate.Call, Request, In) (any, error)) Tool {
	name := gate.ToolPrefix + s.Name
	bind := func(b binding) *mcp.Tool {
		t := mcp.NewTool(name, b.offered.say(s.Description), s.Hints, func(ctx context.Context, c *mcp.Call, in In) (any, error) {
			call := b.gateCall(c, name)
			call.Arguments = in
			r := Request{Progress: c.Progress, Tasks: b.service.Tasks, Copier: b.service.Copier}
			result, err := serve(ctx, b.service.Gate, call, r, in)
			if err != nil && !errors.Is(err, mcp.ErrInputRequired) {
				err = b.offered.advise(err, s.Advice)
			}
			return result, err
		})
		t.BadArguments = func(c *mcp.Call, err error) error { return b.service.Gate.Refuse(b.gateCall(c, name), err) }
		return t
	}
	return Tool{Spec: s, bind: bind}
}

func (b binding) gateCall(c *mcp.Call, tool string) gate.Call {
	return gate.Call{
		Caller:  b.caller,
		Client:  c.Client,
		Tool:    tool,
		Resumed: c.ResumedOperation(),
		Ask: func(ctx context.Context, form gate.Form) (gate.FormAnswer, error) {
			answer, err := c.Ask(ctx, mcp.Form{Message: form.Message, Offer: form.Offer, Binding: form.Binding, OperationID: form.Ticket})
			return formAnswers[answer], err
		},
		LogFailed: func(operationID string) {
			c.SetMeta("io.xops.audit", auditFailure{OperationID: operationID, Executed: true, AuditFailed: true})
		},
	}
}

var formAnswers = map[mcp.Answer]gate.FormAnswer{
	mcp.NotApproved:       gate.NotApproved,
	mcp.Approved:          gate.Approved,
	mcp.NoForms:           gate.NoForms,
	mcp.Declined:          gate.Declined,
	mcp.ApprovedWithOffer: gate.ApprovedWithOffer,
}

// An auditFailure tells the client that an outcome is missing from the log.
type auditFailure struct {
	OperationID string `json:"operation_id"`
	Executed    bool   `json:"executed"`
	AuditFailed bool   `json:"audit_failed"`
	Retryable   bool   `json:"retryable"`
}
