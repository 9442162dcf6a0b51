package gate

import (
	"context"
	"fmt"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/job"
)

// maxRepeatedCommand keeps a fleet's lines from repeating a long script once
// for each node. The intent has all of it.
const maxRepeatedCommand = 1 << 10

// nonceBytes of randomness mark the records of a script, so that no file can pose as one.
const nonceBytes = 16

func (s *Snapshot) jobLimits(caller Caller) job.Limits {
	return job.Limits{Jobs: s.Limits.MaxJobs, Shared: len(s.Endpoints) > 1 || caller.Person != ""}
}

func (c Caller) owner() job.Owner { return job.Owner{Endpoint: c.Endpoint, Person: c.Person} }

// A Started is a job as the call that started it holds it.
type Started struct {
	*job.Job
	permit *Permit
}

// Start begins an admitted [Run] or [Inspect] as a job, which writes the
// outcome on each node to the log as it ends. The caller must call Leave.
func (p *Permit) Start() (Started, error) {
	f, err := spend[*fleet](p)
	if err != nil {
		return Started{}, err
	}
	spec := p.newSpec()
	spec.Fleet = f.targets.Fleet
	spec.ReadOnly = f.readOnly
	spec.Revealed = f.targets.Reveal
	spec.Timeout = f.targets.Timeout
	spec.Concurrency = f.targets.Concurrency
	spec.StopOnError = f.targets.StopOnError
	for _, m := range f.members {
		node := job.Node{ID: m.node.ID, Address: m.node.HostPort(), Refusal: m.leftOut}
		if !f.targets.Fleet {
			plan := m.step.command
			plan.Env = nil // a digest would let their values be guessed
			node.PlanDigest = digest.Of(plan)
		}
		spec.Nodes = append(spec.Nodes, node)
		spec.Terminal = m.step.command.Terminal
	}

	outlets := make([]*outlet, len(f.members)) // each is used by its own run only
	spec.Start = func(ctx context.Context, index int, sink job.Sink) (*command.Process, error) {
		ctx = sshx.WithCaller(ctx, p.call.Caller.Key())
		m, err := f.ready(ctx, f.members[index])
		if err != nil {
			return nil, err
		}
		outlets[index] = p.newOutlet(m, sink)
		return p.startOn(ctx, f, m.node, outlets[index])
	}
	spec.Conclude = func(index int, end job.End) job.End {
		end.Err = p.trail.mask.error(end.Err)
		if outlets[index] == nil {
			return end
		}
		return outlets[index].conclude(end)
	}
	spec.Record = func(index int, end job.End, output *job.Output) error {
		return p.trail.recordEnd(spec.About, index, end, output)
	}
	return p.startJob(spec)
}

func (p *Permit) newSpec() job.Spec {
	entry := p.trail.entry
	return job.Spec{
		About:           job.About{Owner: p.call.Caller.owner(), OperationID: entry.OpID, Tool: entry.Tool, Label: entry.Command},
		StartTimeout:    p.snapshot.Limits.ToolTimeout,
		ShutdownTimeout: p.gate.shutdownTimeout,
	}
}

func (p *Permit) startJob(spec job.Spec) (Started, error) {
	var j *job.Job
	var err error
	spec.Sequel, err = p.sequel()
	if err == nil {
		j, err = p.gate.options.Jobs.Start(spec, p.snapshot.jobLimits(p.call.Caller))
	}
	if err != nil {
		p.finish(p.trail.closingLine(outcomeError, err, ""))
		return Started{}, err
	}
	return Started{Job: j, permit: p}, nil
}

func (g *Gate) shutdownTimeout() time.Duration { return g.Current().Limits.ShutdownTimeout }

// Refusal returns why a job for a single node never started, why its output is
// withheld, or the error of a [Work]. That is no result: the tool must end its call with this error.
func (s Started) Refusal() error {
	end := s.Runs()[0].End
	refused := end.Outcome == command.NotStarted || isWithheld(end.Err) || s.IsWork && end.Err != nil
	if s.Fleet || !refused {
		return nil
	}
	<-s.Done() // which is a moment away, and lets Leave drop the job
	return end.Err
}

// Leave ends the starting call's hold on the job. Unless it is kept, a job that
// has ended is forgotten.
func (s Started) Leave(keep bool) {
	p := s.permit
	if s.RecordError() != nil {
		p.call.reportLogFailure(s.OperationID)
	}
	p.gate.options.Jobs.Leave(s.Job, keep, p.snapshot.jobLimits(p.call.Caller))
}

// Cancel stops the job for its caller.
func (s Started) Cancel() { s.Job.Cancel(byCaller) } // it cannot fail in the process that follows it

// startOn sends one node the very command that was rated for it: as it was
// approved, or else as the script that its proof gives.
func (p *Permit) startOn(ctx context.Context, f *fleet, n *sshx.Node, o *outlet) (*command.Process, error) {
	c := o.step.command
	if v := o.step.rating.verdict; v != nil && p.unasked {
		nonce := digest.Random(nonceBytes)
		script := p.rulesOn(n).Script(n.ID, *v, nonce)
		o.isScript = script.Text != c.Text
		c.Text = script.Text
		if script.Guarded {
			o.guard(nonce)
		}
		if script.NeedsSh {
			shell, err := f.look.posixShell(ctx, n)
			if err != nil {
				return nil, err
			}
			c.Shell = shell
		}
	}
	if o.step.searchedFile != "" && o.step.masker != nil {
		c.Text = o.expectPreamble() + c.Text
	}
	if err := p.checkCurrent(n); err != nil {
		return nil, err
	}
	if !f.readOnly {
		var err error
		c.Shield, err = p.recordSending(n, o, f.targets.Timeout)
		if err != nil {
			return nil, err
		}
	}
	process, err := p.gate.options.Commands.Start(ctx, n, c, o)
	if err == nil && c.Terminal {
		o.revealed = f.targets.Reveal
		p.gate.terminals.Store(o.sink.JobID(), &terminal{process: process, node: n, outlet: o})
	}
	return process, err
}

// ready returns a member with its step, or why nothing may be sent there.
func (f *fleet) ready(ctx context.Context, m member) (member, error) {
	if m.late {
		m = f.prepareLate(ctx, m.node)
	}
	if m.leftOut != nil {
		return m, m.leftOut
	}
	return m, m.step.doomed
}

// prepareLate rates the step of a node that was admitted before it answered.
func (f *fleet) prepareLate(ctx context.Context, n *sshx.Node) member {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	m := f.prepareOne(ctx, n)
	if m.leftOut == nil && !f.look.isUnaskedRead(m.step.rating) {
		m.leftOut = fault.New(fault.NotSafe,
			"nothing ran here: %s; %s answered too late to be asked about, so repeat the call for it alone",
			m.step.rating.Reason, n.ID)
	}
	return m
}

// recordEnd logs how one run of a job has ended.
func (t *trail) recordEnd(j job.About, index int, end job.End, output *job.Output) error {
	outcome := outcomeFailed
	switch {
	case end.Outcome == command.NotStarted, isWithheld(end.Err):
		outcome = outcomeError
	case end.Outcome != command.Completed:
		outcome = outcomeUnknown
	case end.OK() && end.Err == nil:
		outcome = outcomeExecuted
	}
	line := t.closingLine(outcome, end.Err, fmt.Sprintf("%d bytes of output", end.OutputBytes))
	line.ExitCode = end.ExitCode
	line.Signal = end.Signal
	setNodes(&line, []string{j.Nodes[index].ID})
	if j.Fleet {
		line.Command = text.Clip(line.Command, maxRepeatedCommand)
	}
	if !j.ReadOnly && !j.Revealed {
		t.keepOutput(&line, bothEndsOf(output))
	}
	return t.record(line)
}

// bothEndsOf leaves room for its note, so that the text is not cut once more.
func bothEndsOf(output *job.Output) string {
	const noteRoom = 64
	head, tail, omitted := output.Ends(MaxKeptOutput - noteRoom)
	if omitted == 0 {
		return head + tail
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", head, omitted, tail)
}
