package command

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	sudoAuto   = "auto"
	sudoNone   = "none"
	sudoRoot   = "root"   // the account is root already
	sudoSudoer = "sudoer" // sudo asks for no password
	sudoSudo   = "sudo"
	sudoSu     = "su"

	sudoProbeTimeout = 30 * time.Second
)

// SudoModes are the values of Node.SudoMode. Empty means auto.
var SudoModes = []string{sudoAuto, sudoNone, sudoRoot, sudoSudoer, sudoSudo, sudoSu}

func errSudoNone(n *sshx.Node) error {
	return fault.New(fault.SudoUnavailable, "%s has sudo_mode none; do without sudo", n.ID)
}

// SudoMode returns how n becomes root. For auto it tries each way in turn, once
// per connection.
func (p *Runner) SudoMode(ctx context.Context, n *sshx.Node) (string, error) {
	if n.SudoMode == sudoNone {
		return "", errSudoNone(n)
	} else if n.SudoMode != "" && n.SudoMode != sudoAuto {
		return n.SudoMode, nil
	}
	c, err := p.pool.Conn(ctx, n)
	if err != nil {
		return "", err
	}
	return sshx.Remember(ctx, c, "sudo", func(ctx context.Context) (string, error) { return p.findSudoMode(ctx, n) })
}

func (p *Runner) findSudoMode(ctx context.Context, n *sshx.Node) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, sudoProbeTimeout)
	defer cancel()
	var refusal error
	for _, mode := range []string{sudoRoot, sudoSudoer, sudoSudo, sudoSu} {
		if mayPrompt(mode) && sudoPassword(n, mode) == nil {
			continue
		}
		_, result := p.capture(ctx, p.pool.Session, n, wrapArgv(mode, "", "", []string{"sh", "-c", `[ "$(id -u)" = 0 ]`}))
		switch {
		case result.OK() && mode == sudoSudoer && sudoPassword(n, sudoSudo) != nil:
			return sudoSudo, nil // sudo may only have remembered an earlier password
		case result.OK():
			return mode, nil
		case result.Outcome == Unknown:
			return "", fault.New(fault.SudoUnavailable, "%s did not answer the search for a way to root, so nothing was run; try again, or set its sudo_mode", n.ID)
		case result.Err != nil && !fault.Is(result.Err, fault.SudoFailed):
			return "", result.Err
		}
		refusal = result.Err
	}
	return "", cmp.Or(refusal, fault.New(fault.SudoFailed, "no way to root works on %s; do without sudo", n.ID))
}

// suTerminal neither echoes the password nor rewrites output (RFC 4254, 6.2 and 8).
var suTerminal = ssh.Marshal(struct {
	Term                         string
	Columns, Rows, Width, Height uint32
	Modes                        []byte
}{"dumb", 200, 50, 0, 0, []byte{ssh.ECHO, 0, 0, 0, 0, ssh.ISIG, 0, 0, 0, 0, ssh.OPOST, 0, 0, 0, 0, 0}})

// RootChannel is Channel with sudo.
func (p *Runner) RootChannel(ctx context.Context, n *sshx.Node, argv []string) (*Channel, error) {
	return p.Channel(ctx, n, true, argv)
}

// Channel starts argv, as root if sudo is set, and returns a clean byte stream
// to it. ctx bounds only the start.
func (p *Runner) Channel(ctx context.Context, n *sshx.Node, sudo bool, argv []string) (*Channel, error) {
	code := fault.ShellUnknown
	if sudo {
		code = fault.SudoUnavailable
	}
	if n.Execution.Device() || n.Execution.Interpreter == "server" && !slices.Contains(sshx.UnixDialects, n.Execution.Dialect) {
		return nil, fault.New(code, "%s has no known shell to start a program in", n.ID)
	}
	mode := sudoRoot
	if sudo {
		var err error
		if mode, err = p.SudoMode(ctx, n); err != nil {
			return nil, err
		}
	}
	if mode == sudoSu {
		return nil, fault.New(fault.SudoUnavailable, "%s becomes root by su, whose terminal cannot carry SFTP; use a command with sudo", n.ID)
	}
	s, err := p.pool.Session(ctx, n)
	if err != nil {
		return nil, err
	}
	l := wrapArgv(mode, "", " 2>/dev/null", argv)
	l.piped = true
	process := p.newProcess(s, n, l, io.Discard)
	channel := &Channel{Session: s}
	go func() {
		var failed *Result
		if channel.stdout, failed = process.begin(); !process.finish(*cmp.Or(failed, &Result{})) || failed != nil {
			s.Close()
		}
	}()
	defer context.AfterFunc(ctx, process.Abandon)()
	if result := process.Result(); result.Outcome == Unknown {
		if !sudo {
			return nil, fault.New(fault.ShellUnknown, "the shell on %s did not start the program, so nothing was done; check its start-up files", n.ID)
		}
		return nil, fault.New(fault.SudoFailed, "sudo on %s did not answer, so nothing was done; try again", n.ID)
	} else if result.Err != nil {
		return nil, result.Err
	}
	return channel, nil
}

type Channel struct {
	*sshx.Session
	stdout io.Reader
}

func (c *Channel) Read(p []byte) (int, error) { return c.stdout.Read(p) }

// CheckFileSudo returns an error if n is set up so that SFTP cannot run as root.
func CheckFileSudo(n *sshx.Node) error {
	if n.SudoMode == sudoNone || n.SudoMode == sudoSu {
		return fault.New(fault.SudoUnavailable, "%s has sudo_mode %s, under which file tools cannot be root; do without sudo, or use a command", n.ID, n.SudoMode)
	}
	return nil
}
