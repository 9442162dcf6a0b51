package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"xops/internal/base/lazy"
)

// anyNumber of operands, for parse.
const anyNumber = math.MaxInt

// flags is one command's flags and its --help.
type flags struct {
	*flag.FlagSet
	env      *Env
	operands string
	about    string
	example  string
}

// newFlags describes "xops NAME [flags] OPERANDS", with an example to type.
func newFlags(env *Env, name, operands, about, example string) *flags {
	set := flag.NewFlagSet("xops "+name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	return &flags{FlagSet: set, env: env, operands: operands, about: about, example: example}
}

// parse returns between least and most operands. Flags may follow them, and --
// ends the flags. After --help the error is flag.ErrHelp.
func (f *flags) parse(args []string, least, most int) ([]string, error) {
	operands, err := f.parseFlags(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		f.printHelp()
		return nil, err
	case err != nil:
		return nil, Usagef("%s; see `%s --help`", withTwoDashes(err.Error()), f.Name())
	case len(operands) < least:
		return nil, Usagef("%s needs %s; see `%[1]s --help`", f.Name(), f.operands)
	case len(operands) > most:
		return nil, Usagef("unexpected argument %q; see `%s --help`", operands[most], f.Name())
	}
	return operands, nil
}

// parseFlags goes on after each operand, where package flag stops.
func (f *flags) parseFlags(args []string) (operands []string, err error) {
	for len(args) > 0 {
		if err := f.Parse(args); err != nil {
			return nil, err
		}
		rest := f.Args()
		parsed := args[:len(args)-len(rest)]
		flagsEnded := len(parsed) > 0 && parsed[len(parsed)-1] == "--"
		if flagsEnded || len(rest) == 0 {
			return append(operands, rest...), nil
		}
		operands = append(operands, rest[0])
		args = rest[1:]
	}
	return operands, nil
}

var flagInMessage = lazy.Compile(`(^flag provided but not defined:|^flag needs an argument:|" for(?: flag)?) -`)

// withTwoDashes spells the flag in an error of package flag as our help does.
func withTwoDashes(message string) string { return flagInMessage.ReplaceAllString(message, "$1 --") }

func (f *flags) printHelp() {
	var rows []string
	f.VisitAll(func(defined *flag.Flag) {
		value, usage := flag.UnquoteUsage(defined)
		rows = append(rows, fmt.Sprintf("  --%s %s\t%s\n", defined.Name, value, usage))
	})
	synopsis := f.Name()
	if len(rows) > 0 {
		synopsis += " [flags]"
		rows = append(rows, "\n")
	}
	w := tabwriter.NewWriter(f.env.Stdout, 0, 0, columnGap, ' ', 0)
	fmt.Fprintf(w, "Usage: %s\n\n%s\n\n", strings.TrimSpace(synopsis+" "+f.operands), f.about)
	fmt.Fprintf(w, "%sExample:\n  %s\n", strings.Join(rows, ""), f.example)
	w.Flush()
}

// pathVar is for a flag that overrides a path in the configuration. It makes the
// path absolute, as there it would be relative to the file; a ~ is left to it.
func (f *flags) pathVar(path *string, name, usage string) {
	f.Func(name, usage, func(value string) (err error) {
		*path = value
		if value != "" && !strings.HasPrefix(value, "~") {
			*path, err = filepath.Abs(value)
		}
		return err
	})
}

// listVar is for a flag that takes a comma list, and may be repeated.
func (f *flags) listVar(list *[]string, name, usage string) {
	f.Func(name, usage, func(value string) error {
		*list = append(*list, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
		return nil
	})
}

func (f *flags) given(name string) (found bool) {
	f.Visit(func(given *flag.Flag) { found = found || given.Name == name })
	return found
}
