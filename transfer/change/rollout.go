package change

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
)

// Apply carries out a change, and returns a result for each node. After an error
// nothing was done. If ctx ends, that counts as a failure; the rollback goes on.
func (e *Engine) Apply(ctx context.Context, c Change) ([]NodeResult, error) {
	c.began = time.Now()
	if c.Undoes != nil {
		release, err := e.claim(ctx, c.Undoes)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	head, listed := newHead(c)
	j, err := e.createJournal(head, c.Limits.room())
	if err != nil {
		return nil, err
	}
	if c.Undoes != nil {
		if err := c.Undoes.markUndoing(head); err != nil {
			j.discard()
			return nil, errNoJournal(err)
		}
	}
	runs := make([]*nodeRun, len(c.Nodes))
	for i, node := range c.Nodes {
		runs[i] = e.newNodeRun(&c, j, node, listed[i])
	}

	if !rollOut(ctx, runs, c.Batch) && !c.StopOnly {
		rollBackFinished(ctx, runs, c.Batch)
	}
	if c.Undoes != nil {
		e.markUndone(c.Undoes, head.ID, runs)
	}
	results := make([]NodeResult, len(runs))
	for i, n := range runs {
		results[i] = n.result
	}
	e.finish(j, results, c)
	return results, nil
}

// finish closes the journal. A file tool that failed and changed nothing leaves none.
func (e *Engine) finish(j *journal, results []NodeResult, c Change) {
	if c.Nodes[0].Plan.outlook.Alone && results[0].State == Skipped {
		j.discard()
		return
	}
	if err := j.close(); err != nil {
		results[0].Warnings = append(results[0].Warnings, "the journal lacks the end of this change: "+err.Error())
	}
	e.tidyIfDue(c.Limits, j.keptBytes)
}

// rollOut takes the first node alone and the rest batch at a time, and starts none
// after a failure. It reports whether all succeeded.
func rollOut(ctx context.Context, runs []*nodeRun, batch int) bool {
	var failed atomic.Bool
	var underWay sync.WaitGroup
	places := make(chan struct{}, batch)
	for i, n := range runs {
		places <- struct{}{}
		if failed.Load() {
			<-places
			n.change.Progress.set(n.ID, Skipped)
			continue
		}
		judged := make(chan struct{})
		underWay.Go(func() {
			n.run(ctx, sync.OnceFunc(func() {
				if n.result.Err != nil {
					failed.Store(true)
				}
				<-places
				close(judged)
			}))
		})
		if i == 0 {
			<-judged
		}
	}
	underWay.Wait()
	return !failed.Load()
}

// rollBackFinished starts no rollback once a freeze has stopped the change, nor on a
// node that is frozen. Whoever froze it wants it left as it is.
func rollBackFinished(ctx context.Context, runs []*nodeRun, batch int) {
	wasFrozen := slices.ContainsFunc(runs, func(n *nodeRun) bool { return fault.Is(n.result.Err, fault.Frozen) })
	var underWay errgroup.Group
	underWay.SetLimit(batch)
	for _, n := range runs {
		if n.result.State != Applied {
			continue
		}
		underWay.Go(func() error {
			if wasFrozen || fault.Is(n.Check(), fault.Frozen) {
				n.warn("it was not rolled back, because of a freeze; undo the change once that is lifted")
			} else {
				n.rollBackLater(context.WithoutCancel(ctx))
			}
			return nil
		})
	}
	underWay.Wait()
}

func errInterrupted(ctx context.Context) error {
	cause := context.Cause(ctx)
	if cause == nil || fault.HasCode(cause) {
		return cause
	}
	return fault.New(fault.Cancelled, "the change was cut short: %w", cause)
}
