package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"xops/internal/base/text"
	"xops/internal/config"
	"xops/internal/serve"
	"xops/mcp/front"
	"xops/mcp/tools"
)

// Check is `xops mcp check`.
func Check(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "mcp check", "", "Validates the configuration and lists its endpoints. It reads no token and\nconnects nowhere; `xops doctor` does.", "xops mcp check --config /etc/xops/xops_config.yaml")
	load := f.configFlag()
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	served := c.HTTPEndpoints()
	if c.Transport == "http" {
		routes, _ := serve.RoutesOf(served, c.HTTP, func(string, string) (*front.Token, error) { return new(front.Token), nil })
		if err := cmp.Or(c.HTTP.Validate(), c.HTTP.Check(routes)); err != nil {
			return UsageError{c.Locate(err)}
		}
	}
	for _, e := range served {
		// The file does not say how a named endpoint will be served, if it has no transport.
		http := c.Transport == "http" || e.Name != config.DefaultEndpoint && (e.Open || e.HasToken())
		fmt.Fprintf(env.Stdout, "%s: %s, %d tools of %s\n", e.Name, e.Access, len((&tools.Service{HTTP: http}).Tools(e.Endpoint)), strings.Join(e.Packages, ", "))
		if len(e.Nodes.All()) == 0 {
			fmt.Fprintf(env.Stderr, "note: %s reaches no node\n", e.Name)
		}
	}
	for _, key := range c.Inert {
		fmt.Fprintf(env.Stderr, "note: %s has no effect\n", text.Visible(key))
	}
	return nil
}
