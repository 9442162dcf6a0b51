package serve

import (
	"context"
	"fmt"
	"strings"

	"xops/internal/config"
	"xops/mcp"
)

// A stdioTransport serves one endpoint to the client that started the process.
type stdioTransport struct {
	server   *server
	endpoint *mcp.Server
}

func (s *server) openStdio() (transport, error) {
	t := &stdioTransport{server: s}
	s.core.openCopier()
	if err := t.adopt(s.started); err != nil {
		return nil, err
	}
	t.endpoint = s.byEndpoint[s.Endpoint]
	return t, nil
}

func (t *stdioTransport) adopt(c *config.Config) error {
	var names []string
	for _, e := range c.Endpoints {
		if e.Name == t.server.Endpoint {
			return t.server.adopt(c, []config.Endpoint{e}, nothingElse)
		}
		names = append(names, e.Name)
	}
	err := fmt.Errorf("%s has no endpoint %q; use one of: %s", c.Path, t.server.Endpoint, strings.Join(names, ", "))
	return &ConfigError{Err: err}
}

func (t *stdioTransport) serve(ctx context.Context, stopping func()) error {
	limits := t.server.started.HTTP // these three keys hold for both transports
	return t.endpoint.ServeStdio(ctx, t.server.Stdin, t.server.Stdout, mcp.StdioOptions{
		MaxBytes:     limits.MaxBodyBytes,
		WriteTimeout: limits.WriteTimeout,
		Debug:        limits.Debug,
		Stopping:     stopping,
	})
}
