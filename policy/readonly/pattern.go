package readonly

import "xops/internal/base/lazy"

// A wholePattern is a regular expression that must match the whole of a word.
type wholePattern struct{ *lazy.Regexp }

// allPatterns lets a test compile every pattern of the tables. It grows only during initialisation.
var allPatterns []wholePattern

func compileWhole(pattern string) wholePattern {
	whole := wholePattern{lazy.Compile("^(?:" + pattern + ")$")}
	allPatterns = append(allPatterns, whole)
	return whole
}
