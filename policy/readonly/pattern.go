package readonly

import (
	"regexp"
	"sync"
)

// A wholePattern is a regular expression that must match the whole of a word.
// The tables have hundreds, and a gateway uses few, so each is compiled at its first use.
type wholePattern struct {
	compiled func() *regexp.Regexp
}

// allPatterns lets a test compile every pattern of the tables. It grows only during initialisation.
var allPatterns []wholePattern

func compileWhole(pattern string) wholePattern {
	whole := wholePattern{compiled: sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("^(?:" + pattern + ")$")
	})}
	allPatterns = append(allPatterns, whole)
	return whole
}

func (p wholePattern) MatchString(word string) bool { return p.compiled().MatchString(word) }

func (p wholePattern) FindStringSubmatch(word string) []string {
	return p.compiled().FindStringSubmatch(word)
}
