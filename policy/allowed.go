package policy

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/readonly"
	"xops/policy/shell"
)

// allowsCommand reports whether allowed_commands covers c, in rules folded by
// forNode: the global list does, or else the list of every override.
func (r *Rules) allowsCommand(c Command) bool {
	words, ok := c.plainWords()
	return ok && r.allowsWords(words)
}

// An allowable is a plain command whose output goes to proven reads.
type allowable struct {
	words []string
	proof *readonly.Proof
}

// allowsPipeline reports whether allowed_commands covers the first command of v, in rules folded by forNode.
func (r *Rules) allowsPipeline(v Verdict) bool {
	readsAreSpared := r.Threshold > Safe && r.ProvenReads != readsAsk
	if v.command.Sudo && r.RootReads != readsAllow {
		return false // the reads would run as root too
	}
	return v.allowable != nil && readsAreSpared && r.allowsWords(v.allowable.words)
}

// allowablePipeline returns nil unless c is one pipeline, of a plain command and reads that need no guard.
func (r *Rules) allowablePipeline(c Command) *allowable {
	if len(r.AllowedCommands) == 0 && len(r.Nodes) == 0 {
		return nil
	}
	list, err := shell.ParseScript(c.Text)
	if err != nil || len(list) != 1 || len(list[0].Pipelines) != 1 {
		return nil
	}
	pipeline := list[0].Pipelines[0]
	if pipeline.Negated || len(pipeline.Commands) == 1 {
		return nil
	}
	first := c
	first.Text = c.Text[pipeline.Commands[0].Start:pipeline.Commands[0].End]
	words, isPlain := first.plainWords()
	if !isPlain {
		return nil
	}
	proof, err := r.prove(c, true)
	if err != nil || proof.Guarded || proof.AsRoot || len(proof.Probes) > 0 || r.findSecret(proof) != nil {
		return nil
	}
	return &allowable{words: words, proof: proof}
}

func (r *Rules) allowsWords(words []string) bool {
	if r.anyCovers(r.AllowedCommands, words) {
		return true
	}
	covered := false
	for _, override := range r.Nodes {
		if override.AllowedCommands == nil {
			continue
		}
		if !r.anyCovers(override.AllowedCommands, words) {
			return false
		}
		covered = true
	}
	return covered
}

// plainWords returns the words of c, after "sudo" if that is set, provided
// that they are one program's and say all that c does.
func (c Command) plainWords() ([]string, bool) {
	// Input or a directory could change what the words do.
	if c.Stdin != "" || c.Cwd != "" {
		return nil, false
	}
	steps, err := shell.Parse(c.Text)
	if err != nil || len(steps) != 1 {
		return nil, false
	}
	// These are syntax to cmd or PowerShell.
	surelyUnix := c.Vouched && (c.Dialect == dialectPOSIX || c.Dialect == dialectCsh)
	if !surelyUnix && strings.ContainsAny(c.Text, "%@,") {
		return nil, false
	}
	// csh would give the program the 2 of 2>&1 as one more word, and write a file named 1.
	if c.Dialect == dialectCsh && steps[0].Redirects {
		return nil, false
	}
	if c.RunAs != "" {
		return slices.Concat([]string{"sudo", "-u", c.RunAs}, steps[0].Words), true
	}
	if c.Sudo {
		return slices.Concat([]string{"sudo"}, steps[0].Words), true
	}
	return steps[0].Words, true
}

func (r *Rules) anyCovers(patterns, words []string) bool {
	for _, pattern := range patterns {
		if slices.EqualFunc(strings.Fields(pattern), words, r.coversWord) {
			return true
		}
	}
	return false
}

// coversWord lets * stand for part of one name: never for an option, a way up, or a secret.
func (r *Rules) coversWord(pattern, word string) bool {
	if pattern == word {
		return true
	}
	becomesOption := strings.HasPrefix(word, "-") && !strings.HasPrefix(pattern, "-")
	if becomesOption || strings.Contains(word, "..") {
		return false
	}
	return pathname.Match(pattern, word) && !r.Secret(word)
}
