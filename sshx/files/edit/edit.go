// Package edit replaces one piece of a file's text in the file's own dialect:
// with its line ends, and never in a second encoding. It does no I/O.
//
// [Find] turns a caller's two texts into a [Change], which can be shown as a
// diff and applied. All other bytes of the file stay as they are.
package edit

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"xops/internal/base/fault"
)

const (
	lf   = "\n"
	crlf = "\r\n"
)

// A Change replaces the bytes from Start to End of a file's content.
type Change struct {
	content    []byte
	start, end int
	text       string
}

// Find locates the one occurrence of oldText in content. LF and CRLF match each
// other, and newText gets the line ends of the place where it goes. name is for errors.
func Find(name string, content []byte, oldText, newText string) (Change, error) {
	if err := checkEncoding(name, content, newText); err != nil {
		return Change{}, err
	}
	// An edit of nothing but line ends is the one way to mend a stray one.
	verbatim := strings.ReplaceAll(oldText, "\r", "") == strings.ReplaceAll(newText, "\r", "")
	searched, wanted := content, oldText
	if !verbatim {
		searched, wanted = withoutCRLF(content), withLineEnd(oldText, lf)
	}
	start, err := findOnce(name, searched, wanted)
	if err != nil {
		return Change{}, err
	}
	if verbatim {
		return Change{content: content, start: start, end: start + len(wanted), text: newText}, nil
	}
	change := Change{content: content, start: originalOffset(content, start), end: originalOffset(content, start+len(wanted))}
	change.text = newText
	if lineEnd := lineEndAt(content, change.start); lineEnd != "" {
		change.text = withLineEnd(newText, lineEnd)
	}
	return change, nil
}

func findOnce(name string, content []byte, wanted string) (int, error) {
	first := bytes.Index(content, []byte(wanted))
	if first < 0 && !isASCII(wanted) && !utf8.Valid(content) {
		return 0, fault.New(fault.NoMatch, "oldText does not occur in %q, which is not UTF-8; give only the ASCII text around the place", name)
	}
	if first < 0 {
		return 0, fault.New(fault.NoMatch, "oldText does not occur in %q; read the file and copy the text exactly, with its spaces and tabs", name)
	}
	if next := bytes.Index(content[first+1:], []byte(wanted)); next >= 0 {
		return 0, fault.New(fault.ManyMatches, "oldText occurs more than once in %q, first at lines %d and %d; add the text around the one you mean",
			name, lineAt(content, first), lineAt(content, first+1+next))
	}
	return first, nil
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

// Apply returns the new content.
func (c Change) Apply() []byte {
	return slices.Concat(c.content[:c.start], []byte(c.text), c.content[c.end:])
}
