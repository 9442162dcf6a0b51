package readonly

import (
	"fmt"
	"slices"
	"strings"

	"xops/policy/internal/show"
)

// A form is a row of the tables: all that may follow a program's name.
//
// Options are listed in full, separated by spaces; an abbreviation is never
// allowed. Those of one letter may be clustered, as in ls -la.
type form struct {
	// names are separated by ", ". A name may go on with a subcommand.
	names string

	flags     string // options without a value
	valued    string // options with a value, attached or in the next word
	optional  string // options that may have a value, but only attached
	readsFile string // as valued, where the value names a file that is read
	count     bool   // a number is an option, as in head -20

	// dashedPattern lets the first operand start with a dash after --, as in
	// grep -- -1. It is only for programs that hand no word to another program.
	dashedPattern bool

	// dashedValues are the options that take the next word in every version, even if it starts with a dash.
	dashedValues string

	// stopsAtOperand ends the options at the first operand, as for a program that runs another.
	stopsAtOperand bool
	// raw is for programs that do without getopt: every word is an operand, and the rule must judge them all.
	raw bool

	// globals are the options that may stand before the subcommand. Its names is
	// what they follow, if that is more than the program. Its rule may be nil.
	globals *form

	// computed lets operands be computed words, if the rule returns a Use for each.
	computed operandCount
	// computedValues are the options whose value may be computed: one word, after
	// a space or the = of a long option. It is Text, or Content for readsFile.
	computedValues string

	effectOnly bool   // it is never rated safe
	env        string // assignments that it runs with, separated by spaces
	output     output

	operands operandRule
}

// An operandCount is how many words a computed operand may come to.
type operandCount int

const (
	one  operandCount = iota + 1 // its place among the operands gives it its meaning
	many                         // it means the same however many they are
)

// An optionKind is the list of a form in which an option stands.
type optionKind int

const (
	unlisted optionKind = iota
	flag
	valued
	optional
	readsFile
)

func (f *form) kindOf(option string) optionKind {
	switch {
	case lists(f.flags, option):
		return flag
	case lists(f.valued, option):
		return valued
	case lists(f.optional, option):
		return optional
	case lists(f.readsFile, option):
		return readsFile
	}
	return unlisted
}

func lists(list, option string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == option {
			return true
		}
	}
	return false
}

// arguments are the words after a form's name, taken apart.
type arguments struct {
	setting
	call   *call      // what is found so far
	name   []string   // the words before these: the program, its global options and its subcommand
	global *arguments // the options before the subcommand; never nil

	words    []string // all of them, as given
	options  []string // each once, with its dashes and without its value
	operands []string

	values         []string // of all options
	valueOptions   []string // the option of each of values
	attachedValues []string // those that share a word with an option of one letter
	// lateValues are those that are words of their own after the first operand,
	// numbers aside. Outside GNU, options end there, so each may be an operand.
	lateValues []string
	files      []string // the values of readsFile options
}

func (a *arguments) has(options ...string) bool {
	for _, option := range options {
		if slices.Contains(a.options, option) {
			return true
		}
	}
	return false
}

// valuesOf returns the values that were given to any of options, in order.
func (a *arguments) valuesOf(options ...string) []string {
	var values []string
	for i, option := range a.valueOptions {
		if slices.Contains(options, option) {
			values = append(values, a.values[i])
		}
	}
	return values
}

// read takes words apart, and checks that their options are listed.
func (f *form) read(words []string, stopsAtOperand bool) (arguments, error) {
	if f.raw {
		return arguments{words: words, operands: words}, nil
	}
	p := parser{form: f, rest: words, stopsAtOperand: stopsAtOperand, arguments: arguments{words: words}}
	for len(p.rest) > 0 {
		if err := p.readArgument(); err != nil {
			return arguments{}, err
		}
	}
	for i, value := range p.values {
		if isComputed(value) && !lists(f.computedValues, p.valueOptions[i]) {
			return arguments{}, fmt.Errorf("the value of %s must be written out", p.valueOptions[i])
		}
	}
	// If it came to nothing, the option would take the next word.
	if i := slices.IndexFunc(p.attachedValues, isComputed); i >= 0 {
		return arguments{}, fmt.Errorf("put a space between the option and %s", show.Text(p.attachedValues[i]))
	}
	return p.arguments, nil
}

// A parser reads arguments as getopt does.
type parser struct {
	arguments
	form           *form
	rest           []string // the words not yet read
	stopsAtOperand bool
}

func (p *parser) nextWord() string {
	word := p.rest[0]
	p.rest = p.rest[1:]
	return word
}

// readArgument reads one operand, or one word of options with its value.
func (p *parser) readArgument() error {
	word := p.nextWord()
	switch {
	case p.stopsAtOperand && word == "--":
		p.operands = p.rest
		p.rest = nil
		return nil
	case p.stopsAtOperand && !isDashed(word):
		p.operands = slices.Concat([]string{word}, p.rest)
		p.rest = nil
		return nil
	case word == "--":
		return p.readOnlyOperands()
	case !isDashed(word):
		p.operands = append(p.operands, word)
		return nil
	case p.form.count && isNumber(word[1:]):
		return nil
	case p.isLongOption(word):
		return p.readLongOption(word)
	}
	return p.readLetters(word)
}

// readOnlyOperands reads what follows --. A script such as xfs_info drops the
// -- and hands the rest to another program, to which a dash starts an option.
func (p *parser) readOnlyOperands() error {
	for len(p.rest) > 0 {
		word := p.nextWord()
		isPattern := p.form.dashedPattern && len(p.operands) == 0
		if isDashed(word) && !isPattern {
			return fmt.Errorf("%s may be taken for an option, even after --; write a file as ./NAME", show.Text(word))
		}
		p.operands = append(p.operands, word)
	}
	return nil
}

// isLongOption reports whether word is a listed option of several letters,
// after one dash or two, with =value only where it takes one.
func (p *parser) isLongOption(word string) bool {
	option, _, hasValue := strings.Cut(word, "=")
	if len(option) <= len("-x") {
		return false
	}
	kind := p.form.kindOf(option)
	if kind == flag {
		return !hasValue
	}
	return kind != unlisted
}

func (p *parser) readLongOption(word string) error {
	option, value, hasValue := strings.Cut(word, "=")
	p.addOption(option)
	if hasValue {
		p.addValue(option, value)
		return nil
	}
	return p.readSeparateValue(option)
}

// readLetters reads a cluster such as -la. The first letter that takes a
// value ends it, and the rest of the word is that value.
func (p *parser) readLetters(word string) error {
	for i := 1; i < len(word); i++ {
		option := "-" + word[i:i+1]
		kind := p.form.kindOf(option)
		if kind == unlisted {
			return fmt.Errorf("%s is not among its read-only options", show.Text(word))
		}
		p.addOption(option)
		if kind == flag {
			continue
		}
		value := word[i+1:]
		if value == "" {
			return p.readSeparateValue(option)
		}
		p.attachedValues = append(p.attachedValues, value)
		p.addValue(option, value)
		return nil
	}
	return nil
}

// readSeparateValue reads the next word as the value of option, if that must have one.
func (p *parser) readSeparateValue(option string) error {
	kind := p.form.kindOf(option)
	if kind != valued && kind != readsFile {
		return nil
	}
	if len(p.rest) == 0 {
		return fmt.Errorf("%s lacks its value", show.Text(option))
	}
	value := p.nextWord()
	// To a version of the program that takes no value here, such a word is an
	// option. The exception is for ps --sort -pcpu: every --sort takes a value.
	if looksLikeOption(value) && option != "--sort" && !lists(p.form.dashedValues, option) {
		return fmt.Errorf("%s lacks its value", show.Text(option))
	}
	if len(p.operands) > 0 && !isNumber(value) {
		p.lateValues = append(p.lateValues, value)
	}
	p.addValue(option, value)
	return nil
}

func (p *parser) addOption(option string) {
	if !p.has(option) {
		p.options = append(p.options, option)
	}
}

func (p *parser) addValue(option, value string) {
	p.values = append(p.values, value)
	p.valueOptions = append(p.valueOptions, option)
	if p.form.kindOf(option) == readsFile {
		p.files = append(p.files, value)
	}
}

// isDashed reports whether word starts with a dash. A dash alone stands for standard input.
func isDashed(word string) bool {
	return strings.HasPrefix(word, "-") && word != "-"
}

// looksLikeOption is isDashed, but for negative numbers.
func looksLikeOption(word string) bool {
	return isDashed(word) && !isNumber(word[1:2])
}

func isNumber(word string) bool {
	return word != "" && strings.Trim(word, "0123456789") == ""
}
