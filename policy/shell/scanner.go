package shell

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
)

const (
	// MaxBytes bounds a script, with its brace lists written out.
	MaxBytes = 64 << 10
	// MaxDepth bounds how deep groups, loops, conditions and substitutions nest.
	MaxDepth = 16
)

const (
	blanks       = " \t"
	delimiters   = " \t\n;&|<>()" // each ends an unquoted word
	continuation = "\\\n"
)

var identifier = lazy.Compile(`^[A-Za-z_][A-Za-z0-9_]*`)

// A scanner reads a script from left to right, and never goes back. It keeps
// the first error, and from then on is at the end, so that every loop stops.
type scanner struct {
	text  string
	pos   int
	depth int // of the list being read
	size  int // of the text, plus what its brace lists have added
	err   *Error
}

func (s *scanner) rest() string {
	if s.err != nil {
		return ""
	}
	return s.text[s.pos:]
}

func (s *scanner) at(prefix string) bool {
	return strings.HasPrefix(s.rest(), prefix)
}

func (s *scanner) atAnyOf(characters string) bool {
	return s.rest() != "" && strings.IndexByte(characters, s.text[s.pos]) >= 0
}

// take reads prefix, if it comes next.
func (s *scanner) take(prefix string) bool {
	if !s.at(prefix) {
		return false
	}
	s.pos += len(prefix)
	return true
}

// takeMatch reads what an anchored pattern matches, which may be nothing.
func (s *scanner) takeMatch(pattern *lazy.Regexp) string {
	match := pattern.FindString(s.rest())
	s.pos += len(match)
	return match
}

// takeUntil reads up to the first of the given characters, or to the end.
func (s *scanner) takeUntil(characters string) string {
	rest := s.rest()
	length := strings.IndexAny(rest, characters)
	if length < 0 {
		length = len(rest)
	}
	s.pos += length
	return rest[:length]
}

// endsWord reports whether a word is over when rest follows it.
func endsWord(rest string) bool {
	rest = strings.TrimPrefix(rest, continuation)
	return rest == "" || strings.IndexByte(delimiters, rest[0]) >= 0
}

// atWord reports whether word comes next, whole and without quotes.
func (s *scanner) atWord(word string) bool {
	return s.at(word) && endsWord(s.rest()[len(word):])
}

func (s *scanner) takeWord(word string) bool {
	return s.atWord(word) && s.take(word)
}

// skipBlanks skips blanks, line continuations and a comment, but no newline.
func (s *scanner) skipBlanks() {
	for s.take(" ") || s.take("\t") || s.take(continuation) {
	}
	if s.at("#") {
		s.takeUntil("\n")
	}
}

func (s *scanner) skipBlankLines() {
	s.skipBlanks()
	for s.take("\n") {
		s.skipBlanks()
	}
}

func (s *scanner) spanFrom(start int) Span {
	return Span{Start: start, End: s.pos}
}

// refuse fails for the text from start to the end of the word being read.
// The problem is the rest of a sentence that begins with that text.
func (s *scanner) refuse(start int, problem string) {
	if s.err != nil {
		return
	}
	s.takeUntil(blanks + "\n")
	s.err = &Error{Span: s.spanFrom(start), Problem: show.Text(s.text[start:s.pos]) + " " + problem}
}

// want fails because what must come next does not.
func (s *scanner) want(what string) {
	switch {
	case s.err != nil:
	case s.rest() == "" || s.at("\n"):
		s.err = &Error{Span: s.spanFrom(s.pos), Problem: what + " is missing"}
	case s.at("&") && !s.at("&&"):
		s.refuse(s.pos, "leaves a command running in the background")
	default:
		s.refuse(s.pos, "stands where "+what+" should")
	}
}

// checkCharacters refuses a text that is too long, or that holds bytes which
// shells use as marks of their own or which a reader could not see.
func checkCharacters(text string) *Error {
	if len(text) > MaxBytes {
		return &Error{Span: Span{End: len(text)}, Problem: fmt.Sprintf("it is longer than %d bytes", MaxBytes)}
	}
	for i, c := range text {
		if c == utf8.RuneError || unicode.IsControl(c) && c != '\t' && c != '\n' {
			_, size := utf8.DecodeRuneInString(text[i:])
			problem := show.Text(text[i:i+size]) + " is a control character, or is not UTF-8"
			return &Error{Span: Span{Start: i, End: i + size}, Problem: problem}
		}
	}
	return nil
}
