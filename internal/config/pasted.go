package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Text copied from a page or a chat brings characters that YAML takes as part
// of a value. A blocked pattern or protected path with one would never match.
const (
	invisibleCharacters = "\u00a0\u00ad\u200b\u200e\u200f\u202f\u2060\ufeff"
	curlyQuotes         = "“”„‘’«"
)

// invisiblesIn returns the invisible characters that may stand in the file unescaped.
func invisiblesIn(data []byte) []rune {
	all := []rune(invisibleCharacters)
	if !utf8.Valid(data) { // the parser also reads UTF-16
		return all
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	return slices.DeleteFunc(all, func(r rune) bool { return !bytes.ContainsRune(data, r) })
}

// misleadingText refuses a key or value that YAML reads otherwise than a person would.
func (d *decoder) misleadingText(n *yaml.Node) error {
	for _, r := range d.invisibles {
		if strings.ContainsRune(n.Value, r) {
			return fmt.Errorf("the text holds the invisible character %U; retype it, "+
				`or if it is meant, write \u%04x inside double quotes`, r, r)
		}
	}
	first, _ := utf8.DecodeRuneInString(n.Value)
	if n.Style == 0 && strings.ContainsRune(curlyQuotes, first) {
		return fmt.Errorf(`%c is not a quote in YAML; use " or '`, first)
	}
	isTagged := strings.HasPrefix(n.Tag, "!") || n.Style&yaml.TaggedStyle != 0
	if isTagged && !strings.HasPrefix(n.Tag, "!!") {
		return errors.New("a word that starts with ! would be dropped as a YAML tag; quote the value")
	}
	return nil
}

// syntaxAdvice names causes that the parser's message does not.
func syntaxAdvice(data []byte) string {
	for i, line := range bytes.Split(data, []byte("\n")) {
		beforeComment, _, _ := bytes.Cut(line, []byte("#"))
		switch {
		case !utf8.Valid(line):
			return fmt.Sprintf("line %d is not UTF-8; save the file as UTF-8", i+1)
		case bytes.HasPrefix(beforeComment, []byte("```")):
			return fmt.Sprintf("remove the Markdown fence on line %d", i+1)
		case bytes.ContainsRune(beforeComment, '\u00a0'):
			return fmt.Sprintf("line %d holds a no-break space; retype it", i+1)
		}
	}
	return "check the indentation (spaces, not tabs) and quote odd values"
}
