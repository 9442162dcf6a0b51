package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"xops/internal/base/fault"
	"xops/policy"
	"xops/sshx"
	"xops/sshx/command"
	"xops/sshx/job"
	"xops/transfer/change"
)

// This file rates and sends the commands of a change set.

// maxStepOutput is what is kept of one command's output: both its ends.
const maxStepOutput = 32 << 10

// A launchKey names a step's command, or its undoCommand.
type launchKey struct {
	step int
	undo bool
}

type commandInShell struct {
	asked policy.Command
	shell command.Shell
}

// commandsOf returns a step's command and then its undoCommand, as far as it has them.
func commandsOf(run change.Run) (texts []string) {
	for _, text := range []string{run.Command, run.UndoCommand} {
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func (c *changeProposal) asked(run change.Run, text string) policy.Command {
	asked := policy.Command{Text: text, Sudo: c.Sudo || run.RunAs != "", RunAs: run.RunAs}
	if asked.RunAs == "root" {
		asked.RunAs = "" // so that it works however the node becomes root
	}
	return asked
}

var errAsTyped = errors.New("runs a command as a step of a change")

// judgeStep rates a command of a change set. That is sent as typed, and not as the
// script of a proof, so no proof spares it the approval.
func (l *Look) judgeStep(c commandInShell) step {
	s := l.judge(inShell(c.asked, c.shell))
	proven := *s.rating.verdict
	v := proven.Failed(errAsTyped)
	v.CheckedOnNode = proven.CheckedOnNode
	if proven.Effect == policy.EffectChange || proven.Effect == policy.EffectSecret {
		v.Effect = proven.Effect
		v.Rating = proven.Rating.Max(v.Rating)
	}
	s.rating = rating{Rating: v.Rating, verdict: &v}
	s.command = command.Command{Shell: c.shell, Text: c.asked.Text, Sudo: c.asked.Sudo, RunAs: c.asked.RunAs}
	if s.effect == policy.EffectChange || len(proven.Probes) > 0 {
		s.doomed = refuseMasks(c.asked)
	}
	return s
}

// rateCommands rates each command and undoCommand as the node's shell reads it.
func (c *changeProposal) rateCommands(ctx context.Context, m *changeMember) error {
	m.commands = map[launchKey]step{}
	var reads []rating // come last, since of equal risks the form gives the first reason
	for index, planned := range m.steps {
		run, _ := planned.(change.Run)
		for i, text := range commandsOf(run) {
			s, err := c.rateCommand(ctx, m.node, c.asked(run, text))
			if err != nil {
				return change.Within(fmt.Sprintf("step %d", index+1), err)
			}
			m.commands[launchKey{step: index, undo: i > 0}] = s
			if s.effect == policy.EffectChange {
				m.ratings = append(m.ratings, s.rating)
			} else {
				reads = append(reads, s.rating)
			}
		}
	}
	m.ratings = append(m.ratings, reads...)
	return c.checkGuardable(ctx, m)
}

func (c *changeProposal) rateCommand(ctx context.Context, n *sshx.Node, asked policy.Command) (step, error) {
	shell, err := c.look.gate.options.Commands.Shell(ctx, n, sshx.Execution{})
	if err != nil {
		return step{}, err
	}
	s := c.judge(commandInShell{asked: asked, shell: shell})
	s.rating.node = n
	if s.doomed != nil {
		return step{}, s.doomed
	}
	if err := s.command.Check(n); err != nil {
		return step{}, err
	}
	s.masker, err = c.look.snapshot.masker(n)
	return s, err
}

// onlyReadsIn reports whether a step's command is proven to change nothing.
func (m *changeMember) onlyReadsIn(index int) bool {
	s, isRun := m.commands[launchKey{step: index}]
	return isRun && s.effect != policy.EffectChange
}

// runStep sends a node the very command that was rated for it, shielded, and
// returns its end with its output masked.
func (p *Permit) runStep(ctx context.Context, m *changeMember, launch change.Launch) change.Ran {
	s, isRated := m.commands[launchKey{step: launch.Step, undo: launch.Undo}]
	if !isRated {
		return notRun(errWrongPermit)
	}
	timeout := p.stepTimeout(m, launch.Step)
	sent := s.command
	sent.Shield = &command.Shield{Handle: command.NewHandle(sent, timeout), Update: launch.Store}
	if err := launch.Store(sent.Shield.Handle); err != nil {
		launch.Ended(command.Result{Outcome: command.NotStarted})
		return notRun(err)
	}

	output, sink, endOutput := job.NewLoneOutput()
	source{snapshot: p.snapshot, caller: p.call.Caller, node: m.node, command: sent.Text}.maskInto(sink, s.masker, nil)
	starting, cancel := p.snapshot.limited(ctx)
	process, err := p.gate.options.Commands.Start(starting, m.node, sent, sink)
	cancel()
	if err != nil {
		launch.Ended(command.Result{Outcome: command.NotStarted})
		return notRun(err)
	}
	ran := change.Ran{Result: p.awaitStep(ctx, process, timeout)}
	launch.Ended(ran.Result)
	if ran.Outcome != command.Unknown { // or the node may yet tell a later process
		process.Collect()
	}
	endOutput()
	head, tail, omitted := output.Ends(maxStepOutput)
	ran.Output = head + tail
	if omitted > 0 {
		ran.Output = fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", head, omitted, tail)
		ran.Truncated = true
	}
	return ran
}

func (p *Permit) stepTimeout(m *changeMember, index int) time.Duration {
	timeout := p.snapshot.Limits.JobTimeout
	if seconds := m.steps[index].(change.Run).TimeoutSeconds; seconds > 0 {
		timeout = min(timeout, time.Duration(seconds)*time.Second)
	}
	return timeout
}

func notRun(cause error) change.Ran {
	return change.Ran{Result: command.Result{Outcome: command.NotStarted, Err: cause}}
}

// awaitStep stops the command at its timeout or at a cancel. A shutdown never
// signals it: it gets half of the time that is left, and the rollback the rest.
func (p *Permit) awaitStep(ctx context.Context, process *command.Process, timeout time.Duration) command.Result {
	errTimeout := fault.Partial(fault.Timeout, "the command ran past its limit of %v; raise timeoutSeconds if it needs longer", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	var cause error
	select {
	case <-process.Done():
	case <-ctx.Done():
		cause = context.Cause(ctx)
	}
	stopped := false
	switch {
	case fault.Is(cause, fault.ServiceStopping):
		patience := time.AfterFunc(p.gate.shutdownTimeout()/2, process.Abandon)
		defer patience.Stop()
	case cause != nil:
		stopped, _ = process.Stop()
	}
	result := process.Result()
	switch {
	case result.Outcome == command.Unknown:
	case result.TimedOut:
		result.Err = errTimeout
	case stopped:
		result.Err = cause
	}
	return result
}
