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
	// Node.Digest encodes these fields, so their names and order are fixed.
	Interpreter string // the program that reads the caller's text
	Dialect     string // the family of the account's shell, to which the server hands the line
	Login       *bool  // whether the interpreter reads its login files first
}

// The dialects. They also name the language in which an interpreter reads text.
const (
	DialectPosix      = "posix"
	DialectFish       = "fish"
	DialectCsh        = "csh"
	DialectPowerShell = "powershell"
	DialectCmd        = "cmd"
	DialectUnknown    = "unknown"
)

// InterpreterServer hands the text to the server unchanged.
const InterpreterServer = "server"

var (
	unixDialects    = []string{DialectPosix, DialectFish, DialectCsh}
	windowsDialects = []string{DialectCmd, DialectPowerShell}
	knownDialects   = slices.Concat(unixDialects, windowsDialects)
)

// Dialects returns every value of Execution.Dialect.
func Dialects() []string { return slices.Concat(knownDialects, []string{DialectUnknown}) }

// IsUnixDialect reports whether a shell of this dialect can start /bin/sh.
func IsUnixDialect(dialect string) bool { return slices.Contains(unixDialects, dialect) }

type interpreter struct {
	language string   // what the text is read as; "" is the dialect itself
	dialects []string // the shells that can start it
	hasLogin bool
}

var interpreters = map[string]interpreter{
	InterpreterServer: {dialects: Dialects()},

	"bash":       {language: DialectPosix, dialects: unixDialects, hasLogin: true},
	"zsh":        {language: DialectPosix, dialects: unixDialects, hasLogin: true},
	"sh":         {language: DialectPosix, dialects: unixDialects},
	"ksh":        {language: DialectPosix, dialects: unixDialects},
	"fish":       {language: DialectFish, dialects: unixDialects, hasLogin: true},
	"csh":        {language: DialectCsh, dialects: unixDialects},
	"tcsh":       {language: DialectCsh, dialects: unixDialects},
	"powershell": {language: DialectPowerShell, dialects: windowsDialects},
	"pwsh":       {language: DialectPowerShell, dialects: knownDialects},
	"cmd":        {language: DialectCmd, dialects: []string{DialectCmd}},
}

// Interpreters returns every value of Execution.Interpreter, sorted.
func Interpreters() []string { return slices.Sorted(maps.Keys(interpreters)) }

// Language is what an interpreter reads text as, or "" if the dialect decides.
func Language(interpreter string) string { return interpreters[interpreter].language }

// Over lays e over base, field by field.
func (e Execution) Over(base Execution) Execution {
	if !e.inheritsLogin(base) {
		base.Login = nil
	}
	return Execution{
		Interpreter: cmp.Or(e.Interpreter, base.Interpreter),
		Dialect:     cmp.Or(e.Dialect, base.Dialect),
		Login:       cmp.Or(e.Login, base.Login),
	}
}

// inheritsLogin is false if the login of base was meant for another program.
func (e Execution) inheritsLogin(base Execution) bool {
	if e.Interpreter == "" || e.Interpreter == base.Interpreter {
		return true
	}
	return base.Interpreter == "" && interpreters[e.Interpreter].hasLogin
}

// Device reports whether the node is configured to have no shell that we know:
// a switch or a forced command, which would act on any line of ours.
func (e Execution) Device() bool {
	if e.Dialect == "" {
		return e.Interpreter == InterpreterServer
	}
	return e.Dialect == DialectUnknown
}

// Validate checks the fields that are set, alone and against each other.
func (e Execution) Validate() error {
	if e.Dialect != "" && !slices.Contains(Dialects(), e.Dialect) {
		return fmt.Errorf("unknown launch dialect %q; use one of %s", e.Dialect, strings.Join(Dialects(), ", "))
	}
	if e.Interpreter == "" {
		return nil
	}
	in, known := interpreters[e.Interpreter]
	if !known {
		return fmt.Errorf("unknown interpreter %q; use one of %s", e.Interpreter, strings.Join(Interpreters(), ", "))
	}
	if e.Dialect != "" && !slices.Contains(in.dialects, e.Dialect) {
		return fmt.Errorf("interpreter %s needs a launch dialect of %s, not %s; choose another interpreter",
			e.Interpreter, strings.Join(in.dialects, " or "), e.Dialect)
	}
	if e.Login == nil || in.hasLogin {
		return nil
	}
	// A Unix shell without a login mode may still be told not to use one.
	isUnixShell := IsUnixDialect(in.language)
	if *e.Login || !isUnixShell {
		return fmt.Errorf("interpreter %s has no login mode; leave login out, or use bash, zsh or fish", e.Interpreter)
	}
	return nil
}
