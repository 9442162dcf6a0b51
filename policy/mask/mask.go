package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	maskPrefix = "[secret:"
	maskDigits = 8

	// Len is the length of every mask.
	Len = len(maskPrefix) + maskDigits + len("]")

	// Context is how many bytes on each side of a range let [Masker.Range] see
	// the secrets in it, when the whole text is not at hand.
	Context = 32 << 10
)

// A Masker finds and masks secrets. A nil Masker finds none.
//
// Where a method takes a name, it is the path of the file that the text is
// from, or empty. It helps with files such as .pgpass, which have no keys.
type Masker struct {
	key      []byte
	patterns []*regexp.Regexp

	mu    sync.Mutex
	known *valueSet // replaced, never changed
}

// A Span is the place of a secret: text[Start:End].
type Span struct {
	Start int
	End   int
}

// A Secret is a value and the mask that stands for it.
type Secret struct {
	Mask  string
	Value string
}

// New returns a Masker that makes its masks with key. Each pattern is a regular
// expression that finds more secrets within a line: what its capture groups
// match or, if it has none, the whole match.
func New(key []byte, patterns []string) (*Masker, error) {
	m := &Masker{key: slices.Clone(key)}
	for i, pattern := range patterns {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("pattern %d: %w", i+1, err)
		}
		if compiled.MatchString("") {
			return nil, fmt.Errorf("pattern %d matches the empty text: make it need at least one character", i+1)
		}
		m.patterns = append(m.patterns, compiled)
	}
	return m, nil
}

// AddKnown makes m mask these values wherever they stand, also in the Writers
// that it has already made. Each line of a value counts by itself. One of under
// 8 bytes is masked only as a whole word, and one of under 4 bytes not at all.
func (m *Masker) AddKnown(values ...string) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.known = m.known.with(values)
}

func (m *Masker) knownValues() *valueSet {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known
}

// Of returns the mask of value. A nil Masker returns the value.
func (m *Masker) Of(value string) string {
	if m == nil {
		return value
	}
	digest := hmac.New(sha256.New, m.key)
	digest.Write([]byte(value))
	return maskPrefix + hex.EncodeToString(digest.Sum(nil)[:maskDigits/2]) + "]"
}

// Find returns the places of the secrets in text, in order and apart.
func (m *Masker) Find(name, text string) []Span {
	if m == nil {
		return nil
	}
	s := newScanner(m, name)
	spans, _ := s.scan(text, true)
	return spans
}

// Secrets returns each secret in text once, in order.
func (m *Masker) Secrets(name, text string) []Secret {
	var secrets []Secret
	seen := map[string]bool{}
	for _, span := range m.Find(name, text) {
		value := text[span.Start:span.End]
		if !seen[value] {
			seen[value] = true
			secrets = append(secrets, Secret{Mask: m.Of(value), Value: strings.Clone(value)})
		}
	}
	return secrets
}

// Text returns text with its secrets masked, and how many they are. Masks that
// are already there stay, and are not counted.
func (m *Masker) Text(name, text string) (string, int) {
	return m.Range(name, text, 0, len(text))
}

// Range returns text[start:end] masked, and the number of secrets that reach
// into it. A mask stands where its secret starts, and a range that starts inside
// a secret leaves the rest of it out, so that adjoining ranges add up to the
// masked whole. See [Context] for how much text must surround the range.
func (m *Masker) Range(name, text string, start, end int) (string, int) {
	return m.replace(text, m.Find(name, text), start, end)
}

func (m *Masker) replace(text string, spans []Span, start, end int) (string, int) {
	if len(spans) == 0 || start == end {
		return text[start:end], 0
	}
	var out strings.Builder
	out.Grow(end - start + Len)
	count := 0
	next := start
	for _, span := range spans {
		if span.End <= start || span.Start >= end {
			continue
		}
		if span.Start >= start {
			out.WriteString(text[next:span.Start])
			out.WriteString(m.Of(text[span.Start:span.End]))
		}
		next = min(span.End, end)
		count++
	}
	out.WriteString(text[next:end])
	return out.String(), count
}

// Masks returns the places of the masks in text, in order.
func Masks(text string) []Span {
	var spans []Span
	for at := 0; ; at += len(maskPrefix) {
		skip := strings.Index(text[at:], maskPrefix)
		if skip < 0 {
			return spans
		}
		at += skip
		if startsWithMask(text[at:]) {
			spans = append(spans, Span{Start: at, End: at + Len})
		}
	}
}

func startsWithMask(text string) bool {
	if len(text) < Len || !strings.HasPrefix(text, maskPrefix) || text[Len-1] != ']' {
		return false
	}
	return strings.Trim(text[len(maskPrefix):Len-1], "0123456789abcdef") == ""
}
