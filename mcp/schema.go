package mcp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/strictjson"
	"xops/internal/base/text"
)

// maxItems bounds a list argument that has no max tag.
const maxItems = 10_000

// A SchemaProvider is an argument type that decodes itself with UnmarshalJSON
// and is listed with the schema it gives, such as {"type":"boolean"}.
type SchemaProvider interface {
	json.Unmarshaler
	JSONSchema() string
}

// A schema both describes an argument and decodes it, so the two cannot differ.
// It keeps to the keywords that every model API takes.
type schema struct {
	Type        string     `json:"type"`
	Description string     `json:"description,omitempty"`
	Enum        []string   `json:"enum,omitempty"`
	Minimum     *int64     `json:"minimum,omitempty"`
	Maximum     *int64     `json:"maximum,omitempty"`
	Items       *schema    `json:"items,omitempty"`
	Properties  properties `json:"properties,omitzero"`
	Required    []string   `json:"required,omitempty"`
	Additional  *bool      `json:"additionalProperties,omitempty"`

	low, high int64 // of a number, of a string's bytes or of a list's items
}

type property struct {
	*schema
	name   string
	index  []int
	hidden bool
}

// properties keep the order of their declaration, which a map would lose.
type properties []property

func (list properties) MarshalJSON() ([]byte, error) {
	var members []string
	for _, p := range list {
		if !p.hidden {
			members = append(members, fmt.Sprintf("%s:%s", encode(p.name), encode(p.schema)))
		}
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// newSchema panics on a declaration that it cannot serve.
func newSchema(t reflect.Type, tag reflect.StructTag) *schema {
	if t.Kind() == reflect.Pointer {
		return newSchema(t.Elem(), tag)
	}
	s := &schema{Description: tag.Get("doc"), low: math.MinInt64, high: math.MaxInt64}
	if enum := tag.Get("enum"); enum != "" {
		s.Enum = strings.Split(enum, ",")
	}
	zero := reflect.New(t)
	switch own, isOwn := zero.Interface().(SchemaProvider); {
	case isOwn:
		must(json.Unmarshal([]byte(own.JSONSchema()), s))
	case t.Kind() == reflect.String:
		s.Type = "string"
	case t.Kind() == reflect.Bool:
		s.Type = "boolean"
	case zero.Elem().CanInt():
		s.Type = "integer"
	case t.Kind() == reflect.Slice:
		s.Type, s.Items, s.high = "array", newSchema(t.Elem(), ""), maxItems
		s.Items.Enum, s.Enum = s.Enum, nil
	case t.Kind() == reflect.Struct:
		s.Type, s.Properties, s.Additional = "object", properties{}, new(false)
		for name, field := range strictjson.Fields(t) {
			s.Properties = append(s.Properties, property{newSchema(field.Type, field.Tag), name, field.Index, field.Tag.Get("hidden") == "true"})
			if field.Tag.Get("required") == "true" {
				s.Required = append(s.Required, name)
			}
		}
	default:
		panic("mcp: no schema for " + t.String())
	}
	bound := func(key string, limit *int64) (listed *int64) {
		if value, ok := tag.Lookup(key); ok {
			must(json.Unmarshal([]byte(value), limit))
			if s.Type == "integer" {
				return limit
			}
		}
		return nil
	}
	s.Minimum, s.Maximum = bound("min", &s.low), bound("max", &s.high)
	return s
}

func badArgument(format string, args ...any) error {
	return fault.New(fault.InvalidArguments, format, args...)
}

// decode checks v and stores it in dst. The path names v in errors.
func (s *schema) decode(v strictjson.Value, dst reflect.Value, path string) error {
	if dst.Kind() == reflect.Pointer {
		dst.Set(reflect.New(dst.Type().Elem()))
		dst = dst.Elem()
	}
	if own, ok := dst.Addr().Interface().(SchemaProvider); ok {
		if err := own.UnmarshalJSON(v); err != nil {
			return badArgument("%s: %w", path, err)
		}
		return nil
	}
	switch n, whole := integer(v); {
	case s.Type == "string" && v.IsString():
		dst.SetString(v.Text())
		if s.Enum != nil && !slices.Contains(s.Enum, dst.String()) {
			return badArgument("%s cannot be %q; use one of %s", path, text.Clip(dst.String(), 64), strings.Join(s.Enum, ", "))
		}
		return s.within(int64(dst.Len()), path, " bytes long")
	case s.Type == "boolean" && (v.IsTrue() || string(v) == "false"):
		dst.SetBool(v.IsTrue())
		return nil
	case s.Type == "integer" && whole && !dst.OverflowInt(n):
		dst.SetInt(n)
		return s.within(n, path, "")
	case s.Type == "array" && v.IsArray():
		return s.decodeList(v, dst, path)
	case s.Type == "object" && v.IsObject():
		return s.decodeObject(v, dst, path+".")
	}
	return badArgument("%s must be of JSON type %s, not %s; correct it and call again", path, s.Type, shown(string(v)))
}

// integer also takes 5.0 and 1e3, as JSON Schema does, where they are exact.
func integer(v strictjson.Value) (int64, bool) {
	if len(v) == 0 || len(v) > 32 || v.IsString() {
		return 0, false
	}
	if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(string(v), 64)
	return int64(f), err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53
}

func (s *schema) within(n int64, path, unit string) error {
	switch {
	case n < s.low:
		return badArgument("%s must be at least %d%s; correct it and call again", path, s.low, unit)
	case n > s.high:
		return badArgument("%s must be at most %d%s; correct it and call again", path, s.high, unit)
	}
	return nil
}

func (s *schema) decodeList(v strictjson.Value, dst reflect.Value, path string) error {
	dst.Set(reflect.MakeSlice(dst.Type(), 0, 0))
	for item := range v.Elements() {
		i := dst.Len()
		if int64(i) > s.high {
			break
		}
		dst.Grow(1)
		dst.SetLen(i + 1)
		if err := s.Items.decode(item, dst.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return s.within(int64(dst.Len()), path, " items long")
}

func (s *schema) decodeObject(v strictjson.Value, dst reflect.Value, prefix string) error {
	var given []string
	for name, member := range v.Members() {
		i := slices.IndexFunc(s.Properties, func(p property) bool { return p.name == name })
		switch {
		case i < 0 && prefix == "" && name == "wait_for_previous": // Gemini CLI adds it to every tool
		case i < 0:
			return badArgument("unknown argument %q; the known ones are: %s", text.Clip(prefix+name, 64), s.known())
		case member.IsNull(), s.Properties[i].Enum != nil && string(member) == `""`: // how models leave a field out
		default:
			given = append(given, name)
			if err := s.Properties[i].decode(member, dst.FieldByIndex(s.Properties[i].index), prefix+name); err != nil {
				return err
			}
		}
	}
	for _, name := range s.Required {
		if !slices.Contains(given, name) {
			return badArgument("%s is required; add it and call again", prefix+name)
		}
	}
	return nil
}

func (s *schema) known() string {
	var names []string
	for _, p := range s.Properties {
		if !p.hidden {
			names = append(names, p.name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
