package gate

import (
	"context"
	"math"

	"xops/internal/base/fault"
	"xops/sshx/job"
	"xops/store"
)

// cancelTool stands in the log for an operator's cancel, which is no tool call.
const cancelTool = "xops jobs cancel"

// Jobs lists the jobs of all callers and processes, oldest first, and returns an
// error for the records that it could not read. It connects nowhere.
func (g *Gate) Jobs() ([]job.Listing, error) { return g.options.Jobs.List() }

// CancelJob stops any caller's job for an operator, and waits for its end until
// ctx ends. After that the cancel stays in force, for whichever process next
// reaches the node. A job that no process follows is adopted.
func (g *Gate) CancelJob(ctx context.Context, id, by string) (job.Listing, error) {
	j, err := g.options.Jobs.Find(id)
	if err != nil {
		return job.Listing{}, err
	}
	listed := j.Listing()
	if listed.Status.Ended() {
		return listed, nil
	}
	err = j.Cancel("the operator " + by)
	if err != nil {
		err = fault.New(fault.JobUnrecorded, "the job was not stopped, since the cancel cannot be written beside its record: %w", err)
	}
	t := &trail{audit: g.options.Audit, entry: store.Entry{
		OpID:       newOperationID(),
		Tool:       cancelTool,
		Decision:   decisionAllow,
		ApprovedBy: by,
		Details:    "job: " + j.ID + " of operation " + j.OperationID,
	}}
	setNodes(&t.entry, listed.Nodes)
	t.record(t.line(outcomeOf(err), err)) // stopping needs no healthy log
	if err != nil {
		return listed, err
	}
	return g.options.Jobs.Await(ctx, j, untilDeadline, g.adopter()).Listing(), nil
}

// untilDeadline is a wait that only a context ends.
const untilDeadline = math.MaxInt64 / 2
