package store

import (
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
)

// entryKeys are the JSON keys of an Entry's fields, in their order.
var entryKeys = sync.OnceValue(func() (keys []string) {
	for field := range reflect.TypeFor[Entry]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		keys = append(keys, key)
	}
	return keys
})

// skimEntry decodes a line that is laid out as encodeEntry and seal write it.
// encoding/json, which reads any other, would need eight seconds for a million
// lines. The entry's strings share the line's memory.
func skimEntry(line string) (e Entry, ok bool) {
	s := skimmer{rest: line}
	fields := reflect.ValueOf(&e).Elem()
	opening := `{"`
	for i, key := range entryKeys() {
		if s.takeKey(opening, key) {
			s.value(fields.Field(i).Addr().Interface())
			opening = `,"`
		}
	}
	s.expect(seqKey)
	s.number()
	s.expect(`,"prev":`)
	s.string()
	s.expect(`,"hash":`)
	s.string()
	return e, !s.failed && s.rest == "}"
}

// A skimmer takes JSON values from the start of a text.
type skimmer struct {
	rest   string
	failed bool // once set, the values count for nothing
}

func (s *skimmer) take(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

func (s *skimmer) expect(prefix string) {
	if !s.take(prefix) {
		s.failed = true
	}
}

func (s *skimmer) takeKey(opening, key string) bool {
	before := s.rest
	found := s.take(opening) && s.take(key) && s.take(`":`)
	if !found {
		s.rest = before
	}
	return found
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
	start := s.rest
	s.expect(`"`)
	content, after, found := strings.Cut(s.rest, `"`)
	if !found || s.failed {
		s.failed = true
		return ""
	}
	if !strings.Contains(content, `\`) {
		s.rest = after
		return content
	}
	return s.escapedString(start)
}

// escapedString takes the string with which text starts.
func (s *skimmer) escapedString(text string) string {
	end := 1
	for end < len(text) && text[end] != '"' {
		if text[end] == '\\' {
			end++
		}
		end++
	}
	end = min(end+1, len(text))
	s.rest = text[end:]
	// Go reads the escapes that we write as JSON does, and is quicker about it.
	value, err := strconv.Unquote(text[:end])
	s.failed = s.failed || err != nil
	return value
}
