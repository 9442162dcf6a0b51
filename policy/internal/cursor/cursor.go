// Package cursor reads a program from left to right, for the grammars of sed,
// awk and jq. It is pure: no I/O, goroutine or lock.
package cursor

import (
	"fmt"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

// A Cursor is the text that has not been read yet.
type Cursor struct{ Rest string }

// At reports whether prefix comes next.
func (c *Cursor) At(prefix string) bool {
	return strings.HasPrefix(c.Rest, prefix)
}

// Take reads prefix, if it comes next.
func (c *Cursor) Take(prefix string) bool {
	rest, found := strings.CutPrefix(c.Rest, prefix)
	c.Rest = rest
	return found
}

// Sees reports whether a pattern that starts with ^ matches what comes next.
func (c *Cursor) Sees(pattern *lazy.Regexp) bool {
	return pattern.MatchString(c.Rest)
}

// Read reads what a pattern that starts with ^ matches, which may be nothing.
func (c *Cursor) Read(pattern *lazy.Regexp) string {
	match := pattern.FindString(c.Rest)
	c.Rest = c.Rest[len(match):]
	return match
}

// Skip reads what a pattern that starts with ^ matches, and reports whether that was anything.
func (c *Cursor) Skip(pattern *lazy.Regexp) bool {
	return c.Read(pattern) != ""
}

// Refuse returns an error that shows what comes next, and goes on with problem.
func (c *Cursor) Refuse(problem string) error {
	if c.Rest == "" {
		return fmt.Errorf("the end of its script %s", problem)
	}
	return fmt.Errorf("%s %s", show.Text(c.Rest), problem)
}

// unsafeBytes matches control characters, and what a locale such as GBK or
// Shift JIS could join into one character, hiding a backslash or a delimiter.
var unsafeBytes = lazy.Compile(`[\x00-\x08\x0b-\x1f\x7f]|[^\x00-\x7f][\\\[\]|@_~]`)

// CheckBytes refuses a program whose characters depend on who reads it.
func CheckBytes(program string) error {
	if found := unsafeBytes.FindString(program); found != "" {
		return fmt.Errorf("%s in its script may be read differently on the node", show.Text(found))
	}
	return nil
}
