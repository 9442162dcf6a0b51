package gate

import (
	"context"
	"fmt"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/job"
)

// maxRepeatedCommand keeps a fleet's lines from repeating a long script once
// for each node. The intent has all of it.
const maxRepeatedCommand = 1 << 10

func (s *Snapshot) jobLimits() job.Limits {
	return job.Limits{Jobs: s.Limits.MaxJobs, Shared: len(s.Endpoints) > 1}
}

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
	spec := job.Spec{
		Owner:           p.call.Caller.Key(),
		OperationID:     p.trail.entry.OpID,
		Label:           p.trail.entry.Command,
		Fleet:           f.targets.Fleet,
		ReadOnly:        f.readOnly,
		Concurrency:     f.targets.Concurrency,
		StopOnError:     f.targets.StopOnError,
		Timeout:         f.targets.Timeout,
		StartTimeout:    p.snapshot.Limits.ToolTimeout,
		ShutdownTimeout: p.gate.shutdownTimeout,
		Start: func(ctx context.Context, index int, sink job.Sink) (*command.Process, error) {
			return p.startOn(ctx, f, f.members[index], sink)
		},
		Conclude: func(_ int, end job.End) job.End {
			end.Err = p.trail.mask.error(end.Err)
			return end
		},
		Record: func(index int, end job.End) error {
			return p.recordEnd(f, f.members[index].node, end)
		},
	}
	for _, m := range f.members {
		node := job.Node{ID: m.node.ID, Address: m.node.HostPort(), Refusal: m.leftOut}
		if !f.targets.Fleet {
			plan := m.step.command
			plan.Env = nil // a digest would let their values be guessed
			node.PlanDigest = digest.Of(plan)
		}
		spec.Nodes = append(spec.Nodes, node)
	}
	j, err := p.gate.options.Jobs.Start(spec, p.snapshot.jobLimits())
	if err != nil {
		p.finish(p.trail.closingLine(outcomeError, err, ""))
		return Started{}, err
	}
	return Started{Job: j, permit: p}, nil
}

func (g *Gate) shutdownTimeout() time.Duration { return g.Current().Limits.ShutdownTimeout }

// Leave ends the starting call's hold on the job. Unless it is kept, a job that
// has ended is forgotten.
func (s Started) Leave(keep bool) {
	p := s.permit
	if s.RecordError() != nil {
		p.call.reportLogFailure(s.OperationID)
	}
	if !keep {
		p.gate.options.Jobs.Drop(s.Job)
	}
	p.gate.options.Jobs.Keep(p.snapshot.jobLimits())
}

// startOn sends one node the very command that was rated for it.
func (p *Permit) startOn(ctx context.Context, f *fleet, m member, sink job.Sink) (*command.Process, error) {
	ctx = sshx.WithCaller(ctx, p.call.Caller.Key())
	if m.late {
		m = f.prepareLate(ctx, m.node)
	}
	if m.leftOut != nil {
		return nil, m.leftOut
	}
	if m.step.doomed != nil {
		return nil, m.step.doomed
	}
	if err := p.checkCurrent(m.node); err != nil {
		return nil, err
	}
	return p.gate.options.Commands.Start(ctx, m.node, m.step.command, p.newOutlet(m, sink))
}

// prepareLate rates the step of a node that was admitted before it answered.
func (f *fleet) prepareLate(ctx context.Context, n *sshx.Node) member {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	m := f.prepareOne(ctx, n)
	if m.leftOut == nil && m.step.rating.Risk != policy.Safe {
		m.leftOut = fault.New(fault.NotSafe, "nothing ran here: %s; %s answered too late to be asked about, so repeat the call for it alone",
			m.step.rating.Reason, n.ID)
	}
	return m
}

func (p *Permit) recordEnd(f *fleet, n *sshx.Node, end job.End) error {
	outcome := outcomeFailed
	switch {
	case end.Outcome == command.NotStarted:
		outcome = outcomeError
	case end.Outcome != command.Completed:
		outcome = outcomeUnknown
	case end.OK() && end.Err == nil:
		outcome = outcomeExecuted
	}
	line := p.trail.closingLine(outcome, end.Err, fmt.Sprintf("%d bytes of output", end.OutputBytes))
	line.ExitCode = end.ExitCode
	line.Signal = end.Signal
	if f.targets.Fleet {
		setNodes(&line, []string{n.ID})
		line.Command = text.Clip(line.Command, maxRepeatedCommand)
	}
	return p.trail.record(line)
}
