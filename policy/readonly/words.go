package readonly

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"xops/internal/base/lazy"
	"xops/internal/base/text"
	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
	"xops/policy/shell"
)

// The tables see every word as a string. A known word is its text. A computed
// one, whose value only the node knows, is the text with which it is known to
// start, then a NUL, which no text holds, then its index in findings.computed.
const computedMark = "\x00"

// maxSamples bounds the values that are kept for one word or variable.
const maxSamples = 32

// A computedWord comes from a glob, a tilde, a variable, a substitution, xargs or find.
type computedWord struct {
	standIn string // what the tables see
	source  string // as the caller wrote it
	script  string // as it is sent
	// samples are values that the text suggests, with globs as they are. They let
	// a command ask at once that would fail its guards; nothing is allowed by them.
	samples []string

	globs    bool // it may expand to the names of files
	splits   bool // it has a variable without quotes
	onlyGlob bool // nothing but a glob is computed in it
	isStatus bool // it has $?
	fed      bool // xargs or find supplies it
}

// isOnlyStatus reports whether the word is $?, which is always one number.
func (w computedWord) isOnlyStatus() bool { return w.source == "$?" || w.source == `"$?"` }

// isComputed reports whether word, or the value of an option, is known only on
// the node. Its start tells only how the first of its words starts.
func isComputed(word string) bool { return strings.Contains(word, computedMark) }

// knownStart returns all of a known word, and of a computed one the text before what is computed.
func knownStart(word string) string {
	start, _, _ := strings.Cut(word, computedMark)
	return start
}

func (f *findings) addComputed(start string, word computedWord) string {
	word.standIn = start + computedMark + strconv.Itoa(len(f.computed)) + computedMark
	f.computed = append(f.computed, word)
	return word.standIn
}

// lookUp finds the computed word that is in s.
func (f *findings) lookUp(s string) (computedWord, bool) {
	pieces := strings.Split(s, computedMark)
	if len(pieces) != 3 {
		return computedWord{}, false
	}
	index, err := strconv.Atoi(pieces[1])
	if err != nil || index < 0 || index >= len(f.computed) {
		return computedWord{}, false
	}
	return f.computed[index], true
}

func (f *findings) samplesOf(word string) []string {
	if computed, is := f.lookUp(word); is {
		return computed.samples
	}
	return []string{word}
}

var shownStandIn = lazy.Compile(
	regexp.QuoteMeta(text.Visible(computedMark)) + `([0-9]+)` + regexp.QuoteMeta(text.Visible(computedMark)))

// spellOut puts the caller's own text for the stand-ins in a message.
func (f *findings) spellOut(message string) string {
	return shownStandIn.ReplaceAllStringFunc(message, func(shown string) string {
		word, _ := f.lookUp(computedMark + shownStandIn.FindStringSubmatch(shown)[1] + computedMark)
		rest := strings.TrimPrefix(strings.Trim(word.source, `"`), knownStart(word.standIn))
		return strings.Trim(show.Text(rest), `"`)
	})
}

// words proves the commands inside words, and returns the words as the tables
// see them, with the treatment that those commands need for their input.
func (p *prover) words(words []shell.Word, at position) ([]string, treatment, error) {
	var seen []string
	var needs treatment
	for i := range words {
		word, wordNeeds, err := p.word(&words[i], at)
		if err != nil {
			return nil, pass, err
		}
		seen = append(seen, word)
		needs = max(needs, wordNeeds)
	}
	return seen, needs, nil
}

func (p *prover) word(word *shell.Word, at position) (string, treatment, error) {
	computed := computedWord{source: p.text[word.Start:word.End], samples: []string{""}, onlyGlob: true}
	var needs treatment
	for i, part := range word.Parts {
		var values []string
		switch part := part.(type) {
		case shell.Literal:
			values = []string{part.Text}
		case shell.Glob:
			values = []string{part.Pattern}
			computed.globs = true
		case shell.Tilde:
			values = []string{usualHome(part.User)}
			computed.onlyGlob = false
		case shell.Variable:
			word.Parts[i], values = p.expand(part, at.placeOf(word.Span))
			if _, isConstant := word.Parts[i].(shell.Literal); isConstant {
				break
			}
			computed.onlyGlob = false
			computed.splits = computed.splits || !part.Quoted
			computed.isStatus = computed.isStatus || part.Name == "?"
			mayGlob := p.command.HidesNames && part.Name != "?" || slices.ContainsFunc(values, hasGlob)
			computed.globs = computed.globs || !part.Quoted && mayGlob
		case shell.Substitution:
			inputNeeds, err := p.substitution(&part, word.Span, at)
			if err != nil {
				return "", pass, err
			}
			word.Parts[i] = part
			needs = max(needs, inputNeeds)
			computed.onlyGlob = false
			computed.globs = computed.globs || !part.Quoted && p.command.HidesNames
		default:
			return "", pass, &Error{Span: word.Span, Problem: "this kind of word cannot be proven"}
		}
		computed.samples = joinEach(computed.samples, values)
	}
	if known, is := word.Known(); is {
		return known, pass, nil
	}
	computed.script = word.String()
	return p.addComputed(leadingText(*word), computed), needs, nil
}

// substitution proves the commands of part, and returns the treatment that they need for their input.
// The shell splits a word and any program may reshape it, so no word may be made from a secret.
func (p *prover) substitution(part *shell.Substitution, span shell.Span, at position) (treatment, error) {
	at.hasInput = at.hasInput || at.hadInput
	at.piped = true
	at.certain = false
	result, err := p.list(part.List, at)
	if err != nil || !result.mayHoldSecrets {
		return result.needs, err
	}
	part.List, err = p.showPrinted(part.List)
	if err != nil {
		return pass, errorAt(span, err)
	}
	return result.needs, nil
}

func hasGlob(s string) bool { return strings.ContainsAny(s, "*?[") }

func leadingText(word shell.Word) string {
	end := slices.IndexFunc(word.Parts, func(part shell.Part) bool {
		_, isLiteral := part.(shell.Literal)
		return !isLiteral
	})
	start, _ := shell.Word{Parts: word.Parts[:end]}.Known()
	return start
}

// joinEach returns each of starts followed by each of ends, as far as the limits allow.
func joinEach(starts, ends []string) []string {
	var joined []string
	for _, start := range starts {
		for _, end := range ends {
			if len(joined) < maxSamples && len(start)+len(end) <= pathname.MaxBytes {
				joined = append(joined, start+end)
			}
		}
	}
	return joined
}

func usualHome(user string) string {
	switch user {
	case "":
		return "/home/~"
	case "root":
		return "/root"
	}
	return "/home/" + user
}

// placeOf returns span, or, in a script inside a command, the place of that command.
func (at position) placeOf(span shell.Span) shell.Span {
	if at.outer != nil {
		return *at.outer
	}
	return span
}

func (f *findings) showsSecretAt(span shell.Span, format string, args ...any) {
	if f.Secret == nil {
		f.Secret = &Error{Span: span, Problem: f.spellOut(fmt.Sprintf(format, args...))}
	}
}
