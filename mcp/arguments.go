package mcp

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/strictjson"
	"xops/internal/base/text"
)

// bookkeeping lists arguments that clients add for their own use. A tool that has
// none of that name ignores them. Any other unknown name is refused, since it may be
// a misspelt argument without which the call would do something else.
var bookkeeping = []string{
	// Gemini CLI
	"wait_for_previous",
	// n8n
	"toolCallId", "tool", "sessionId", "chatInput",
	// other names for the call's ID, a misplaced _meta, and a dummy for a tool without arguments
	"tool_call_id", "toolUseId", "tool_use_id", "_meta", "random_string",
}

func isBookkeeping(name string, value strictjson.Value) bool {
	if name == "action" { // n8n's chat adds this one value; a model could mean any other
		return value.Text() == "sendMessage"
	}
	return slices.Contains(bookkeeping, name)
}

func badArgument(format string, args ...any) error {
	return fault.New(fault.InvalidArguments, format, args...)
}

// decodeArguments checks the arguments of a call, and stores them in the struct into.
func (s *schema) decodeArguments(arguments strictjson.Value, into reflect.Value) error {
	members := arguments.Members()
	maps.DeleteFunc(members, func(name string, value strictjson.Value) bool {
		return !s.Properties.has(name) && isBookkeeping(name, value)
	})
	return s.decodeObject(members, into, "")
}

// unquote returns the JSON inside a string, where s wants another type and the
// string holds a value of that type, or null. Some clients send every argument so,
// as in "true", "30" or "[\"a\"]". Where s wants a string, text stays text.
func (s *schema) unquote(value strictjson.Value) strictjson.Value {
	if s.Type == typeString || !value.IsString() {
		return value
	}
	content := value.Text()
	if s.Type == typeBoolean {
		content = strings.ToLower(content) // Python writes True
	}
	inner, err := strictjson.Parse([]byte(content))
	if err == nil && (s.matchesType(inner) || inner.IsNull()) {
		return inner
	}
	return value
}

func (s *schema) matchesType(value strictjson.Value) bool {
	switch s.Type {
	case typeString:
		return value.IsString()
	case typeBoolean:
		return value.IsBool()
	case typeInteger:
		_, whole := value.Integer()
		return whole
	case typeArray:
		return value.IsArray()
	case typeObject:
		return value.IsObject()
	}
	return false
}

// leftOut reports whether value is one of the ways in which models omit a field.
func (s *schema) leftOut(value strictjson.Value) bool {
	return value.IsNull() || s.Enum != nil && string(value) == `""`
}

// decode checks value and stores it in into. The path names the value in errors.
func (s *schema) decode(value strictjson.Value, into reflect.Value, path string) error {
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	if provider, ok := into.Addr().Interface().(SchemaProvider); ok {
		if err := provider.UnmarshalJSON(value); err != nil {
			return badArgument("%s: %w", path, err)
		}
		return nil
	}
	if !s.matchesType(value) {
		return s.wrongType(value, path)
	}
	switch s.Type {
	case typeString:
		return s.decodeString(value.Text(), into, path)
	case typeBoolean:
		into.SetBool(value.IsTrue())
		return nil
	case typeInteger:
		return s.decodeInteger(value, into, path)
	case typeArray:
		return s.decodeArray(value, into, path)
	default:
		return s.decodeObject(value.Members(), into, path+".")
	}
}

func (s *schema) wrongType(value strictjson.Value, path string) error {
	start := value[:min(len(value), maxShown+1)] // enough for shown to mark a cut
	return badArgument("%s must be of JSON type %s, not %s; correct it and call again", path, s.Type, shown(string(start)))
}

func (s *schema) decodeString(content string, into reflect.Value, path string) error {
	if s.Enum != nil && !slices.Contains(s.Enum, content) {
		return badArgument("%s cannot be %q; use one of %s", path, text.Clip(content, maxShown), strings.Join(s.Enum, ", "))
	}
	into.SetString(content)
	return s.checkBounds(int64(len(content)), path, " bytes long")
}

func (s *schema) decodeInteger(value strictjson.Value, into reflect.Value, path string) error {
	n, _ := value.Integer()
	if into.OverflowInt(n) {
		return s.wrongType(value, path)
	}
	into.SetInt(n)
	return s.checkBounds(n, path, "")
}

func (s *schema) decodeArray(value strictjson.Value, into reflect.Value, path string) error {
	items := value.Items(int(s.most) + 1)
	if err := s.checkBounds(int64(len(items)), path, " items long"); err != nil {
		return err
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		if err := s.Items.decode(s.Items.unquote(item), into.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func (s *schema) decodeObject(members strictjson.Object, into reflect.Value, prefix string) error {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if !s.Properties.has(name) {
			return badArgument("unknown argument %q; the known ones are: %s",
				text.Clip(prefix+name, maxShown), s.Properties.listedNames())
		}
	}
	var given []string
	for _, p := range s.Properties {
		value := p.schema.unquote(members[p.name])
		if p.schema.leftOut(value) {
			continue
		}
		if err := p.schema.decode(value, into.FieldByIndex(p.fieldIndex), prefix+p.name); err != nil {
			return err
		}
		given = append(given, p.name)
	}
	for _, name := range s.Required {
		if !slices.Contains(given, name) {
			return badArgument("%s is required; add it and call again", prefix+name)
		}
	}
	return nil
}

func (s *schema) checkBounds(n int64, path, unit string) error {
	switch {
	case n < s.least:
		return badArgument("%s must be at least %d%s; correct it and call again", path, s.least, unit)
	case n > s.most:
		return badArgument("%s must be at most %d%s; correct it and call again", path, s.most, unit)
	}
	return nil
}
