package jq

import (
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/cursor"
	"xops/policy/internal/show"
)

// A Filter is what is known of an accepted filter.
type Filter struct {
	// Computes says that it may print a value made from others. If not, it prints those of its input.
	Computes bool
}

var (
	// keywords start or go on with a phrase that may hold commas.
	keywords = strings.Fields(`if then elif else end as reduce foreach try catch label break`)
	// selecting functions pass values on as they are, or only tell something about them.
	selecting = strings.Fields(`and or not true false null empty select map map_values recurse walk
		length utf8bytelength keys keys_unsorted values has in inside contains type any all
		to_entries from_entries with_entries paths leaf_paths del
		sort sort_by group_by unique unique_by min max min_by max_by flatten transpose
		first last limit until while repeat isempty IN input inputs halt tostream
		arrays objects iterables booleans numbers strings nulls scalars test startswith endswith`)
	computing = strings.Fields(`add nth range error INDEX index rindex indices path getpath setpath delpaths pick fromstream
		floor ceil round sqrt pow log log2 log10 exp fabs abs trunc infinite nan isnan isinfinite
		tostring tonumber tojson fromjson ascii_downcase ascii_upcase explode implode
		ltrimstr rtrimstr trim ltrim rtrim split splits join reverse sub gsub match capture scan
		now todate fromdate todateiso8601 fromdateiso8601 mktime gmtime localtime strftime strflocaltime strptime`)
)

var (
	blanks     = lazy.Compile(`^[ \t\n]+`)
	name       = lazy.Compile(`^[A-Za-z_]\w*`)
	field      = lazy.Compile(`^(\.\.|\.[A-Za-z_]\w*)`)
	number     = lazy.Compile(`^([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?`)
	variable   = lazy.Compile(`^\$([A-Za-z]\w*|_\b)`)
	format     = lazy.Compile(`^@(text|json|csv|tsv|html|uri|sh|base64d?|base32d?)\b`)
	operator   = lazy.Compile(`^(//|[=!<>|?:;.])`)
	arithmetic = lazy.Compile(`^[-+*/%]`)
	text       = lazy.Compile(`^([^"\\]|\\[^(])*`)

	plainIndex    = lazy.Compile(`^\[(-?[0-9]+|"[^"\\]*")?\]`)
	afterKey      = lazy.Compile(`^[ \t\n]*:`)
	afterShortKey = lazy.Compile(`^[ \t\n]*[,}]`)
)

// A bracket is one that is open.
type bracket int

const (
	parenthesis   bracket = iota
	square                // an array, an index or a slice
	object                // in which every comma starts a key
	mixedObject           // in which a keyword has been read, so that a comma may belong to a value
	interpolation         // \( in a string
)

type lexer struct {
	cursor.Cursor
	filter Filter
	open   []bracket
	atKey  bool // the last token is a { or a comma directly within one
}

// Check accepts a filter that reads neither the environment nor another file.
func Check(filter string) (Filter, error) {
	l := lexer{Cursor: cursor.Cursor{Rest: filter}}
	for l.Rest != "" {
		if l.Skip(blanks) {
			continue
		}
		if err := l.token(); err != nil {
			return Filter{}, err
		}
	}
	return l.filter, nil
}

func (l *lexer) within(kinds ...bracket) bool {
	return len(l.open) > 0 && slices.Contains(kinds, l.open[len(l.open)-1])
}

func (l *lexer) token() error {
	atKey := l.atKey
	l.atKey = false
	switch {
	case l.Sees(name):
		return l.word(atKey)
	case l.Sees(variable):
		if l.Read(variable) == "$ENV" {
			return fmt.Errorf("%s reads the environment", show.Text("$ENV"))
		}
	case l.Take(`"`):
		return l.restOfString()
	case l.At("::"):
		return l.Refuse("names a module")
	case l.Skip(field), l.Skip(number), l.Skip(operator):
	case l.Skip(arithmetic), l.Skip(format):
		l.filter.Computes = true
	case l.Take(","):
		l.atKey = l.within(object, mixedObject)
	default:
		return l.bracket()
	}
	return nil
}

func (l *lexer) bracket() error {
	switch {
	case l.Take("("):
		l.open = append(l.open, parenthesis)
	case l.Skip(plainIndex):
	case l.Take("["):
		l.open = append(l.open, square)
		l.filter.Computes = true // a slice, or an index that may be one
	case l.Take("{"):
		l.open = append(l.open, object)
		l.atKey = true
	case l.within(parenthesis) && l.Take(")"), l.within(square) && l.Take("]"),
		l.within(object, mixedObject) && l.Take("}"):
		l.open = l.open[:len(l.open)-1]
	case l.within(interpolation) && l.Take(")"):
		l.open = l.open[:len(l.open)-1]
		return l.restOfString()
	default:
		return l.Refuse("is not part of a filter that only reads its input")
	}
	return nil
}

// restOfString reads up to the end of a string, or to the next filter within it.
func (l *lexer) restOfString() error {
	l.Skip(text)
	switch {
	case l.Take(`"`):
	case l.Take(`\(`):
		l.open = append(l.open, interpolation)
		l.filter.Computes = true
	default:
		return l.Refuse("comes before the closing quote")
	}
	return nil
}

func (l *lexer) word(atKey bool) error {
	word := l.Read(name)
	switch {
	case atKey && l.Sees(afterKey), atKey && l.within(object) && l.Sees(afterShortKey):
	case slices.Contains(keywords, word):
		if l.within(object) {
			l.open[len(l.open)-1] = mixedObject
		}
	case slices.Contains(computing, word):
		l.filter.Computes = true
	case !slices.Contains(selecting, word):
		return fmt.Errorf("%s is not a function that only reads its input", show.Text(word))
	}
	return nil
}
