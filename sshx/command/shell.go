package command

import (
	"cmp"
	"context"

	"xops/internal/base/fault"
	"xops/sshx"
)

// A Shell is how text is run on one node.
type Shell struct {
	Interpreter string
	Dialect     string
	Login       bool
	// Vouched says that the dialect comes from the configuration or the probe.
	// Without it, Language rests on the caller's word. A line with a prologue
	// runs nothing in a shell that cannot read it, but what the interpreter
	// "server" sends could meet any shell.
	Vouched bool

	// The rest is what the probe found, if Probed is set.
	Probed bool
	BSD    bool
	Own    bool // the interpreter is the account's own shell
	Bash51 bool // and that is bash 5.1 or later
}

// Language is what the text will be read as: one of sshx.Dialects.
func (s Shell) Language() string { return cmp.Or(sshx.Language(s.Interpreter), s.Dialect) }

func (s Shell) String() string {
	if s.Login {
		return s.Interpreter + " (login) under " + s.Dialect
	}
	return s.Interpreter + " under " + s.Dialect
}

func (s Shell) hasPrologue() bool {
	return s.Interpreter != sshx.InterpreterServer && sshx.IsUnixDialect(s.Dialect)
}

func (s Shell) isPowerShell() bool { return sshx.Language(s.Interpreter) == sshx.DialectPowerShell }

// Shell settles how text runs on n: the request, then the configuration, then
// the probe for what both leave open.
func (r *Runner) Shell(ctx context.Context, n *sshx.Node, requested sshx.Execution) (Shell, error) {
	e := requested.Over(n.Execution)
	if err := e.Validate(); err != nil {
		return Shell{}, fault.New(fault.InvalidExecution, "%w", err)
	}
	shell, err := r.chooseShell(ctx, n, e)
	if err != nil {
		return Shell{}, err
	}
	shell.Login = e.Login != nil && *e.Login

	chosen := sshx.Execution{Interpreter: shell.Interpreter, Dialect: shell.Dialect}
	if shell.Login {
		chosen.Login = e.Login
	}
	if err := chosen.Validate(); err != nil {
		return Shell{}, fault.New(fault.InvalidExecution, "on %s, %w", n.ID, err)
	}
	return shell, nil
}

// chooseShell fills in the interpreter and the dialect.
func (r *Runner) chooseShell(ctx context.Context, n *sshx.Node, e sshx.Execution) (Shell, error) {
	given := Shell{
		Interpreter: e.Interpreter,
		Dialect:     e.Dialect,
		Vouched:     e.Dialect != "" && e.Dialect == n.Execution.Dialect,
	}
	onlyDialect := e.Interpreter == "" && e.Dialect != ""
	if e.Interpreter == sshx.InterpreterServer || onlyDialect {
		given.Interpreter = sshx.InterpreterServer
		given.Dialect = cmp.Or(e.Dialect, sshx.DialectUnknown)
		return given, nil
	}

	// Other shells would run parts of a line that is quoted for cmd, so the
	// caller's word is not enough for that.
	needsProbe := e.Dialect == "" || (e.Interpreter == "cmd" && !given.Vouched)
	if !needsProbe {
		return given, nil
	}
	// A switch or a forced command would act on the probe.
	if n.Execution.Interpreter == sshx.InterpreterServer || n.Execution.Device() {
		return Shell{}, fault.New(fault.InvalidExecution, "%s is configured to take commands as they are, "+
			"and so gets no probe, which %s would need there; leave execution out", n.ID, e.Interpreter)
	}

	found, err := r.probe(ctx, n)
	if err != nil {
		return Shell{}, err
	}
	if e.Dialect != "" && e.Dialect != found.Dialect {
		return Shell{}, fault.New(fault.InvalidExecution,
			"the shell on %s is %s, not %s; leave execution out", n.ID, found.Dialect, e.Dialect)
	}
	if e.Interpreter != "" && e.Interpreter != found.Interpreter {
		found.Interpreter = e.Interpreter
		found.Own = false
		found.Bash51 = false
	}
	return found, nil
}
