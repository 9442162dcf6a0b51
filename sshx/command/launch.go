package command

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/internal/base/shellquote"
	"xops/sshx"
)

const (
	// Linux takes 128 KiB in one argument, and the server hands the shell a line as one.
	maxArgumentBytes = 127 << 10
	// Dropbear ends the whole connection over a longer line. No server but
	// OpenSSH is assumed to take more.
	maxShortLineBytes = 9000
	maxCmdLineBytes   = 8191

	markPrefix      = "xops-"
	markRandomBytes = 8

	// unixOnly starts every line that has a prologue. Unix shells do nothing
	// with it; to cmd the line is a label, and PowerShell refuses to parse it.
	// So a wrong dialect never lets those read our quoting.
	unixOnly = ": </dev/null; "

	// promptAnswers is how many questions of start-up files get an empty line.
	promptAnswers = 8
)

// A server is what a launch depends on in the SSH server.
type server struct {
	isOpenSSH  bool
	isDropbear bool
}

func serverOf(conn *sshx.Conn) server {
	return server{isOpenSSH: conn.IsOpenSSH(), isDropbear: strings.HasPrefix(conn.Software(), "dropbear")}
}

func (s server) maxLineBytes() int {
	if s.isOpenSSH {
		return maxArgumentBytes
	}
	return maxShortLineBytes
}

// A launch is the line that starts a request by one method on one server.
type launch struct {
	request request
	method  method
	server  server

	line     string
	mark     string // "" without a prologue
	longLine string // for load.sh, if line is only that
}

func newLaunch(r request, m method, s server) (*launch, error) {
	l := &launch{request: r, method: m, server: s}
	if !r.hasPrologue() {
		l.line = bareLine(r.Command)
		return l, l.checkBareLine()
	}
	if m.shields(r) {
		return l, l.shield()
	}
	l.mark = markPrefix + digest.Random(markRandomBytes)

	if l.runsInAccountShell() {
		l.line = l.accountShellLine()
		if len(l.line) <= s.maxLineBytes() {
			return l, nil
		}
	}

	return l, l.become(l.argv(), "")
}

// become sets a line by which the account's shell takes the steps, and then becomes argv.
func (l *launch) become(argv []string, steps string) error {
	for _, word := range argv {
		if len(word) > maxArgumentBytes {
			return errTooLong(len(word), maxArgumentBytes)
		}
	}
	l.line = unixOnly + steps + execStep(argv, l.request.Shell)
	if len(l.line) > l.server.maxLineBytes() {
		l.longLine = asciiOnly(printfEscapes.Replace("exec " + shellquote.Quote(argv...)))
		l.line = unixOnly + steps + execStep(scriptArgv(loadScript, l.mark), l.request.Shell)
	}
	return nil
}

// bareLine is the line for a shell that cannot run a prologue.
func bareLine(c Command) string {
	switch {
	case c.Shell.Interpreter == "cmd":
		return cmdLine(c.Text)
	case c.Shell.isPowerShell():
		return powerShellLine(c)
	}
	return c.Text
}

func (l *launch) checkBareLine() error {
	limit := maxArgumentBytes
	switch {
	case l.request.Shell.Dialect == sshx.DialectCmd:
		limit = maxCmdLineBytes
	case l.server.isDropbear:
		limit = maxShortLineBytes
	}
	if len(l.line) > limit {
		return errTooLong(len(l.line), limit)
	}
	return nil
}

func errTooLong(size, limit int) error {
	return fault.New(fault.InvalidCommand, "the command takes %d bytes once quoted, and the node accepts %d; "+
		"pass the script as stdin, or write it to a file and run that", size, limit)
}

// argv is the chain of programs that leads from the account to the command.
func (l *launch) argv() []string {
	if !l.method.raises() {
		return l.commandArgv()
	}
	argv := scriptArgv(raiseScript, l.mark, l.raiseOption())
	if l.method.direct {
		return append(argv, l.namedArgv()...)
	}

	asRoot := append(scriptArgv(raisedScript, l.mark, l.rootInputOption()), l.commandArgv()...)
	switch {
	case l.method.mode == sudoSu:
		// The prompt is recognised by its English words. su - clears the setting again.
		return append(argv, "env", "LC_ALL=C", "su", "-", "root", "-c", execLine(asRoot, Shell{}))
	case l.method.mode == sudoSudo:
		argv = append(argv, "sudo", "-S", "-p", l.sudoPromptFormat())
	case l.method.mode == sudoSudoer:
		argv = append(argv, "sudo", "-n")
	case l.method.terminal:
		argv = append(argv, "doas")
	default:
		argv = append(argv, "doas", "-n")
	}
	return slices.Concat(argv, l.runAsOptions(), []string{"--"}, asRoot)
}

// commandArgv is the part of the chain that runs as the command's user.
func (l *launch) commandArgv() []string {
	if l.isShielded() {
		return l.shieldArgv()
	}
	return append(l.envArgv(), l.interpreterArgv()...)
}

// envArgv is the stage that sets the command's variables, if it has any.
func (l *launch) envArgv() []string {
	if !l.request.hasEnv() {
		return nil
	}
	return scriptArgv(envScript, l.mark)
}

func (l *launch) namedArgv() []string {
	prompt := ""
	if l.method.mayPrompt() {
		prompt = l.sudoPromptFormat()
	}
	input := "none"
	switch {
	case l.request.isStream:
		input = "stream"
	case l.request.hasInput():
		input = "stdin"
	}
	return append(scriptArgv(namedScript, l.mark, prompt, l.request.RunAs, l.request.Cwd, input), l.request.plainArgv()...)
}

// raiseOption is the second argument of raise.sh.
func (l *launch) raiseOption() string {
	if l.method.terminal {
		return "terminal"
	}
	return gateOption(l.hasRaiseGate())
}

func gateOption(gated bool) string {
	if gated {
		return "gate"
	}
	return "open"
}

// rootInputOption is the second argument of raised.sh.
func (l *launch) rootInputOption() string {
	if !l.method.terminal || l.request.isStream || l.request.Terminal || l.isShielded() {
		return "all"
	}
	gateBytes := len(l.startupInput()) + len(l.gateLine())
	total := 0
	if l.request.hasEnv() {
		total += gateBytes + len(l.request.envLine())
	}
	if l.request.hasInput() {
		total += gateBytes + len(l.request.Stdin)
	}
	return strconv.Itoa(total)
}

// hasRaiseGate reports whether raise.sh waits for us. That costs a round trip,
// so it does only where it must.
func (l *launch) hasRaiseGate() bool {
	m := l.method
	return m.terminal || m.direct || (m.mayPrompt() && m.startupTime > 0)
}

// hasReadyGate reports whether the prologue waits for us. That costs nothing,
// since the input could not have been sent any sooner.
func (l *launch) hasReadyGate() bool {
	return l.request.hasInput() && !l.method.direct && !l.isShielded()
}

// gates counts the stages that wait for us.
func (l *launch) gates() int {
	stages := []bool{l.longLine != "", l.hasRaiseGate(), l.request.hasEnv(), l.hasReadyGate()}
	if l.isShielded() {
		stages = []bool{l.longLine != "", l.hasRaiseGate(), l.hasInputGate()}
	}
	count := 0
	for _, waits := range stages {
		if waits {
			count++
		}
	}
	return count
}

// gateLine lets a waiting stage go on.
func (l *launch) gateLine() string { return l.mark + "\n" }

// startupInput is what start-up files may read while stdin must stay open. To a
// question, an empty line is the nearest thing to the end of the input. A shell
// that a start-up file has started runs the last line, and so gives itself away.
func (l *launch) startupInput() string {
	return strings.Repeat("\n", promptAnswers) + "echo " + l.mark + ":'" + string(eventOtherShell) + "':0:0\n"
}

// sudo prints %% as %, so an echo of our line is not taken for its prompt.
func (l *launch) sudoPromptFormat() string { return l.mark + ":%%:" }
func (l *launch) sudoPrompt() string       { return l.mark + ":%:" }

// printfEscapes puts text on one line, from which printf %b restores it.
var printfEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`)

// asciiOnly escapes other bytes and NUL for printf %b, since read drops some of them in some shells.
func asciiOnly(escaped string) string {
	var b strings.Builder
	for _, c := range []byte(escaped) {
		if c != 0 && c < utf8.RuneSelf {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, `\0%03o`, c)
		}
	}
	return b.String()
}

// execLine has any Unix shell become argv.
func execLine(argv []string, reader Shell) string { return unixOnly + execStep(argv, reader) }

func execStep(argv []string, reader Shell) string {
	words := quoteForAnyShell(argv...)
	mayBeCsh := !reader.Probed || reader.Dialect == sshx.DialectCsh
	if mayBeCsh && strings.Contains(words, "\n") {
		// csh ends a quoted word at a newline, and would run the lines after it.
		escaped := printfEscapes.Replace(shellquote.Quote(argv...))
		words = quoteForAnyShell(scriptArgv(`eval "exec $(printf %b "$1")"`, escaped)...)
	}
	return "exec " + words
}

// quoteForAnyShell also suits csh, which expands ! even inside single quotes.
func quoteForAnyShell(words ...string) string {
	return strings.ReplaceAll(shellquote.Quote(words...), "!", `'\!'`)
}
