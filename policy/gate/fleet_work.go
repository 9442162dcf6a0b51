package gate

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"

	"xops/sshx"
	"xops/sshx/job"
)

// Work is a tool's use of its permit that may outlast the call.
type Work struct {
	// Act is as in an [Operation]. Its context ends only at a cancel or at shutdown.
	Act func(context.Context, *Permit) (any, error)
	// Progress, if set, returns what to show until there is a result. Any
	// goroutine may call it.
	Progress func() any
}

// StartWork hands the permit to a job, which lends it to w. The caller must call Leave.
func (p *Permit) StartWork(w Work) (Started, error) {
	if p.spent.Swap(true) {
		return Started{}, errWrongPermit
	}
	lent := *p
	lent.spent = new(atomic.Bool)
	do := func(ctx context.Context) (any, error) {
		result, err := lent.use(sshx.WithCaller(ctx, p.call.Caller.Key()), w.Act)
		return result, p.trail.mask.error(err)
	}

	spec := p.newSpec()
	spec.IsWork = true
	spec.Label = cmp.Or(spec.Label, strings.TrimSpace(spec.Tool+" "+strings.Join(p.trail.entry.Paths, " ")))
	spec.Work = job.Work{Do: do, Progress: w.Progress}
	listed := map[string]bool{} // a node may have been rated for several things
	for _, n := range p.nodes {
		if !listed[n.ID] {
			spec.Nodes = append(spec.Nodes, job.Node{ID: n.ID, Address: n.HostPort()})
		}
		listed[n.ID] = true
	}
	return p.startJob(spec)
}

// recordCutOff logs that a Work has ended with its process, for the nodes whose
// end it had not logged by then.
func (t *trail) recordCutOff(nodes []job.Node, logged map[string]bool, cause error) error {
	var open []string
	for _, node := range nodes {
		if !logged[node.ID] {
			open = append(open, node.ID)
		}
	}
	if open == nil {
		return nil
	}
	line := t.closingLine(outcomeUnknown, cause, "")
	setNodes(&line, open)
	return t.record(line)
}
