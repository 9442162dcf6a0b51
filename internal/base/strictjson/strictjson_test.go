package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func objectOf(keys int) string {
	members := make([]string, keys)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d":0`, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var accepted = []string{
	`0`, ` null `, `""`, `{}`, `[]`, "{\r\n\t\"a\" : [ 1 , -2.5e3 , true ] , \"b\" : { } }\n",
	`{"a":{"a":{"a":1}},"b":[{"a":1},{"a":2}]}`, `{"a":"a","b":"a"}`, `{"":1}`,
	`{"a":"\\","b":"\\\"}:","c":"\\ud800"}`, `"\ud83d\ude00 \u0000 é"`,
	objectOf(MaxKeys), nested(MaxDepth),
}

var ambiguous = map[string]string{
	`{"a":1,"a":2}`:                "twice",
	`{"a":1,"\u0061":2}`:           "twice",
	`{"sudo":false,"SUDO":true}`:   "twice",
	`{"sudo":false,"ſudo":true}`:   "twice",
	`{"key":1,"\u212aey":2}`:       "twice",
	`{"σ":1,"ς":2}`:                "twice",
	`[{"x":{"a":1,"b":[],"a":2}}]`: "twice",
	`"\ud800"`:                     "surrogate",
	`"\ude00\ud83d"`:               "surrogate",
	`"\\\ud83dx"`:                  "surrogate",
	`{"\ud83d\u0041":1}`:           "surrogate",
	objectOf(MaxKeys + 1):          "more than 256 keys",
	nested(MaxDepth + 1):           "more than 64 deep",
}

func TestParse(t *testing.T) {
	for _, input := range accepted {
		if _, err := Parse([]byte(input)); err != nil {
			t.Errorf("%.60s: %v", input, err)
		}
	}
	for input, want := range ambiguous {
		if _, err := Parse([]byte(input)); err == nil || errors.Is(err, ErrSyntax) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", input, err, want)
		}
	}
	for _, input := range []string{``, `{`, `{} {}`, `{"a":1,}`, "\"\xff\"", "\"\xed\xa0\x80\"", "\"\n\"", strings.Repeat("[", 1<<20)} {
		if v, err := Parse([]byte(input)); v != nil || !errors.Is(err, ErrSyntax) {
			t.Errorf("%.60q: got %v, want a syntax error", input, err)
		}
	}
}

func TestUnmarshalWantsExactNames(t *testing.T) {
	type inner struct {
		Size int `json:"size,omitempty"`
	}
	type outer struct {
		inner
		Task  *inner           `json:"task"`
		List  []inner          `json:"list"`
		ByKey map[string]inner `json:"byKey"`
	}
	var got outer
	err := Unmarshal([]byte(`{"size":1,"task":{"size":2},"list":[{"size":3}],"byKey":{"Size":{"size":4}},"other":0}`), &got)
	if want := (outer{inner{1}, &inner{2}, []inner{{3}}, map[string]inner{"Size": {4}}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, input := range []string{`{"Size":1}`, `{"ſize":1}`, `{"task":{"SIZE":1}}`, `{"list":[{},{"Size":1}]}`, `{"byKey":{"a":{"Size":1}}}`} {
		if err := Unmarshal([]byte(input), new(outer)); err == nil || !strings.Contains(err.Error(), `must be spelt "size"`) {
			t.Errorf("%s: got %v", input, err)
		}
	}
}

// rebuild makes of a Value what encoding/json makes of its text.
func rebuild(t *testing.T, v Value) any {
	switch {
	case v.IsObject():
		object := map[string]any{}
		for key, member := range v.Members() {
			for other := range object {
				if strings.EqualFold(key, other) {
					t.Fatalf("both %q and %q were accepted", key, other)
				}
			}
			object[key] = rebuild(t, member)
		}
		return object
	case v.IsArray():
		list := []any{}
		for _, item := range v.Items(len(v)) {
			list = append(list, rebuild(t, item))
		}
		return list
	case v.IsString():
		return v.Text()
	case v.IsNull():
		return nil
	case v.IsTrue(), string(v) == "false":
		return v.IsTrue()
	}
	return json.Number(v)
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, input := range accepted {
		f.Add([]byte(input))
	}
	for input := range ambiguous {
		f.Add([]byte(input))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		if err != nil {
			return
		}
		var want any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatal(err)
		}
		if got := rebuild(t, v); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}

func TestMembersPointIntoTheInput(t *testing.T) {
	input := []byte(`{"x":{"y":"a"}}`)
	v, err := Parse(input)
	if err != nil {
		t.Fatal(err)
	}
	item := v.Members()["x"].Members()["y"]
	input[bytes.IndexByte(input, 'a')] = 'b'
	if got := item.Text(); got != "b" {
		t.Errorf("got %q, want \"b\": a large argument would be copied at each level", got)
	}
}
