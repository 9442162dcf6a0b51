// Package cli is the commands of xops: flags in, text out. The work itself is
// done by the packages they call.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"text/tabwriter"

	"xops/internal/base/text"
	"xops/internal/serve"
)

// Env is the process as a command sees it.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A UsageError is bad usage or configuration, and so exit status 2.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef formats a UsageError as fmt.Errorf does.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// IsUsage reports whether err is bad usage or configuration.
func IsUsage(err error) bool {
	_, badUsage := errors.AsType[UsageError](err)
	_, badConfig := errors.AsType[*serve.ConfigError](err)
	return badUsage || badConfig
}

// flags is one command's flags and its --help.
type flags struct {
	*flag.FlagSet
	env                     *Env
	operands, about, sample string
}

// newFlags describes "xops NAME [flags] OPERANDS", with an example to type.
func newFlags(env *Env, name, operands, about, example string) *flags {
	f := &flags{flag.NewFlagSet("xops "+name, flag.ContinueOnError), env, operands, about, example}
	f.SetOutput(io.Discard)
	return f
}

// parse returns between least and most operands. Flags may follow them, and --
// ends the flags. After --help the error is flag.ErrHelp.
func (f *flags) parse(args []string, least, most int) (operands []string, err error) {
	for len(args) > 0 {
		if err := f.Parse(args); errors.Is(err, flag.ErrHelp) {
			f.help()
			return nil, err
		} else if err != nil {
			return nil, Usagef("%w; see `%s --help`", err, f.Name())
		}
		rest, used := f.Args(), len(args)-f.NArg()
		if len(rest) == 0 || used > 0 && args[used-1] == "--" {
			operands = append(operands, rest...)
			break
		}
		operands, args = append(operands, rest[0]), rest[1:]
	}
	switch {
	case len(operands) < least:
		return nil, Usagef("%s needs %s; see `%[1]s --help`", f.Name(), f.operands)
	case len(operands) > most:
		return nil, Usagef("unexpected argument %q; see `%s --help`", operands[most], f.Name())
	}
	return operands, nil
}

func (f *flags) help() {
	w := tabwriter.NewWriter(f.env.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Usage: %s\n\n%s\n\n", strings.TrimSpace(f.Name()+" [flags] "+f.operands), f.about)
	f.VisitAll(func(fl *flag.Flag) {
		value, usage := flag.UnquoteUsage(fl)
		fmt.Fprintf(w, "  --%s %s\t%s\n", fl.Name, value, usage)
	})
	fmt.Fprintf(w, "\nExample:\n  %s\n", f.sample)
	w.Flush()
}

// isTerminal reports whether a person is likely to be reading w.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

// A table aligns rows whose cells may hold anybody's text. Flush prints it.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, header ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(header...)
	return t
}

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = text.Visible(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// printJSON writes v on one line.
func printJSON(w io.Writer, v any) error {
	line, err := text.JSON(v)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", line)
	}
	return err
}

// release is set by the linker in release archives.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

// Version is `xops version`.
func Version(_ context.Context, env *Env, args []string) error {
	if _, err := newFlags(env, "version", "", "Prints the version of this binary.", "xops version").parse(args, 0, 0); err != nil {
		return err
	}
	_, err := fmt.Fprintf(env.Stdout, "xops %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
