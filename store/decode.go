package store

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// A decoder reads audit lines. It belongs to one goroutine.
type decoder struct {
	entry  Entry
	fields []decodedField // of entry, in their order
}

type decodedField struct {
	opening string // what stands before the value, such as `,"tool":`
	target  any
}

func newDecoder() *decoder {
	d := new(decoder)
	separator := "{"
	for field, value := range reflect.ValueOf(&d.entry).Elem().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		d.fields = append(d.fields, decodedField{opening: separator + `"` + key + `":`, target: value.Addr().Interface()})
		separator = ","
	}
	return d
}

func (d *decoder) decode(line []byte) (Entry, error) {
	if !d.skim(string(line)) {
		d.entry = Entry{}
		if err := json.Unmarshal(line, &d.entry); err != nil {
			return Entry{}, err
		}
	}
	if d.entry.Version != auditVersion {
		return Entry{}, fmt.Errorf("format version %d is not one that this xops reads", d.entry.Version)
	}
	return d.entry, nil
}

// skim decodes a line that is laid out as encodeEntry and seal write it.
// encoding/json, which reads any other, would need eight seconds for a million
// lines. The entry's strings share the line's memory.
func (d *decoder) skim(line string) (ok bool) {
	d.entry = Entry{}
	s := skimmer{rest: line}
	for _, field := range d.fields {
		if s.take(field.opening) {
			s.value(field.target)
		}
	}
	s.expect(seqKey)
	s.number()
	s.expect(`,"prev":`)
	s.string()
	s.expect(`,"hash":`)
	s.string()
	return !s.failed && s.rest == "}"
}

// A skimmer takes JSON values from the start of a text.
type skimmer struct {
	rest   string
	failed bool // once set, the values count for nothing
}

func (s *skimmer) take(prefix string) (found bool) {
	found = strings.HasPrefix(s.rest, prefix)
	if found {
		s.rest = s.rest[len(prefix):]
	}
	return found
}

func (s *skimmer) expect(prefix string) {
	if !s.take(prefix) {
		s.failed = true
	}
}

func (s *skimmer) value(target any) {
	switch target := target.(type) {
	case *string:
		*target = s.string()
	case *[]string:
		*target = s.strings()
	case *bool:
		*target = s.take("true")
		if !*target {
			s.expect("false")
		}
	case *int:
		*target = int(s.number())
	case **int:
		*target = new(int(s.number()))
	case **int64:
		*target = new(s.number())
	case *time.Time:
		var err error
		*target, err = time.Parse(time.RFC3339, s.string())
		s.failed = s.failed || err != nil
	default:
		s.failed = true
	}
}

func (s *skimmer) number() int64 {
	end := max(strings.IndexByte(s.rest, ','), 0)
	n, err := strconv.ParseInt(s.rest[:end], 10, 64)
	s.failed = s.failed || err != nil
	s.rest = s.rest[end:]
	return n
}

func (s *skimmer) strings() (list []string) {
	s.expect("[")
	list = append(list, s.string())
	for s.take(",") {
		list = append(list, s.string())
	}
	s.expect("]")
	return list
}

func (s *skimmer) string() string {
	s.expect(`"`)
	piece := s.upToQuote()
	if strings.IndexByte(piece, '\\') < 0 {
		return piece
	}
	var value strings.Builder
	value.Grow(len(piece))
	for !s.failed {
		plain, _, isEscaped := strings.Cut(piece, `\`)
		value.WriteString(plain)
		piece = piece[len(plain):]
		switch {
		case !isEscaped:
			return value.String()
		case piece == `\`: // so the quote that ended the piece is part of the string
			value.WriteByte('"')
			piece = s.upToQuote()
		default:
			// Go reads the escapes that we write as JSON does.
			char, _, after, err := strconv.UnquoteChar(piece, '"')
			s.failed = err != nil
			value.WriteRune(char)
			piece = after
		}
	}
	return ""
}

// upToQuote takes the next quote, and returns what stood before it.
func (s *skimmer) upToQuote() string {
	end := strings.IndexByte(s.rest, '"')
	if end < 0 {
		s.failed = true
		return ""
	}
	piece := s.rest[:end]
	s.rest = s.rest[end+1:]
	return piece
}
