package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
)

const (
	maxFleetNodes     = 1024
	readConcurrency   = 256
	changeConcurrency = 16
	// reachTimeout leaves a fleet's live nodes time to answer before a client gives up.
	reachTimeout = 30 * time.Second
)

type targetInput struct {
	NodeID  string   `json:"nodeID" doc:"One node. For several, give nodeIDs or tag instead."`
	NodeIDs []string `json:"nodeIDs"`
	Tag     string   `json:"tag"`
}

// A fleet is the plan for one command on one node or many.
type fleet struct {
	request *request
	began   time.Time
	runs    []*run
	many    bool // it was asked for as a list, and is answered as one

	readOnly    bool // stopping it halfway does no harm
	wait        time.Duration
	timeout     time.Duration
	concurrency int
	stopOnError bool
}

func newFleet(r *request, in targetInput) (*fleet, error) {
	names := in.NodeIDs
	var nodes []*sshx.Node
	switch list, tag := len(names) > 0, in.Tag != ""; {
	case in.NodeID != "" && !list && !tag:
		names = []string{in.NodeID}
	case in.NodeID != "" || list == tag:
		return nil, fault.New(fault.InvalidArguments, "give exactly one of nodeID, nodeIDs and tag; xops_list_nodes shows them")
	case tag:
		if nodes = r.endpoint.Nodes.Tagged(in.Tag); len(nodes) == 0 {
			return nil, fault.New(fault.NodeNotFound, "no node has the tag %.80q; xops_list_nodes shows the tags", in.Tag)
		}
	}
	if n := len(names) + len(nodes); n > maxFleetNodes {
		return nil, fault.New(fault.InvalidArguments, "that is %d nodes, and one call takes %d; split them over several calls", n, maxFleetNodes)
	}
	for _, name := range names {
		n, err := r.node(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(nodes, n) { // two names of one node must not run it twice
			nodes = append(nodes, n)
		}
	}
	f := &fleet{request: r, began: time.Now(), many: in.NodeID == ""}
	for _, n := range nodes {
		f.runs = append(f.runs, &run{node: n})
	}
	return f, nil
}

// only returns the run of a call for one node, and nil for a list.
func (f *fleet) only() *run {
	if f.many {
		return nil
	}
	return f.runs[0]
}

// blocked is an operation that the gate will refuse, made without connecting.
func (f *fleet) blocked(summary policy.Summary, rating policy.Rating) *operation {
	op := &operation{Summary: summary}
	for _, run := range f.runs {
		op.nodes, op.verdicts = append(op.nodes, run.node), append(op.verdicts, policy.Rated{Node: run.node.ID, Rating: rating})
	}
	return op
}

// plan has prepare build and rate the command for each node. A node where that
// fails is not rated, so nothing will run on it.
func (f *fleet) plan(ctx context.Context, summary policy.Summary, prepare func(context.Context, *sshx.Node) (command.Command, policy.Rated, error)) (*operation, error) {
	r := f.request
	if err := r.svc.Jobs.room(r); err != nil { // before an approval is spent on it
		return nil, err
	}
	if f.many {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reachTimeout)
		defer cancel()
	}
	verdicts := make([]policy.Rated, len(f.runs))
	var group errgroup.Group
	group.SetLimit(readConcurrency)
	for i, run := range f.runs {
		group.Go(func() error {
			defer recoverInto(&run.unplanned)
			if run.command, verdicts[i], run.unplanned = prepare(ctx, run.node); run.unplanned == nil {
				run.unplanned = run.command.Check(run.node)
			}
			return nil
		})
	}
	group.Wait()

	op := &operation{Summary: summary, detached: true}
	var plans, leftOut []string
	risk := policy.Safe
	for i, run := range f.runs {
		op.nodes = append(op.nodes, run.node)
		if run.unplanned != nil && !f.many {
			return nil, run.unplanned
		} else if run.unplanned != nil {
			leftOut = append(leftOut, run.node.ID)
			continue
		}
		verdicts[i].Node, risk = run.node.ID, max(risk, verdicts[i].Rating.Risk)
		op.verdicts = append(op.verdicts, verdicts[i])
		plans = append(plans, run.command.Shell.String())
	}
	slices.Sort(plans)
	op.Interpreter = strings.Join(slices.Compact(plans), ", ")
	f.fillDefaults(risk)
	if f.many && !f.readOnly {
		op.Facts = append(op.Facts, policy.Fact{Label: "Rollout", Value: fmt.Sprintf("%d at a time, stopOnError %t", f.concurrency, f.stopOnError)})
	}
	if leftOut != nil {
		op.Facts = append(op.Facts, policy.Fact{Label: "Left out after an error", Value: strings.Join(leftOut, ", ")})
	}
	op.act = func(ctx context.Context, permit *policy.Permit) (any, error) {
		j, err := r.svc.Jobs.start(f, permit, op.Command)
		if err != nil {
			return nil, err
		}
		return j.attend(ctx, r)
	}
	return op, nil
}

// fillDefaults goes by whether the command can change anything.
func (f *fleet) fillDefaults(risk policy.Risk) {
	limits := f.request.Limits
	timeout, concurrency := limits.JobTimeout, changeConcurrency
	if f.readOnly = f.readOnly || risk == policy.Safe; f.readOnly {
		timeout, concurrency = min(limits.ToolTimeout, timeout), readConcurrency
	}
	if f.stopOnError {
		concurrency = 1
	}
	f.timeout, f.concurrency = cmp.Or(f.timeout, timeout), cmp.Or(f.concurrency, concurrency)
}

// recoverInto keeps a panic on one node's goroutine from ending the process.
func recoverInto(err *error) {
	if recover() != nil {
		*err = errPanic
	}
}

// memo calls f once for each key.
func memo[K comparable, V any](f func(K) V) func(K) V {
	var results sync.Map
	return func(key K) V {
		result, _ := results.LoadOrStore(key, sync.OnceValue(func() V { return f(key) }))
		return result.(func() V)()
	}
}
