// Package strictjson reads only JSON that every parser understands alike.
// encoding/json alone lets the last of two keys win, matches keys in any case
// and quietly replaces broken characters, so a proxy, an approver and XOps
// could each see a different command in one message.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"xops/internal/base/text"
)

const (
	// MaxDepth bounds the nesting of objects and arrays.
	MaxDepth = 64
	// MaxKeys bounds the members of one object.
	MaxKeys = 256
)

// ErrSyntax marks input that is not JSON at all.
var ErrSyntax = errors.New("not valid JSON")

// A Value is a piece of input that Parse accepted, or nil if it is absent.
type Value []byte

// Parse checks data and returns it without the space around it. Unless the error
// is ErrSyntax, refused data is returned too, for naming it in the refusal.
func Parse(data []byte) (Value, error) {
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("%w: it is not UTF-8", ErrSyntax)
	}
	if !json.Valid(data) {
		return nil, fmt.Errorf("%w: %w", ErrSyntax, json.Unmarshal(data, new(struct{})))
	}
	return bytes.TrimSpace(data), unambiguous(data)
}

func unambiguous(data []byte) error {
	keys := make([]string, 0, 32) // folded, of all open objects
	starts := make([]int, 0, 8)   // where in keys each open object or array begins
	var last Value                // the latest string, which a colon makes a key
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '{', '[':
			if starts = append(starts, len(keys)); len(starts) > MaxDepth {
				return fmt.Errorf("nested more than %d deep", MaxDepth)
			}
		case '}', ']':
			keys, starts = keys[:starts[len(starts)-1]], starts[:len(starts)-1]
		case '"':
			last = data[i : i+stringLen(data[i:])]
			if loneSurrogate(last) {
				return errors.New("a string holds half of a surrogate pair")
			}
			i += len(last) - 1
		case ':':
			key, siblings := fold(last.Text()), keys[starts[len(starts)-1]:]
			if slices.Contains(siblings, key) {
				return fmt.Errorf("the key %q appears twice, ignoring case", text.Clip(last.Text(), 64))
			}
			if len(siblings) == MaxKeys {
				return fmt.Errorf("an object has more than %d keys", MaxKeys)
			}
			keys = append(keys, key)
		}
	}
	return nil
}

// fold goes by upper case so that the long s and the final sigma fold too.
func fold(key string) string { return strings.ToLower(strings.ToUpper(key)) }

func loneSurrogate(s []byte) bool {
	unit := func(s []byte) rune {
		if !bytes.HasPrefix(s, []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(s[2:6]), 16, 16)
		return rune(n)
	}
	for i := bytes.IndexByte(s, '\\'); i >= 0; i = bytes.IndexByte(s, '\\') {
		if first := unit(s[i:]); utf16.IsSurrogate(first) {
			if i += 6; utf16.DecodeRune(first, unit(s[i:])) == utf8.RuneError {
				return true
			}
		}
		s = s[i+2:]
	}
	return false
}

// stringLen measures the string that s starts with, quotes included.
func stringLen(s []byte) int {
	for end := 1; ; end++ {
		end += bytes.IndexByte(s[end:], '"')
		start := end
		for s[start-1] == '\\' {
			start--
		}
		if (end-start)%2 == 0 {
			return end + 1
		}
	}
}

// next splits off the next key or value inside an object or array. At the
// closing bracket it gives nil.
func next(s []byte) (v Value, rest []byte) {
	for s[0] <= ' ' || s[0] == ',' || s[0] == ':' {
		s = s[1:]
	}
	n := 0
	switch s[0] {
	case '}', ']':
		return nil, nil
	case '"':
		n = stringLen(s)
	case '{', '[':
		for depth := 0; n == 0 || depth > 0; n++ {
			switch s[n] {
			case '"':
				n += stringLen(s[n:]) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
		}
	default:
		n = bytes.IndexAny(s, ",]} \t\r\n")
	}
	return s[:n:n], s[n:]
}

func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }
func (v Value) IsArray() bool  { return len(v) > 0 && v[0] == '[' }
func (v Value) IsString() bool { return len(v) > 0 && v[0] == '"' }
func (v Value) IsTrue() bool   { return string(v) == "true" }

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return v == nil || string(v) == "null" }

// Text is the content of a string, and "" for any other value.
func (v Value) Text() string {
	if !v.IsString() {
		return ""
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return string(v[1 : len(v)-1])
	}
	var s string
	json.Unmarshal(v, &s) // Parse has seen that it can
	return s
}

// Elements yields the items of an array, and nothing for any other value.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !v.IsArray() {
			return
		}
		for item, rest := next(v[1:]); item != nil && yield(item); {
			item, rest = next(rest)
		}
	}
}

// Members yields the members of an object, and nothing for any other value.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !v.IsObject() {
			return
		}
		for key, rest := next(v[1:]); key != nil; key, rest = next(rest) {
			var member Value
			if member, rest = next(rest); !yield(key.Text(), member) {
				return
			}
		}
	}
}

// Pick stores the members with the given names in into, and ignores the others.
// One of those names in another case is an error.
func (v Value) Pick(names []string, into ...*Value) error {
	for key, member := range v.Members() {
		if i := slices.Index(names, key); i >= 0 {
			*into[i] = member
		} else if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 {
			return misspelt(key, names[i])
		}
	}
	return nil
}

func misspelt(key, name string) error { return fmt.Errorf("the key %q must be spelt %q", key, name) }

// Unmarshal is json.Unmarshal for input that Parse accepts and that spells
// struct fields exactly. Unknown keys are ignored.
func Unmarshal(data []byte, into any) error {
	v, err := Parse(data)
	if err == nil {
		err = v.spelt(reflect.TypeOf(into))
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(v, into)
}

func (v Value) spelt(t reflect.Type) error {
	switch t.Kind() {
	case reflect.Pointer:
		return v.spelt(t.Elem())
	case reflect.Slice, reflect.Array:
		for item := range v.Elements() {
			if err := item.spelt(t.Elem()); err != nil {
				return err
			}
		}
	case reflect.Map:
		for _, member := range v.Members() {
			if err := member.spelt(t.Elem()); err != nil {
				return err
			}
		}
	case reflect.Struct:
		for key, member := range v.Members() {
			for name, field := range Fields(t) {
				if name == key {
					if err := member.spelt(field.Type); err != nil {
						return err
					}
				} else if strings.EqualFold(name, key) {
					return misspelt(key, name)
				}
			}
		}
	}
	return nil
}

// Fields yields the fields of a struct under their JSON names, with those of
// embedded structs in place.
func Fields(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, field := range reflect.VisibleFields(t) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "" && !field.Anonymous {
				name = field.Name
			}
			if name != "" && name != "-" && field.IsExported() && !yield(name, field) {
				return
			}
		}
	}
}
