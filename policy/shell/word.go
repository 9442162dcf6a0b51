package shell

import (
	"strings"

	"xops/internal/base/lazy"
)

// A position is where a word stands, which decides what a shell expands in it.
type position int

const (
	inArguments  position = iota // patterns and brace lists may make it several words
	inSingleWord                 // a program or a redirected file, where shells disagree about patterns
	inValue                      // of an assignment, where a pattern is text
)

const bracketCharacter = `[A-Za-z0-9_.,:=+@%-]`

var (
	// bracket is the bracket expressions that all shells agree on. [^a] is not one.
	bracket = lazy.Compile(`^\[!?(\[:[a-z]+:\]|\*|` + bracketCharacter + `)+\]`)
	// unclosedBracket is text, since the word or the file's name ends before any ].
	unclosedBracket = lazy.Compile(`^\[` + bracketCharacter + `*($|[/ \t\n;&|<>)])`)
	userName        = lazy.Compile(`^[A-Za-z_][A-Za-z0-9_.-]*`)
	// programLookup is what zsh replaces with the path of a program.
	programLookup = lazy.Compile(`^=[A-Za-z_/.$"'\\]`)
)

// A wordBuilder collects the parts of a word, and joins neighbouring literals.
type wordBuilder struct {
	position   position
	start      int
	assignment bool // it is an assignment's value, or an argument that looks like NAME=VALUE
	bracesEnd  int  // the braces before this offset are known to be text
	parts      []Part
	literal    strings.Builder // the text after the last of parts
	quoted     bool            // literal had quotes or escapes
}

func (b *wordBuilder) addQuoted(text string) {
	b.literal.WriteString(text)
	b.quoted = true
}

func (b *wordBuilder) add(part Part) {
	b.endLiteral()
	b.parts = append(b.parts, part)
}

func (b *wordBuilder) endLiteral() {
	if b.literal.Len() > 0 || b.quoted {
		b.parts = append(b.parts, Literal{Text: b.literal.String(), Quoted: b.quoted})
	}
	b.literal.Reset()
	b.quoted = false
}

// endsInStar reports whether the last part is *, but for empty quotes.
func (b *wordBuilder) endsInStar() bool {
	return b.literal.Len() == 0 && len(b.parts) > 0 && b.parts[len(b.parts)-1] == Part(Glob{Pattern: "*"})
}

// word reads one word, which has no parts if a delimiter comes next.
func (s *scanner) word(position position) Word {
	b := &wordBuilder{position: position, start: s.pos, assignment: position == inValue || s.atAssignment()}
	for !endsWord(s.rest()) {
		switch {
		case s.take("'"):
			s.singleQuoted(b)
		case s.take(`"`):
			s.doubleQuoted(b)
		case s.take(`\`):
			s.escaped(b)
		case s.atAnyOf("$`") && b.bracesEnd > 0:
			s.refuse(b.start, "has braces before an expansion, which ksh then does not split; use double quotes")
		case s.atAnyOf("$`"):
			s.expansion(b, false)
		case s.atAnyOf("*?[") && position != inValue:
			s.pattern(b)
		case s.atAnyOf("{}") && s.pos >= b.bracesEnd:
			s.braces(b)
		case s.at("~"):
			s.tilde(b)
		case s.at("=") && s.startsPath(b) && programLookup.MatchString(s.rest()):
			s.refuse(b.start, "is a program's path to zsh; quote it")
		default:
			b.literal.WriteByte(s.text[s.pos])
			s.pos++
		}
	}
	// Some shells take the word before a redirection for a descriptor: {name}>, or a number on the line above.
	if s.at(continuation+"<") || s.at(continuation+">") || s.pos == b.bracesEnd && s.atRedirect() {
		s.refuse(b.start, "needs a space before its redirection")
	}
	b.endLiteral()
	return Word{Span: s.spanFrom(b.start), Parts: b.parts}
}

// startsPath reports whether a shell may look for ~ or = here: at the start
// of a word, even after empty quotes, and after a = or : of an assignment.
func (s *scanner) startsPath(b *wordBuilder) bool {
	if len(b.parts) == 0 && b.literal.Len() == 0 {
		return true
	}
	afterSeparator := strings.HasSuffix(b.literal.String(), "=") || strings.HasSuffix(b.literal.String(), ":")
	return afterSeparator && (b.position == inValue || b.assignment && s.at("~"))
}

func (s *scanner) singleQuoted(b *wordBuilder) {
	b.addQuoted(s.takeUntil("'"))
	if !s.take("'") {
		s.refuse(b.start, "has a ' that is never closed")
	}
}

func (s *scanner) doubleQuoted(b *wordBuilder) {
	if s.take(`"`) {
		b.addQuoted("")
		return
	}
	for !s.take(`"`) {
		switch {
		case s.rest() == "":
			s.refuse(b.start, `has a " that is never closed`)
			return
		case s.take(continuation):
			b.addQuoted("")
		case s.take(`\`):
			s.escapedInQuotes(b)
		case s.atAnyOf("$`"):
			s.expansion(b, true)
		default:
			b.addQuoted(s.takeUntil("\"\\$`"))
		}
	}
}

// escaped reads the byte after an unquoted backslash.
func (s *scanner) escaped(b *wordBuilder) {
	switch {
	case s.rest() == "":
		s.refuse(b.start, "ends in a backslash")
	case s.at("\n"):
		s.refuse(b.start, "is broken across two lines; put a space before the backslash")
	default:
		b.addQuoted(s.rest()[:1])
		s.pos++
	}
}

// escapedInQuotes follows a backslash in double quotes, which is text before all but four characters.
func (s *scanner) escapedInQuotes(b *wordBuilder) {
	if s.atAnyOf("\"\\$`") {
		s.escaped(b)
		return
	}
	b.addQuoted(`\`)
}

// pattern reads *, ? or what starts with [.
func (s *scanner) pattern(b *wordBuilder) {
	switch {
	case unclosedBracket.MatchString(s.rest()):
		s.take("[")
		b.literal.WriteString("[")
	case b.position == inSingleWord:
		s.refuse(b.start, "is a pattern in the place of a program or a redirected file")
	case s.at("*") && b.endsInStar():
		s.refuse(b.start, "searches subdirectories in some shells only; use find, or quote it")
	case s.take("*"):
		b.add(Glob{Pattern: "*"})
	case s.take("?"):
		b.add(Glob{Pattern: "?"})
	case bracket.MatchString(s.rest()):
		b.add(Glob{Pattern: s.takeMatch(bracket)})
	default:
		s.refuse(b.start, "has brackets that shells read differently; quote it, or write [!a] for [^a]")
	}
}

func (s *scanner) tilde(b *wordBuilder) {
	switch {
	case !s.startsPath(b):
		s.take("~")
		b.literal.WriteString("~")
	case s.pos != b.start:
		s.refuse(b.start, "has a ~ that only some shells expand; write the path, or quote it")
	default:
		s.take("~")
		b.add(Tilde{User: s.takeMatch(userName)})
		if !s.at("/") && !endsWord(s.rest()) {
			s.refuse(b.start, "starts with a ~ that is not a home directory; quote it")
		}
	}
}
