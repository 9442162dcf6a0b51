// Package markup builds HTML in which other people's text stays text.
//
// The only way to an [HTML] value is [Fill], [Code] or [Line]. Fill takes its markup from a
// constant in our source, and escapes all else. It stands in for html/template,
// which would add 2 MB to the binary.
//
// Unlike that package, it knows no context. So a hole stands between tags or inside a
// double-quoted attribute, and an address that fills one must start with our own text.
package markup

import (
	"bufio"
	"html"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"xops/internal/base/text"
)

const hole = "{}"

// HTML is markup that is safe to send. It is put together only as it is written,
// so a large text is never copied. The zero value is empty.
type HTML struct{ write func(*bufio.Writer) }

// Send writes the markup to w.
func (h HTML) Send(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	writeValue(buffered, h)
	return buffered.Flush()
}

// A constant cannot be named by another package, which can therefore pass only a
// string constant for one.
type constant string

// Fill puts one value into each {} of the pattern. A value is an [HTML], a list
// of them, an int, or a string, which is escaped and has its invisible characters
// spelt out. Anything else is a mistake in the code, and panics.
func Fill(pattern constant, values ...any) HTML {
	between := strings.Split(string(pattern), hole)
	if len(between) != len(values)+1 {
		panic("markup: the values do not fit the holes of " + string(pattern))
	}
	return HTML{func(w *bufio.Writer) {
		for i, value := range values {
			w.WriteString(between[i])
			writeValue(w, value)
		}
		w.WriteString(between[len(values)])
	}}
}

// If is h where the condition holds, and else empty.
func If(condition bool, h HTML) HTML {
	if condition {
		return h
	}
	return HTML{}
}

func writeValue(w *bufio.Writer, value any) {
	switch value := value.(type) {
	case string:
		w.WriteString(html.EscapeString(text.Visible(value)))
	case int:
		w.WriteString(strconv.Itoa(value))
	case HTML:
		if value.write != nil {
			value.write(w)
		}
	case []HTML:
		for _, part := range value {
			writeValue(w, part)
		}
	default:
		panic("markup: a value is of a type that Fill does not take")
	}
}

// Code is for text that must be read exactly, between tags. It keeps tabs and line
// feeds. Other invisible characters are spelt out and marked, so that a carriage
// return differs from the two characters \r.
func Code(s string) HTML { return marked(s, "\t\n") }

// Line is [Code] for what should be one line, such as a path. It marks tabs and line feeds too.
func Line(s string) HTML { return marked(s, "") }

func marked(s, keptControls string) HTML {
	return HTML{func(w *bufio.Writer) {
		for rest := s; rest != ""; {
			shown := prefixLength(rest, keptControls, true)
			w.WriteString(html.EscapeString(rest[:shown]))
			rest = rest[shown:]

			hidden := prefixLength(rest, keptControls, false)
			if hidden > 0 {
				writeValue(w, Fill("<mark>{}</mark>", rest[:hidden]))
			}
			rest = rest[hidden:]
		}
	}}
}

// prefixLength counts the bytes at the start of s that all show as they are, or all do not.
func prefixLength(s, keptControls string, showing bool) (length int) {
	for length < len(s) {
		_, size := utf8.DecodeRuneInString(s[length:])
		character := s[length : length+size]
		shows := text.Visible(character) == character || strings.Contains(keptControls, character)
		if shows != showing {
			break
		}
		length += size
	}
	return length
}
