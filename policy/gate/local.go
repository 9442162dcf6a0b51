package gate

import (
	"context"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx/job"
)

// These are the calls that need no permit, because they can start nothing on a
// node. Each gets one line in the log.

// Refuse logs a call whose arguments could not be read, and returns the error for it.
func (g *Gate) Refuse(call Call, cause error) error {
	return g.newLook(call).trail("").refuse(outcomeError, cause)
}

// Tell answers a call from the configuration.
func (g *Gate) Tell(call Call, answer func(*Look) (any, error)) (any, error) {
	look := g.newLook(call)
	if err := look.checkOffered(); err != nil {
		return nil, look.trail("").refuse(outcomeError, err)
	}
	result, err := answer(look)
	if err != nil {
		return nil, look.trail("").refuse(outcomeError, err)
	}
	if err := look.allowedTrail().write(outcomeExecuted, nil); err != nil {
		return nil, err
	}
	return result, nil
}

// Attend serves a call that follows or stops work which the caller has begun. It
// does so even while the log cannot be written: a runaway job must not need a
// healthy disk to be found and stopped.
func (g *Gate) Attend(call Call, attend func(*Own) (any, error)) (any, error) {
	look := g.newLook(call)
	if err := look.checkOffered(); err != nil {
		return nil, look.trail("").refuse(outcomeError, err)
	}
	result, err := attend(&Own{look})
	trail := look.allowedTrail()
	if trail.record(trail.line(outcomeOf(err), err)) != nil {
		call.reportLogFailure(trail.entry.OpID)
	}
	return result, trail.mask.error(err)
}

func (l *Look) allowedTrail() *trail {
	l.summary.Risk = policy.Safe
	trail := l.trail("")
	trail.entry.Decision = decisionAllow
	return trail
}

// Own is a caller's view of the work that it has begun.
type Own struct{ *Look }

// Note adds a fact to the call's audit line.
func (o *Own) Note(label, value string) { o.summary.addFact(label, value) }

// byCaller is who has cancelled a job, if no operator has.
const byCaller = "its caller"

// Jobs lists the caller's jobs, oldest first. Records that cannot be read are
// left to the operator's list, since nobody knows whose they are.
func (o *Own) Jobs() []job.Listing {
	all, _ := o.gate.options.Jobs.List()
	return slices.DeleteFunc(all, func(j job.Listing) bool { return j.Owner != o.call.Caller.owner() })
}

// Job returns one of the caller's jobs.
func (o *Own) Job(id string) (*job.Job, error) { return o.ownJob(id) }

// ownJob makes another's job look like none at all.
func (l *Look) ownJob(id string) (*job.Job, error) {
	j, err := l.gate.options.Jobs.Find(id)
	if err != nil {
		return nil, err
	}
	if j.Owner != l.call.Caller.owner() {
		return nil, job.NotFound(id)
	}
	l.summary.addFact("job", j.ID+" of operation "+j.OperationID)
	return j, nil
}

// Await is [job.Table.Await] for a job that [Own.Job] has returned.
func (o *Own) Await(ctx context.Context, j *job.Job, limit time.Duration) *job.Job {
	return o.gate.options.Jobs.Await(ctx, j, limit, o.gate.adopter())
}

// Cancel has such a job stopped, and does not wait.
func (o *Own) Cancel(j *job.Job) error {
	if err := j.Cancel(byCaller); err != nil {
		return fault.New(fault.JobUnrecorded, "the job was not stopped, since the process that follows it cannot be told (%w); tell an operator", err)
	}
	return nil
}
