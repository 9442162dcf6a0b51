package readonly

import (
	"errors"
	"slices"
	"strings"

	"xops/internal/base/lazy"
)

// shellForms are the shell's builtins and their like. They are written for POSIX.1-2017,
// bash 5.2 and zsh 5.9, GNU coreutils 9.1 and GNU bc 1.07.
var shellForms = []form{
	{
		names: "true, false, whoami, arch, logname, tty, users, hostid, lsmod, getenforce, runlevel, " +
			"aa-status",
		output:   facts,
		operands: none,
	},
	{names: "pwd", flags: "-L -P", output: facts, operands: none},
	{names: "echo", raw: true, computed: many, output: facts, operands: anything},
	{names: "printf", raw: true, computed: many, output: facts, operands: printfOperands},
	{
		names:    "seq",
		flags:    "-w --equal-width",
		valued:   "-f -s --format --separator",
		computed: one,
		output:   facts,
		operands: seqOperands,
	},
	{
		names:    "numfmt",
		flags:    "--grouping",
		valued:   "-d --delimiter --to --from --field --format --from-unit --to-unit --padding --round --suffix --invalid",
		optional: "--header",
		computed: one,
		output:   cuts,
		operands: numbersLike(`[0-9.]+[A-Za-z]{0,3}`),
	},
	{names: "expr", raw: true, computed: one, effectOnly: true, output: facts, operands: exprOperands},
	{
		// Its language can neither open a file nor start a program.
		names:      "bc",
		flags:      "-l -q --mathlib --quiet",
		effectOnly: true,
		output:     recodes,
		operands:   notOnBSD("bc may hand its input to dc, which runs commands", none),
	},
	{names: "sleep", computed: one, output: facts, operands: numbersLike(`[0-9.]+[smh]?`)},
	{names: "which, type", flags: "-a -p -P -t", computed: one, operands: anyText},
	{names: "command -v, command -V", computed: many, operands: identifiers},
	{names: "whereis", flags: "-b -m -s", computed: many, output: facts, operands: identifiers},
	{names: "ulimit", flags: "-a -c -d -f -H -l -m -n -s -S -t -u -v", output: facts, operands: none},
	{names: "printenv", operands: printenvOperands},
	{names: "umask", flags: "-S", output: facts, operands: none},
}

// numbersLike allows operands that pattern matches, and computed ones that come to an integer.
func numbersLike(pattern string) operandRule {
	whole := compileWhole(pattern)
	return func(a arguments) ([]Use, error) {
		for _, operand := range a.operands {
			if !isComputed(operand) && !whole.MatchString(operand) {
				return nil, badOperands(a)
			}
		}
		return usesOf(Number, a.operands), nil
	}
}

var (
	shortSequence = allMatch(`[0-9]{1,4}( [0-9]{1,4}){0,2}`)
	anySequence   = numbersLike(`[0-9]{1,7}(\.[0-9]{1,3})?`)
)

func seqOperands(a arguments) ([]Use, error) {
	if _, err := shortSequence(a); err != nil {
		a.notSafe()
	}
	return anySequence(a)
}

// exprOperands allows only numbers to be computed: expr could take a secret apart.
func exprOperands(a arguments) ([]Use, error) { return usesOf(Number, a.operands), nil }

const (
	printfText       = `[^%\\]|%%|\\[nrte\\"]|\\033`
	printfConversion = `%-?[0-9]{0,3}s|%[-+ 0']{0,3}[0-9]{0,3}(?:\.[0-9]{1,2})?[dfgiouxX]`
)

var (
	printfFormat  = compileWhole(`(?:` + printfText + `|` + printfConversion + `)*`)
	printfPiece   = lazy.Compile(printfText + `|(` + printfConversion + `)`)
	decimalNumber = compileWhole(`-?[0-9]+(\.[0-9]+)?`)
)

// printfOperands allows conversions of text and of numbers. zsh and ksh evaluate
// the operand of a number as arithmetic, which can assign and run commands.
func printfOperands(a arguments) ([]Use, error) {
	if len(a.words) == 0 || isComputed(a.words[0]) || isDashed(a.words[0]) || !printfFormat.MatchString(a.words[0]) {
		return nil, errors.New("give a format that is written out, with conversions such as %s, %-8s, %d and %.2f")
	}
	takesNumber := numberConversions(a.words[0])
	operands := a.words[1:]
	if !slices.Contains(takesNumber, true) {
		return usesOf(Anything, operands), nil
	}
	a.notSafe()
	var uses []Use
	for i, operand := range operands {
		reach := Text
		if takesNumber[i%len(takesNumber)] { // the format is used again for further operands
			reach = Number
		}
		if reach == Number && !isComputed(operand) && !decimalNumber.MatchString(operand) {
			return nil, badOperands(a)
		}
		uses = append(uses, usesOf(reach, []string{operand})...)
	}
	return uses, nil
}

// numberConversions reports for each conversion in format whether it takes a number.
func numberConversions(format string) []bool {
	var takesNumber []bool
	for _, piece := range printfPiece.FindAllStringSubmatch(format, -1) {
		if conversion := piece[1]; conversion != "" {
			takesNumber = append(takesNumber, !strings.HasSuffix(conversion, "s"))
		}
	}
	return takesNumber
}

const printableVariables = "HOME PATH SHELL USER LOGNAME LANG LANGUAGE LC_ALL PWD TZ TERM HOSTNAME EDITOR TMPDIR " +
	"JAVA_HOME VIRTUAL_ENV LD_LIBRARY_PATH XDG_RUNTIME_DIR"

func printenvOperands(a arguments) ([]Use, error) {
	isUnknown := func(name string) bool { return !lists(printableVariables, name) }
	if len(a.operands) == 0 || slices.ContainsFunc(a.operands, isUnknown) {
		a.showsSecret("it prints the environment")
	}
	return nil, nil
}
