package readonly

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/internal/show"
	"xops/policy/readonly/awk"
	"xops/policy/readonly/jq"
	"xops/policy/readonly/sed"
)

func init() { allForms = append(allForms, languageForms...) }

// languageForms are the programs that run a script. Each has a package with its grammar.
var languageForms = []form{
	{
		names:          "sed",
		flags:          "-n -E -r -s -u -z --quiet --silent --regexp-extended --separate --unbuffered --null-data",
		valued:         "-e --expression",
		stopsAtOperand: true,
		computed:       many,
		effectOnly:     true,
		output:         recodes,
		operands:       sedOperands,
	},
	{
		// No long option: the BSDs' awk would skip it, and take its value for the program.
		names:          "awk, gawk, mawk, nawk",
		valued:         "-F -v",
		computedValues: "-v",
		stopsAtOperand: true,
		computed:       many,
		effectOnly:     true,
		output:         recodes,
		operands:       awkOperands,
	},
	{
		names:    "jq",
		raw:      true, // --arg takes two words
		computed: many,
		output:   recodes,
		operands: jqArguments,
	},
}

// jqOptions are those besides --arg and --argjson.
var jqOptions = form{
	flags: `-r -j -c -n -e -s -S -C -M -a -R --raw-output --join-output --compact-output --null-input
		--exit-status --slurp --sort-keys --color-output --monochrome-output --ascii-output --raw-input
		--tab --unbuffered --stream --seq`,
	valued: "--indent",
}

var errRecodesComputed = errors.New("its script could turn a computed value into something that no mask follows")

// splitScript returns the first operand, which must be known, and the others.
func splitScript(operands []string) (script string, rest []string, err error) {
	switch {
	case len(operands) == 0:
		return "", nil, errors.New("its script is missing")
	case isComputed(operands[0]):
		return "", nil, instead(fmt.Errorf("the script %s is known only on the node", show.Text(operands[0])),
			"the script in single quotes")
	}
	return operands[0], operands[1:], nil
}

// optionsComeFirst refuses a dashed word after the first operand: it is an option to GNU, and a file to others.
func optionsComeFirst(a arguments) error {
	if i := slices.IndexFunc(a.operands, isDashed); i >= 0 {
		return fmt.Errorf("%s is not among the read-only options before its script", show.Text(a.operands[i]))
	}
	return nil
}

func sedOperands(a arguments) ([]Use, error) {
	if err := optionsComeFirst(a); err != nil {
		return nil, err
	}
	operands := a.operands
	if len(a.values) > 0 {
		operands = slices.Concat([]string{strings.Join(a.values, "\n")}, operands)
	}
	text, inputs, err := splitScript(operands)
	if err != nil {
		return nil, err
	}
	script, err := sed.Check(text)
	if err != nil {
		return nil, err
	}
	if !script.Reshapes {
		a.prints(lines)
	}
	return usesOf(Content, inputs), nil
}

func awkOperands(a arguments) ([]Use, error) {
	if err := optionsComeFirst(a); err != nil {
		return nil, err
	}
	text, rest, err := splitScript(a.operands)
	if err != nil {
		return nil, err
	}
	printed, err := awk.Check(text)
	if err != nil {
		return nil, err
	}
	assignments := a.valuesOf("-v")
	var uses []Use
	for _, operand := range rest {
		before, _, hasEquals := strings.Cut(knownStart(operand), "=")
		switch {
		case strings.HasPrefix(operand, "/inet"):
			return nil, fmt.Errorf("%s is a connection to gawk", show.Text(operand))
		case isComputed(operand):
			uses = append(uses, Use{Reach: Content, Path: operand, Without: "="})
		case hasEquals && !strings.Contains(before, "/"):
			assignments = append(assignments, operand)
		default:
			uses = append(uses, usesOf(Content, []string{operand})...)
		}
	}
	if err := checkAwkAssignments(assignments); err != nil {
		return nil, err
	}
	o := awkOutput(printed, assignments, a.valuesOf("-F"))
	if o == recodes && slices.ContainsFunc(assignments, isComputed) {
		return nil, errRecodesComputed
	}
	a.prints(o)
	return uses, nil
}

func checkAwkAssignments(assignments []string) error {
	for _, assignment := range assignments {
		name, _, hasEquals := strings.Cut(knownStart(assignment), "=")
		if !hasEquals {
			return fmt.Errorf("%s does not start with NAME=", show.Text(assignment))
		}
		if err := awk.CheckVariable(name); err != nil {
			return err
		}
	}
	return nil
}

var (
	// awkSetting matches an assignment that may change how lines and fields are cut or joined, such as RS=x.
	awkSetting = lazy.Compile(`^[A-Z]`)
	// awkSeparator matches the separators that cut no run of letters and digits.
	awkSeparator = compileWhole(`[[:punct:]]|([ \t:,;=/"]|\\t)+|\[[ \t:,;=/"]+\]\+?`)
)

func awkOutput(printed awk.Output, assignments, separators []string) output {
	cutsWords := slices.ContainsFunc(separators, func(s string) bool { return !awkSeparator.MatchString(s) })
	switch {
	case slices.ContainsFunc(assignments, awkSetting.MatchString):
		return recodes
	case printed == awk.Lines:
		return lines
	case printed == awk.Fields && !cutsWords:
		return cuts
	}
	return recodes
}

func jqArguments(a arguments) ([]Use, error) {
	words, values, err := splitJqVariables(a.words)
	if err != nil {
		return nil, err
	}
	read, err := jqOptions.read(words, false)
	if err != nil {
		return nil, err
	}
	if len(values) > 0 || !isSafeJq(read) {
		a.notSafe()
	}
	if len(read.operands) == 0 {
		read.operands = []string{"."}
	}
	text, inputs, err := splitScript(read.operands)
	if err != nil {
		return nil, err
	}
	filter, err := jq.Check(text)
	switch {
	case err != nil:
		return nil, err
	case !filter.Computes && !read.has("-a", "--ascii-output", "-j", "--join-output"):
		a.prints(cuts)
	case slices.ContainsFunc(values, isComputed):
		return nil, errRecodesComputed
	}
	return slices.Concat(usesOf(Text, values), usesOf(Content, inputs)), nil
}

const safeJqFlags = "-c -C -e -M -r -S --raw-output --compact-output --sort-keys"

var safeJqFilter = compileWhole(`(\.\w*)+|keys|length`)

// isSafeJq reports whether a call is plain enough for the rating safe.
func isSafeJq(a arguments) bool {
	hasOtherOption := slices.ContainsFunc(a.options, func(option string) bool { return !lists(safeJqFlags, option) })
	return !hasOtherOption && len(a.operands) > 0 && safeJqFilter.MatchString(a.operands[0])
}

// splitJqVariables takes each --arg and --argjson out of words, with the two words after it.
func splitJqVariables(words []string) (others, values []string, err error) {
	for len(words) > 0 {
		length := 1
		switch words[0] {
		case "--":
			return nil, nil, errors.New("-- is not read alike by every jq")
		case "--arg", "--argjson":
			length = min(len(words), 3)
			values = append(values, words[1:length]...)
		case "--indent":
			length = min(len(words), 2)
			fallthrough
		default:
			others = append(others, words[:length]...)
		}
		words = words[length:]
	}
	return others, values, nil
}
