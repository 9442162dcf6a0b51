package command

import (
	"fmt"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/shellquote"
	"xops/sshx"
)

// markVariable carries the mark to a command's children, for stop.sh to find them by.
const markVariable = "XOPS_COMMAND"

// A shellSyntax is how a prologue is written for one kind of shell. Where a
// start-up file may have defined a function, the shell's builtin is named.
type shellSyntax struct {
	cd     string
	export string // a format that takes a name and a value
	exec   string
	// printf is "" for a shell that can neither name its own parent nor redirect
	// itself, and so needs ready.sh.
	printf string
	// restorePath is for a shell that reads its start-up files again under a
	// shield. They may have added to PATH a second time.
	restorePath string
}

var (
	shSyntax = shellSyntax{cd: "cd", export: "export %s=%s", exec: "exec", printf: "printf"}

	bashSyntax = shellSyntax{
		cd:     "builtin cd",
		export: "builtin export %s=%s",
		exec:   "command exec", // under builtin, its redirections would not last
		printf: "builtin printf",
	}
	zshSyntax = shellSyntax{
		cd:     "builtin cd",
		export: "builtin export %s=%s",
		exec:   "builtin exec",
		printf: "builtin printf",

		restorePath: "PATH=$XOPS_PATH; builtin unset XOPS_PATH",
	}
	fishSyntax = shellSyntax{
		cd:     "builtin cd",
		export: "builtin set -gx %s %s",
		exec:   "exec",

		restorePath: "builtin set -gx PATH $XOPS_PATH; builtin set -e XOPS_PATH",
	}
	cshSyntax = shellSyntax{
		cd:     "chdir",
		export: "setenv %s %s",
		exec:   "exec",

		restorePath: `setenv PATH "$XOPS_PATH"; unsetenv XOPS_PATH`,
	}
)

func (s shellSyntax) exportStep(name, value string) string { return fmt.Sprintf(s.export, name, value) }

// orEnd follows a step whose failure must end the shell. The shell is replaced
// by a script, since tcsh -c reads on after exit.
func (s shellSyntax) orEnd(script string, args ...string) string {
	return " || " + s.exec + " " + quoteForAnyShell(scriptArgv(script, args...)...)
}

func syntaxOf(interpreter string) shellSyntax {
	switch interpreter {
	case "bash":
		return bashSyntax
	case "zsh":
		return zshSyntax
	case "fish":
		return fishSyntax
	case "csh", "tcsh":
		return cshSyntax
	}
	return shSyntax
}

// prologue is the text that runs last before the command. If it cannot print
// its mark, we have hung up, and the command must not start.
func (l *launch) prologue(syntax shellSyntax) string {
	var steps []string
	if cwd := l.request.Cwd; cwd != "" {
		orFail := syntax.orEnd(`printf '%s:%s:0:0\n' "$1" "$2"; exit 1`, l.mark, string(eventBadCwd))
		steps = append(steps, syntax.cd+" "+quoteForAnyShell(cwd)+orFail)
	}
	// Elsewhere the command has a process group of its own.
	if (!l.server.isOpenSSH || l.method.terminal) && !l.isShielded() {
		steps = append(steps, syntax.exportStep(markVariable, l.mark))
	}
	if l.request.Terminal {
		steps = append(steps, l.requireTerminalStep(syntax))
	}
	if l.isShielded() && l.runsInAccountShell() && syntax.restorePath != "" {
		steps = append(steps, syntax.restorePath)
	}
	if l.parksInput() && syntax.printf != "" {
		steps = append(steps, syntax.exec+" <&8 8<&-"+syntax.orEnd("exit 1"))
	}
	steps = append(steps, l.unattendedSteps(syntax)...)
	steps = append(steps, l.announceReady(syntax)+syntax.orEnd("exit 1"))
	if l.request.Terminal {
		steps = append(steps, terminalStep)
	}
	if syntax.printf != "" {
		steps = append(steps, syntax.exec+l.redirections())
	}
	return strings.Join(steps, "; ")
}

// unattended keeps pagers and package managers from waiting for a person.
var unattended = [...]struct{ name, value string }{
	{"PAGER", "cat"},
	{"GIT_PAGER", "cat"},
	{"SYSTEMD_PAGER", "cat"},
	{"MANPAGER", "cat"},
	{"GIT_TERMINAL_PROMPT", "0"},
	{"DEBIAN_FRONTEND", "noninteractive"},
	{"APT_LISTCHANGES_FRONTEND", "none"},
}

// unattendedSteps come after sudo and the start-up files, which cannot undo
// them. The command's own variables win.
func (l *launch) unattendedSteps(syntax shellSyntax) []string {
	if l.request.argv != nil || l.request.Terminal {
		return nil
	}
	var steps []string
	for _, variable := range unattended {
		if _, isSet := l.request.Env[variable.name]; !isSet {
			steps = append(steps, syntax.exportStep(variable.name, variable.value))
		}
	}
	return steps
}

func (l *launch) announceReady(syntax shellSyntax) string {
	if syntax.printf == "" || l.hasReadyGate() {
		return quoteForAnyShell(scriptArgv(readyScript, l.mark, gateOption(l.hasReadyGate()))...)
	}
	return syntax.printf + ` "%s:` + string(eventReady) + `:$$:$PPID\n" ` + l.mark
}

// redirections put both output streams on one pipe, which keeps their order.
func (l *launch) redirections() string {
	switch {
	case l.request.isStream:
		return " 2>/dev/null"
	case l.parksInput() && l.request.Shell.Interpreter == "fish":
		return " <&8 2>&1"
	case l.request.hasInput():
		return " 2>&1"
	}
	return " </dev/null 2>&1"
}

// runsInAccountShell reports whether the shell that the server starts can read
// the text itself. Then what its start-up files define applies, as under ssh.
func (l *launch) runsInAccountShell() bool {
	r := l.request
	// Of the csh family only tcsh is known to test a failed chdir, and none can quote a newline.
	canEnterCwd := r.Cwd == "" || r.Shell.Dialect != sshx.DialectCsh ||
		(r.Shell.Interpreter == "tcsh" && !strings.Contains(r.Cwd, "\n"))
	// Nor can any take the input that a shield has kept from its start-up files.
	canTakeInput := !r.hasInput() || r.Shell.Dialect != sshx.DialectCsh || !l.isShielded()
	return r.Shell.Own && !r.Shell.Login && !l.method.raises() && !r.hasEnv() && canEnterCwd && canTakeInput
}

func (l *launch) accountShellLine() string {
	syntax := syntaxOf(l.request.Shell.Interpreter)
	if syntax == shSyntax {
		// Such a shell has read no start-up file, so a second one loses nothing,
		// and its messages show no trace of the prologue.
		return unixOnly + l.prologue(syntax) + `; exec "$0" ` + shellquote.Quote(textOption(l.request.Text)...)
	}
	return unixOnly + l.textWithPrologue()
}

// interpreterArgv starts the command in a new process.
func (l *launch) interpreterArgv() []string {
	r := l.request
	name := r.Shell.Interpreter
	var argv []string
	switch {
	// These read start-up files, which the prologue must come after.
	case r.Shell.Login:
		return []string{name, "-l", "-c", l.textWithPrologue()}
	case name == "zsh" || name == "fish":
		return []string{name, "-c", l.textWithPrologue()}

	case r.argv != nil:
		argv = r.argv
	case r.Shell.isPowerShell():
		argv = powerShellArgv(r.Command)
	case r.Shell.Language() == sshx.DialectCsh:
		argv = []string{name, "-f", "-c", r.Text}
	case name == "bash":
		// Under sshd it would read .bashrc once more.
		argv = append([]string{name, "--norc"}, textOption(r.Text)...)
	default:
		argv = append([]string{name}, textOption(r.Text)...)
	}
	return scriptArgv(l.prologue(shSyntax)+`; exec "$@"`, argv...)
}

// textOption gives a POSIX shell text to run.
func textOption(text string) []string {
	if strings.HasPrefix(text, "-") || strings.HasPrefix(text, "+") {
		return []string{"-c", "--", text} // or it would be read as options
	}
	return []string{"-c", text}
}

// textWithPrologue is a script for the interpreter itself.
//
// Only fish gets the text through eval. The others replace themselves by the
// last program of a script, but not of an eval, and a shell that stayed would
// be found, with the text in its command line, by the text's own pgrep -f.
func (l *launch) textWithPrologue() string {
	shell := l.request.Shell
	prologue := l.prologue(syntaxOf(shell.Interpreter))
	switch {
	case shell.Interpreter == "fish":
		text := l.request.Text
		if strings.HasPrefix(text, "-") {
			text = " " + text // or it could be read as an option
		}
		return prologue + "; builtin eval " + shellquote.Quote(text) + l.redirections()
	case shell.Interpreter == "zsh" || shell.Bash51:
		return prologue + "; " + l.request.Text // on one line, so that line numbers stay true
	}
	// Older bash replaces itself only by a program that is alone on its line.
	// csh has no line numbers, and would drop the prologue with a faulty line.
	return prologue + "\n" + l.request.Text
}

// syntaxErrors match the complaint of a shell that parses the text together
// with the prologue, and so runs neither.
var syntaxErrors = map[string]*lazy.Regexp{
	"bash": lazy.Compile(`(?m)^[^:\s]*bash[^:\s]*: -c: (?s:.*)`),
	"zsh":  lazy.Compile(`(?m)^zsh:\d+: (?s:.*)`),
}

// syntaxErrorIn returns such a complaint as the shell would have made it of
// the text alone, or "".
func (l *launch) syntaxErrorIn(said string) string {
	interpreter := l.request.Shell.Interpreter
	pattern := syntaxErrors[interpreter]
	if pattern == nil || (interpreter == "bash" && !l.request.Shell.Bash51) {
		return ""
	}
	syntax := syntaxOf(interpreter)
	withoutOurs := strings.NewReplacer(unixOnly, "", l.prologue(syntax)+"; ", "")
	return withoutOurs.Replace(pattern.FindString(said))
}

const accountStartupFiles = "such as ~/.bashrc, ~/.zshenv, ~/.cshrc or ~/.config/fish/config.fish"

// startupFiles names, for an error, the files that the shell may have read.
func (s Shell) startupFiles() string {
	switch {
	case s.Interpreter == "bash" && s.Login:
		return "~/.bash_profile, ~/.profile, /etc/profile or ~/.bashrc"
	case s.Interpreter == "zsh" && s.Login:
		return "~/.zprofile, ~/.zlogin or ~/.zshenv"
	}
	return accountStartupFiles
}
