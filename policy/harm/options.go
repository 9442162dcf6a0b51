package harm

import (
	"slices"
	"strings"
)

// oneOf reports whether word is in list, which is separated by spaces.
func oneOf(word, list string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}

// readOption reads the option that starts args. valued lists the options that
// take a value; all others are taken for flags. It returns the option's value,
// if it has one, and the arguments after it.
func readOption(args []string, valued string) (values, rest []string) {
	arg := args[0]
	rest = args[1:]
	takesNext := oneOf(arg, valued)
	option, value, hasValue := strings.Cut(arg, "=")
	if hasValue && oneOf(option, valued) {
		return []string{value}, rest
	}
	// In a cluster such as -czf, the first letter that takes a value takes the rest of the word.
	if !takesNext && !strings.HasPrefix(arg, "--") && valued != "" {
		at := strings.IndexFunc(arg[1:], func(letter rune) bool { return oneOf("-"+string(letter), valued) })
		if at >= 0 && at+2 < len(arg) {
			return []string{arg[at+2:]}, rest
		}
		takesNext = at >= 0
	}
	if takesNext && len(rest) > 0 {
		return rest[:1], rest[1:]
	}
	return nil, rest
}

// splitOptions returns the operands in args, and the values of the options in valued.
func splitOptions(args []string, valued string) (operands, values []string) {
	for len(args) > 0 {
		switch {
		case args[0] == "--":
			return append(operands, args[1:]...), values
		case args[0] == "-" || !strings.HasPrefix(args[0], "-"):
			operands = append(operands, args[0])
			args = args[1:]
		default:
			value, rest := readOption(args, valued)
			values = append(values, value...)
			args = rest
		}
	}
	return operands, values
}

func operandsOf(args []string) []string {
	operands, _ := splitOptions(args, "")
	return operands
}

func valuesOf(args []string, valued string) []string {
	_, values := splitOptions(args, valued)
	return values
}

// skipOptions returns args from the first operand on, once ownOperands have been passed over.
func skipOptions(args []string, valued string, ownOperands int) []string {
	for len(args) > 0 {
		switch {
		case strings.HasPrefix(args[0], "-"):
			_, args = readOption(args, valued)
		case ownOperands > 0:
			ownOperands--
			args = args[1:]
		default:
			return args
		}
	}
	return nil
}

// beforeDoubleDash returns the arguments that can be options.
func beforeDoubleDash(args []string) []string {
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}
