package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/internal/config"
	"xops/internal/console"
	"xops/internal/console/webhook"
	"xops/policy/gate"
	"xops/store"
)

// A consoleTransport serves the console.
type consoleTransport struct {
	server  *server
	console *console.Console
}

// RunConsole serves only the console, until ctx ends. It works on the records
// that all processes share, so it needs no other to be running.
func RunConsole(ctx context.Context, c *config.Config, options Options) error {
	s := newServer(c, options)
	defer s.core.Close()
	t, err := s.openConsole()
	if err != nil {
		return err
	}
	s.core.closeTransfers = func(context.Context) error { return nil } // it has none
	t.announce()
	return s.run(ctx, t)
}

func (s *server) openConsole() (*consoleTransport, error) {
	options := s.started.Console.Options
	options.Listen = cmp.Or(options.Listen, console.DefaultListen)
	opened, err := console.Open(options, console.Sources{
		Gate:        s.core.Gate,
		Requests:    s.core.Requests,
		Log:         store.Log{Path: s.started.AuditLog},
		Connections: s.core.pool.Connections,
	})
	if _, isSetting := errors.AsType[*fault.BadSetting](err); isSetting {
		return nil, badConfig(s.started, err)
	}
	if err != nil {
		return nil, err
	}
	s.core.consoleURL = opened.URL() // with the port that the listener got
	t := &consoleTransport{server: s, console: opened}
	t.readMetricsToken(s.started)
	return t, nil
}

func (t *consoleTransport) announce() {
	line := "Console: " + t.console.URL() + "/"
	if !strings.Contains(line, t.console.Address()) {
		line += " (listening on " + t.console.Address() + ")"
	}
	fmt.Fprintln(t.server.Stderr, line)
}

// readMetricsToken only reports a failure: approvals must not stop for the sake of metrics.
func (t *consoleTransport) readMetricsToken(c *config.Config) {
	token, err := c.Console.ReadMetricsToken(context.Background())
	if err != nil {
		fmt.Fprintln(t.server.Stderr, "xops: no token opens /metrics:", text.Visible(err.Error()))
	}
	t.console.SetMetricsToken(token)
}

func (t *consoleTransport) adopt(c *config.Config) error {
	t.readMetricsToken(c)
	return t.server.core.adopt(c, c.Endpoints, nothingElse)
}

func (t *consoleTransport) serve(ctx context.Context, _ func()) error { return t.console.Serve(ctx) }

// A withConsole is the HTTP service and the console beside it.
type withConsole struct {
	service transport
	console *consoleTransport
}

// openHTTPWithConsole opens the console first, since the service's links need its address.
func (s *server) openHTTPWithConsole() (transport, error) {
	page, err := s.openConsole()
	if err != nil {
		return nil, err
	}
	page.announce()
	service, err := s.openHTTP()
	if err != nil {
		page.console.Close()
		return nil, err
	}
	return withConsole{service: service, console: page}, nil
}

func (t withConsole) adopt(c *config.Config) error {
	if err := t.service.adopt(c); err != nil {
		return err
	}
	t.console.readMetricsToken(c)
	return nil
}

// serve ends both if one fails.
func (t withConsole) serve(ctx context.Context, stopping func()) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return t.service.serve(ctx, stopping) })
	both.Go(func() error { return t.console.serve(ctx, stopping) })
	return both.Wait()
}

// tellWebhook is the gate's hook for a new request.
func (core *Core) tellWebhook(n gate.Notice) {
	runAs := ""
	if n.Sudo {
		runAs = cmp.Or(n.RunAs, "root")
	}
	core.webhook.Post(webhook.Notice{
		ID:    n.ID,
		Link:  n.Link,
		Who:   cmp.Or(n.Person, "endpoint "+n.Endpoint),
		Risk:  n.Risk.String(),
		RunAs: runAs,
		Nodes: n.Nodes,
		What:  cmp.Or(n.Command, n.Tool+" "+strings.Join(n.Paths, " ")),
		Does:  n.Does,
		Why:   n.Why,
	})
}
