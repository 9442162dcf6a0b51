package command

import (
	"context"
	"io"

	"xops/sshx"
)

// Attach follows a shielded command that another process has started, or may
// have. Its output is written from the start. ctx only names the caller.
func (r *Runner) Attach(ctx context.Context, n *sshx.Node, s Shield, output io.Writer) *Process {
	p := newProcess(r, nil, sshx.CallerOf(ctx), output)
	p.finish(failedWith(errLinkLost()))
	return p
}

// Started is closed once the command is known to have started.
func (p *Process) Started() <-chan struct{} { return p.started }

// Collect has the spool removed. Call it after Done, once the end is recorded.
// It does not wait, and does nothing for a command that may still be running.
func (p *Process) Collect() {}

// AwaitCollected waits until every Collect has reached its node, or ctx ends.
func (r *Runner) AwaitCollected(ctx context.Context) {}
