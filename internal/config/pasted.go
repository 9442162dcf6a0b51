package config

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Text copied from a page or a chat brings characters that YAML takes as part
// of a value. A blocked pattern or protected path with one would never match.
const (
	invisible   = "\u00a0\u00ad\u200b\u200e\u200f\u202f\u2060\ufeff"
	curlyQuotes = "“”„‘’«"
)

func invisibleIn(data []byte) []rune {
	if !utf8.Valid(data) { // the parser also reads UTF-16
		return []rune(invisible)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	return slices.DeleteFunc([]rune(invisible), func(r rune) bool { return !bytes.ContainsRune(data, r) })
}

// readsAsItLooks refuses a key or value that YAML reads otherwise than a person would.
func (d *decoder) readsAsItLooks(n *yaml.Node, at key) bool {
	first, _ := utf8.DecodeRuneInString(n.Value)
	switch i := slices.IndexFunc(d.unseen, func(r rune) bool { return strings.ContainsRune(n.Value, r) }); {
	case i >= 0:
		d.fail(at, `the text holds the invisible character %U; retype it, or if it is meant, write \u%04x inside double quotes`, d.unseen[i], d.unseen[i])
	case n.Style == 0 && strings.ContainsRune(curlyQuotes, first):
		d.fail(at, `%c is not a quote in YAML; use " or '`, first)
	case strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!"):
		d.fail(at, "a word that starts with ! would be dropped as a YAML tag; quote the value")
	default:
		return true
	}
	return false
}

// syntaxAdvice names causes that the parser's message does not.
func syntaxAdvice(data []byte) string {
	for i, line := range bytes.Split(data, []byte("\n")) {
		switch code, _, _ := bytes.Cut(line, []byte("#")); {
		case !utf8.Valid(line):
			return fmt.Sprintf("line %d is not UTF-8; save the file as UTF-8", i+1)
		case bytes.HasPrefix(code, []byte("```")):
			return fmt.Sprintf("remove the Markdown fence on line %d", i+1)
		case bytes.ContainsRune(code, '\u00a0'):
			return fmt.Sprintf("line %d holds a no-break space; retype it", i+1)
		}
	}
	return "check the indentation (spaces, not tabs) and quote odd values"
}
