package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Value is a piece of input that [Parse] accepted, or nil if it is absent. The
// members of an object point into it, so a large string is copied only by [Value.Text].
type Value []byte

// An Object holds the members of a JSON object under their exact keys.
type Object map[string]Value

// UnmarshalJSON keeps data without copying it. That suits json.Unmarshal, which
// passes a piece of its input, and not a json.Decoder, which reuses its buffer.
func (v *Value) UnmarshalJSON(data []byte) error {
	*v = slices.Clip(data)
	return nil
}

func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }
func (v Value) IsArray() bool  { return len(v) > 0 && v[0] == '[' }
func (v Value) IsString() bool { return len(v) > 0 && v[0] == '"' }
func (v Value) IsTrue() bool   { return string(v) == "true" }
func (v Value) IsBool() bool   { return v.IsTrue() || string(v) == "false" }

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
	var content string
	json.Unmarshal(v, &content) // Parse has seen that it can
	return content
}

const (
	maxNumberBytes = 32
	// exactFloats is the size below which a float64 holds every integer.
	exactFloats = 1 << 53
)

// Integer is the value of a whole number. As in JSON Schema, 5.0 and 1e3 are whole.
func (v Value) Integer() (n int64, ok bool) {
	if len(v) == 0 || len(v) > maxNumberBytes || v.IsString() {
		return 0, false
	}
	if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(string(v), 64)
	if err != nil || f != math.Trunc(f) || math.Abs(f) >= exactFloats {
		return 0, false
	}
	return int64(f), true
}

// Items returns copies of the first items of an array, no more than most, and
// nothing for any other value.
func (v Value) Items(most int) []Value {
	if !v.IsArray() {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(v))
	decoder.Token() // the opening bracket
	var items []Value
	for len(items) < most && decoder.More() {
		var item json.RawMessage
		decoder.Decode(&item) // Parse has seen that it can
		items = append(items, Value(item))
	}
	return items
}

// Members returns the members of an object, and nothing for any other value.
func (v Value) Members() Object {
	if !v.IsObject() {
		return nil
	}
	var members Object
	json.Unmarshal(v, &members) // Parse has seen that it can
	return members
}

// CheckSpelling refuses a key that is one of names in another case, since a lenient
// parser would read that member and we would not.
func (o Object) CheckSpelling(names ...string) error {
	for key := range o {
		for _, name := range names {
			if key != name && strings.EqualFold(key, name) {
				return fmt.Errorf("the key %q must be spelt %q", key, name)
			}
		}
	}
	return nil
}

// Unmarshal is json.Unmarshal for input that [Parse] accepts and that spells the
// keys of struct fields exactly. Unknown keys are ignored.
func Unmarshal(data []byte, into any) error {
	given, err := Parse(data)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(given, into); err != nil {
		return err
	}
	// Encoding the result shows under which keys the input was understood.
	understood, err := json.Marshal(into)
	if err != nil {
		return err
	}
	return checkSameSpelling(given, understood)
}

func checkSameSpelling(given, understood Value) error {
	givenMembers := given.Members()
	understoodMembers := understood.Members()
	if err := givenMembers.CheckSpelling(slices.Collect(maps.Keys(understoodMembers))...); err != nil {
		return err
	}
	for key, member := range understoodMembers {
		if err := checkSameSpelling(givenMembers[key], member); err != nil {
			return err
		}
	}
	givenItems := given.Items(math.MaxInt)
	understoodItems := understood.Items(len(givenItems))
	for i := range understoodItems {
		if err := checkSameSpelling(givenItems[i], understoodItems[i]); err != nil {
			return err
		}
	}
	return nil
}
