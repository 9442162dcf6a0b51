package shell

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/lazy"
)

const alternative = `[A-Za-z0-9_./:+@-]*`

var (
	braceList  = lazy.Compile(`^\{` + alternative + `(,` + alternative + `)+\}`)
	braceRange = lazy.Compile(`^\{(0|[1-9][0-9]{0,2})\.\.(0|[1-9][0-9]{0,2})\}`)
	// braceText is text to every shell, if it has no "..": {}, HEAD@{1}, {{.Names}}.
	braceText = lazy.Compile(`^(\{\{[A-Za-z0-9_.]*\}\}|\{[A-Za-z0-9_./:+@*\[\]-]*\})`)
)

// A choice is a brace list. It is a part only until arguments has written it out.
type choice struct{ alternatives []string }

func (*choice) isPart() {}

// braces reads a brace list or range, or finds that the braces which come next are text.
func (s *scanner) braces(b *wordBuilder) {
	text := braceText.FindString(s.rest())
	switch {
	case text != "" && !strings.Contains(text, ".."):
		b.bracesEnd = s.pos + len(text)
	case b.position == inArguments && braceList.MatchString(s.rest()):
		b.add(&choice{alternatives: strings.Split(strings.Trim(s.takeMatch(braceList), "{}"), ",")})
	case b.position == inArguments && braceRange.MatchString(s.rest()):
		b.add(&choice{alternatives: s.numbers()})
	default:
		s.refuse(b.start, "has braces that shells read differently; quote them, or write the words out")
	}
}

// numbers reads a range such as {1..20}.
func (s *scanner) numbers() []string {
	start := s.pos
	from, to, _ := strings.Cut(strings.Trim(s.takeMatch(braceRange), "{}"), "..")
	first, _ := strconv.Atoi(from) // braceRange admits only numbers
	last, _ := strconv.Atoi(to)
	if first > last {
		s.refuse(start, "counts down; write the numbers out")
	}
	var numbers []string
	for n := first; n <= last; n++ {
		numbers = append(numbers, strconv.Itoa(n))
	}
	return numbers
}

// arguments reads a word, and returns one for each alternative if it has a brace list.
func (s *scanner) arguments() []Word {
	if endsWord(s.rest()) {
		s.want("a word")
	}
	word := s.word(inArguments)
	index := slices.IndexFunc(word.Parts, isPart[*choice])
	if index < 0 {
		return []Word{word}
	}
	before := word.Parts[:index]
	after := word.Parts[index+1:]
	if slices.ContainsFunc(after, isPart[*choice]) || slices.ContainsFunc(word.Parts, isUnsharable) {
		s.refuse(word.Start, "has a brace list beside another or beside an expansion; write the words out")
		return nil
	}
	var words []Word
	for _, alternative := range word.Parts[index].(*choice).alternatives {
		s.size += word.End - word.Start
		if s.size > MaxBytes {
			s.refuse(word.Start, fmt.Sprintf("makes the script longer than %d bytes", MaxBytes))
			return nil
		}
		// Shells differ on an empty word, and on what becomes of a pattern or a variable that ends up beside another.
		if alternative == "" && (len(before) == 0 || !isText(before[len(before)-1])) {
			s.refuse(word.Start, "has an empty alternative with no text before it; write the words out")
			return nil
		}
		parts := slices.Concat(before, []Part{Literal{Text: alternative}}, after)
		words = append(words, Word{Span: word.Span, Parts: joinLiterals(parts)})
	}
	return words
}

func isPart[T Part](part Part) bool {
	_, is := part.(T)
	return is
}

// isUnsharable reports whether part cannot be copied into each word of a brace list. Whoever edits
// the tree must meet each substitution once, and ksh does not split a variable beside braces.
func isUnsharable(part Part) bool {
	variable, isVariable := part.(Variable)
	return isPart[Substitution](part) || isVariable && !variable.Quoted
}

func isText(part Part) bool {
	literal, isLiteral := part.(Literal)
	return isLiteral && literal.Text != ""
}

func joinLiterals(parts []Part) []Part {
	var b wordBuilder
	for _, part := range parts {
		literal, isLiteral := part.(Literal)
		if !isLiteral {
			b.add(part)
			continue
		}
		b.literal.WriteString(literal.Text)
		b.quoted = b.quoted || literal.Quoted
	}
	b.endLiteral()
	return b.parts
}
