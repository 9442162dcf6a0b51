package gate

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/store"
	"xops/transfer/change"
	"xops/transfer/tree"
)

// Synced is what a sync did, or in a dry run would do. Its text is masked.
type Synced struct {
	Nodes   []SyncedNode
	LeftOut []string // entries of the source that were not sent, though not excluded
	Secrets []string // those that were
}

// A SyncedNode is one node's part of Synced.
type SyncedNode struct {
	ID, Address string
	Path        string // with its links resolved
	tree.Outcome
	Err error

	// These are set in a dry run.
	Risk                        string
	Changes, Deleted, Sensitive []string
}

// Sync carries out an admitted Sync, and writes each node's outcome to the log. It
// calls finished, from any goroutine, as each node ends. An error means that no
// node was touched.
func (p *Permit) Sync(ctx context.Context, finished func()) (Synced, error) {
	proposed, err := spend[*syncProposal](p)
	if err != nil {
		return Synced{}, err
	}
	p.gate.syncForm.forget(proposed.look.summary.OperationID)
	ctx, cancel := context.WithTimeoutCause(ctx, p.snapshot.Limits.JobTimeout, errSyncTimeout)
	defer cancel()
	result := Synced{
		Nodes:   make([]SyncedNode, len(proposed.targets)),
		LeftOut: p.trail.mask.lines(proposed.source.leftOutLines()),
		Secrets: p.trail.mask.lines(proposed.source.secrets.lines(proposed.source.Path())),
	}
	if !proposed.acts {
		p.tellSync(proposed, result.Nodes)
		return result, nil
	}

	source, err := proposed.confirmSource(ctx, p)
	if err != nil {
		p.finish(p.trail.closingLine(outcomeError, err, ""))
		return Synced{}, p.trail.mask.error(err)
	}
	defer source.Close()
	var group errgroup.Group
	group.SetLimit(syncConcurrency)
	for i, target := range proposed.targets {
		group.Go(func() error {
			result.Nodes[i] = p.syncNode(ctx, proposed.syncTask, source, target)
			finished()
			return nil
		})
	}
	group.Wait()
	if from := proposed.source.node; from != nil && !proposed.mayChange(from) {
		p.finish(p.wholeSyncLine(result.Nodes))
	}
	return result, nil
}

// wholeSyncLine closes a sync whose source is a node without a line of its own,
// which would seem never to have ended.
func (p *Permit) wholeSyncLine(nodes []SyncedNode) store.Entry {
	outcome := outcomeExecuted
	synced := 0
	for _, node := range nodes {
		if node.Err == nil {
			synced++
		} else if outcome != outcomeUnknown {
			outcome = outcomeOf(node.Err)
		}
	}
	return p.trail.closingLine(outcome, nil, fmt.Sprintf("%d of %s synced", synced, counted(len(nodes), "node")))
}

var errSyncTimeout = fault.New(fault.Timeout, "the sync took longer than mcp.job_timeout")

func (t *syncTarget) result() SyncedNode {
	return SyncedNode{ID: t.node.ID, Address: t.node.HostPort(), Path: t.at.Path}
}

// tellSync reports the plans of a sync that does nothing.
func (p *Permit) tellSync(proposed *syncProposal, nodes []SyncedNode) {
	type lists struct{ changes, deleted, sensitive []string }
	told := map[*syncPlan]lists{}
	masked := p.trail.mask.lines
	var failure error
	for i, target := range proposed.targets {
		nodes[i] = target.result()
		plan := target.plan
		if target.leftOut != nil {
			failure = target.leftOut
			nodes[i].Err = p.trail.mask.error(target.leftOut)
			continue
		}
		nodes[i].Counts = plan.Counts
		if plan.Empty() {
			continue
		}
		if _, has := told[plan]; !has {
			told[plan] = lists{masked(plan.overview()[1:]), masked(plan.deletions()), masked(plan.sensitive())}
		}
		nodes[i].Risk = plan.rating.Risk.String()
		nodes[i].Changes = told[plan].changes
		nodes[i].Deleted = told[plan].deleted
		nodes[i].Sensitive = told[plan].sensitive
	}
	p.finish(p.trail.closingLine(outcomeOf(failure), failure, "nothing was changed"))
}

func (p *Permit) syncNode(ctx context.Context, t *syncTask, source *tree.Source, target *syncTarget) SyncedNode {
	result := target.result()
	err := target.leftOut
	if err == nil {
		err = guarded(func() (err error) {
			result.Outcome, err = p.lockAndSync(ctx, t, source, target)
			return err
		})
	}
	var details string
	if err == nil {
		details = syncDetails(result.Outcome, source)
	}
	line := p.trail.closingLine(outcomeOf(err), err, details)
	setNodes(&line, []string{target.node.ID})
	p.finish(line)
	result.Warning = p.trail.mask.text(result.Warning)
	result.Err = p.trail.mask.error(err)
	return result
}

func syncDetails(outcome tree.Outcome, source *tree.Source) string {
	return fmt.Sprintf("%v; sha256 of the source's list: %s", outcome, source.Digest())
}

func (p *Permit) lockAndSync(ctx context.Context, t *syncTask, source *tree.Source, target *syncTarget) (tree.Outcome, error) {
	if ctx.Err() != nil {
		return tree.Outcome{}, fault.New(fault.Skipped, "nothing was done here: %v", context.Cause(ctx))
	}
	remote := p.gate.options.Files.On(target.node, t.sudo)
	if err := p.checkCurrent(target.node); err != nil {
		return tree.Outcome{}, err
	}
	unlock, err := remote.Lock(ctx, target.at.Path)
	if err != nil {
		return tree.Outcome{}, err
	}
	defer unlock()
	source.Foresee(target.plan.Plan, remote)
	at, err := resolveAsApproved(ctx, remote, t.place(), target.at)
	if err != nil {
		return tree.Outcome{}, err
	}
	return t.apply(ctx, source, target, remote, at, nil)
}

// apply syncs one node whose path is locked, and has been resolved again. w is nil
// unless that is a step of a change.
func (t *syncTask) apply(
	ctx context.Context, source *tree.Source, target *syncTarget, remote *files.Files, at files.Location, w *change.Work,
) (tree.Outcome, error) {
	if err := t.lookUpOwner(ctx, target); err != nil {
		return tree.Outcome{}, err
	}
	admit := func(fresh *tree.Plan) error { return t.admit(target, fresh) }
	d := t.dest(target, remote, at)
	d.BeforeCommit = func() error { return t.look.gate.checkUnfrozen(target.node) }
	outcome, err := source.Apply(ctx, d, admit, w)
	if err == nil {
		t.look.gate.syncs.forget(t.memoryKey(target))
		t.look.gate.syncs.forget(t.memoryKey(nil))
	}
	return outcome, err
}

// OnlyReads reports whether the admitted effect is known to change nothing.
func (p *Permit) OnlyReads() bool { return !changes(p.open) }
