package harm

import (
	"fmt"
	"regexp"
	"strings"
)

var globToken = regexp.MustCompile(`(?s)\\.|\[[^\]]+\]|\s+|.`)

// CompilePattern turns a blocked pattern into a regexp, in which * crosses / and
// lines, and a space stands for any blanks. Backslash quotes only the glob's
// own characters, so that Windows paths can be written as they are.
func CompilePattern(glob string, foldCase bool) (*regexp.Regexp, error) {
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

func number(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

type Risk int

const (
	Dangerous Risk = iota + 1
	Blocked
)

type Rating struct {
	Risk   Risk
	Reason string
}

func (r Rating) Max(other Rating) Rating {
	if other.Risk > r.Risk {
		return other
	}
	return r
}
func rated(risk Risk, format string, args ...any) Rating {
	return Rating{risk, fmt.Sprintf(format, args...)}
}

type Access int

const (
	Write Access = iota
	WriteTree
	Remove
)

type Command struct {
	Text, Stdin, Cwd string
	Sudo             bool
}
type Rules struct {
	BlockedPatterns []string
	Paths           int
	Writes          interface{ RateWrite(Access, string) Rating }
}
type Syntax = syntax

func orHere(paths []string) []string {
	if len(paths) == 0 {
		return []string{"."}
	}
	return paths
}
