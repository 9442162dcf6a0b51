package mcp

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// defaultMaxItems bounds a list argument that has no max tag.
const defaultMaxItems = 10_000

// The types of JSON Schema that arguments have.
const (
	typeString  = "string"
	typeBoolean = "boolean"
	typeInteger = "integer"
	typeArray   = "array"
	typeObject  = "object"
)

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

	least, most int64 // of a number, of a string's bytes or of a list's items
}

type property struct {
	name       string
	schema     *schema
	fieldIndex []int
	hidden     bool
}

// properties keep the order of their declaration, which a map would lose.
type properties []property

func (list properties) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, p := range list {
		if !p.hidden {
			members = append(members, slices.Concat(encode(p.name), []byte(":"), encode(p.schema)))
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

func (list properties) has(name string) bool {
	return slices.ContainsFunc(list, func(p property) bool { return p.name == name })
}

// listedNames is for an error message.
func (list properties) listedNames() string {
	var names []string
	for _, p := range list {
		if !p.hidden {
			names = append(names, p.name)
		}
	}
	if names == nil {
		return "none"
	}
	return strings.Join(names, ", ")
}

// newSchema describes a field of type t. It panics on a declaration that it cannot serve.
func newSchema(t reflect.Type, tag reflect.StructTag) *schema {
	if t.Kind() == reflect.Pointer {
		return newSchema(t.Elem(), tag)
	}
	s := &schema{Description: tag.Get("doc"), least: math.MinInt64, most: math.MaxInt64}
	if enum := tag.Get("enum"); enum != "" {
		s.Enum = strings.Split(enum, ",")
	}
	s.describeType(t)

	least := intTag(tag, "min")
	if least != nil {
		s.least = *least
	}
	most := intTag(tag, "max")
	if most != nil {
		s.most = *most
	}
	if s.Type == typeInteger { // the bounds of other types are checked, but not listed
		s.Minimum = least
		s.Maximum = most
	}
	return s
}

func (s *schema) describeType(t reflect.Type) {
	pointer := reflect.New(t)
	if provider, ok := pointer.Interface().(SchemaProvider); ok {
		must(json.Unmarshal([]byte(provider.JSONSchema()), s))
		return
	}
	switch {
	case t.Kind() == reflect.String:
		s.Type = typeString
	case t.Kind() == reflect.Bool:
		s.Type = typeBoolean
	case pointer.Elem().CanInt():
		s.Type = typeInteger
	case t.Kind() == reflect.Slice:
		s.Type = typeArray
		s.most = defaultMaxItems
		s.Items = newSchema(t.Elem(), "")
		s.Items.Enum = s.Enum
		s.Enum = nil
	case t.Kind() == reflect.Struct:
		s.describeStruct(t)
	default:
		panic("mcp: no schema for " + t.String())
	}
}

func (s *schema) describeStruct(t reflect.Type) {
	s.Type = typeObject
	s.Additional = new(false)
	s.Properties = properties{} // listed even if it stays empty
	for _, field := range reflect.VisibleFields(t) {
		name := jsonName(field)
		if name == "" {
			continue
		}
		s.Properties = append(s.Properties, property{
			name:       name,
			schema:     newSchema(field.Type, field.Tag),
			fieldIndex: field.Index,
			hidden:     field.Tag.Get("hidden") == "true",
		})
		if field.Tag.Get("required") == "true" {
			s.Required = append(s.Required, name)
		}
	}
}

// jsonName is "" for a field that is no argument, such as an embedded struct.
func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	switch {
	case name == "-" || !field.IsExported():
		return ""
	case name == "" && !field.Anonymous:
		return field.Name
	}
	return name
}

// intTag returns nil if the tag lacks the key.
func intTag(tag reflect.StructTag, key string) *int64 {
	value, ok := tag.Lookup(key)
	if !ok {
		return nil
	}
	n, err := strconv.ParseInt(value, 10, 64)
	must(err)
	return &n
}
