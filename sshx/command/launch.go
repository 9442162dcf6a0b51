package command

import (
	"path"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx"
)

const (
	// Linux takes 128 KiB in one argument, and sshd drops the whole connection
	// over a message of 256 KiB.
	maxLineBytes    = 127 << 10
	maxCmdLineBytes = 8191

	// inert starts every wrapped line. POSIX shells and fish do nothing with it;
	// to cmd the line is a label, and PowerShell refuses to parse it. So a wrong
	// dialect never lets another shell read our quoting.
	inert = ": </dev/null; "
)

// A Command is text to run by a plan.
type Command struct {
	Shell Shell
	Text  string
	Stdin string
	Cwd   string
	Sudo  bool
	Safe  bool // rated so, which means that it names programs and no shell functions
}

// A launch is the line that sshd gets. A wrapped one has a prologue that prints
// MARK:ready:PID:PPID and then becomes the interpreter. That line sets login
// noise and password prompts apart from output, and names the process to stop.
// If it cannot be printed, we have hung up, and the command must not start.
type launch struct {
	line  string
	mark  string // "" without a prologue
	mode  string // "", or the sudo mode that raises it to root
	stdin string
	piped bool // the caller writes to stdin later
	stops bool // it ends another command, which is worth a try at any password
}

// deaf reports whether nothing will ever be written to stdin.
func (l launch) deaf() bool { return l.stdin == "" && !l.piped && !mayPrompt(l.mode) }

// Check reports why c cannot run on n, as far as is known without connecting.
func (c Command) Check(n *sshx.Node) error {
	_, err := c.launch(n, n.SudoMode)
	return err
}

func (c Command) launch(n *sshx.Node, mode string) (launch, error) {
	refuse := func(format string, args ...any) (launch, error) {
		return launch{}, fault.New(fault.InvalidCommand, format, args...)
	}
	plan, powerShell := c.Shell, c.Shell.Interpreter != "server" && c.Shell.Language() == sshx.DialectPowerShell
	if !c.Sudo {
		mode = sudoRoot // which adds nothing
	}
	switch {
	case strings.ContainsRune(c.Text+c.Cwd, 0):
		return refuse("a command line cannot hold a NUL character; pass such data as stdin")
	case c.Cwd != "" && !plan.wrapped() && !powerShell:
		return refuse("interpreter %s cannot set cwd; change directory in the command", plan.Interpreter)
	case c.Cwd != "" && plan.wrapped() && !path.IsAbs(c.Cwd):
		return refuse("cwd %q is not absolute; give the whole path", c.Cwd)
	case c.Sudo && (!plan.wrapped() || powerShell):
		return launch{}, fault.New(fault.SudoUnavailable, "interpreter %s cannot be run under sudo; use bash, sh, zsh or fish", plan.Interpreter)
	case mode == sudoNone:
		return launch{}, errSudoNone(n)
	case mode == sudoSu && c.Stdin != "":
		return refuse("%s becomes root by su, whose terminal cannot carry stdin; use a here-document in the command", n.ID)
	case plan.Interpreter == "cmd" && strings.ContainsAny(c.Text, "\r\n"):
		return refuse("cmd would drop all but the first line; join the lines with &, or use powershell")
	}

	l := launch{line: c.Text}
	switch {
	case plan.wrapped():
		l = c.wrap(mode)
	case plan.Interpreter == "cmd":
		if strings.HasPrefix(l.line, `"`) {
			l.line = `"` + l.line + `"` // cmd /c strips one pair
		}
		l.line = "cmd.exe /d /c " + cmdEscapes.Replace(l.line)
	case powerShell && plan.Dialect == sshx.DialectPowerShell:
		l.line = "& " + strings.Join(c.argv(), " ") + "; exit $LASTEXITCODE"
	case powerShell:
		l.line = strings.Join(c.argv(), " ")
	}
	limit := maxLineBytes
	if plan.Dialect == sshx.DialectCmd {
		limit = maxCmdLineBytes
	}
	if len(l.line) > limit {
		return refuse("the command takes %d bytes once quoted, and the shell accepts %d; pass the script as stdin, or write it to a file and run that", len(l.line), limit)
	}
	l.stdin = c.Stdin
	return l, nil
}

func (c Command) wrap(mode string) launch {
	redirect := ""
	if c.Stdin == "" {
		redirect = " </dev/null"
	}
	if mode == sudoRoot && c.Cwd == "" && c.Shell.Dialect == sshx.DialectPosix && c.Shell.Vouched {
		// The account's own shell can run the prologue, which saves starting sh.
		l := launch{mark: newMark()}
		argv := c.argv()
		if c.loneProgram() {
			argv = strings.Fields(c.Text)
		}
		l.line = inert + l.announce("ready") + " && exec " + Quote(argv...) + redirect + " 2>&1"
		return l
	}
	return wrapArgv(mode, c.Cwd, redirect, c.argv())
}

var bashWords = strings.Fields(`. alias bg bind break builtin caller case cd command compgen complete compopt continue coproc declare
	dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history if in
	jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source suspend test
	then time times trap true type typeset ulimit umask unalias unset until wait while`)

// loneProgram reports whether a second bash would only start one program, which
// the account's own bash can do as well.
func (c Command) loneProgram() bool {
	words := strings.Fields(c.Text)
	return c.Safe && c.Shell.Interpreter == "bash" && c.Shell.Own && !c.Shell.Login &&
		strings.Trim(c.Text, plainBytes+" ") == "" && len(words) > 0 && !slices.Contains(bashWords, words[0])
}

// wrapArgv runs argv behind the prologue, raised to root by mode. Both output
// streams share one pipe, which keeps their order.
func wrapArgv(mode, cwd, redirect string, argv []string) launch {
	l := launch{mark: newMark()}
	script := l.announce("ready") + ` && exec "$@"` + redirect
	if cwd != "" {
		script = "cd " + Quote(cwd) + " || { " + l.announce("cwd") + "; exit 1; }; " + script
	}
	if mode == sudoSu {
		// Nobody reads the terminal, and its hang-up would end leftover children or,
		// at our shutdown, the command.
		script = "export PAGER=cat; trap '' HUP; " + script
	}
	argv = append([]string{"sh", "-c", script, "sh"}, argv...)
	switch mode {
	case "", sudoRoot:
	case sudoSudoer:
		l.mode = mode
		argv = append([]string{"sudo", "-n", "--"}, argv...)
	case sudoSu:
		l.mode = mode
		argv = []string{"sh", "-c", l.announce("su") + `; export LC_ALL=C; exec su - root -c "$1"`, "sh", "exec " + Quote(argv...)}
	default:
		// sudo prints %% as %, so an echo of this line is not taken for its prompt.
		l.mode = mode
		argv = append([]string{"sudo", "-S", "-p", l.mark + ":%%:", "--"}, argv...)
	}
	l.line = inert + "exec " + Quote(argv...) + " 2>&1"
	return l
}

func newMark() string { return "xops-" + digest.Random(8) }

func (l launch) announce(event string) string {
	return `echo "` + l.mark + ":" + event + `:$$:$PPID"`
}
