package command

import (
	"strconv"
	"strings"

	"xops/sshx"
)

func (l *launch) isShielded() bool { return l.method.shields(l.request) }

// mark is the same in every process, so that any can read the spool.
func (h Handle) mark() string { return markPrefix + h.ID[:2*markRandomBytes] }

// shield sets the line for a shielded command.
func (l *launch) shield() error {
	handle := l.request.Shield.Handle
	if err := handle.validate(); err != nil {
		return err
	}
	l.mark = handle.mark()
	if l.runsInAccountShell() && len(l.accountShellLine()) <= maxArgumentBytes {
		return l.become(l.argv(), l.handOverSteps())
	}
	l.request.Shell.Own = false // a second shell gets the text unquoted, as without a shield
	return l.become(l.argv(), "")
}

// shieldArgv is the chain from the command's user on. The shield has to be the
// command's parent, to learn its exit status.
func (l *launch) shieldArgv() []string {
	handle := l.request.Shield.Handle
	line := "pipe"
	if l.method.terminal {
		line = "terminal"
	}
	scripts := shieldScripts()
	argv := scriptArgv(scripts[0], scripts[1], scripts[2],
		l.mark, handle.ID, strconv.Itoa(handle.TimeoutSeconds), gateOption(l.hasInputGate()), line)
	argv = append(argv, l.envArgv()...)
	argv = append(argv, l.startupArgv()...)
	if l.runsInAccountShell() {
		return append(argv, l.againArgv()...)
	}
	return append(argv, l.interpreterArgv()...)
}

// startupArgv is the stage that gives start-up files an input of their own, if they need one.
func (l *launch) startupArgv() []string {
	script := `exec "$@"`
	if l.parksInput() {
		script += " 8<&0"
	}
	switch {
	case l.request.Shell.Login:
		return scriptArgv(script + " <<'END'\n" + l.startupInput() + "END\n")
	case l.parksInput():
		return scriptArgv(script + " </dev/null")
	}
	return nil
}

// parksInput reports whether start-up files come between the shield and the
// command. They must not get its input, which waits on descriptor 8 meanwhile.
func (l *launch) parksInput() bool {
	shell := l.request.Shell
	readsStartupFiles := shell.Login || shell.Interpreter == "zsh" || shell.Interpreter == "fish"
	return l.isShielded() && l.request.hasInput() && readsStartupFiles
}

// handOverSteps leave what again.sh needs. They are the last that the account's
// first shell does, and lead into its exec. Where that cannot be had, the command runs attached.
func (l *launch) handOverSteps() string {
	name := l.request.Shell.Interpreter
	syntax := syntaxOf(name)
	orDecline := syntax.orEnd(`printf '%s:%s:0:0\n' "$1" "$2"; exit 1`, l.mark, string(eventNoSpool)) + "; "
	switch {
	case name == "bash":
		return `builtin export xops_shell="$BASH"; builtin test -x "$BASH" -a -e /dev/fd/0` + orDecline +
			`builtin set -- "$(builtin trap -p)"; command exec 9< <(` + bashStateScript() + "); command "
	case syntax == shSyntax:
		return `export xops_shell="$0"; `
	}
	isInstalled := quoteForAnyShell(scriptArgv(`command -v "$1" >/dev/null`, name)...)
	return isInstalled + orDecline + syntax.exportStep("xops_shell", name) + "; " + strings.TrimSuffix(syntax.exec, "exec")
}

// againArgv has a second process of the account's shell read the command.
func (l *launch) againArgv() []string {
	shell := l.request.Shell
	switch {
	case shell.Interpreter == "bash":
		return scriptArgv(againScript(), "bash", "--norc", "-c", l.accountShellLine(), "bash")
	case syntaxOf(shell.Interpreter) == shSyntax:
		return scriptArgv(againScript(), sshx.DialectPosix, "-c", l.accountShellLine())
	}
	return scriptArgv(againScript(), "other", "-c", l.accountShellLine())
}

// hasInputGate reports whether shield.sh waits for inputLine.
func (l *launch) hasInputGate() bool { return l.request.hasEnv() || l.request.hasInput() }

// inputLine is all that the stages after the shield read, and then the mark,
// which shows that it is whole. printf stops at the \c.
func (l *launch) inputLine() string {
	input := l.request.Stdin
	if l.request.hasEnv() {
		input = l.gateLine() + l.request.envLine() + input
	}
	return asciiOnly(printfEscapes.Replace(input)) + `\c` + l.mark + "\n"
}
