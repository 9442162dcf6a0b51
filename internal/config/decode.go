package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileBytes = 16 << 20
	maxValues    = 2 << 20 // counted through aliases, which can multiply a small file
	maxMarks     = 1 << 18 // that can start a value; the library spends 160 bytes on each value before we see one
	maxMerges    = 16      // nested << keys
	maxProblems  = 20      // reported at once
)

// A key is a place in the file, such as nodes.web-1.port.
type key struct {
	path string
	line int
}

// A decoder fills structs from YAML and collects what is wrong, by line. The
// library's own strict mode names Go types, quotes values that may be secrets,
// and does not say what is allowed.
//
// Beside yaml:"name", a field may have enum:"a,b", max:"N" (numbers and
// durations must be positive, unless there is min:"0"), one:"true" (a list
// whose only item needs no brackets) and inert:"true" (it has no effect).
type decoder struct {
	name     string            // of the file
	lines    map[string]int    // by key path
	flags    map[string]string // those that replaced a key's value
	inert    []string
	unseen   []rune // those of invisible that stand in the file as they are
	problems []error
	values   int
	keys     map[reflect.Type][]namedField
}

func newDecoder(name string) decoder {
	return decoder{name: name, lines: map[string]int{}, flags: map[string]string{}, keys: map[reflect.Type][]namedField{}}
}

func (d *decoder) fail(at key, format string, args ...any) {
	problem := d.problem(at, format, args...)
	// Many nodes may share one faulty host or identity.
	if len(d.problems) < maxProblems && !slices.ContainsFunc(d.problems, func(e error) bool { return e.Error() == problem.Error() }) {
		d.problems = append(d.problems, problem)
	}
}

func (d *decoder) problem(at key, format string, args ...any) error {
	where := d.name
	if at.line > 0 {
		where += ":" + strconv.Itoa(at.line)
	}
	if at.path != "" {
		where += ": " + at.path
	}
	return fmt.Errorf("%s: %w", cmp.Or(d.flags[at.path], where), fmt.Errorf(format, args...))
}

// at finds a key, or the nearest one above it that the file has.
func (d *decoder) at(names ...string) key {
	at := key{path: strings.Join(names, ".")}
	for ; len(names) > 0 && at.line == 0; names = names[:len(names)-1] {
		at.line = d.lines[strings.Join(names, ".")]
	}
	return at
}

func (d *decoder) document(data []byte, into any) {
	marks := 0
	for _, mark := range []byte(",:-?[{") {
		marks += bytes.Count(data, []byte{mark})
	}
	if marks > maxMarks {
		d.fail(key{}, "the file has too many values: over %d of the signs , : - ? [ {; share them through hosts and identities", maxMarks)
		return
	}
	d.unseen = invisibleIn(data)
	parser := yaml.NewDecoder(bytes.NewReader(data))
	for first := true; ; first = false {
		var doc yaml.Node
		switch err := parser.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			d.fail(key{}, "%w; %s", err, syntaxAdvice(data))
			return
		case first:
			d.value(doc.Content[0], reflect.ValueOf(into).Elem(), key{line: doc.Line}, "")
		case doc.Content[0].Tag != "!!null":
			d.fail(key{line: doc.Line}, "a second document would be ignored; remove the --- line")
		}
	}
}

func (d *decoder) value(n *yaml.Node, v reflect.Value, at key, tag reflect.StructTag) {
	if n = d.follow(n); n == nil || !d.readsAsItLooks(n, at) || n.Tag == "!!null" {
		return // an empty key keeps its default
	}
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		d.fail(at, "YAML drops a word that starts with !; quote the value")
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.value(n, v.Elem(), at, tag)
	case reflect.Struct:
		d.entries(n, at, 0, map[string]bool{}, func(name string, n *yaml.Node, at key) { d.field(n, v, name, at) })
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		d.entries(n, at, 0, map[string]bool{}, func(name string, n *yaml.Node, at key) {
			element := reflect.New(v.Type().Elem()).Elem()
			d.value(n, element, at, "")
			v.SetMapIndex(reflect.ValueOf(name), element)
		})
	case reflect.Slice:
		items := n.Content
		if n.Kind == yaml.ScalarNode && tag.Get("one") != "" {
			items = []*yaml.Node{n}
		} else if n.Kind != yaml.SequenceNode {
			d.fail(at, "expected a list, such as [a, b]")
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			if d.value(item, v.Index(i), key{at.path, item.Line}, tag); item.Tag == "!!null" {
				d.fail(key{at.path, item.Line}, "an item is empty; remove it, or quote it")
			}
		}
	default:
		d.scalar(n, v, at, tag)
	}
}

func (d *decoder) follow(n *yaml.Node) *yaml.Node {
	if d.values++; d.values == maxValues {
		d.fail(key{line: n.Line}, "the file expands to over %d values; use fewer aliases", maxValues)
	}
	if d.values >= maxValues {
		return nil
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries visits a mapping's own keys, then those merged in by << that it lacks.
func (d *decoder) entries(n *yaml.Node, at key, depth int, seen map[string]bool, visit func(name string, n *yaml.Node, at key)) {
	if n.Kind != yaml.MappingNode || depth > maxMerges {
		d.fail(at, "expected indented `key: value` lines")
		return
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		name := d.follow(pair[0])
		if name == nil {
			return
		}
		here := key{strings.TrimPrefix(at.path+"."+name.Value, "."), pair[0].Line}
		switch {
		case !d.readsAsItLooks(name, key{at.path, here.line}):
		case name.Tag == "!!merge" && pair[1].Kind == yaml.SequenceNode:
			merged = append(merged, pair[1].Content...)
		case name.Tag == "!!merge":
			merged = append(merged, pair[1])
		case !seen[name.Value]:
			seen[name.Value], d.lines[here.path] = true, here.line
			visit(name.Value, pair[1], here)
		case depth == 0:
			d.fail(here, "already set on line %d; keep one", d.lines[here.path])
		}
	}
	for _, m := range merged {
		if m = d.follow(m); m != nil {
			d.entries(m, at, depth+1, seen, visit)
		}
	}
}

func (d *decoder) field(n *yaml.Node, v reflect.Value, name string, at key) {
	if d.keys[v.Type()] == nil {
		d.keys[v.Type()] = keysOf(v.Type())
	}
	allowed := make([]string, 0, 32)
	for _, f := range d.keys[v.Type()] {
		if allowed = append(allowed, f.name); f.name == name {
			if f.Tag.Get("inert") != "" {
				d.inert = append(d.inert, at.path)
			}
			d.value(n, v.FieldByIndex(f.Index), at, f.Tag)
			return
		}
	}
	if slices.Contains([]string{"password", "passphrase", "su_pwd", "token"}, name) {
		d.fail(at, "secrets never stand in this file; use one of the keys ending in _ref, or token_file or token_env")
		return
	}
	d.fail(at, "unknown key; allowed here: %s", strings.Join(allowed, ", "))
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, at key, tag reflect.StructTag) {
	if n.Kind != yaml.ScalarNode {
		d.fail(at, "expected a single value; quote text that holds a colon or starts with a bracket")
		return
	}
	switch v.Interface().(type) {
	case string:
		if enum := tag.Get("enum"); enum != "" && n.Value != "" && !slices.Contains(strings.Split(enum, ","), n.Value) {
			d.fail(at, "use one of: %s", strings.ReplaceAll(enum, ",", ", "))
		} else if n.Value != "" {
			v.SetString(n.Value)
		}
	case bool:
		if n.Decode(v.Addr().Interface()) != nil {
			d.fail(at, "use true or false")
		}
	case time.Duration:
		t, err := time.ParseDuration(n.Value)
		if v.SetInt(int64(t)); err != nil || t < 0 || t == 0 && tag.Get("min") == "" || t > maxDuration {
			d.fail(at, "use a positive time with its unit, such as 30s, 5m or 2h, of at most a year")
		}
	default:
		least, most := int64(1), int64(1<<50)
		fmt.Sscan(tag.Get("min"), &least)
		fmt.Sscan(tag.Get("max"), &most)
		i, err := strconv.ParseInt(n.Value, 10, v.Type().Bits())
		if v.SetInt(i); err != nil || i < least || i > most {
			d.fail(at, "use a whole number from %d to %d", least, most)
		}
	}
}

const maxDuration = 366 * 24 * time.Hour
