package config

import (
	"bytes"
	"errors"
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
	maxMerges    = 16      // nested << keys
	maxDuration  = 366 * 24 * time.Hour
	maxNumber    = 1 << 50 // of a key without a max tag

	// The library spends 160 bytes on each value before we see one, so the signs
	// that can start a value are counted first.
	valueMarks = ",:-?[{"
	maxMarks   = 1 << 18
)

// inlineSecretKeys are where old files of the original XOps keep secrets. It also
// writes them out empty.
var inlineSecretKeys = []string{"password", "passphrase", "su_pwd", "token"}

// A decoder fills structs from YAML and collects what is wrong, by line. The
// library's own strict mode names Go types, quotes values that may be secrets,
// and does not say what is allowed.
//
// Beside yaml:"name", a field may have these tags:
//
//	enum:"a,b"    the words that a string may be
//	min:"N"       the least number; without it, numbers and times must be positive
//	max:"N"       the greatest number
//	one:"true"    a list whose only item needs no brackets
//	inert:"true"  the key has no effect
type decoder struct {
	fileName string
	lines    map[string]int    // of each key in the file, by its path
	hasValue map[string]bool   // the keys in the file that are not empty
	flags    map[string]string // the flag that replaced a key's value
	inert    []string          // keys in the file that have no effect
	problems []error

	invisibles []rune // those that stand in the file unescaped
	values     int    // decoded so far
	keysByType map[reflect.Type][]namedField
}

func newDecoder(fileName string) decoder {
	return decoder{
		fileName:   fileName,
		lines:      map[string]int{},
		hasValue:   map[string]bool{},
		flags:      map[string]string{},
		keysByType: map[reflect.Type][]namedField{},
	}
}

func (d *decoder) decodeDocument(data []byte, into *file) {
	if countMarks(data) > maxMarks {
		d.fail(key{}, "the file has too many values: over %d of the signs , : - ? [ {; "+
			"share them through hosts and identities", maxMarks)
		return
	}
	d.invisibles = invisiblesIn(data)
	parser := yaml.NewDecoder(bytes.NewReader(data))
	for first := true; ; first = false {
		var document yaml.Node
		err := parser.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			d.fail(key{}, "%w; %s", err, syntaxAdvice(data))
			return
		}
		root := document.Content[0]
		if first {
			d.decodeValue(root, reflect.ValueOf(into).Elem(), key{line: document.Line}, "")
		} else if !isNull(root) {
			d.fail(key{line: document.Line}, "a second document would be ignored; remove the --- line")
		}
	}
}

func countMarks(data []byte) int {
	marks := 0
	for _, mark := range []byte(valueMarks) {
		marks += bytes.Count(data, []byte{mark})
	}
	return marks
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

func isEmpty(n *yaml.Node) bool { return isNull(n) || n.Kind == yaml.ScalarNode && n.Value == "" }

// resolve follows an alias and counts the value. It returns nil past maxValues.
func (d *decoder) resolve(n *yaml.Node) *yaml.Node {
	d.values++
	if d.values == maxValues {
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

// decodeValue leaves the default in place of an empty value.
func (d *decoder) decodeValue(n *yaml.Node, into reflect.Value, at key, tag reflect.StructTag) {
	n = d.resolve(n)
	if n == nil {
		return
	}
	if err := d.misleadingText(n); err != nil {
		d.fail(at, "%w", err)
		return
	}
	if isEmpty(n) {
		return
	}
	d.hasValue[at.path] = true

	if into.Kind() == reflect.Pointer {
		if into.IsNil() {
			into.Set(reflect.New(into.Type().Elem()))
		}
		into = into.Elem()
	}
	switch into.Kind() {
	case reflect.Struct:
		d.eachEntry(n, at, func(name string, value *yaml.Node, at key) { d.decodeField(name, value, into, at) })
	case reflect.Map:
		d.decodeMap(n, into, at)
	case reflect.Slice:
		d.decodeList(n, into, at, tag)
	default:
		d.decodeScalar(n, into, at, tag)
	}
}

func (d *decoder) decodeMap(n *yaml.Node, into reflect.Value, at key) {
	into.Set(reflect.MakeMap(into.Type()))
	d.eachEntry(n, at, func(name string, value *yaml.Node, at key) {
		element := reflect.New(into.Type().Elem()).Elem()
		d.decodeValue(value, element, at, "")
		into.SetMapIndex(reflect.ValueOf(name), element)
	})
}

func (d *decoder) decodeList(n *yaml.Node, into reflect.Value, at key, tag reflect.StructTag) {
	items := n.Content
	if n.Kind == yaml.ScalarNode && tag.Get("one") != "" {
		items = []*yaml.Node{n}
	} else if n.Kind != yaml.SequenceNode {
		d.fail(at, "expected a list, such as [a, b]")
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		here := key{path: at.path, line: item.Line}
		if isNull(item) {
			d.fail(here, "an item is empty; remove it, or quote it")
		}
		d.decodeValue(item, into.Index(i), here, tag)
	}
}

// A mappingWalk visits each key of a mapping once: first its own, then those
// that << merges in and that it lacks.
type mappingWalk struct {
	decoder *decoder
	at      key
	seen    map[string]bool
	visit   func(name string, value *yaml.Node, at key)
}

func (d *decoder) eachEntry(n *yaml.Node, at key, visit func(name string, value *yaml.Node, at key)) {
	w := mappingWalk{decoder: d, at: at, seen: map[string]bool{}, visit: visit}
	w.walk(n, 0)
}

func (w mappingWalk) walk(n *yaml.Node, depth int) {
	d := w.decoder
	if n.Kind != yaml.MappingNode || depth > maxMerges {
		d.fail(w.at, "expected indented `key: value` lines")
		return
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		name := d.resolve(pair[0])
		value := pair[1]
		if name == nil {
			return
		}
		here := key{path: strings.TrimPrefix(w.at.path+"."+name.Value, "."), line: pair[0].Line}
		misleading := d.misleadingText(name)
		switch {
		case misleading != nil:
			d.fail(key{path: w.at.path, line: here.line}, "%w", misleading)
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		case !w.seen[name.Value]:
			w.seen[name.Value] = true
			d.lines[here.path] = here.line
			w.visit(name.Value, value, here)
		case depth == 0:
			d.fail(here, "already set on line %d; keep one", d.lines[here.path])
		}
	}
	for _, other := range merged {
		if mapping := d.resolve(other); mapping != nil {
			w.walk(mapping, depth+1)
		}
	}
}

// decodeField decodes the key of a struct that has this name.
func (d *decoder) decodeField(name string, n *yaml.Node, into reflect.Value, at key) {
	if d.keysByType[into.Type()] == nil {
		d.keysByType[into.Type()] = keysOf(into.Type())
	}
	fields := d.keysByType[into.Type()]
	for _, field := range fields {
		if field.name != name {
			continue
		}
		if field.Tag.Get("inert") != "" {
			d.inert = append(d.inert, at.path)
		}
		d.decodeValue(n, into.FieldByIndex(field.Index), at, field.Tag)
		return
	}

	isSecret := slices.Contains(inlineSecretKeys, name)
	switch {
	case isSecret && isEmpty(n):
		d.inert = append(d.inert, at.path)
	case isSecret:
		d.fail(at, "secrets never stand in this file; use one of the keys ending in _ref, or token_file or token_env")
	default:
		var allowed []string
		for _, field := range fields {
			allowed = append(allowed, field.name)
		}
		d.fail(at, "unknown key; allowed here: %s", strings.Join(allowed, ", "))
	}
}

// decodeScalar never repeats the value in a problem, since it may be a secret.
func (d *decoder) decodeScalar(n *yaml.Node, into reflect.Value, at key, tag reflect.StructTag) {
	if n.Kind != yaml.ScalarNode {
		d.fail(at, "expected a single value; quote text that holds a colon or starts with a bracket")
		return
	}
	switch into.Interface().(type) {
	case string:
		enum := tag.Get("enum")
		if enum != "" && !slices.Contains(strings.Split(enum, ","), n.Value) {
			d.fail(at, "use one of: %s", strings.ReplaceAll(enum, ",", ", "))
		}
		into.SetString(n.Value)
	case bool:
		if err := n.Decode(into.Addr().Interface()); err != nil {
			d.fail(at, "use true or false")
		}
	case time.Duration:
		duration, err := time.ParseDuration(n.Value)
		least := time.Duration(boundOf(tag, "min", 1))
		if err != nil || duration < least || duration > maxDuration {
			d.fail(at, "use a positive time with its unit, such as 30s, 5m or 2h, of at most a year")
		}
		into.SetInt(int64(duration))
	default:
		number, err := strconv.ParseInt(n.Value, 10, into.Type().Bits())
		least := boundOf(tag, "min", 1)
		most := boundOf(tag, "max", maxNumber)
		if err != nil || number < least || number > most {
			d.fail(at, "use a whole number from %d to %d", least, most)
		}
		into.SetInt(number)
	}
}

func boundOf(tag reflect.StructTag, name string, usual int64) int64 {
	bound, err := strconv.ParseInt(tag.Get(name), 10, 64)
	if err != nil {
		return usual
	}
	return bound
}
