package cli

import (
	"cmp"
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"xops/internal/config"
	"xops/internal/serve"
)

const httpOnly = "HTTP: " // starts the help of the flags that stdio refuses

// Serve is `xops mcp serve`.
func Serve(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "mcp serve", "",
		"Serves MCP on stdio or Streamable HTTP. Flags beat the configuration's mcp section.\n"+
			"SIGHUP reloads the configuration. See also `xops mcp check` and `xops mcp recover`.",
		"xops mcp serve --transport http --token-file ~/.xops/mcp.token")
	var over config.Flags
	load := f.configFlagWith(&over)
	endpoint := f.String("endpoint", "", "serve the endpoint with this `NAME` on stdio")
	f.StringVar(&over.Transport, "transport", "", "`NAME` is stdio (the default) or http")
	f.httpFlags(&over)
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	switch {
	case f.given("endpoint") && *endpoint == "": // an unset shell variable must not select every tool
		return Usagef("--endpoint is empty; give the name of an endpoint")
	case !slices.Contains([]string{"", "stdio", "http"}, over.Transport):
		return Usagef("--transport is stdio or http, not %q", over.Transport)
	case over.TokenFile != "" && over.TokenEnv != "":
		return Usagef("give --token-file or --token-env, not both")
	case *endpoint != "" && over.Transport == "http":
		return Usagef("--endpoint is for stdio; HTTP serves every endpoint at /NAME/mcp")
	case *endpoint != "":
		over.Transport = "stdio"
	}

	hangups := catchSignals(env)
	c, err := load()
	if err != nil {
		return err
	}
	if name := f.givenHTTPFlag(); name != "" && c.Transport != "http" {
		return Usagef("--%s is for HTTP; add --transport http, or drop it", name)
	}
	limitMemory(c.HTTP.MaxBodyBytes)
	return serve.Run(ctx, c, serve.Options{
		Stdin:    env.Stdin,
		Stdout:   env.Stdout,
		Stderr:   env.Stderr,
		Version:  version(),
		Endpoint: cmp.Or(*endpoint, config.DefaultEndpoint),
		Load:     load,
		Hangups:  hangups,
	})
}

// catchSignals is for a server: a hang-up or a closed stdout must not end the
// process between an action and its audit line.
func catchSignals(env *Env) <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log.SetOutput(env.Stderr)
	return hangups
}

func (f *flags) httpFlags(over *config.Flags) {
	f.StringVar(&over.Listen, "listen", "", httpOnly+"the `ADDRESS` to listen on (default 127.0.0.1:8080)")
	f.StringVar(&over.PublicURL, "public-url", "", httpOnly+"the `URL` that clients use: scheme, host and port only")
	f.pathVar(&over.TokenFile, "token-file", httpOnly+"the `FILE` that holds the bearer token of /mcp")
	f.StringVar(&over.TokenEnv, "token-env", "", httpOnly+"the `VARIABLE` that holds that token, in place of a file")
	f.pathVar(&over.StateDir, "state-dir",
		httpOnly+"the `DIR` for transfer records (default: mcp-transfers beside the configuration)")
	f.listVar(&over.AllowedHosts, "allowed-hosts", httpOnly+"a comma `LIST` of further Host values to accept")
	f.listVar(&over.AllowedOrigins, "allowed-origins", httpOnly+"a comma `LIST` of further Origin values to accept")
}

// givenHTTPFlag names one of the httpFlags that was given, or is "".
func (f *flags) givenHTTPFlag() (name string) {
	f.Visit(func(given *flag.Flag) {
		if strings.HasPrefix(given.Usage, httpOnly) {
			name = given.Name
		}
	})
	return name
}
