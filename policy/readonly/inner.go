package readonly

import (
	"errors"
	"fmt"
	"slices"

	"xops/policy/internal/show"
)

// The methods here prove a command inside another. Each returns what must be
// sent in its place, which the rule hands to runAs with the wrapper's own words.

// inner proves words that run as the wrapper does, as in timeout.
func (a *arguments) inner(words []string) ([]string, error) {
	return a.innerAt(words, a.setting)
}

// innerAsRoot proves words that run by sudo or doas, in the same directory.
func (a *arguments) innerAsRoot(by string, words []string) ([]string, error) {
	if by != "sudo" && by != "doas" {
		return nil, fmt.Errorf("the checks cannot run by %s", show.Text(by))
	}
	a.prover.AsRoot = true
	where := a.setting
	where.by = by
	return a.innerAt(words, where)
}

// innerElsewhere proves words that run in a container or guest. Its paths are judged by their text alone.
func (a *arguments) innerElsewhere(words []string) ([]string, error) {
	where := a.setting
	where.elsewhere = true
	return a.innerAt(words, where)
}

func (a *arguments) innerAt(words []string, where setting) ([]string, error) {
	proven, err := proveWords(words, where)
	if err != nil {
		return nil, err
	}
	a.call.uses = append(a.call.uses, proven.uses...)
	a.call.probes = a.call.probes || proven.probes
	a.wrap(proven.flow)
	return proven.argv, nil
}

func (a *arguments) wrap(inner flow) {
	a.notSafe()
	if a.call.wraps {
		inner = inner.beside(a.call.flow)
	}
	a.call.flow = inner
	a.call.wraps = true
}

// innerScript proves the text of sh -c. It reads no positional parameter.
func (a *arguments) innerScript(text string) (string, error) {
	if isComputed(text) {
		return "", errors.New("its script is known only on the node")
	}
	p, at := a.innerProver(text)
	proven, result, err := p.script(at)
	if err != nil {
		return "", err
	}
	a.wrap(result)
	return a.adopt(proven), nil
}

// allFed is the script of the word from fedWords.
const allFed = `"$@"`

// fedWords stands for the words that xargs or find's {} + add to a command.
func (a *arguments) fedWords() string {
	return a.prover.addComputed("", computedWord{source: "{}", script: allFed, fed: true})
}

// fedWord stands for the one word that xargs -I or find's {} ; put between two known texts.
func (a *arguments) fedWord(before, after string) string {
	script := quote(before) + `"$xops_item"` + quote(after)
	return a.prover.addComputed(before, computedWord{source: before + "{}" + after, script: script, fed: true})
}

// innerFed proves words among which is one fedWords or any number of fedWord.
// It returns a call of sh, to which the wrapper must add the words that it feeds.
// That call holds no {} but those of the known words.
func (a *arguments) innerFed(words []string) ([]string, error) {
	p, at := a.innerProver("")
	proven, err := proveWords(words, setting{position: at, prover: p, span: a.span})
	if err != nil {
		return nil, err
	}
	if err := p.checkFed(proven.argv); err != nil {
		return nil, err
	}
	checked, err := p.guardWords(a.span, proven.argv, proven.uses, at)
	if err != nil {
		return nil, err
	}
	if len(checked.guards) > 0 && p.unguardable != "" {
		return nil, errors.New(p.unguardable)
	}
	p.guarded = len(checked.guards) > 0
	body := "xops_item=${1-}\n"
	for _, guard := range checked.guards {
		body += guard + "\n"
	}
	// The program may reshape the words that are made of the input, and may read anything.
	a.wrap(flow{needs: withhold, mayHoldSecrets: true})
	return []string{"sh", "-c", a.adopt(p.finish(body + "exec " + checked.words)), "sh"}, nil
}

// checkFed checks that the inner shell can compute every word of argv.
func (p *prover) checkFed(argv []string) error {
	computed := slices.DeleteFunc(slices.Clone(argv), func(word string) bool { return !isComputed(word) })
	for _, standIn := range computed {
		word, _ := p.lookUp(standIn)
		if !word.fed {
			return fmt.Errorf("%s is known only on the node; write it out", show.Text(standIn))
		}
		if word.script == allFed && len(computed) > 1 {
			return errors.New("the words that are fed to it can stand in one place only")
		}
	}
	return nil
}

// innerProver returns a prover for a script that another shell reads.
func (a *arguments) innerProver(text string) (*prover, position) {
	p := newProver(a.prover.findings, text)
	switch {
	case a.elsewhere:
		p.unguardable = "it needs a check that cannot run in a container or guest; " +
			"write the words out, and put the pipeline outside"
	case a.by != "":
		p.unguardable = "it needs a check that cannot run behind " + a.by + "; use the sudo argument"
	default:
		p.unguardable = a.prover.unguardable
	}
	at := a.position
	at.certain = true
	at.outer = &a.span
	return p, at
}

func (a *arguments) adopt(inner script) string {
	a.prover.guardedInside = a.prover.guardedInside || inner.guarded
	return inner.inside()
}
