package sshx

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf16"

	"xops/internal/base/fault"
)

// Dialects: the family of the account's shell, to which sshd hands the line.
const (
	dialectPosix      = "posix"
	dialectFish       = "fish"
	dialectPowerShell = "powershell"
	dialectCmd        = "cmd"
	dialectUnknown    = "unknown"
)

var (
	allDialects  = []string{dialectPosix, dialectFish, dialectPowerShell, dialectCmd, dialectUnknown}
	unixDialects = []string{dialectPosix, dialectFish}
)

// interpreters run the caller's text.
var interpreters = map[string]struct {
	language string   // what the text is read as; "" is the dialect itself
	dialects []string // the shells that can launch it
	login    bool     // it has a login mode
}{
	"server":     {"", allDialects, false},
	"bash":       {dialectPosix, unixDialects, true},
	"zsh":        {dialectPosix, unixDialects, true},
	"sh":         {dialectPosix, unixDialects, false},
	"fish":       {dialectFish, unixDialects, true},
	"powershell": {dialectPowerShell, []string{dialectCmd, dialectPowerShell}, false},
	"pwsh":       {dialectPowerShell, []string{dialectCmd, dialectPowerShell, dialectPosix, dialectFish}, false},
	"cmd":        {dialectCmd, []string{dialectCmd}, false},
}

// Over lays e over base field by field. Changing the interpreter, or naming one
// that has no login mode, drops an inherited login: it was meant for another program.
func (e Execution) Over(base Execution) Execution {
	if e.Interpreter != "" && e.Interpreter != base.Interpreter && (base.Interpreter != "" || !interpreters[e.Interpreter].login) {
		base.Login = nil
	}
	return Execution{
		Interpreter: cmp.Or(e.Interpreter, base.Interpreter),
		Dialect:     cmp.Or(e.Dialect, base.Dialect),
		Login:       cmp.Or(e.Login, base.Login),
	}
}

// device reports whether the node is configured to have no shell that we know:
// a switch or a forced command, which would act on any line of ours.
func (e Execution) device() bool {
	return e.Dialect == dialectUnknown || e.Interpreter == "server" && e.Dialect == ""
}

// Validate checks the fields that are set, alone and against each other.
func (e Execution) Validate() error {
	in, known := interpreters[e.Interpreter]
	switch {
	case e.Dialect != "" && !slices.Contains(allDialects, e.Dialect):
		return fmt.Errorf("unknown launch dialect %q; use one of %s", e.Dialect, strings.Join(allDialects, ", "))
	case e.Interpreter == "":
		return nil
	case !known:
		return fmt.Errorf("unknown interpreter %q; use one of %s", e.Interpreter, strings.Join(slices.Sorted(maps.Keys(interpreters)), ", "))
	case e.Dialect != "" && !slices.Contains(in.dialects, e.Dialect):
		return fmt.Errorf("interpreter %s needs a launch dialect of %s, not %s; choose another interpreter", e.Interpreter, strings.Join(in.dialects, " or "), e.Dialect)
	case e.Login != nil && !in.login && (*e.Login || e.Interpreter != "sh"):
		return fmt.Errorf("interpreter %s has no login mode; leave login out, or use bash, zsh or fish", e.Interpreter)
	}
	return nil
}

// A Plan is how text is run on one node.
type Plan struct {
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
func (p Plan) Language() string { return cmp.Or(interpreters[p.Interpreter].language, p.Dialect) }

func (p Plan) String() string {
	if p.Login {
		return p.Interpreter + " (login) under " + p.Dialect
	}
	return p.Interpreter + " under " + p.Dialect
}

// wrapped reports whether the line can carry the prologue of launch.go.
func (p Plan) wrapped() bool {
	return p.Interpreter != "server" && slices.Contains(unixDialects, p.Dialect)
}

// Plan settles how text runs on n: the request, then the configuration, then
// the probe for what both leave open.
func (p *Pool) Plan(ctx context.Context, n *Node, requested Execution) (Plan, error) {
	e := requested.Over(n.Execution)
	if err := e.Validate(); err != nil {
		return Plan{}, fault.New(fault.InvalidExecution, "%w", err)
	}
	if e.Interpreter == "" && e.Login != nil && !*e.Login {
		e.Login = nil // the one chosen below may have no login mode to turn off
	}
	plan := Plan{Vouched: e.Dialect != "" && e.Dialect == n.Execution.Dialect}
	switch {
	case e.Interpreter == "server" || e.Interpreter == "" && e.Dialect != "":
		// Never probed: a switch or a forced command would act on the probe.
		e.Interpreter, e.Dialect = "server", cmp.Or(e.Dialect, dialectUnknown)
	case (n.Execution.Interpreter == "server" || n.Execution.device()) && !plan.Vouched && (e.Dialect == "" || e.Interpreter == "cmd"):
		return Plan{}, fault.New(fault.InvalidExecution, "%s is configured to take commands as they are, and so gets no probe, which %s would need there; use xops_ssh_run without execution", n.ID, e.Interpreter)
	case e.Dialect == "":
		found, err := p.probe(ctx, n)
		if err != nil {
			return Plan{}, err
		}
		e.Interpreter, e.Dialect = cmp.Or(e.Interpreter, found.Interpreter), found.Dialect
		plan.Vouched, plan.Own, plan.BSD = true, found.Own && e.Interpreter == found.Interpreter, found.BSD
	case e.Interpreter == "cmd" && !plan.Vouched:
		// No quoting for cmd is inert in other shells, so rule them out.
		if found, err := p.probe(ctx, n); err != nil {
			return Plan{}, err
		} else if found.Dialect != dialectCmd {
			return Plan{}, fault.New(fault.InvalidExecution, "the shell on %s is %s, not cmd; leave execution out", n.ID, found.Dialect)
		}
	}
	if err := e.Validate(); err != nil {
		return Plan{}, fault.New(fault.InvalidExecution, "on %s, %w", n.ID, err)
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
	name := c.Plan.Interpreter
	if c.Plan.Language() == dialectPowerShell {
		if name == "powershell" || c.Plan.Dialect == dialectCmd {
			name += ".exe"
		}
		return []string{name, "-NoProfile", "-NonInteractive", "-OutputFormat", "Text", "-ExecutionPolicy", "Bypass", "-EncodedCommand", c.encoded()}
	}
	argv := []string{name}
	if c.Plan.Login {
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
