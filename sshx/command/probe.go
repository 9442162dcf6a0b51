package command

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/sshx"
)

const probeTimeout = 12 * time.Second // for all probes of a node together

// A probe makes one family of shells, and no other, print
// xops-probe:42:INTERPRETER:FACTS: after the system's name on Unix. None
// changes anything in any shell.
type probe struct {
	dialect string
	line    string
}

var (
	unixProbes = []probe{
		{dialect: sshx.DialectPosix, line: probeScript},
		{dialect: sshx.DialectFish, line: `uname; echo xops-probe:(math 40 + 2):fish:own $FISH_VERSION:`},
		{dialect: sshx.DialectCsh, line: `@ xops = 40 + 2; uname; echo xops-probe:${xops}:csh:own tcsh=${?tcsh}:`},
	}
	// These two give "powershell" for the interpreter if it is installed.
	windowsProbes = []probe{
		{
			dialect: sshx.DialectCmd,
			line:    `set /a 6*7 | findstr 42 && for %i in (powershell.exe) do @echo xops-probe:42:%~n$PATH:i:%OS%:`,
		},
		{
			dialect: sshx.DialectPowerShell,
			line: `'xops-probe:' + 6*7 + ':' + ` +
				`$(if (Get-Command powershell.exe -ErrorAction Ignore) {'powershell'}) + '::'`,
		},
	}

	probeAnswer = lazy.Compile(`xops-probe:42:([a-z]*):([^\r\n]*):\r?\n`)
	bsdName     = lazy.Compile(`(BSD|DragonFly)\r?\n`) // a banner that matches only costs an approval
)

// probe finds the account's shell, once for each connection.
func (r *Runner) probe(ctx context.Context, n *sshx.Node) (Shell, error) {
	conn, err := r.pool.Conn(ctx, n)
	if err != nil {
		return Shell{}, err
	}
	probes := slices.Concat(unixProbes, windowsProbes)
	if strings.Contains(conn.Software(), "Windows") {
		probes = slices.Concat(windowsProbes, unixProbes)
	}
	find := func(ctx context.Context) (Shell, error) { return r.tryProbes(ctx, n, probes) }
	return sshx.Remember(ctx, conn, "shell", find, fault.ProbeFailed)
}

func (r *Runner) tryProbes(ctx context.Context, n *sshx.Node, probes []probe) (Shell, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var outputs []string
	for _, p := range probes {
		output, err := r.sendProbe(ctx, n, p)
		if err != nil {
			return Shell{}, err
		}
		if probeAnswer.MatchString(output) {
			return p.readAnswer(n, output)
		}
		outputs = append(outputs, output)
	}
	return Shell{}, fault.New(fault.ShellUnknown, "%s answered the shell probe with %s, so nothing was run; "+
		"for a network device or a forced command set execution.interpreter to server, "+
		"for an SFTP-only account use files only, and otherwise check that no start-up file (%s) "+
		"exits or starts another shell", n.ID, excerpt(outputs[0]), accountStartupFiles)
}

func (r *Runner) sendProbe(ctx context.Context, n *sshx.Node, p probe) (string, error) {
	output, result := r.Run(ctx, n, Command{Shell: Shell{Interpreter: sshx.InterpreterServer}, Text: p.line})
	output = p.withoutEcho(output)
	var cause error
	switch {
	case result.Outcome == NotStarted:
		return "", result.Err
	case result.Outcome == Unknown && ctx.Err() != nil:
		cause = ctx.Err()
	case output == "" && (result.Outcome == Unknown || result.Cut):
		cause = errors.New("the connection or its channel closed")
	default:
		return output, nil
	}
	return "", fault.New(fault.ProbeFailed, "the shell on %s did not answer the probe (%w) and said %s, "+
		"so nothing was run; try again, check that no start-up file (%s) waits, "+
		"or set execution.interpreter and launch_dialect for the node",
		n.ID, cause, excerpt(output), accountStartupFiles)
}

// withoutEcho leaves out our line, which a server that refuses it may quote.
func (p probe) withoutEcho(output string) string {
	const shortened = "(the probe)"
	return strings.NewReplacer(strconv.Quote(p.line), shortened, p.line, shortened).Replace(output)
}

// readAnswer takes output that matches probeAnswer.
func (p probe) readAnswer(n *sshx.Node, output string) (Shell, error) {
	answer := probeAnswer.FindStringSubmatch(output)
	facts := strings.Fields(answer[2])
	if slices.Contains(facts, "restricted") {
		return Shell{}, fault.New(fault.ShellUnknown, "the account on %s has a restricted shell, such as rbash, "+
			"so nothing was run; set execution.interpreter to server, which sends commands as they are", n.ID)
	}
	return Shell{
		Interpreter: pickInterpreter(p.dialect, answer[1], facts),
		Dialect:     p.dialect,
		Vouched:     true,
		Probed:      true,
		BSD:         bsdName.MatchString(output),
		Own:         slices.Contains(facts, "own"),
		Bash51:      slices.Contains(facts, "bash5.1"),
	}, nil
}

// pickInterpreter never returns a name that the node made up.
func pickInterpreter(dialect, named string, facts []string) string {
	switch dialect {
	case sshx.DialectFish:
		return "fish"
	case sshx.DialectCsh:
		if slices.Contains(facts, "tcsh=1") {
			return "tcsh"
		}
		return "csh"
	case sshx.DialectCmd:
		if named == "powershell" {
			return sshx.InterpreterServer
		}
		return "cmd"
	case sshx.DialectPowerShell:
		if named == "powershell" {
			return "powershell"
		}
		return "pwsh"
	}
	if sshx.Language(named) == sshx.DialectPosix {
		return named
	}
	return "sh"
}
