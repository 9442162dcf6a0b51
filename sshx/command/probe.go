package command

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/sshx"
)

const (
	probeTimeout     = 12 * time.Second
	probeStepTimeout = 5 * time.Second
)

// Each probe makes one family of shells, and no other, print xops-probe:42:
// and what it has installed, after the system's name on Unix. None changes
// anything in any shell.
var probes = []struct{ dialect, line string }{
	{sshx.DialectPosix, `s=; for i in bash sh zsh fish; do [ -n "$(command -v $i)" ] && s="$s $i"; done; uname; echo "xops-probe:$((6*7)):$s:${SHELL-}:"`},
	{sshx.DialectFish, `uname; echo xops-probe:(math 40 + 2):fish:$FISH_VERSION:`},
	{sshx.DialectCmd, `set /a 6*7 | findstr 42 && for %i in (powershell.exe) do @echo xops-probe:42:%~n$PATH:i:%OS%:`},
	{sshx.DialectPowerShell, `'xops-probe:' + 6*7 + ':' + $(if (Get-Command powershell.exe -ErrorAction Ignore) {'powershell'}) + '::'`},
}

var (
	probeAnswer = regexp.MustCompile(`xops-probe:42:([a-z ]*):([^\r\n]*):\r?\n`)
	bsdName     = regexp.MustCompile(`(BSD|DragonFly)\r?\n`) // a banner that matches only costs an approval
)

// probe finds the account's shell, once per connection. A POSIX shell answers
// in one round trip.
func (p *Runner) probe(ctx context.Context, n *sshx.Node) (Shell, error) {
	c, err := p.pool.Conn(ctx, n)
	if err != nil {
		return Shell{}, err
	}
	return sshx.Remember(ctx, c, "shell", func(ctx context.Context) (Shell, error) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		order := probes
		if strings.Contains(string(c.ServerVersion()), "Windows") {
			order = slices.Concat(probes[2:], probes[:2])
		}
		var first string
		for i, probe := range order {
			output, err := p.probeStep(ctx, n, probe.line)
			if err != nil {
				return Shell{}, err
			}
			if m := probeAnswer.FindStringSubmatch(output); m != nil {
				name := pickInterpreter(probe.dialect, strings.Fields(m[1]), m[2])
				return Shell{Interpreter: name, Dialect: probe.dialect, Own: name == path.Base(m[2]), BSD: bsdName.MatchString(output)}, nil
			}
			if i == 0 {
				first = output
			}
		}
		return Shell{}, fault.New(fault.ShellUnknown, "%s answered the shell probe with %s, so nothing was run; for a network device or a forced command set execution.interpreter to server, and for an SFTP-only account use the file tools", n.ID, excerpt(first))
	})
}

func (p *Runner) probeStep(ctx context.Context, n *sshx.Node, line string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeStepTimeout)
	defer cancel()
	output, result := p.capture(ctx, p.pool.Session, n, launch{line: line})
	switch {
	case ctx.Err() != nil && result.Outcome == Unknown:
		return "", errNoAnswer(n, ctx.Err())
	case output == "" && (result.Outcome == Unknown || result.Cut):
		return "", errNoAnswer(n, errors.New("the connection or its channel closed"))
	case result.Outcome == NotStarted:
		return "", result.Err
	}
	return output, nil
}

func errNoAnswer(n *sshx.Node, cause error) error {
	return fault.New(fault.ProbeFailed, "the shell on %s did not answer the probe (%w), so nothing was run; try again, or set execution.interpreter and launch_dialect for the node", n.ID, cause)
}

func pickInterpreter(dialect string, installed []string, shell string) string {
	switch dialect {
	case sshx.DialectFish:
		return "fish"
	case sshx.DialectCmd:
		if len(installed) > 0 {
			return "server"
		}
		return "cmd"
	case sshx.DialectPowerShell:
		if len(installed) > 0 {
			return "powershell"
		}
		return "pwsh"
	}
	name := path.Base(shell)
	if name == "ash" || name == "dash" {
		name = "sh"
	}
	if slices.Contains(installed, name) {
		return name
	}
	return append(installed, "server")[0]
}

// excerpt quotes the end of a node's output for an error message.
func excerpt(output string) string {
	const limit = 300
	output = strings.TrimSpace(output)
	return fmt.Sprintf(`"%s"`, text.Visible(output[max(len(output)-limit, 0):]))
}
