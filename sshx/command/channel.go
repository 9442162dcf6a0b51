package command

import (
	"context"
	"errors"
	"io"

	"xops/internal/base/fault"
	"xops/sshx"
)

// A Channel is a byte stream to a program. It holds nothing that start-up files
// or sudo printed, and not the program's stderr. The caller closes it.
type Channel struct {
	*sshx.Session
	stdout io.Reader
}

func (c *Channel) Read(p []byte) (int, error) { return c.stdout.Read(p) }

// Channel starts argv, as root if sudo is set. It sends no probe, and ctx
// bounds only the start. argv must do nothing until it is written to.
func (r *Runner) Channel(ctx context.Context, n *sshx.Node, sudo bool, argv []string) (*Channel, error) {
	return r.ChannelOn(ctx, nil, n, sudo, argv)
}

// ChannelOn is Channel on one of n's bulk connections, or on a shared one if conn is nil.
func (r *Runner) ChannelOn(ctx context.Context, conn *sshx.Conn, n *sshx.Node, sudo bool, argv []string) (*Channel, error) {
	if !mayHaveUnixShell(n) {
		if sudo {
			return nil, errNoShellForSudo(n)
		}
		return nil, fault.New(fault.ShellUnknown, "%s is configured to have no Unix shell to start a program in", n.ID)
	}
	req := request{Command: Command{Sudo: sudo}, argv: argv, isStream: true, conn: conn}
	p, err := r.start(ctx, n, req, io.Discard)
	if err != nil {
		return nil, err
	}
	result := p.resultWithin(ctx)
	if result.Outcome == Unknown {
		code := fault.ShellUnknown
		if sudo {
			code = fault.SudoFailed
		}
		cause := errors.New("the connection or its channel closed")
		if ctx.Err() != nil {
			cause = context.Cause(ctx)
		}
		return nil, fault.New(code, "%s did not start the program (%w), so nothing was done; try again", n.ID, cause)
	}
	if result.Err != nil {
		return nil, result.Err
	}
	a := p.attempt()
	return &Channel{Session: a.session, stdout: a.stdout}, nil
}

// mayHaveUnixShell is false if the configuration says that the node would act
// on our lines in some other way.
func mayHaveUnixShell(n *sshx.Node) bool {
	e := n.Execution
	if e.Interpreter == sshx.InterpreterServer {
		return sshx.IsUnixDialect(e.Dialect)
	}
	return !e.Device()
}
