package policy

import (
	"slices"
	"strings"

	"xops/policy/internal/pathname"
	"xops/policy/shell"
)

// spares reports whether allowed_commands covers c, in rules folded by forNode.
func (r *Rules) spares(c Command) bool {
	steps, err := shell.Parse(c.Text)
	// The pattern vouches for words alone: input or a directory could change what they do.
	if err != nil || len(steps) != 1 || c.Stdin != "" || c.Cwd != "" {
		return false
	}
	if (c.Dialect != "posix" || !c.Vouched) && strings.ContainsAny(c.Text, "%@,") {
		return false // syntax to cmd or PowerShell
	}
	words := steps[0].Words
	if c.Sudo {
		words = append([]string{"sudo"}, words...)
	}
	covers := func(patterns []string) bool {
		return slices.ContainsFunc(patterns, func(p string) bool { return slices.EqualFunc(strings.Fields(p), words, r.coversWord) })
	}
	return covers(r.AllowedCommands) ||
		r.Nodes != nil && !slices.ContainsFunc(r.Nodes, func(n NodeRule) bool { return !covers(n.AllowedCommands) })
}

// coversWord lets * stand for part of one name: never for an option, a way up, or a secret.
func (r *Rules) coversWord(pattern, word string) bool {
	return pattern == word || pathname.Match(pattern, word) && (word[0] != '-' || pattern[0] == '-') && !strings.Contains(word, "..") && !r.Secret(word)
}
