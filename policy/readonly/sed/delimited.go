package sed

import (
	"strings"

	"xops/internal/base/lazy"
)

var (
	delimiters = lazy.Compile(`^[/|#,:@!%_~=+]`)
	escape     = lazy.Compile(`^\\[^\n]`)

	// bracket is the bracket expressions whose end every sed finds. BusyBox knows
	// no classes, so one with a class has no other [. None has \] in it.
	bracket = lazy.Compile(`^\[(\^\]?|\]?)(` +
		`(\[:[a-z]+:\]|\\[^\[\]\n]|[^\[\]\\\n])*|` +
		`(\[[^\[\].:=\\\n]|\\[^\[\]\n]|[^\[\]\\\n])*\[?` +
		`)\]`)
)

func (p *parser) delimiter() (string, error) {
	delimiter := p.Read(delimiters)
	if delimiter == "" {
		return "", p.Refuse("does not start with a usual delimiter, such as / or |")
	}
	return delimiter, nil
}

// expression reads a regular expression and the delimiter after it.
func (p *parser) expression(delimiter string) error {
	for !p.Take(delimiter) {
		var err error
		if p.At("[") {
			err = p.bracket(delimiter)
		} else {
			err = p.character("")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) bracket(delimiter string) error {
	before := p.Cursor
	text := p.Read(bracket)
	// A ] at the start is a member, so these two are not closed.
	if text == "" || text == "[]" || text == "[^]" {
		return before.Refuse("has brackets that not every sed reads alike")
	}
	// A sed that ends the expression at this delimiter finds it invalid, and runs
	// nothing. By then it may have created the file of a w, so none may follow.
	if strings.Contains(text, delimiter) && len(before.Rest) >= p.lengthFromLastW {
		return before.Refuse("has its delimiter in brackets; choose another delimiter")
	}
	return nil
}

// text reads up to and including the delimiter, and none of the refused characters.
func (p *parser) text(delimiter, refused string) error {
	for !p.Take(delimiter) {
		if err := p.character(refused); err != nil {
			return err
		}
	}
	return nil
}

// character reads one byte, or a backslash and the one that it escapes.
func (p *parser) character(refused string) error {
	switch {
	case p.Skip(escape):
		return nil
	case p.Rest == "" || p.At("\n") || p.At(`\`):
		return p.Refuse("comes before the closing delimiter")
	case strings.Contains(refused, p.Rest[:1]):
		return p.Refuse("is not read alike by every sed")
	}
	p.Rest = p.Rest[1:]
	return nil
}
