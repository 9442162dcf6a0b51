package harm

import (
	"regexp"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

// A pattern is one of blocked_patterns.
type pattern struct {
	glob       string
	expression *regexp.Regexp
}

// ValidPattern reports whether glob can be one of Rules.BlockedPatterns.
func ValidPattern(glob string) bool {
	_, err := compilePattern(glob, false)
	return err == nil
}

// globToken matches an escape, a class, a run of blanks or any one character.
var globToken = lazy.Compile(`(?s)\\.|\[[^\]]+\]|\s+|.`)

// compilePattern turns a glob into an expression for a whole text. In it, *
// also stands for slashes and lines, and a space for any blanks.
func compilePattern(glob string, foldCase bool) (*regexp.Regexp, error) {
	expression := globToken.ReplaceAllStringFunc(strings.TrimSpace(glob), translateToken)
	if foldCase {
		expression = "(?i)" + expression
	}
	return regexp.Compile(`(?s)^\s*` + expression + `\s*$`)
}

func translateToken(token string) string {
	switch token {
	case "*":
		return ".*"
	case "?":
		return "."
	case `\*`, `\?`, `\[`, `\\`:
		// A backslash quotes only these, so that Windows paths can be written as they are.
		return token
	}
	switch {
	case strings.TrimSpace(token) == "":
		return `\s+`
	case token[0] == '[' && len(token) > 1:
		return strings.Replace(token, "[!", "[^", 1)
	}
	return regexp.QuoteMeta(token)
}

// matchPatterns blocks the command if a pattern matches the whole of text.
func (s *search) matchPatterns(text string) {
	if text == "" {
		return
	}
	for _, p := range s.patterns {
		if p.expression.MatchString(text) || s.sudo && p.expression.MatchString("sudo "+text) {
			s.record(found(Blocked, "matches the blocked pattern %s", show.Text(p.glob)))
		}
	}
}
