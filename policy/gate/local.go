package gate

import (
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

// Jobs returns the caller's jobs, oldest first.
func (o *Own) Jobs() []*job.Job { return o.gate.options.Jobs.List(o.call.Caller.Key()) }

// Job returns one of the caller's jobs.
func (o *Own) Job(id string) (*job.Job, error) {
	j, err := o.gate.options.Jobs.Find(o.call.Caller.Key(), id)
	if err != nil {
		return nil, err
	}
	o.Note("job", j.ID+" of operation "+j.OperationID)
	return j, nil
}
