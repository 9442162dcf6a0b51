package gate

import (
	"context"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/command"
	"xops/transfer/change"
)

// This file lends the engine what confirmSeconds takes: a shell for the guard's
// script, and the undoCommands as they were rated, which the node may run by itself.

// checkGuardable refuses, before anyone is asked, what a node could not take back by itself.
func (c *changeProposal) checkGuardable(ctx context.Context, m *changeMember) error {
	if c.ConfirmSeconds == 0 {
		return nil
	}
	shell, err := c.look.gate.options.Commands.Shell(ctx, m.node, sshx.Execution{})
	if err != nil {
		return err
	}
	if shell.Argv("") == nil {
		return fault.New(fault.InvalidExecution, "confirmSeconds needs a Unix shell, and this node has %s; leave it out", shell)
	}
	for _, s := range m.commands {
		if s.command.Sudo && !c.Sudo {
			return fault.New(fault.InvalidArguments, "a step has runAs, and the node can only take that back "+
				"by itself as root; with confirmSeconds, pass sudo: true")
		}
	}
	if c.Sudo {
		return command.CheckFileSudo(m.node)
	}
	return nil
}

func (p *Permit) guardMeans(m *changeMember, sudo bool) change.GuardMeans {
	means := p.gate.guardMeans(m.node, sudo, p.trail.mask)
	means.Undos = map[int]change.GuardedUndo{}
	for key, s := range m.commands {
		if key.undo {
			means.Undos[key.step] = change.GuardedUndo{
				Argv:    s.command.Shell.Argv(s.command.Text),
				RunAs:   s.command.RunAs,
				Timeout: p.stepTimeout(m, key.step),
			}
		}
	}
	return means
}

func (g *Gate) guardMeans(n *sshx.Node, sudo bool, masks messageMask) change.GuardMeans {
	masks.nodeIDs = []string{n.ID}
	return change.GuardMeans{
		Run: func(ctx context.Context, s command.Script) (string, error) {
			return g.options.Commands.RunScript(ctx, n, sudo, s)
		},
		Mask: masks.text,
	}
}
