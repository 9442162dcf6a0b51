package harm

import "strings"

// A Syntax is how a family of shells quotes and groups.
type Syntax int

const (
	POSIX Syntax = iota
	Fish
	PowerShell
	Cmd
)

// isWindows reports whether commands are found without regard to case, and Windows's own among them.
func (s Syntax) isWindows() bool { return s == PowerShell || s == Cmd }

// escape is the character that quotes the next one.
func (s Syntax) escape() string {
	switch s {
	case PowerShell:
		return "`"
	case Cmd:
		return "^"
	}
	return `\`
}

// endsWord reports whether c, outside quotes, is no part of a word.
func (s Syntax) endsWord(c byte) bool {
	switch c {
	case '(':
		return !s.parenthesesSubstitute()
	case '{', '}':
		return s == PowerShell
	case ';':
		return s != Cmd
	}
	return strings.IndexByte(" \t\r\n&|<>)", c) >= 0
}

// parenthesesSubstitute reports whether (...) is part of a word, and stands for its output.
func (s Syntax) parenthesesSubstitute() bool { return s == Fish || s == PowerShell }
