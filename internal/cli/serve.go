package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"xops/internal/config"
	"xops/internal/serve"
)

// Serve is `xops mcp serve`.
func Serve(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "mcp serve", "", "Serves MCP on stdio or Streamable HTTP. Flags beat the configuration's mcp section.\nSIGHUP reloads the configuration.",
		"xops mcp serve --transport http --token-file ~/.xops/mcp.token")
	var over config.Flags
	absolute := func(into *string) func(string) error {
		return func(s string) (err error) {
			if *into = s; s != "" && s[0] != '~' { // the file's own paths are relative to it
				*into, err = filepath.Abs(s)
			}
			return err
		}
	}
	list := func(into *[]string) func(string) error {
		return func(s string) error {
			*into = append(*into, strings.Fields(strings.ReplaceAll(s, ",", " "))...)
			return nil
		}
	}
	load := f.configFlagWith(&over)
	only := f.String("endpoint", "", "serve the endpoint with this `NAME` on stdio")
	f.StringVar(&over.Transport, "transport", "", "`NAME` is stdio (the default) or http")
	f.StringVar(&over.Listen, "listen", "", "HTTP: the `ADDRESS` to listen on (default 127.0.0.1:8080)")
	f.StringVar(&over.PublicURL, "public-url", "", "HTTP: the `URL` that clients use: scheme, host and port only")
	f.Func("token-file", "HTTP: the `FILE` that holds the bearer token of /mcp", absolute(&over.TokenFile))
	f.StringVar(&over.TokenEnv, "token-env", "", "HTTP: the `VARIABLE` that holds it instead")
	f.Func("state-dir", "HTTP: the `DIR` for transfer records (default: mcp-transfers beside the configuration)", absolute(&over.StateDir))
	f.Func("allowed-hosts", "HTTP: a comma `LIST` of further Host values to accept", list(&over.AllowedHosts))
	f.Func("allowed-origins", "HTTP: a comma `LIST` of further Origin values to accept", list(&over.AllowedOrigins))
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	var httpFlag string
	var endpointGiven bool
	f.Visit(func(fl *flag.Flag) {
		if strings.HasPrefix(fl.Usage, "HTTP:") {
			httpFlag = fl.Name
		}
		endpointGiven = endpointGiven || fl.Name == "endpoint"
	})
	switch {
	case endpointGiven && *only == "": // an unset shell variable must not select every tool
		return Usagef("--endpoint is empty; give the name of an endpoint")
	case !slices.Contains([]string{"", "stdio", "http"}, over.Transport):
		return Usagef("--transport is stdio or http, not %q", over.Transport)
	case over.TokenFile != "" && over.TokenEnv != "":
		return Usagef("give --token-file or --token-env, not both")
	case *only != "" && over.Transport == "http":
		return Usagef("--endpoint is for stdio; HTTP serves every endpoint at /NAME/mcp")
	case *only != "":
		over.Transport = "stdio"
	}

	// Caught from here on: a hang-up or a closed stdout must not end the process
	// between an action and its audit line.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log.SetOutput(env.Stderr)

	c, err := load()
	if err != nil {
		return err
	}
	if c.Transport != "http" && httpFlag != "" {
		return Usagef("--%s is for HTTP; add --transport http, or drop it", httpFlag)
	}
	err = serve.Run(ctx, c, &serve.Options{
		Stdin: env.Stdin, Stdout: env.Stdout, Stderr: env.Stderr,
		Version: version(), Endpoint: cmp.Or(*only, config.DefaultEndpoint), Load: load, Hangups: hangups,
	})
	if _, bad := errors.AsType[serve.ConfigError](err); bad {
		return UsageError{err}
	}
	return err
}
