package readonly

import (
	"fmt"
	"slices"
	"strings"

	"xops/policy/internal/show"
)

// This file has what the tables of programs with subcommands share.

// addEffectOnly adds forms that are never rated safe.
func addEffectOnly(forms []form) {
	for _, f := range forms {
		f.effectOnly = true
		allForms = append(allForms, f)
	}
}

// under returns the names of each of subcommands under each of programs. Both are separated by ", ".
func under(programs, subcommands string) string {
	var names []string
	for program := range strings.SplitSeq(programs, ", ") {
		for subcommand := range strings.SplitSeq(subcommands, ", ") {
			names = append(names, program+" "+subcommand)
		}
	}
	return strings.Join(names, ", ")
}

// anyOf is a pattern for one of words, which are patterns separated by spaces.
func anyOf(words string) string {
	return "(?:" + strings.Join(strings.Fields(words), "|") + ")"
}

// safeOnlyIf rates a call safe only if pattern matches the whole of it, joined by spaces.
func safeOnlyIf(pattern string, then operandRule) operandRule {
	safe := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		if !safe.MatchString(strings.Join(slices.Concat(a.name, a.words), " ")) {
			a.notSafe()
		}
		return then(a)
	}
}

// printsSecret is for forms that change nothing, but whose purpose is to show what is secret.
func printsSecret(why string, then operandRule) operandRule {
	return func(a arguments) ([]Use, error) {
		a.showsSecret(why)
		return then(a)
	}
}

// objectNames allows operands that pattern matches, and computed ones that are identifiers.
func objectNames(pattern string) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		for _, operand := range a.operands {
			if !isComputed(operand) && !whole.MatchString(operand) {
				return nil, badOperands(a)
			}
		}
		return usesOf(Identifier, a.operands), nil
	}
}

// valuesMatch requires that pattern matches the whole of each value of options.
func valuesMatch(options, pattern string, then operandRule) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		for _, value := range a.valuesOf(strings.Fields(options)...) {
			if isComputed(value) || !whole.MatchString(value) {
				return nil, badValue(value)
			}
		}
		return then(a)
	}
}

func badValue(value string) error {
	return fmt.Errorf("the value %s is not a read-only form", show.Text(value))
}
