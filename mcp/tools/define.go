package tools

import (
	"context"
	"errors"

	"xops/mcp"
	"xops/policy/gate"
	"xops/transfer"
)

// A spec is how a tool is listed and chosen.
type spec struct {
	name        string // without gate.ToolPrefix
	pkg         string
	access      gate.Access
	hints       mcp.Hints
	description sentences
	advice      advice // beside generalAdvice
}

type tool struct {
	spec
	bind func(binding) *mcp.Tool
}

// A binding ties a tool to one endpoint. No plan is given one.
type binding struct {
	service *Service
	caller  gate.Caller
	offered toolSet
}

// A request is what a tool gets beside its arguments.
type request struct {
	*gate.Look
	offered  toolSet
	progress func(done, total int64, message string)
	tasks    *transfer.Tasks
	copier   *transfer.Copier
}

// define makes a tool that does something on a node.
func define[In any](s spec, plan func(request, In) (gate.Operation, error)) tool {
	return newTool(s, func(ctx context.Context, g *gate.Gate, call gate.Call, r request, in In) (any, error) {
		return g.Run(ctx, call, func(look *gate.Look) (gate.Operation, error) {
			r.Look = look
			return plan(r, in)
		})
	})
}

// defineAnswer makes a tool that answers from the configuration.
func defineAnswer[In any](s spec, answer func(request, In) (any, error)) tool {
	return newTool(s, func(_ context.Context, g *gate.Gate, call gate.Call, r request, in In) (any, error) {
		return g.Tell(call, func(look *gate.Look) (any, error) {
			r.Look = look
			return answer(r, in)
		})
	})
}

// defineAttending makes a tool that follows or stops the caller's own work.
func defineAttending[In any](s spec, attend func(context.Context, request, *gate.Own, In) (any, error)) tool {
	return newTool(s, func(ctx context.Context, g *gate.Gate, call gate.Call, r request, in In) (any, error) {
		return g.Attend(call, func(own *gate.Own) (any, error) {
			r.Look = own.Look
			return attend(ctx, r, own, in)
		})
	})
}

// newTool joins the protocol to the gate, for the three functions above.
func newTool[In any](s spec, serve func(context.Context, *gate.Gate, gate.Call, request, In) (any, error)) tool {
	name := gate.ToolPrefix + s.name
	bind := func(b binding) *mcp.Tool {
		t := mcp.NewTool(name, b.offered.say(s.description), s.hints, func(ctx context.Context, c *mcp.Call, in In) (any, error) {
			call := b.gateCall(c, name)
			call.Arguments = in
			r := request{offered: b.offered, progress: c.Progress, tasks: b.service.Tasks, copier: b.service.Copier}
			result, err := serve(ctx, b.service.Gate, call, r, in)
			if err != nil && !errors.Is(err, mcp.ErrInputRequired) {
				err = b.offered.advise(err, s.advice)
			}
			return result, err
		})
		t.BadArguments = func(c *mcp.Call, err error) error { return b.service.Gate.Refuse(b.gateCall(c, name), err) }
		return t
	}
	return tool{spec: s, bind: bind}
}

func (b binding) gateCall(c *mcp.Call, tool string) gate.Call {
	return gate.Call{
		Caller:  b.caller,
		Client:  c.Client,
		Tool:    tool,
		Resumed: c.ResumedOperation(),
		Ask: func(ctx context.Context, form gate.Form) (gate.FormAnswer, error) {
			answer, err := c.Ask(ctx, mcp.Form{Message: form.Message, Binding: form.Binding, OperationID: form.Ticket})
			return formAnswers[answer], err
		},
		LogFailed: func(operationID string) {
			c.SetMeta("io.xops.audit", auditFailure{OperationID: operationID, Executed: true, AuditFailed: true})
		},
	}
}

var formAnswers = map[mcp.Answer]gate.FormAnswer{
	mcp.NotApproved: gate.NotApproved,
	mcp.Approved:    gate.Approved,
	mcp.NoForms:     gate.NoForms,
}

// An auditFailure tells the client that an outcome is missing from the log.
type auditFailure struct {
	OperationID string `json:"operation_id"`
	Executed    bool   `json:"executed"`
	AuditFailed bool   `json:"audit_failed"`
	Retryable   bool   `json:"retryable"`
}
