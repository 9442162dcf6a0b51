package cli

import (
	"context"

	"xops/internal/config"
	"xops/internal/console"
	"xops/internal/serve"
)

// Console is `xops console`.
func Console(ctx context.Context, env *Env, args []string) error {
	f := newFlags(env, "console", "",
		"Serves the approver's web page, for every server that shares the configuration.\n"+
			"The HTTP service does so itself where console.listen is set. Sign in with a\n"+
			"token from `xops people add NAME --role approve`. SIGHUP reloads the configuration.",
		"xops console --listen "+console.DefaultListen)
	var over config.Flags
	load := f.configFlagWith(&over)
	f.StringVar(&over.ConsoleListen, "listen", "",
		"the `ADDRESS` to listen on (default: console.listen, or "+console.DefaultListen+")")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	hangups := catchSignals(env)
	c, err := load()
	if err != nil {
		return err
	}
	return serve.RunConsole(ctx, c, serve.Options{Stderr: env.Stderr, Load: load, Hangups: hangups})
}
