package gate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/files"
	"xops/sshx/job"
	"xops/store"
	"xops/store/team"
	"xops/transfer/change"
)

// Options are what a gate works with. It lends none of them to a tool.
type Options struct {
	Audit    *store.Audit
	Requests *Requests
	Team     *team.Team
	Commands *command.Runner
	Files    *files.Service
	Jobs     *job.Table
	Changes  *change.Engine
	// OperatorFlags are what an operator must add to `xops approvals` to reach Requests.
	OperatorFlags string
	// OnRequest, if set, is told of each new request by the call that made it, and must not block.
	OnRequest func(Notice)
}

// A Gate rates, approves, audits and carries out the calls of one process.
type Gate struct {
	options   Options
	terminals sync.Map // of running commands: a *terminal by the ID of its job
	syncs     syncMemory

	syncForm   formMemory[*syncProposal]
	changeForm formMemory[map[string]change.Contents] // by node

	mu       sync.RWMutex
	snapshot *Snapshot
}

// New returns a gate that refuses every call until it is given a snapshot.
func New(options Options) *Gate {
	return &Gate{options: options, snapshot: &Snapshot{}}
}

// A Call is one request for a tool.
type Call struct {
	Caller    Caller
	Client    string // the name that the client gives itself
	Tool      string
	Arguments any // an approval is bound to their JSON

	// Ask shows a form in the client. Resumed is the Ticket of the form that
	// this call brings the answer to, if any.
	Ask     func(context.Context, Form) (FormAnswer, error)
	Resumed string

	// LogFailed is told if the outcome is missing from the log. The result stands,
	// since an error would invite a second run.
	LogFailed func(operationID string)
}

// A Plan turns a call into an operation.
type Plan func(*Look) (Operation, error)

// An Operation is what a tool wants done, and how it makes a result of that.
type Operation struct {
	Effect Effect
	// SafeOnly refuses, rather than asks for, all but the reads that run unasked.
	SafeOnly bool
	// Act is called once the effect is admitted and its intent is on disk.
	Act func(context.Context, *Permit) (any, error)
}

// An Effect is something that can be done to nodes.
type Effect interface {
	// propose looks at the nodes, changing nothing, and rates the effect. It
	// describes the effect in look.summary as early as it can, for the log.
	propose(ctx context.Context, look *Look) (*proposal, error)
}

// A proposal is a rated effect, and the means to carry it out.
type proposal struct {
	ratings []rating // one for each node where something may be done
	// states are what an approval depends on beside the summary and the
	// configuration. The first is the present one; an approval that was given
	// under any other still counts.
	states []string
	// open is the effect's own way to its nodes. Only a permit hands it out.
	open any
}

// A rating is the risk of an effect on one node.
type rating struct {
	policy.Rating
	node    *sshx.Node
	verdict *policy.Verdict // nil unless the effect is a caller's command
	spared  bool            // its proven effect needs no approval on this node
}

// onlyLooks reports whether a query or a read endpoint may have it.
func (r rating) onlyLooks() bool { return r.Risk == policy.Safe || r.spared }

var errToolTimeout = fault.New(fault.ToolTimeout, "the call took longer than mcp.tool_timeout; ask for less at a time")

// Run takes a call from its plan to its result. If a command that was sent
// unasked fails a check on its node, the same operation is taken through again
// as one that is not proven. That is harmless, since the command only read.
func (g *Gate) Run(ctx context.Context, call Call, plan Plan) (any, error) {
	ctx = sshx.WithCaller(ctx, call.Caller.Key())
	look := g.newLook(call)
	result, err := g.attempt(ctx, look, plan)
	failed, checkFailed := errors.AsType[*withheldError](err)
	if !checkFailed {
		return result, err
	}
	again := g.newLook(call)
	again.summary.OperationID = look.summary.OperationID
	again.summary.FailedCheck = failed.check
	return g.attempt(ctx, again, plan)
}

func (g *Gate) attempt(ctx context.Context, look *Look, plan Plan) (any, error) {
	// Even looking at a node is work that the log must be able to tell of.
	if err := g.options.Audit.Check(); err != nil {
		return nil, errNoLog(err)
	}
	op, proposed, err := look.plan(ctx, plan)
	if err != nil {
		return nil, look.trail("").refuse(outcomeError, err)
	}
	permit, err := g.admit(ctx, look, op, proposed)
	if err != nil {
		return nil, err
	}
	return permit.use(ctx, op.Act)
}

func (l *Look) plan(ctx context.Context, plan Plan) (Operation, *proposal, error) {
	if err := l.checkOffered(); err != nil {
		return Operation{}, nil, err
	}
	op, err := plan(l)
	if err != nil {
		return Operation{}, nil, err
	}
	if op.Effect == nil || op.Act == nil {
		return Operation{}, nil, fault.New(fault.InternalError, "nothing ran: %s did not say what it would do", l.call.Tool)
	}
	ctx, cancel := l.snapshot.limited(ctx)
	defer cancel()
	proposed, err := op.Effect.propose(ctx, l)
	return op, proposed, err
}

func (s *Snapshot) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.Limits.ToolTimeout, errToolTimeout)
}

// admit returns a permit, or an error that says why nothing may run.
func (g *Gate) admit(ctx context.Context, look *Look, op Operation, proposed *proposal) (*Permit, error) {
	permit := &Permit{gate: g, call: look.call, snapshot: look.snapshot, open: proposed.open, spent: new(atomic.Bool)}
	if len(proposed.ratings) == 0 {
		// Nothing was rated, so the permit names no node and opens none.
		permit.trail = look.trail("")
		return permit, nil
	}
	for _, r := range proposed.ratings {
		permit.nodes = append(permit.nodes, r.node)
	}
	permit.nodes = slices.Compact(permit.nodes) // a change set has several ratings on each
	decision, onlyLooks := look.decide(proposed.ratings)
	permit.unasked = decision == policy.Allow
	bindings := look.bindings(proposed)
	trail := look.trail(bindings[0])
	trail.entry.Decision = decisionAllow
	if decision == policy.Deny {
		return nil, trail.deny(fault.New(fault.Blocked,
			"nothing ran: %s; no approval can allow this, so find another way or tell the user", look.summary.Reason))
	}

	if mustNotAsk := op.SafeOnly && !onlyLooks; mustNotAsk || decision != policy.Allow {
		claim := claim{bindings: bindings, subject: look.keyed(look.summary.subject())}
		pending := approval{look: look, trail: trail, decision: decision, claim: claim, mustNotAsk: mustNotAsk}
		if err := pending.obtain(ctx, permit, proposed); err != nil {
			return nil, err
		}
	}

	if ctx.Err() != nil {
		return nil, trail.deny(fault.New(fault.Cancelled, "nothing ran: %w", context.Cause(ctx)))
	}
	if err := permit.checkCurrent(permit.nodes...); err != nil {
		return nil, trail.deny(err)
	}
	if err := trail.writeIntent(); err != nil {
		return nil, err
	}
	permit.trail = trail
	return permit, nil
}
