package command

import (
	"context"
	"io"
	"strings"

	"xops/internal/base/shellquote"
	"xops/sshx"
)

const maxScriptOutput = 4 << 20 // a host with many containers has a long mount table

// A Script is shell text of our own. It and its arguments travel on the stdin of
// sh, so the account's own shell, whatever it is, never sees them.
type Script struct {
	Text   string
	Args   []string
	Afresh bool // on a new login
}

// RunScript returns what the script printed. After an error it may have run or not.
func (r *Runner) RunScript(ctx context.Context, n *sshx.Node, sudo bool, s Script) (string, error) {
	var conn *sshx.Conn
	if s.Afresh {
		fresh, hangUp, err := r.pool.Afresh(ctx, n)
		if err != nil {
			return "", err
		}
		defer hangUp()
		conn = fresh
	}
	sh, err := r.ChannelOn(ctx, conn, n, sudo, []string{"sh"})
	if err != nil {
		return "", err
	}
	defer func() { go sh.Close() }() // may block behind a full socket
	return sh.RunScript(ctx, s.Text, s.Args...)
}

// RunScript is for a channel to sh, which it uses up. The caller still closes it.
func (c *Channel) RunScript(ctx context.Context, script string, args ...string) (string, error) {
	// The braces make sh read all of it before it starts anything.
	input := "set -- " + shellquote.Quote(args...) + "\n{\n" + script + "} </dev/null\nexit\n"
	var output strings.Builder
	done := make(chan error, 1)
	go func() {
		_, err := io.WriteString(c, input)
		if err == nil {
			_, err = io.Copy(&output, io.LimitReader(c, maxScriptOutput))
		}
		done <- err
	}()
	select {
	case err := <-done:
		return output.String(), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// Argv is the program and arguments that run text in a Unix shell, for a caller
// that has the node start them later. It is nil for any other interpreter.
func (s Shell) Argv(text string) []string {
	name := s.Interpreter
	switch {
	case !s.hasPrologue() || s.isPowerShell():
		return nil
	case s.Login:
		return []string{name, "-l", "-c", text}
	case name == "zsh" || name == "fish":
		return []string{name, "-c", text}
	case s.Language() == sshx.DialectCsh:
		return []string{name, "-f", "-c", text}
	case name == "bash":
		return append([]string{name, "--norc"}, textOption(text)...)
	}
	return append([]string{name}, textOption(text)...)
}

var stopSpooledScript = lazily("spool.sh", "stop_spooled.sh")

// StopArgv is a program with which the node itself ends the shielded command, if
// that is still running. It must be started as the command's user.
func (h Handle) StopArgv() []string { return scriptArgv(stopSpooledScript(), h.ID, stopScript) }
