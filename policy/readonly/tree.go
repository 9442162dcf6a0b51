package readonly

import (
	"errors"
	"slices"

	"xops/policy/shell"
)

// findings are what the provers of one command share: that of its text, and
// those of the scripts inside it.
type findings struct {
	Proof
	command      Command
	dirs         *directories
	computed     []computedWord
	sites        int  // how many guards send content
	size         int  // the bytes of all words so far, at every depth
	depth        int  // of programs inside programs
	afterAllowed bool // the command starts with one that is taken on trust
}

// A prover walks the tree of one script, and puts guards into it.
type prover struct {
	*findings
	text      string
	variables map[string]*variable
	first     []string // guards that run before all else
	guarded   bool
	// unguardable says why no guard can run in this script, if none can.
	unguardable string
}

func newProver(found *findings, text string) *prover {
	return &prover{findings: found, text: text, variables: map[string]*variable{}}
}

// A position is what surrounds a command.
type position struct {
	hasInput bool // something may come on its standard input
	hadInput bool // that was so before its own <, which does not hold for its substitutions
	piped    bool // its output goes to a program or into a word
	inLoop   bool
	certain  bool // it is sure to run, once, in the script's own shell

	by        string      // sudo or doas, if it runs by one
	elsewhere bool        // it runs in a container or guest
	outer     *shell.Span // the command that holds its script, if one does
}

// script proves p.text.
func (p *prover) script(at position) (script, flow, error) {
	list, err := shell.ParseScript(p.text)
	if syntax, is := errors.AsType[*shell.Error](err); is {
		return script{}, flow{}, errorAt(syntax.Span, err)
	}
	if err != nil {
		return script{}, flow{}, errorAt(shell.Span{End: len(p.text)}, err)
	}
	result, err := p.list(list, at)
	if err != nil {
		return script{}, flow{}, err
	}
	return p.finish(list.String()), result, nil
}

func (p *prover) list(list shell.List, at position) (flow, error) {
	var result flow
	for _, andOr := range list {
		for i, pipeline := range andOr.Pipelines {
			// After anything but &&, a cd may have failed.
			if pipeline.After != shell.And {
				p.dirs.forget()
			}
			before := p.dirs.changes()
			here := at
			here.certain = at.certain && i == 0 && len(pipeline.Commands) == 1
			one, err := p.pipeline(pipeline, here)
			if err != nil {
				return flow{}, err
			}
			if p.dirs.changes() != before && (pipeline.After == shell.Or || pipeline.Negated) {
				p.dirs.forget() // the cd may have been skipped
			}
			result = result.beside(one)
		}
	}
	p.dirs.forget()
	return result, nil
}

func (p *prover) pipeline(pipeline *shell.Pipeline, at position) (flow, error) {
	var result flow
	var stages []*shell.Command
	var seen treatment // what the gateway has done with all that is in the pipe
	var afterBareEcho bool
	for i, command := range pipeline.Commands {
		here := at
		here.piped = at.piped || i < len(pipeline.Commands)-1
		if i > 0 {
			here.hasInput = !afterBareEcho
		}
		afterBareEcho = isBareEcho(command)
		before := p.dirs.changes()
		stage, err := p.stage(command, here)
		if err != nil {
			return flow{}, err
		}
		if p.dirs.changes() != before && len(pipeline.Commands) > 1 {
			p.dirs.forget() // the cd ran in a subshell
		}
		if i == 0 {
			result.needs = stage.needs
		} else if stage.needs > seen {
			tap, err := p.tap(stage.needs)
			if err != nil {
				return flow{}, errorAt(command.Span, err)
			}
			stages = append(stages, tap...)
			seen = stage.needs
		}
		switch {
		case !stage.mayHoldSecrets:
			seen = withhold
		case i == 0 || !stage.onlyInput:
			seen = pass
		}
		stages = append(stages, command)
	}
	pipeline.Commands = stages
	result.mayHoldSecrets = seen != withhold
	return result, nil
}

// stage proves one command with its redirections, and replaces it by its guarded form.
func (p *prover) stage(command *shell.Command, at position) (flow, error) {
	if p.command.FirstIsAllowed {
		p.command.FirstIsAllowed = false
		return flow{mayHoldSecrets: true}, nil
	}
	if at.piped && slices.ContainsFunc(command.Redirects, isToErrors) {
		// What leaves a pipeline so would pass by the guards of its later stages.
		return flow{}, errorAt(command.Span, errors.New("it has >&2 before a pipe or in $(...); leave that out"))
	}
	input, err := p.input(command, at)
	if err != nil {
		return flow{}, err
	}
	at.hadInput = at.hasInput
	if input != nil {
		at.hasInput = input.word != nullDevice
	}
	result, guards, err := p.body(command, at)
	if err != nil {
		return flow{}, err
	}
	if input != nil {
		inputGuards, err := p.guardInput(input, result, at)
		if err != nil {
			return flow{}, errorAt(command.Span, err)
		}
		guards.before = slices.Concat(inputGuards, guards.before)
		result.onlyInput = false
	}
	if len(p.Uses) > maxUses {
		return flow{}, errorAt(command.Span, errTooManyUses)
	}
	if err := p.surround(command, guards); err != nil {
		return flow{}, errorAt(command.Span, err)
	}
	return result, nil
}

func isToErrors(r shell.Redirect) bool { return r.Kind == shell.OutputToErrors }

func (p *prover) body(command *shell.Command, at position) (flow, guards, error) {
	if simple, is := command.Body.(*shell.Simple); is {
		return p.simple(command, simple, at)
	}
	p.Basic = false
	at.certain = false
	var lists []shell.List
	switch body := command.Body.(type) {
	case *shell.Group:
		lists = append(lists, body.List)
	case *shell.Subshell:
		lists = append(lists, body.List)
	case *shell.If:
		for _, branch := range body.Branches {
			lists = append(lists, branch.Condition, branch.Then)
		}
		lists = append(lists, body.Else)
	case *shell.While:
		at.inLoop = true
		lists = append(lists, body.Condition, body.Do)
	case *shell.For:
		return p.forLoop(command.Span, body, at)
	default:
		return flow{}, guards{}, errorAt(command.Span, errors.New("this kind of command cannot be proven"))
	}
	var result flow
	for _, list := range lists {
		one, err := p.list(list, at)
		if err != nil {
			return flow{}, guards{}, err
		}
		result = result.beside(one)
	}
	return result, guards{}, nil
}

func (p *prover) forLoop(span shell.Span, loop *shell.For, at position) (flow, guards, error) {
	words, needs, err := p.words(loop.Words, at)
	if err != nil {
		return flow{}, guards{}, err
	}
	var samples []string
	for _, word := range words {
		samples = append(samples, p.samplesOf(word)...)
	}
	loop.Name, err = p.assign(loop.Name, variable{samples: samples}, at)
	if err != nil {
		return flow{}, guards{}, errorAt(span, err)
	}
	uses := settle(usesOf(Anything, words), many, unstated, at)
	checked, err := p.guardWords(span, words, uses, at)
	if err != nil {
		return flow{}, guards{}, errorAt(span, err)
	}
	if checked.collected {
		loop.Words = []shell.Word{{Parts: []shell.Part{shell.Variable{Name: "@", Quoted: true}}}}
	}
	at.inLoop = true
	result, err := p.list(loop.Do, at)
	return result.beside(flow{needs: needs}), guards{before: checked.guards}, err
}
