package command

import (
	"fmt"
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
	l.mark = markPrefix + digest.Random(markRandomBytes)

	if l.runsInAccountShell() {
		l.line = l.accountShellLine()
		if len(l.line) <= s.maxLineBytes() {
			return l, nil
		}
	}

	argv := l.argv()
	for _, word := range argv {
		if len(word) > maxArgumentBytes {
			return nil, errTooLong(len(word), maxArgumentBytes)
		}
	}
	l.line = execLine(argv, r.Shell)
	if len(l.line) > s.maxLineBytes() {
		l.longLine = asciiOnly(printfEscapes.Replace("exec " + shellquote.Quote(argv...)))
		l.line = execLine(scriptArgv(loadScript, l.mark), r.Shell)
	}
	return l, nil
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
		argv = append(argv, "sudo", "-S", "-p", l.sudoPromptFormat(), "--")
	case l.method.mode == sudoSudoer:
		argv = append(argv, "sudo", "-n", "--")
	case l.method.terminal:
		argv = append(argv, "doas", "--")
	default:
		argv = append(argv, "doas", "-n", "--")
	}
	return append(argv, asRoot...)
}

// commandArgv is the part of the chain that runs as the command's user.
func (l *launch) commandArgv() []string {
	if !l.request.hasEnv() {
		return l.interpreterArgv()
	}
	return append(scriptArgv(envScript, l.mark), l.interpreterArgv()...)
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
	return append(scriptArgv(namedScript, l.mark, prompt, l.request.Cwd, input), l.request.plainArgv()...)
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
	if !l.method.terminal || l.request.isStream || l.request.Terminal {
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
func (l *launch) hasReadyGate() bool { return l.request.hasInput() && !l.method.direct }

// gates counts the stages that wait for us.
func (l *launch) gates() int {
	count := 0
	for _, waits := range []bool{l.longLine != "", l.hasRaiseGate(), l.request.hasEnv(), l.hasReadyGate()} {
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

// asciiOnly escapes other bytes for printf %b, since read drops some of them in some shells.
func asciiOnly(escaped string) string {
	var b strings.Builder
	for _, c := range []byte(escaped) {
		if c < utf8.RuneSelf {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, `\0%03o`, c)
		}
	}
	return b.String()
}

// execLine has any Unix shell become argv.
func execLine(argv []string, reader Shell) string {
	words := quoteForAnyShell(argv...)
	mayBeCsh := !reader.Probed || reader.Dialect == sshx.DialectCsh
	if mayBeCsh && strings.Contains(words, "\n") {
		// csh ends a quoted word at a newline, and would run the lines after it.
		escaped := printfEscapes.Replace(shellquote.Quote(argv...))
		words = quoteForAnyShell(scriptArgv(`eval "exec $(printf %b "$1")"`, escaped)...)
	}
	return unixOnly + "exec " + words
}

// quoteForAnyShell also suits csh, which expands ! even inside single quotes.
func quoteForAnyShell(words ...string) string {
	return strings.ReplaceAll(shellquote.Quote(words...), "!", `'\!'`)
}
