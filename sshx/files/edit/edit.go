// Package edit replaces one piece of a file's text in the file's own dialect:
// with its line ends, and never in a second encoding. It does no I/O.
//
// [Find] turns a caller's two texts into a [Change], which can be shown as a
// diff and applied. All other bytes of the file stay as they are.
package edit

import (
	"bytes"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"xops/internal/base/fault"
)

const (
	lf   = "\n"
	crlf = "\r\n"
)

// A Span is a place in a file's content: content[Start:End].
type Span struct {
	Start int
	End   int
}

// A Change replaces one span of a file's content.
type Change struct {
	content    []byte
	start, end int
	text       string
	lineEnd    string // that text was given, if any
}

// Find locates the one occurrence of oldText in content. LF and CRLF match each
// other, and newText gets the line ends of the place where it goes. name is for errors.
//
// An occurrence that starts or ends inside one of the secrets, which are in order,
// does not count. Otherwise a secret could be guessed letter by letter.
func Find(name string, content []byte, secrets []Span, oldText, newText string) (Change, error) {
	if err := checkEncoding(name, content, newText); err != nil {
		return Change{}, err
	}
	// An edit of nothing but line ends is the one way to mend a stray one.
	verbatim := strings.ReplaceAll(oldText, "\r", "") == strings.ReplaceAll(newText, "\r", "")
	s := search{name: name, content: content, secrets: secrets, wanted: oldText}
	if !verbatim {
		s.content = withoutCRLF(content)
		s.secrets = spansWithoutCRLF(content, secrets)
		s.wanted = withLineEnd(oldText, lf)
	}
	start, err := s.findOnce()
	if err != nil {
		return Change{}, err
	}
	change := Change{content: content, start: start, end: start + len(s.wanted)}
	if !verbatim {
		change.start = originalOffset(content, change.start)
		change.end = originalOffset(content, change.end)
		change.lineEnd = lineEndAt(content, change.start)
	}
	change.text = change.inDialect(newText)
	return change, nil
}

func (c Change) inDialect(text string) string {
	if c.lineEnd == "" {
		return text
	}
	return withLineEnd(text, c.lineEnd)
}

// A search looks for a text in the content of the named file.
type search struct {
	name    string
	content []byte
	secrets []Span
	wanted  string
}

func (s search) findOnce() (int, error) {
	first := s.next(0)
	if first < 0 {
		return 0, s.errNoMatch()
	}
	if second := s.next(first + 1); second >= 0 {
		return 0, fault.New(fault.ManyMatches,
			"oldText occurs more than once in %q, first at lines %d and %d; add the text around the one you mean",
			s.name, lineAt(s.content, first), lineAt(s.content, second))
	}
	return first, nil
}

// next returns the first occurrence at or after from that splits no secret, or -1.
func (s search) next(from int) int {
	wanted := []byte(s.wanted)
	for {
		skip := bytes.Index(s.content[from:], wanted)
		if skip < 0 {
			return -1
		}
		start := from + skip
		if !s.splitsSecret(start) && !s.splitsSecret(start+len(wanted)) {
			return start
		}
		from = start + 1
	}
}

func (s search) splitsSecret(offset int) bool {
	i := sort.Search(len(s.secrets), func(i int) bool { return s.secrets[i].End > offset })
	return i < len(s.secrets) && s.secrets[i].Start < offset
}

func (s search) errNoMatch() error {
	if !isASCII(s.wanted) && !utf8.Valid(s.content) {
		return fault.New(fault.NoMatch,
			"oldText does not occur in %q, which is not UTF-8; give only the ASCII text around the place", s.name)
	}
	return fault.New(fault.NoMatch, "oldText does not occur in %q; "+
		"read the file and copy the text exactly, with its spaces and tabs, and any mask whole", s.name)
}

// spansWithoutCRLF turns spans of content into those of withoutCRLF(content).
func spansWithoutCRLF(content []byte, spans []Span) []Span {
	counted, removed := 0, 0
	move := func(offset int) int {
		removed += bytes.Count(content[counted:offset], []byte(crlf))
		counted = offset
		return offset - removed
	}
	moved := make([]Span, len(spans))
	for i, span := range spans {
		moved[i].Start = move(span.Start)
		moved[i].End = move(span.End)
	}
	return moved
}

// withoutCRLF copies content only if it has to.
func withoutCRLF(content []byte) []byte {
	if !bytes.Contains(content, []byte(crlf)) {
		return content
	}
	return bytes.ReplaceAll(content, []byte(crlf), []byte(lf))
}

// originalOffset turns an offset in withoutCRLF(content) into one in content.
// It never points between a CR and its LF.
func originalOffset(content []byte, offset int) int {
	for from := 0; ; {
		found := bytes.Index(content[from:], []byte(crlf))
		if found < 0 || from+found >= offset {
			return offset
		}
		from += found + len(crlf)
		offset++
	}
}

// lineEndAt is the end of the line that holds offset, or else of the line
// before. A file without any has no habit to follow.
func lineEndAt(content []byte, offset int) string {
	newline := bytes.LastIndexByte(content, '\n')
	if next := bytes.IndexByte(content[offset:], '\n'); next >= 0 {
		newline = offset + next
	}
	switch {
	case newline < 0:
		return ""
	case newline > 0 && content[newline-1] == '\r':
		return crlf
	}
	return lf
}

func withLineEnd(text, lineEnd string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, crlf, lf), lf, lineEnd)
}

func lineAt(content []byte, offset int) int { return 1 + bytes.Count(content[:offset], []byte(lf)) }

// Line is the number of the line on which the change starts.
func (c Change) Line() int { return lineAt(c.content, c.start) }

// Replaced is the part of the content that the change takes away.
func (c Change) Replaced() Span { return Span{Start: c.start, End: c.end} }

// Apply returns the new content.
func (c Change) Apply() []byte {
	return slices.Concat(c.content[:c.start], []byte(c.text), c.content[c.end:])
}
