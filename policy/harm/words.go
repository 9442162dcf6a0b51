package harm

import (
	"strconv"
	"strings"
)

// A word is text without its quotes. Each placeholder in it stands for the
// output of the next of its substitutions.
type word struct {
	text          string
	substitutions [][]pipeline
}

const placeholder = "\x00"

type wordBuilder struct {
	strings.Builder
	substitutions [][]pipeline
}

func (b *wordBuilder) word() word {
	return word{text: b.String(), substitutions: b.substitutions}
}

// word reads one word, which may be empty.
func (l *lexer) word(closer string) word {
	var b wordBuilder
	for !l.atWordEnd(&b, closer) {
		l.wordPart(&b)
	}
	return b.word()
}

// cmdBuiltins take a switch with no space before it, as in rd/s/q.
const cmdBuiltins = "rd rmdir del erase shutdown"

func (l *lexer) atWordEnd(b *wordBuilder, closer string) bool {
	switch {
	case l.atEnd(), l.sees("${IFS}", "$IFS"):
		return true
	case closer == "`" && l.sees("`"):
		return true
	case l.seesProcessSubstitution():
		return false
	case l.syntax == Cmd && l.sees("/"):
		return b.Len() < len(cmdBuiltins) && oneOf(strings.ToLower(b.String()), cmdBuiltins)
	}
	return l.syntax.endsWord(l.text[l.at])
}

// wordPart reads a quoted string, a substitution or one character.
func (l *lexer) wordPart(b *wordBuilder) {
	switch {
	case l.seesProcessSubstitution(), l.syntax.parenthesesSubstitute() && l.sees("("):
		l.take("<(", ">(", "(")
		l.substitution(b, ")")
	case l.syntax == POSIX && b.Len() > 0 && l.sees("=("): // an array, not a command
		l.take("=(")
		b.WriteString("=" + l.until(")"))
	case l.syntax == POSIX && l.sees("$'"):
		l.take("$'")
		b.WriteString(unescape(l.until("'")))
	case l.sees(`"`):
		l.take(`"`)
		l.expandingText(b, `"`)
	case l.syntax != Cmd && l.sees("'"):
		l.take("'")
		l.literalText(b)
	default:
		l.character(b, false)
	}
}

// literalText reads up to and including a single quote.
func (l *lexer) literalText(b *wordBuilder) {
	for !l.atEnd() && !l.sees("'") {
		if l.syntax == Fish && l.sees(`\'`, `\\`) {
			l.at++
		}
		b.WriteByte(l.text[l.at])
		l.at++
	}
	l.take("'")
}

// expandingText reads text in which only escapes and substitutions are
// special, up to and including closer, or to the end if that is "".
func (l *lexer) expandingText(b *wordBuilder, closer string) {
	for !l.atEnd() && !l.sees(closer) {
		l.character(b, true)
	}
	l.take(closer)
}

// character reads one byte, an escape, or a substitution that is also one inside double quotes.
func (l *lexer) character(b *wordBuilder, inQuotes bool) {
	switch {
	case l.syntax != Cmd && l.sees("$("):
		l.take("$(")
		l.substitution(b, ")")
	case l.syntax == POSIX && l.sees("`"):
		l.take("`")
		l.substitution(b, "`")
	case l.seesEscape(inQuotes):
		escaped := l.text[l.at+1]
		l.at += 2
		if escaped != '\n' {
			b.WriteByte(escaped)
		}
	default:
		b.WriteByte(l.text[l.at])
		l.at++
	}
}

func (l *lexer) seesEscape(inQuotes bool) bool {
	rest := l.rest()
	if len(rest) < 2 || !l.sees(l.syntax.escape()) {
		return false
	}
	if !inQuotes {
		return true
	}
	return l.syntax != Cmd && strings.Contains("$`\"\\\n", rest[1:2])
}

func (l *lexer) substitution(b *wordBuilder, closer string) {
	b.WriteString(placeholder)
	b.substitutions = append(b.substitutions, l.list(closer))
}

// unescape decodes \n, \x72 and their like.
func unescape(text string) string {
	var b strings.Builder
	for text != "" {
		c, _, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil || c == 0 { // a NUL would pass for a placeholder
			c = rune(text[0])
			rest = text[1:]
		}
		b.WriteRune(c)
		text = rest
	}
	return b.String()
}
