package command

import (
	"context"
	"fmt"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
)

// A command with a terminal is launched on a raw one, as su is, so that no gate
// line and no password is echoed. Its prologue always has a gate, behind which it
// makes the terminal an ordinary one. It is never shielded: the terminal is the
// server's, and ends with the channel.

// terminalStep follows the prologue's gate. Lines go on ending in LF alone.
const terminalStep = "stty sane -onlcr"

// requireTerminalStep comes before the gate, since a server may refuse a terminal in silence.
func (l *launch) requireTerminalStep(syntax shellSyntax) string {
	return "test -t 0" + syntax.orEnd(`printf '%s:%s:0:0\n' "$1" "$2"; exit 1`, l.mark, string(eventNoTerminal))
}

// terminalRequest is the payload of pty-req. Without a prologue, the server's own modes stay.
func (l *launch) terminalRequest() []byte {
	if l.request.hasPrologue() {
		return rawTerminal()
	}
	const endOfModes = "\x00"
	return ssh.Marshal(struct {
		Term                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}{Term: "dumb", Columns: 200, Rows: 50, Modes: endOfModes})
}

func (r request) validateTerminal() error {
	if r.Terminal && (r.Stdin != "" || r.Shield != nil) {
		return fault.New(fault.InvalidCommand, "a command on a terminal reads what is typed, and takes no stdin; leave one of the two out")
	}
	return nil
}

func errNoTerminal(n *sshx.Node) error {
	return fault.New(fault.NoTerminal, "%s gave no terminal, so nothing was run; "+
		"run the command without one, or have an operator allow PermitTTY", n.ID)
}

// Type writes keys to the terminal of a command that has one. LF is the Enter key.
func (p *Process) Type(ctx context.Context, keys string) error {
	select {
	case <-p.started:
	case <-p.done:
	case <-ctx.Done():
		return fmt.Errorf("nothing was typed, since the command has not started: %w", context.Cause(ctx))
	}
	if isClosed(p.done) || !p.attempt().launch.request.Terminal {
		return fault.New(fault.NoTerminal, "nothing was typed: the command has ended")
	}
	a := p.attempt()
	if !a.launch.request.hasPrologue() {
		keys = strings.ReplaceAll(keys, "\n", "\r") // as Windows and devices want it
	}
	written := make(chan error, 1)
	go func() { // ends with the session
		_, err := io.WriteString(a.session, keys)
		written <- err
	}()
	select {
	case err := <-written:
		if err == nil {
			return nil
		}
	case <-ctx.Done():
	}
	return fault.Unknown("the connection did not take the input, so some of it may have been typed; read the output before typing more")
}
