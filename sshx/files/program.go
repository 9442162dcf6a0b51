package files

import (
	"context"
	_ "embed"
	"io"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx"
)

// sftpServers are where systems keep the program. PATH is not searched: it may
// run as root, and the login account cannot write these places.
var sftpServers = []string{
	"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server",
	"/usr/libexec/ssh/sftp-server", "/usr/libexec/sftp-server", "/usr/lib/sftp-server",
}

//go:embed sftp_server.sh
var sftpServerScript string

// serverArgv is the command that becomes sftp-server.
func (f *Files) serverArgv() []string {
	if f.node.SFTPServer != "" {
		return []string{f.node.SFTPServer}
	}
	return append([]string{"sh", "-c", oneLine(sftpServerScript), "sh"}, sftpServers...)
}

// startProgram runs sftp-server itself, behind the prologue of a command.
func (f *Files) startProgram(ctx context.Context, argv []string) (*client, error) {
	return f.startProgramOn(ctx, nil, argv)
}

// startProgramOn uses a shared connection if conn is nil.
func (f *Files) startProgramOn(ctx context.Context, conn *sshx.Conn, argv []string) (*client, error) {
	channel, err := f.service.commands.ChannelOn(ctx, conn, f.node, f.sudo, argv)
	if err != nil {
		return nil, err
	}
	c, err := startClient(ctx, channel.Session, channel, io.Discard)
	if err != nil {
		return nil, err
	}
	c.program = argv
	return c, nil
}

func (f *Files) startAsRoot(ctx context.Context) (*client, error) {
	c, err := f.startProgram(ctx, f.serverArgv())
	if fault.Is(err, fault.SudoFailed) && f.node.SFTPServer == "" {
		// sudoers may allow the program, and no shell around it.
		if program := f.findServer(ctx); program != "" {
			c, err = f.startProgram(ctx, []string{program})
		}
	}
	if err == errNoGreeting {
		return nil, fault.New(fault.SFTPUnavailable, "no sftp-server program started as root on %s; "+
			"install it, or give its path as the node's sftp_server", f.node.ID)
	}
	return c, err
}

// findServer returns the first of sftpServers that the account sees, or "".
func (f *Files) findServer(ctx context.Context) string {
	account := f.service.On(f.node, false)
	for _, program := range sftpServers {
		l, err := account.Resolve(ctx, program, true)
		if err != nil {
			return ""
		}
		if l.Info != nil {
			return program
		}
	}
	return ""
}

// oneLine joins a script's lines without its comments, since csh takes no line
// break inside quotes. Each of the script's commands must end in a semicolon.
func oneLine(script string) string {
	var kept []string
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "#") {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, " ")
}
