package shell

import (
	"slices"

	"xops/internal/base/lazy"
)

// redirectOperator matches the start of every redirection, also of those that are refused.
var redirectOperator = lazy.Compile(`^[0-9]*(&>>?|[<>]&[0-9-]*|<<[<-]?|[<>][>|(]?)`)

// toNull has the operators that /dev/null must follow.
var toNull = map[string][]RedirectKind{
	">": {DropOutput}, ">>": {DropOutput}, "1>": {DropOutput}, "1>>": {DropOutput},
	"2>": {DropErrors}, "2>>": {DropErrors},
	"&>": {DropOutput, ErrorsToOutput}, "&>>": {DropOutput, ErrorsToOutput},
}

// betweenStreams has the operators that are complete in themselves.
var betweenStreams = map[string]RedirectKind{"2>&1": ErrorsToOutput, ">&2": OutputToErrors, "1>&2": OutputToErrors}

func isInput(r Redirect) bool { return r.Kind == Input }

func (s *scanner) atRedirect() bool {
	return redirectOperator.MatchString(s.rest())
}

// redirect reads one redirection into c.
func (s *scanner) redirect(c *Command) {
	start := s.pos
	operator := s.takeMatch(redirectOperator)
	switch {
	case betweenStreams[operator] != 0 && endsWord(s.rest()):
		c.Redirects = append(c.Redirects, Redirect{Span: s.spanFrom(start), Kind: betweenStreams[operator]})
	case toNull[operator] != nil:
		path, known := s.target().Known()
		if !known || path != "/dev/null" {
			s.refuse(start, "writes to a file")
		}
		for _, kind := range toNull[operator] {
			c.Redirects = append(c.Redirects, Redirect{Span: s.spanFrom(start), Kind: kind})
		}
	case operator == "<" || operator == "0<":
		from := s.target()
		if slices.ContainsFunc(c.Redirects, isInput) {
			s.refuse(start, "is a second input, which zsh would join to the first")
		}
		c.Redirects = append(c.Redirects, Redirect{Span: s.spanFrom(start), Kind: Input, From: from})
	case operator == "<<" || operator == "<<-" || operator == "<<<":
		s.refuse(start, "is a here-document, which shells keep in a file; pipe the text in from echo or printf")
	case operator == "<(" || operator == ">(":
		s.refuse(start, "is a process substitution, which not every shell has; use a pipe")
	default:
		s.refuse(start, "is a redirection other than < FILE, >/dev/null, 2>/dev/null, 2>&1 and >&2")
	}
	// To zsh, <1-9> is a pattern for numbers.
	if s.atAnyOf("<>") {
		s.refuse(start, "needs a space between its redirections")
	}
}

// target reads the file that a redirection names.
func (s *scanner) target() Word {
	s.skipBlanks()
	if endsWord(s.rest()) {
		s.want("a file's name")
	}
	return s.word(inSingleWord)
}
