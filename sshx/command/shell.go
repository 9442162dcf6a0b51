package command

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf16"

	"xops/internal/base/fault"
	"xops/sshx"
)

// A Shell is how text is run on one node.
type Shell struct {
	Interpreter string
	Dialect     string
	Login       bool
	// Vouched says that the dialect comes from the configuration or the probe.
	// Without it, Language rests on the caller's word. Our wrappers are inert in
	// a shell of another dialect, but what server sends could meet any of them.
	Vouched bool
	Own     bool // the probe found that the account's $SHELL is this interpreter
	BSD     bool // the probe found one of the BSDs
}

// Language is what the text will be read as: posix, fish, powershell, cmd or unknown.
func (p Shell) Language() string { return cmp.Or(sshx.Language(p.Interpreter), p.Dialect) }

func (p Shell) String() string {
	if p.Login {
		return p.Interpreter + " (login) under " + p.Dialect
	}
	return p.Interpreter + " under " + p.Dialect
}

// wrapped reports whether the line can carry the prologue of launch.go.
func (p Shell) wrapped() bool {
	return p.Interpreter != "server" && slices.Contains(sshx.UnixDialects, p.Dialect)
}

// Shell settles how text runs on n: the request, then the configuration, then
// the probe for what both leave open.
func (p *Runner) Shell(ctx context.Context, n *sshx.Node, requested sshx.Execution) (Shell, error) {
	e := requested.Over(n.Execution)
	if err := e.Validate(); err != nil {
		return Shell{}, fault.New(fault.InvalidExecution, "%w", err)
	}
	if e.Interpreter == "" && e.Login != nil && !*e.Login {
		e.Login = nil // the one chosen below may have no login mode to turn off
	}
	plan := Shell{Vouched: e.Dialect != "" && e.Dialect == n.Execution.Dialect}
	switch {
	case e.Interpreter == "server" || e.Interpreter == "" && e.Dialect != "":
		// Never probed: a switch or a forced command would act on the probe.
		e.Interpreter, e.Dialect = "server", cmp.Or(e.Dialect, sshx.DialectUnknown)
	case (n.Execution.Interpreter == "server" || n.Execution.Device()) && !plan.Vouched && (e.Dialect == "" || e.Interpreter == "cmd"):
		return Shell{}, fault.New(fault.InvalidExecution, "%s is configured to take commands as they are, and so gets no probe, which %s would need there; use xops_ssh_run without execution", n.ID, e.Interpreter)
	case e.Dialect == "":
		found, err := p.probe(ctx, n)
		if err != nil {
			return Shell{}, err
		}
		e.Interpreter, e.Dialect = cmp.Or(e.Interpreter, found.Interpreter), found.Dialect
		plan.Vouched, plan.Own, plan.BSD = true, found.Own && e.Interpreter == found.Interpreter, found.BSD
	case e.Interpreter == "cmd" && !plan.Vouched:
		// No quoting for cmd is inert in other shells, so rule them out.
		if found, err := p.probe(ctx, n); err != nil {
			return Shell{}, err
		} else if found.Dialect != sshx.DialectCmd {
			return Shell{}, fault.New(fault.InvalidExecution, "the shell on %s is %s, not cmd; leave execution out", n.ID, found.Dialect)
		}
	}
	if err := e.Validate(); err != nil {
		return Shell{}, fault.New(fault.InvalidExecution, "on %s, %w", n.ID, err)
	}
	plan.Interpreter, plan.Dialect, plan.Login = e.Interpreter, e.Dialect, e.Login != nil && *e.Login
	return plan, nil
}

// Quote makes each word one literal word, in POSIX shells and in fish alike.
// They disagree about backslashes inside single quotes, so none is put there.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + quoteEscapes.Replace(word) + "'"
		if word != "" && strings.Trim(word, plainBytes) == "" {
			quoted[i] = word
		}
	}
	return strings.Join(quoted, " ")
}

const plainBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

var (
	quoteEscapes = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)
	// PowerShell also ends a string at a typographic quote.
	powerShellEscapes = strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")
	cmdEscapes        = strings.NewReplacer("^", "^^", "&", "^&", "|", "^|", "<", "^<", ">", "^>", "(", "^(", ")", "^)", "%", "^%", "!", "^!", `"`, `^"`)
)

// argv is the interpreter's own command line, for all but server and cmd.
func (c Command) argv() []string {
	name := c.Shell.Interpreter
	if c.Shell.Language() == sshx.DialectPowerShell {
		if name == "powershell" || c.Shell.Dialect == sshx.DialectCmd {
			name += ".exe"
		}
		return []string{name, "-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-ExecutionPolicy", "Bypass", "-EncodedCommand", c.encoded()}
	}
	argv := []string{name}
	if c.Shell.Login {
		argv = append(argv, "-l")
	} else if name == "bash" {
		argv = append(argv, "--norc") // under sshd it would read .bashrc once more
	}
	argv = append(argv, "-c")
	if name != "fish" && strings.IndexAny(c.Text, "-+") == 0 {
		argv = append(argv, "--") // or the text would be read as options
	}
	return append(argv, c.Text)
}

// encoded wraps the text so that errors stop it and a native program's status
// becomes the exit code. It is parsed apart, so it may start with param or using.
func (c Command) encoded() string {
	script := "$ErrorActionPreference='Stop';$ProgressPreference='SilentlyContinue';$global:LASTEXITCODE=0;" +
		"try{[Console]::OutputEncoding=New-Object Text.UTF8Encoding $false}catch{};try{"
	if c.Cwd != "" {
		script += "Set-Location -LiteralPath '" + powerShellEscapes.Replace(c.Cwd) + "';"
	}
	script += "& ([scriptblock]::Create('" + powerShellEscapes.Replace(c.Text) + "'))|Out-Default" +
		"}catch{[Console]::Error.WriteLine($_);exit 1};exit $LASTEXITCODE"
	var data []byte
	for _, unit := range utf16.Encode([]rune(script)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return base64.StdEncoding.EncodeToString(data)
}
