package store

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

// randomEntry sets each field or not, so a field of a type that the skimmer lacks shows.
func randomEntry(random *rand.Rand) (e Entry) {
	pieces := []string{"a", " ", `"`, `\`, `\"`, "\n", "\x00", "\x7f", "é", "\u2028", "😀", "\xff", "<&>", `","op_id":"`, "]", ",", "/"}
	text := func() (s string) {
		for range random.IntN(6) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for _, field := range reflect.ValueOf(&e).Elem().Fields() {
		if random.IntN(2) == 0 {
			continue
		}
		switch target := field.Addr().Interface().(type) {
		case *string:
			*target = text()
		case *[]string:
			*target = []string{text(), text()}[:1+random.IntN(2)]
		case *bool:
			*target = true
		case **int:
			*target = new(random.IntN(300) - 9)
		case **int64:
			*target = new(random.Int64())
		case *int, *time.Time: // set when the entry is encoded
		default:
			panic("the skimmer must learn " + field.Type().String())
		}
	}
	return e
}

func TestSkimmingReadsEveryLineThatWeWriteAsJSONDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	d := newDecoder()
	for range 2000 {
		body, err := encodeEntry(randomEntry(random))
		if err != nil {
			t.Fatal(err)
		}
		line, _ := seal(body, chainStart)
		line = bytes.TrimSuffix(line, []byte("\n"))
		var want Entry
		if err := json.Unmarshal(line, &want); err != nil {
			t.Fatal(err)
		}
		if ok := d.skim(string(line)); !ok || !reflect.DeepEqual(d.entry, want) {
			t.Fatalf("%s\ngot  %+v, %t\nwant %+v", line, d.entry, ok, want)
		}
		cut := line[:random.IntN(len(line))]
		if d.skim(string(cut)) {
			t.Fatalf("%s\ngot %+v, want a refusal", cut, d.entry)
		}
	}
}

func TestALineOfAnotherLayoutIsStillRead(t *testing.T) {
	e, err := newDecoder().decode([]byte(`{"outcome": "intent", "later_field": [1], "v": 1, "command": "a\/b"}`))
	if err != nil || e.Outcome != "intent" || e.Command != "a/b" {
		t.Errorf("got %+v, %v; want the intent of a/b", e, err)
	}
}
