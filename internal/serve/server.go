package serve

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"xops/internal/base/text"
	"xops/internal/config"
	"xops/mcp"
)

const serverName = "xops-mcp"

// Options are what the command line gives a server besides its configuration.
type Options struct {
	Stdin    io.Reader
	Stdout   io.Writer
	Stderr   io.Writer
	Version  string
	Endpoint string // the one to serve on stdio

	// Load reads the configuration again, each time that Hangups delivers.
	Load    func() (*config.Config, error)
	Hangups <-chan os.Signal
}

// A ConfigError is a configuration that loads but cannot be served.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// A transport is stdio or HTTP, ready to serve.
type transport interface {
	// serve returns once ctx has ended and the open calls have too. If it ends
	// for a reason of its own, it calls stopping before it waits for them.
	serve(ctx context.Context, stopping func()) error
	// adopt puts a configuration in force, or on an error changes nothing.
	adopt(c *config.Config) error
}

// A server is a Core and the MCP servers of its endpoints.
type server struct {
	Options
	core       *Core
	started    *config.Config
	byEndpoint map[string]*mcp.Server // they hold open calls, so reloads keep them
}

// Run serves c until ctx or the transport ends, and then shuts down.
func Run(ctx context.Context, c *config.Config, options Options) error {
	s := newServer(c, options)
	defer s.core.Close()
	open := s.openStdio
	if c.Transport == "http" {
		open = s.openHTTP
	}
	if c.Transport == "http" && c.Console.Listen != "" {
		open = s.openHTTPWithConsole
	}
	t, err := open()
	if err != nil {
		return err
	}
	return s.run(ctx, t)
}

func newServer(c *config.Config, options Options) *server {
	return &server{Options: options, core: NewCore(c), started: c, byEndpoint: map[string]*mcp.Server{}}
}

// run serves until the transport ends, and reloads on each hang-up.
func (s *server) run(ctx context.Context, t transport) error {
	// Starting leaves megabytes of garbage, which an idle process would keep for good.
	go debug.FreeOSMemory()

	shutdown, beginShutdown := context.WithCancel(ctx)
	defer beginShutdown()

	go s.core.Gate.FollowOrphans(shutdown)
	go s.core.Gate.TendChanges(shutdown)

	// Work winds down beside the transport, since open calls wait for it.
	woundDown := make(chan struct{})
	context.AfterFunc(shutdown, func() {
		s.core.windDown()
		close(woundDown)
	})
	served := make(chan error, 1)
	go func() { served <- t.serve(ctx, beginShutdown) }()

	for {
		select {
		case <-s.Hangups:
			s.reload(t)
		case err := <-served:
			beginShutdown()
			<-woundDown
			return err
		}
	}
}

func (s *server) reload(t transport) {
	c, err := s.Load()
	if err != nil {
		s.reportRefusal(err)
		return
	}
	later := c.NeedsRestart(s.started)
	s.keepStartSettings(c)
	if err := t.adopt(c); err != nil {
		s.reportRefusal(err)
		return
	}
	message := "reloaded " + text.Visible(c.Path)
	if len(later) > 0 {
		message += "; these change only at a restart: " + strings.Join(later, ", ")
	}
	fmt.Fprintln(s.Stderr, "xops:", message)
}

// keepStartSettings carries over into c what a reload does not change, where
// calls would otherwise read the new value.
func (s *server) keepStartSettings(c *config.Config) {
	c.Limits.ShutdownTimeout = s.started.Limits.ShutdownTimeout
	// The log and the records stay where they were, so they stay protected there.
	c.Rules.OwnPaths = append(c.Rules.OwnPaths, s.started.Rules.OwnPaths...)
}

func (s *server) reportRefusal(err error) {
	oneLine := text.Visible(strings.ReplaceAll(err.Error(), "\n", " | "))
	fmt.Fprintln(s.Stderr, "xops: reload refused, so the last good configuration still serves:", oneLine)
}

// adopt is [Core.adopt], after which each served endpoint lists its new tools.
func (s *server) adopt(c *config.Config, served []config.Endpoint, alongside func() error) error {
	if err := s.core.adopt(c, served, alongside); err != nil {
		return err
	}
	for _, e := range served {
		s.offerTools(s.mcpServer(e), e)
	}
	return nil
}

// mcpServer returns an endpoint's server. A new one has its tools already, as
// it can be reached as soon as the front door has it.
func (s *server) mcpServer(e config.Endpoint) *mcp.Server {
	if existing := s.byEndpoint[e.Name]; existing != nil {
		return existing
	}
	fresh := mcp.NewServer(mcp.Info{Name: serverName, Version: s.Version, Endpoint: e.Name})
	s.offerTools(fresh, e)
	s.byEndpoint[e.Name] = fresh
	return fresh
}

// offerTools sets the instructions first: a client that is told of new tools
// may ask for them at once.
func (s *server) offerTools(to *mcp.Server, e config.Endpoint) {
	list, instructions := s.core.toolsOf(e)
	to.SetInstructions(instructions)
	to.SetTools(list)
}
