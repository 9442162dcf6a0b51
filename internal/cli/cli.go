package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"xops/internal/serve"
)

// Env is the process as a command sees it.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A UsageError is a mistake in the command line or the configuration.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef formats a UsageError as fmt.Errorf does.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// IsUsage reports whether err is bad usage or configuration, and so exit status 2.
func IsUsage(err error) bool {
	_, badUsage := errors.AsType[UsageError](err)
	_, badConfig := errors.AsType[*serve.ConfigError](err)
	return badUsage || badConfig
}

// release is set by the linker in release archives.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}

// Version is `xops version`.
func Version(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "version", "", "Prints the version of this binary.", "xops version")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	_, err := fmt.Fprintf(env.Stdout, "xops %s %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}
