package edit

import (
	"bytes"
	"strings"
	"unicode"
)

// IsDone reports whether content is plainly what the edit would make of it: newText
// stands there once, as words of its own and not in a comment, and oldText nowhere
// else. In doubt it says no, since an edit that is wrongly taken for done is lost.
func IsDone(content []byte, secrets []Span, oldText, newText string) bool {
	oldText, newText = withLineEnd(oldText, lf), withLineEnd(newText, lf)
	if strings.TrimSpace(newText) == "" || oldText == newText {
		return false
	}
	s := search{content: withoutCRLF(content), secrets: spansWithoutCRLF(content, secrets), wanted: newText}
	start := s.next(0)
	if start < 0 || s.next(start+1) >= 0 {
		return false
	}
	end := start + len(newText)
	s.wanted = oldText
	for at := s.next(0); at >= 0; at = s.next(at + 1) {
		if at < start || at+len(oldText) > end {
			return false
		}
	}

	before := string(s.content[bytes.LastIndexByte(s.content[:start], '\n')+1 : start])
	after, _, _ := strings.Cut(string(s.content[end:min(end+contextBytes, len(s.content))]), lf)
	if strings.HasPrefix(newText, lf) {
		before = ""
	}
	if strings.HasSuffix(newText, lf) {
		after = ""
	}
	if strings.Contains(oldText, newText) {
		// The edit only takes text away, so newText also stands in a file where oldText
		// is mistyped. Only a whole line that was one line shows that the rest is gone.
		return !strings.Contains(strings.TrimSpace(oldText), lf) && strings.TrimSpace(before+after) == ""
	}
	return !isComment(before) && !runsOn(before, newText) && !runsOn(newText, after)
}

func isComment(lineStart string) bool {
	return strings.Contains(lineStart, "#") || strings.HasPrefix(strings.TrimSpace(lineStart), ";") ||
		strings.HasPrefix(strings.TrimSpace(lineStart), "//")
}

// runsOn reports whether two texts that follow each other meet inside a word or number.
func runsOn(first, second string) bool {
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-.", r) }
	return strings.TrimRightFunc(first, inWord) != first && strings.TrimLeftFunc(second, inWord) != second
}
