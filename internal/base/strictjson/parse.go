package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

// Parse checks data and returns it without the space around it.
func Parse(data []byte) (Value, error) {
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("%w: it is not UTF-8", ErrSyntax)
	}
	if !json.Valid(data) {
		where := json.Unmarshal(data, new(struct{}))
		return nil, fmt.Errorf("%w: %w", ErrSyntax, where)
	}
	if err := checkUnambiguous(data); err != nil {
		return nil, err
	}
	return bytes.TrimSpace(data), nil
}

// A container is an object or array whose closing bracket is still to come.
type container struct {
	foldedKeys []string
}

// checkUnambiguous looks in valid JSON for what parsers read differently, and for
// what is over a limit. It does not use json.Decoder's tokens, which would have
// replaced half of a surrogate pair already, and would copy every string.
func checkUnambiguous(data []byte) error {
	var open []container
	var lastString Value // a colon makes it a key
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '{', '[':
			if len(open) == MaxDepth {
				return fmt.Errorf("nested more than %d deep", MaxDepth)
			}
			open = append(open, container{})
		case '}', ']':
			open = open[:len(open)-1]
		case '"':
			lastString = leadingString(data[i:])
			if hasLoneSurrogate(lastString) {
				return errors.New("a string holds half of a surrogate pair")
			}
			i += len(lastString) - 1
		case ':':
			if err := open[len(open)-1].addKey(lastString); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *container) addKey(quoted Value) error {
	if len(c.foldedKeys) == MaxKeys {
		return fmt.Errorf("an object has more than %d keys", MaxKeys)
	}
	key := quoted.Text()
	// Going through upper case also folds the long s and the final sigma.
	folded := strings.ToLower(strings.ToUpper(key))
	if slices.Contains(c.foldedKeys, folded) {
		return fmt.Errorf("the key %q appears twice, ignoring case", text.Clip(key, 64))
	}
	c.foldedKeys = append(c.foldedKeys, folded)
	return nil
}

// leadingString returns the string that data starts with, quotes included.
func leadingString(data []byte) Value {
	end := 1
	for data[end] != '"' {
		if data[end] == '\\' {
			end++
		}
		end++
	}
	return data[:end+1]
}

const unicodeEscapeLen = len(`\u0000`)

func hasLoneSurrogate(quoted []byte) bool {
	rest := quoted
	for {
		backslash := bytes.IndexByte(rest, '\\')
		if backslash < 0 {
			return false
		}
		rest = rest[backslash:]
		first := leadingCodeUnit(rest)
		if !utf16.IsSurrogate(first) {
			rest = rest[len(`\n`):]
			continue
		}
		second := leadingCodeUnit(rest[unicodeEscapeLen:])
		if utf16.DecodeRune(first, second) == utf8.RuneError {
			return true
		}
		rest = rest[2*unicodeEscapeLen:]
	}
}

// leadingCodeUnit returns the value of the \u escape that data starts with, or 0.
func leadingCodeUnit(data []byte) rune {
	if !bytes.HasPrefix(data, []byte(`\u`)) {
		return 0
	}
	unit, _ := strconv.ParseUint(string(data[len(`\u`):unicodeEscapeLen]), 16, 16)
	return rune(unit)
}
