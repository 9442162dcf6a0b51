package readonly

import (
	"errors"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/shell"
)

const nullDevice = "/dev/null"

// simple proves a simple command, and replaces its body by the words that are sent.
func (p *prover) simple(command *shell.Command, simple *shell.Simple, at position) (flow, guards, error) {
	if len(simple.Assignments) > 0 {
		p.Basic = false
	}
	if len(simple.Words) == 0 {
		if len(command.Redirects) > 0 { // zsh would start a pager
			return flow{}, guards{}, errorAt(command.Span, errors.New("a redirection lacks its program"))
		}
		result, err := p.assignments(simple, at)
		return result, guards{}, err
	}
	words, needs, err := p.words(simple.Words, at)
	if err != nil {
		return flow{}, guards{}, err
	}
	prefix, err := settings(simple.Assignments, words[0])
	if err != nil {
		return flow{}, guards{}, err
	}
	proven, err := p.program(words, setting{position: at, prover: p, span: at.placeOf(command.Span)})
	if err != nil {
		return flow{}, guards{}, p.errorIn(command, err)
	}
	checked, err := p.guardWords(command.Span, proven.argv, proven.uses, at)
	if err != nil {
		return flow{}, guards{}, p.errorIn(command, err)
	}
	p.Commands = append(p.Commands, p.spelled(words))
	result := guards{before: checked.guards}
	if words[0] == "cd" {
		// CDPATH may have led it anywhere. Where no guard can run, this also refuses it.
		result.after = checkWorkingDirectory
		if err := p.dirs.enter(p.likelyTarget(words)); err != nil {
			return flow{}, guards{}, p.errorIn(command, err)
		}
	}
	command.Body = &shell.Verbatim{Text: prefix + checked.words}
	proven.flow.needs = max(proven.flow.needs, needs)
	return proven.flow, result, nil
}

func (p *prover) spelled(words []string) string {
	spelled := make([]string, len(words))
	for i, word := range words {
		// Of a computed word only the start: its commands are listed by themselves.
		spelled[i] = quote(knownStart(word))
	}
	return strings.Join(spelled, " ")
}

func (p *prover) errorIn(command *shell.Command, err error) *Error {
	placed := errorAt(command.Span, err)
	placed.Problem = p.spellOut(placed.Problem)
	placed.Instead = p.spellOut(placed.Instead)
	return placed
}

// program proves the words of a simple command. The builtins that act on the
// shell itself are no forms, so that no wrapper can hide one from the proof.
func (p *prover) program(words []string, where setting) (call, error) {
	switch words[0] {
	case "cd":
		return cdForm.prove(words[:1], words[1:], nil, where)
	case "read":
		return p.read(words, where.position)
	}
	return proveWords(words, where)
}

var cdForm = form{raw: true, computed: one, output: facts, operands: func(a arguments) ([]Use, error) {
	// zsh takes +1 for a place in its stack.
	if len(a.words) > 1 || len(a.words) == 1 && strings.IndexAny(a.words[0], "-+") == 0 {
		return nil, errors.New("give one path")
	}
	if len(a.words) == 0 || !strings.HasPrefix(a.words[0], "/") {
		a.notSafe()
	}
	return paths(a)
}}

func (p *prover) likelyTarget(cd []string) string {
	if len(cd) == 1 {
		return usualHome("")
	}
	if samples := p.samplesOf(cd[1]); len(samples) == 1 && samples[0] != "" {
		return samples[0]
	}
	return unknownDirectory
}

var variableName = lazy.Compile(`^[A-Za-z_]\w*$`)

// read allows read [-r] NAME...
func (p *prover) read(words []string, at position) (call, error) {
	p.Basic = false
	argv := slices.Clone(words)
	names := argv[1:]
	if len(names) > 0 && names[0] == "-r" {
		names = names[1:]
	}
	if len(names) == 0 {
		return call{}, errors.New("read: give the names of variables")
	}
	at.certain = false
	for i, name := range names {
		if !variableName.MatchString(name) {
			return call{}, errors.New("read: give only -r and the names of variables")
		}
		renamed, err := p.assign(name, variable{}, at)
		if err != nil {
			return call{}, err
		}
		names[i] = renamed
	}
	// It makes words of its input, which any program may then reshape.
	return call{argv: argv, flow: flow{needs: withhold}}, nil
}

// isBareEcho reports whether command is the echo that ends openssl s_client with an empty line.
func isBareEcho(command *shell.Command) bool {
	simple, is := command.Body.(*shell.Simple)
	if !is || len(simple.Words) != 1 {
		return false
	}
	program, _ := simple.Words[0].Known()
	return program == "echo" || program == "true"
}

// An input is the file that a command reads by <.
type input struct {
	redirect *shell.Redirect
	word     string
}

// network matches the names that a shell opens as connections.
var network = lazy.Compile(`^/dev/(tcp|udp|sctp)/`)

// input returns nil if command has no such file.
func (p *prover) input(command *shell.Command, at position) (*input, error) {
	var found *input
	for i := range command.Redirects {
		redirect := &command.Redirects[i]
		if redirect.Kind != shell.Input {
			continue
		}
		word, needs, err := p.word(&redirect.From, at)
		switch {
		case err != nil:
			return nil, err
		case found != nil, needs != pass && at.hasInput:
			return nil, errorAt(redirect.Span, errors.New("it has more than one input"))
		case network.MatchString(word):
			return nil, errorAt(redirect.Span, errors.New("it opens a connection"))
		case !isComputed(word) && strings.IndexAny(word, "-(!") == 0:
			return nil, errorAt(redirect.Span, errors.New("write the file as ./NAME"))
		}
		found = &input{redirect: redirect, word: word}
	}
	return found, nil
}

// guardInput returns the guards of the file that a command with this flow reads by <.
func (p *prover) guardInput(in *input, through flow, at position) ([]string, error) {
	reader := lines
	switch {
	case through.needs == withhold:
		reader = recodes
	case through.needs == learn:
		reader = cuts
	case !through.mayHoldSecrets:
		reader = facts
	}
	// Through /dev/stdin, a program could reach the files in a directory, which no guard has seen.
	uses := settle([]Use{{Reach: NoDirectory, Path: in.word}}, one, reader, at)
	checked, err := p.guardWords(in.redirect.Span, []string{in.word}, uses, at)
	if err != nil || !checked.collected {
		return checked.guards, err
	}
	in.redirect.From = shell.Word{Parts: []shell.Part{shell.Variable{Name: "xops_input", Quoted: true}}}
	return append(checked.guards, `xops_input=$1`), nil
}
