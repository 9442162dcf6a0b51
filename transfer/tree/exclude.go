package tree

import (
	"path"
	"strings"

	"xops/internal/base/fault"
)

const (
	maxPatterns     = 256
	maxPatternBytes = 1024
)

// Exclude names what is neither sent nor deleted. The zero value names nothing.
type Exclude struct {
	patterns []pattern
	allBut   func(name string) bool // unless nil, every name that it does not accept
}

type pattern struct {
	globs    []string // one for each name; "**" stands for any number of names
	onlyDirs bool
}

// ParseExclude reads patterns as a .gitignore has them, but for "!".
func ParseExclude(texts []string) (Exclude, error) {
	if len(texts) > maxPatterns {
		return Exclude{}, fault.New(fault.InvalidArguments, "exclude takes at most %d patterns; use wildcards", maxPatterns)
	}
	var e Exclude
	for _, text := range texts {
		p, ok := parsePattern(text)
		if !ok {
			return Exclude{}, fault.New(fault.InvalidArguments, "the exclude pattern %.80q cannot be read; write a glob "+
				`such as "*.log", "cache/" or "/conf/**/local.yml", with no "!" or ".."`, text)
		}
		e.patterns = append(e.patterns, p)
	}
	return e, nil
}

func parsePattern(text string) (p pattern, ok bool) {
	if len(text) > maxPatternBytes || strings.HasPrefix(text, "!") {
		return pattern{}, false
	}
	text, p.onlyDirs = strings.CutSuffix(text, "/")
	if !strings.Contains(text, "/") {
		p.globs = []string{"**"}
	}
	named := false
	for glob := range strings.SplitSeq(text, "/") {
		if glob == "" || glob == "." {
			continue
		}
		glob = strings.ReplaceAll(glob, "[!", "[^")
		if _, err := path.Match(glob, ""); err != nil || glob == ".." {
			return pattern{}, false
		}
		p.globs = append(p.globs, glob)
		named = true
	}
	if named && p.globs[len(p.globs)-1] == "**" { // what is in a directory, and not the directory
		p.globs = append(p.globs, "*")
	}
	return p, named
}

// matches is asked of an entry whose parents are not excluded. Our own staging
// directories are no part of any tree.
func (e Exclude) matches(name string, isDir bool) bool {
	if name == "" {
		return false
	}
	if isDir && isStageName(path.Base(name)) {
		return true
	}
	if e.allBut != nil {
		return !e.allBut(name)
	}
	if e.patterns == nil {
		return false
	}
	names := strings.Split(name[1:], "/")
	for _, p := range e.patterns {
		if (isDir || !p.onlyDirs) && matchNames(p.globs, names) {
			return true
		}
	}
	return false
}

// covers is matches for an entry whose parents have not been asked about.
func (e Exclude) covers(name string, isDir bool) bool {
	for ; name != ""; name = parentOf(name) {
		if e.matches(name, isDir) {
			return true
		}
		isDir = true
	}
	return false
}

// matchNames goes back only to the last "**", so its cost is at most the product
// of the two lengths.
func matchNames(globs, names []string) bool {
	g, n := 0, 0
	lastAny, resume := -1, 0
	for n < len(names) {
		switch {
		case g < len(globs) && globs[g] == "**":
			lastAny, resume = g, n
			g++
		case g < len(globs) && matchName(globs[g], names[n]):
			g++
			n++
		case lastAny >= 0:
			resume++
			g, n = lastAny+1, resume
		default:
			return false
		}
	}
	return g == len(globs)
}

func matchName(glob, name string) bool {
	matched, _ := path.Match(glob, name) // parsePattern has checked it
	return matched || glob == name
}
