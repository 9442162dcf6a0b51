package readonly

import (
	_ "embed"
	"errors"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/shellquote"
)

var (
	//go:embed guards/check.sh
	checkSource string
	//go:embed guards/learn.sh
	learnSource string
	//go:embed guards/hosts.sh
	hostsSource string

	commentOrIndent = lazy.Compile(`(?m)^\t*(#.*\n|\n)|^\t+`)

	checkFunctions = commentOrIndent.ReplaceAllString(checkSource, "")
	learnFunctions = commentOrIndent.ReplaceAllString(learnSource, "")
	hostsFunctions = commentOrIndent.ReplaceAllString(hostsSource, "")
)

// maxScriptBytes leaves room for the functions in the 128 KiB that Linux allows one argument.
const maxScriptBytes = 100 << 10

var errTooLong = errors.New("with its checks it would be too long to send; split it")

// noLearning stands for learn.sh where nothing is masked.
const noLearning = "xops_files() { :; }\nxops_text() { :; }\nxops_tap() { cat; }\n"

// A script is proven text with the calls of its guards, but not their functions.
type script struct {
	body    string
	guarded bool
}

func (p *prover) finish(body string) script {
	return script{
		body:    strings.Join(append(p.first, body), "\n"),
		guarded: p.guarded || len(p.first) > 0,
	}
}

// inside returns the text of a script that a program of the command hands to a
// shell. It takes the nonce and the functions from the environment.
func (s script) inside() string {
	if !s.guarded {
		return s.body
	}
	return `eval "${xops_functions:?}" || exit` + "\n" + s.body
}

// ScriptOptions are what a script depends on besides its command.
type ScriptOptions struct {
	Nonce    string   // letters and digits that start each record
	Unmasked bool     // no content need be sent
	Resolve  []string // names that must not lead to a link-local or metadata address
}

// Script returns the text to send. If hasRecords is set, its output must go through a [Reader].
func (p *Proof) Script(o ScriptOptions) (text string, hasRecords bool) {
	if !p.Guarded && len(o.Resolve) == 0 {
		return p.script.body, false
	}
	functions := "xops_nonce=" + quote(o.Nonce) + "\n" + checkFunctions
	switch {
	case p.learns && o.Unmasked:
		functions += noLearning
	case p.learns:
		functions += learnFunctions
	}
	if p.guardedInside {
		functions = "xops_functions=" + quote(functions) + "\nexport xops_functions\n" + `eval "$xops_functions"` + "\n"
	}
	if len(o.Resolve) > 0 {
		functions += hostsFunctions + "xops_hosts " + shellquote.Quote(o.Resolve...) + "\n"
	}
	// Errors join the output, or they could overtake the records.
	return "{\n" + functions + p.script.body + "\n} 9>&1 2>&1", true
}
