package readonly

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"xops/policy/internal/show"
)

// An operandRule judges a form's arguments once its options are known to be
// listed, and returns the paths that the operands use.
type operandRule func(a arguments) ([]Use, error)

// Rules for operands that are no paths.

func none(a arguments) ([]Use, error) {
	if len(a.operands) > 0 {
		return nil, badOperands(a)
	}
	return nil, nil
}

func anyText(arguments) ([]Use, error) { return nil, nil }

var (
	numbers = eachMatches(`[0-9.]+`)
	// identifiers are users, units and packages: never a path or an assignment.
	identifiers   = eachMatches(`\w[\w.:@+-]*`)
	oneIdentifier = allMatch(`(\w[\w.:@-]*)?`)
)

// eachMatches allows any number of operands, if pattern matches the whole of each.
func eachMatches(pattern string) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		for _, operand := range a.operands {
			if !whole.MatchString(operand) {
				return nil, badOperands(a)
			}
		}
		return nil, nil
	}
}

// allMatch allows operands if pattern matches the whole of them, joined by spaces.
func allMatch(pattern string) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		if !whole.MatchString(strings.Join(a.operands, " ")) {
			return nil, badOperands(a)
		}
		return nil, nil
	}
}

func compileWhole(pattern string) *regexp.Regexp {
	return regexp.MustCompile("^(?:" + pattern + ")$")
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
	if len(a.operands) > 1 || !isLastWord {
		return nil, errors.New("it would write to what follows the first file")
	}
	return files(a)
}

func usesOf(reach Reach, operands []string) []Use {
	var uses []Use
	for _, operand := range operands {
		if operand != "-" { // standard input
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

// noWordMatches rules out words to which a program gives a meaning of its own.
func noWordMatches(pattern, why string, then operandRule) operandRule {
	refused := regexp.MustCompile(pattern)
	return func(a arguments) ([]Use, error) {
		for _, word := range a.words {
			if refused.MatchString(word) {
				return nil, fmt.Errorf("%s: %s", show.Text(word), why)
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
