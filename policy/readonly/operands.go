package readonly

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"xops/policy/internal/show"
	"xops/policy/shell"
)

// An operandRule judges a form's arguments once its options are known to be
// listed. It returns a Use for each path, and for each computed word that it allows.
type operandRule func(a arguments) ([]Use, error)

// Rules for operands that are no paths.

func none(a arguments) ([]Use, error) {
	if len(a.operands) > 0 {
		return nil, badOperands(a)
	}
	return nil, nil
}

func anyText(a arguments) ([]Use, error) { return usesOf(Text, a.operands), nil }

// anything is for programs to which no word can be harmful, even as an option.
func anything(a arguments) ([]Use, error) { return usesOf(Anything, a.operands), nil }

var (
	numbers    = eachMatches(`[0-9.]+`)
	identifier = compileWhole(`\w[\w.:@+-]*`)
)

// identifiers are users, units and packages: never a path or an assignment.
func identifiers(a arguments) ([]Use, error) {
	for _, operand := range a.operands {
		if !isComputed(operand) && !identifier.MatchString(operand) {
			return nil, badOperands(a)
		}
	}
	return usesOf(Identifier, a.operands), nil
}

func oneIdentifier(a arguments) ([]Use, error) {
	if len(a.operands) > 1 || len(a.operands) == 1 && strings.Contains(a.operands[0], "+") {
		return nil, badOperands(a)
	}
	uses, err := identifiers(a)
	return singly(uses), err
}

// singly has each computed word among uses come to exactly one, whatever the form says.
func singly(uses []Use) []Use {
	for i := range uses {
		uses[i].single = true
	}
	return uses
}

// eachMatches allows any number of operands, if pattern matches the whole of each.
func eachMatches(pattern string) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		for _, operand := range a.operands {
			if isComputed(operand) || !whole.MatchString(operand) {
				return nil, badOperands(a)
			}
		}
		return nil, nil
	}
}

// allMatch allows operands if pattern matches the whole of them, joined by
// spaces. So that the joined text tells the words, none may be empty or hold a space.
func allMatch(pattern string) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		if !joinable(a.operands) || !whole.MatchString(strings.Join(a.operands, " ")) {
			return nil, badOperands(a)
		}
		return nil, nil
	}
}

// joinable reports whether words are known, and can be told apart again when joined by spaces.
func joinable(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool {
		return word == "" || isComputed(word) || strings.ContainsFunc(word, unicode.IsSpace)
	})
}

func badOperands(a arguments) error {
	return fmt.Errorf("the operands %s are not a read-only form", show.Text(strings.Join(a.operands, " ")))
}

// Rules for operands that are paths.

// paths have their metadata shown.
func paths(a arguments) ([]Use, error) {
	return usesOf(Names, a.operands), nil
}

// trees have the names below them shown.
func trees(a arguments) ([]Use, error) {
	return usesOf(NamesBelow, orWorkingDirectory(a.operands)), nil
}

// files have their content shown.
func files(a arguments) ([]Use, error) {
	return usesOf(Content, slices.Concat(a.operands, a.lateValues)), nil
}

// oneFile is files for programs that write to their second operand.
func oneFile(a arguments) ([]Use, error) {
	if len(a.operands) == 0 {
		return nil, nil
	}
	// Outside GNU, even an option after the file would be that second operand.
	isLastWord := slices.Index(a.words, a.operands[0]) == len(a.words)-1
	word, _ := a.prover.lookUp(a.operands[0])
	if len(a.operands) > 1 || !isLastWord || word.script == allFed {
		return nil, errors.New("it would write to what follows the first file")
	}
	uses, err := files(a)
	return singly(uses), err
}

// usesOf gives each operand this reach. One that is neither a path nor computed needs no Use.
func usesOf(reach Reach, operands []string) []Use {
	var uses []Use
	for _, operand := range operands {
		if isComputed(operand) || reach.isPath() && operand != "-" { // a dash is standard input
			uses = append(uses, Use{Reach: reach, Path: operand})
		}
	}
	return uses
}

func orWorkingDirectory(operands []string) []string {
	if len(operands) == 0 {
		return []string{"."}
	}
	return operands
}

// Conditions, each of which must hold before the rule in then is applied.

// needsOption allows a program only in the mode that one of options selects.
func needsOption(options string, then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if !a.has(strings.Fields(options)...) {
			return nil, fmt.Errorf("it is read-only only with one of: %s", options)
		}
		return then(a)
	}
}

// noWordMatches rules out words to which a program gives a meaning of
// its own. A computed word could be one.
func noWordMatches(pattern, why string, then operandRule) operandRule {
	refused := regexp.MustCompile(pattern)
	return func(a arguments) ([]Use, error) {
		for _, word := range a.words {
			if isComputed(word) || refused.MatchString(word) {
				return nil, fmt.Errorf("%s: %s", show.Text(word), why)
			}
		}
		return then(a)
	}
}

// onlyPlainWords is for scripts that may split or expand a word once more, and for rules that join words.
func onlyPlainWords(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		for _, word := range a.words {
			if word == "" || strings.TrimLeftFunc(word, shell.IsPlain) != "" {
				return nil, fmt.Errorf("%s is not a plain word", show.Text(word))
			}
		}
		return then(a)
	}
}

// separateValues is for programs that do without getopt. They may read the
// letters after an option as more options or a longer name, and take the next
// word as its value: xxd -cols -l a b writes b.
func separateValues(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		for _, value := range a.attachedValues {
			if !isNumber(value) {
				return nil, fmt.Errorf("put a space between the option and %s", show.Text(value))
			}
		}
		return then(a)
	}
}

// notOnBSD is for programs that show a secret on the BSDs.
func notOnBSD(why string, then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if a.mayBeBSD {
			return nil, bsdError(why)
		}
		return then(a)
	}
}

func bsdError(why string) error {
	return fmt.Errorf("the node is or may be a BSD, where %s", why)
}

// inLoginDirectory is for programs that look in the working directory for a
// configuration, which can name code to load or a host to call. The account's
// own directory is trusted, as its start-up files are.
func inLoginDirectory(then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		if !a.inLoginDirectory {
			return nil, errors.New("it obeys a configuration in the working directory; leave out cwd and cd")
		}
		return then(a)
	}
}
