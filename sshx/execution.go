package sshx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Execution says how text is run. An empty field is inherited, or probed.
type Execution struct {
	Interpreter, Dialect string
	Login                *bool
}

// Dialects: the family of the account's shell, to which sshd hands the line.
const (
	DialectPosix      = "posix"
	DialectFish       = "fish"
	DialectPowerShell = "powershell"
	DialectCmd        = "cmd"
	DialectUnknown    = "unknown"
)

var (
	allDialects  = []string{DialectPosix, DialectFish, DialectPowerShell, DialectCmd, DialectUnknown}
	UnixDialects = []string{DialectPosix, DialectFish}
)

// interpreters run the caller's text.
var interpreters = map[string]struct {
	language string   // what the text is read as; "" is the dialect itself
	dialects []string // the shells that can launch it
	login    bool     // it has a login mode
}{
	"server":     {"", allDialects, false},
	"bash":       {DialectPosix, UnixDialects, true},
	"zsh":        {DialectPosix, UnixDialects, true},
	"sh":         {DialectPosix, UnixDialects, false},
	"fish":       {DialectFish, UnixDialects, true},
	"powershell": {DialectPowerShell, []string{DialectCmd, DialectPowerShell}, false},
	"pwsh":       {DialectPowerShell, []string{DialectCmd, DialectPowerShell, DialectPosix, DialectFish}, false},
	"cmd":        {DialectCmd, []string{DialectCmd}, false},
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

// Device reports whether the node is configured to have no shell that we know:
// a switch or a forced command, which would act on any line of ours.
func (e Execution) Device() bool {
	return e.Dialect == DialectUnknown || e.Interpreter == "server" && e.Dialect == ""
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

// Language is what an interpreter reads text as, or "" for the account's own shell.
func Language(interpreter string) string { return interpreters[interpreter].language }
