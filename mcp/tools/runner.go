package tools

import (
	"context"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/mcp"
	"xops/policy"
	"xops/sshx"
)

// A request is one call, with the configuration that was current when it came.
type request struct {
	*mcp.Call
	*Snapshot
	svc      *Service
	endpoint *Endpoint
	tool     string
	opID     string
	named    []string // the nodes resolved so far, for the audit line of a failed plan
	details  string   // for the closing audit line: digests and counts, never content
}

// An operation is what a tool would do.
type operation struct {
	// nodes are where it acts. An approval is bound to their configuration.
	nodes []*sshx.Node
	// verdicts rate it on each node. Without any, policy is not consulted, which
	// is only for an endpoint's own jobs and tasks.
	verdicts []policy.Rated
	// Summary is shown to the approver, audited and bound to the approval, so it
	// must come out the same when the call is repeated. A tool sets Sudo,
	// Interpreter, Command, Paths and Facts.
	policy.Summary
	// bound is what else an approval depends on, but nobody may be shown.
	bound any

	// act runs once the intent is on disk.
	act func(ctx context.Context, permit *policy.Permit) (any, error)
	// detached says that act sets its own deadlines and, unless it returns an
	// error, has the outcome written itself, now or later.
	detached bool
	safeOnly bool

	// answer, in place of all the above, is a result from memory: nothing is
	// done, and the audit log gets one line.
	answer any
}

// on starts an operation with one rating on one node.
func on(n *sshx.Node, rating policy.Rating) *operation {
	return &operation{nodes: []*sshx.Node{n}, verdicts: []policy.Rated{{Node: n.ID, Rating: rating}}}
}

// define makes a tool. Its plan may look at nodes, but changes nothing.
func define[In any](s spec, plan func(ctx context.Context, r *request, in In) (*operation, error)) tool {
	name := "xops_" + s.name
	return tool{s, func(svc *Service, endpoint string) *mcp.Tool {
		return mcp.NewTool(name, s.description, s.hints, func(ctx context.Context, call *mcp.Call, in In) (any, error) {
			r := &request{Call: call, Snapshot: svc.Current(), svc: svc, tool: name, opID: digest.Random(16)}
			r.endpoint = r.Endpoints[endpoint]
			head := policy.Summary{OpID: r.opID, Endpoint: endpoint, Client: call.Client, Tool: name}
			if !r.Offers(endpoint, name) {
				return nil, svc.Gate.Note(head, fault.New(fault.ToolWithdrawn, "this endpoint no longer has %s; list the tools again", name))
			}
			planning, cancel := r.timed(ctx)
			op, err := plan(planning, r, in)
			cancel()
			if err != nil {
				head.Nodes = r.named
				return nil, svc.Gate.Note(head, err)
			}
			op.OpID, op.Endpoint, op.Client, op.Tool = head.OpID, head.Endpoint, head.Client, head.Tool
			if op.answer != nil {
				return op.answer, svc.Gate.Note(op.Summary, nil)
			}
			return r.run(ctx, op, in)
		})
	}}
}

// Offers reports whether an endpoint has the tool with this full name.
func (s *Snapshot) Offers(endpoint, tool string) bool {
	e := s.Endpoints[endpoint]
	return e != nil && slices.Contains(e.Tools, strings.TrimPrefix(tool, "xops_"))
}

// node resolves a name among the nodes that the endpoint may see.
func (r *request) node(name string) (*sshx.Node, error) {
	n, err := r.endpoint.Nodes.Resolve(name)
	if err == nil && !slices.Contains(r.named, n.ID) {
		r.named = append(r.named, n.ID)
	}
	return n, err
}

func (r *request) timed(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.Limits.ToolTimeout, errToolTimeout)
}

var errToolTimeout = fault.New(fault.ToolTimeout, "the call took longer than mcp.tool_timeout; ask for less at a time")

// run takes a planned operation through the gate, acts, and writes the outcome.
func (r *request) run(ctx context.Context, op *operation, arguments any) (result any, err error) {
	for _, n := range op.nodes {
		op.Nodes, op.Accounts = append(op.Nodes, n.ID), append(op.Accounts, n.Account())
	}
	shown, configured := op.Summary, r.digest(r.Snapshot, op)
	shown.OpID, shown.Client = "", ""
	permit, err := r.svc.Gate.Admit(ctx, r.Rules, policy.Request{
		Summary:  op.Summary,
		Verdicts: op.verdicts,
		Binding:  digest.Of(shown, arguments, configured, op.bound),
		SafeOnly: op.safeOnly,
		ReadOnly: r.endpoint.Access == Read,
		Ask:      r.Confirm,
		Current: func() bool {
			now := r.svc.Current()
			return now == r.Snapshot || now.Offers(r.endpoint.Name, r.tool) && slices.Equal(r.digest(now, op), configured)
		},
	})
	if err != nil {
		return nil, err
	}
	if !op.detached {
		var cancel context.CancelFunc
		ctx, cancel = r.timed(ctx)
		defer cancel()
	}
	err = errPanic // unless act returns
	defer func() {
		outcome := policy.Outcome{Result: policy.Executed, Err: err, Details: r.details}
		switch {
		case fault.EffectOf(err) == fault.UnknownEffect:
			outcome.Result = policy.Unknown
		case err != nil:
			outcome.Result = policy.Errored
		case op.detached:
			return
		}
		r.reportAudit(permit.Finish(outcome))
	}()
	return op.act(ctx, permit)
}

var errPanic = fault.Unknown("the tool failed on a fault in XOps")

// digest is what the operation depends on in a snapshot.
func (r *request) digest(s *Snapshot, op *operation) []string {
	digests := make([]string, len(op.nodes))
	for i, n := range op.nodes {
		_, digests[i] = s.Lookup(r.endpoint.Name, n.ID)
	}
	return digests
}

// reportAudit tells the client if a closing audit line was lost. The result
// itself stands: an error would invite a second run.
func (r *request) reportAudit(err error) {
	if err == nil {
		return
	}
	r.SetMeta("io.xops.audit", struct {
		OpID      string `json:"operation_id"`
		Executed  bool   `json:"executed"`
		Failed    bool   `json:"audit_failed"`
		Retryable bool   `json:"retryable"`
	}{r.opID, true, true, false})
}
