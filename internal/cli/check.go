package cli

import (
	"context"
	"fmt"
	"strings"

	"xops/internal/config"
	"xops/internal/serve"
)

// Check is `xops mcp check`.
func Check(_ context.Context, env *Env, args []string) error {
	f := newFlags(env, "mcp check", "",
		"Validates the configuration and lists its endpoints. It reads no token and\n"+
			"connects nowhere; `xops doctor` does.",
		"xops mcp check --config /etc/xops/xops_config.yaml")
	load := f.configFlag()
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	c, err := load()
	if err != nil {
		return err
	}
	if c.Transport == "http" {
		if err := serve.CheckHTTP(c); err != nil {
			return err
		}
	}
	for _, e := range c.HTTPEndpoints() {
		count := serve.CountTools(e, isMeantForHTTP(c, e))
		fmt.Fprintf(env.Stdout, "%s: %s, %d tools of %s\n", e.Name, e.Access, count, strings.Join(e.Packages, ", "))
		if len(e.Nodes.All()) == 0 {
			printNote(env, "%s reaches no node", e.Name)
		}
	}
	for _, key := range c.Inert {
		printNote(env, "%s has no effect", key)
	}
	return nil
}

// isMeantForHTTP goes by a named endpoint's own keys if the file leaves the
// transport to a flag.
func isMeantForHTTP(c *config.Config, e config.Endpoint) bool {
	if c.Transport == "http" {
		return true
	}
	return e.Name != config.DefaultEndpoint && (e.Open || e.HasToken())
}
