package policy

import (
	"regexp"
	"slices"
	"strings"
)

var globToken = regexp.MustCompile(`(?s)\\.|\[[^\]]+\]|\s+|.`)

// compileGlob turns a blocked pattern into a regexp, in which * crosses / and
// lines, and a space stands for any blanks. Backslash quotes only the glob's
// own characters, so that Windows paths can be written as they are.
func compileGlob(glob string, foldCase bool) (*regexp.Regexp, error) {
	expr := globToken.ReplaceAllStringFunc(strings.TrimSpace(glob), func(t string) string {
		switch {
		case t == "*":
			return ".*"
		case t == "?":
			return "."
		case strings.TrimSpace(t) == "":
			return `\s+`
		case t[0] == '[' && len(t) > 1:
			return strings.Replace(t, "[!", "[^", 1)
		case len(t) == 2 && t[0] == '\\' && strings.Contains(`*?[\`, t[1:]):
			return t
		}
		return regexp.QuoteMeta(t)
	})
	if foldCase {
		expr = "(?i)" + expr
	}
	return regexp.Compile(`(?s)^\s*` + expr + `\s*$`)
}

// spares reports whether allowed_commands covers c, in rules folded by forNode.
func (r *Rules) spares(c Command) bool {
	steps, err := splitPlain(c.Text)
	// The pattern vouches for words alone: input or a directory could change what they do.
	if err != nil || len(steps) != 1 || c.Stdin != "" || c.Cwd != "" {
		return false
	}
	if (c.Dialect != "posix" || !c.Vouched) && strings.ContainsAny(c.Text, "%@,") {
		return false // syntax to cmd or PowerShell
	}
	words := steps[0].words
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
	return pattern == word || match(pattern, word) && (word[0] != '-' || pattern[0] == '-') && !strings.Contains(word, "..") && !r.Secret(word)
}
