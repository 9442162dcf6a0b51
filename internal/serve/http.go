package serve

import (
	"context"
	"fmt"
	"net"
	"slices"

	"xops/internal/base/fault"
	"xops/internal/config"
	"xops/mcp/front"
	"xops/store/team"
	"xops/transfer"
)

// An httpTransport serves every endpoint that has a token, or needs none.
type httpTransport struct {
	server   *server
	options  front.Options // as at the start, with the address that the listener got
	listener net.Listener
	door     *front.Door
	people   *people
}

// openHTTP does all that can fail without a port before it opens the port.
func (s *server) openHTTP() (transport, error) {
	c := s.started
	t := &httpTransport{server: s, options: c.HTTP}
	t.people = &people{records: s.core.Team, server: s, byToken: map[string]*admitted{}}
	t.options.People = t.people
	t.options.Health = s.core.Audit.Check
	if err := t.options.Validate(); err != nil {
		return nil, badConfig(c, err)
	}
	mounts, err := t.mounts(c)
	if err != nil {
		return nil, err
	}
	// The nodes come before the tasks, whose clean-up after a crash needs them.
	if err := s.adopt(c, c.HTTPEndpoints(), nothingElse); err != nil {
		return nil, err
	}
	claim, err := transfer.ClaimDir(c.StateDir)
	if err != nil {
		return nil, err
	}
	t.listener, err = t.options.Open()
	if err != nil {
		claim.Close()
		return nil, err
	}
	if err := t.openDoor(claim, mounts); err != nil {
		t.listener.Close()
		return nil, err
	}
	servesDefault := slices.ContainsFunc(mounts, func(m front.Mount) bool { return m.Path == t.options.Endpoint })
	if !servesDefault && t.people.Exist() {
		fmt.Fprintf(s.Stderr, "MCP Streamable HTTP: %s%s\n", t.options.URL(), t.options.Endpoint)
	}
	for _, mount := range mounts {
		fmt.Fprintf(s.Stderr, "MCP Streamable HTTP: %s%s\n", t.options.URL(), mount.Path)
	}
	return t, nil
}

// openDoor hands the claim to the transfer tasks, which keep it until the process ends.
func (t *httpTransport) openDoor(claim *transfer.Claim, mounts []front.Mount) error {
	s := t.server
	dataPlane, err := s.core.openTasks(claim, t.options.URL())
	if err != nil {
		return err
	}
	t.door, err = front.New(t.options, mounts, dataPlane)
	if err != nil {
		s.core.windDown()
		return badConfig(s.started, err)
	}
	return nil
}

func (t *httpTransport) adopt(c *config.Config) error {
	mounts, err := t.mounts(c)
	if err != nil {
		return err
	}
	return t.server.adopt(c, c.HTTPEndpoints(), func() error { return t.door.Update(mounts) })
}

func (t *httpTransport) serve(ctx context.Context, stopping func()) error {
	t.people.stopped = ctx
	return t.door.Serve(ctx, watchedListener{Listener: t.listener, closing: stopping})
}

// A watchedListener tells when it is closed, which net/http does as soon as the
// listener fails.
type watchedListener struct {
	net.Listener
	closing func()
}

func (l watchedListener) Close() error {
	l.closing()
	return l.Listener.Close()
}

// mounts reads the tokens of c's endpoints, and gives each its MCP server.
func (t *httpTransport) mounts(c *config.Config) ([]front.Mount, error) {
	mounts, err := checkedMounts(c, t.options, front.ReadToken)
	if err != nil {
		return nil, err
	}
	for i := range mounts {
		mounts[i].Server = t.server.mcpServer(c.HTTPEndpoints()[i])
	}
	return mounts, nil
}

// CheckHTTP returns the error with which the HTTP service would refuse c, as far
// as that shows without reading a token or opening a port.
func CheckHTTP(c *config.Config) error {
	if err := c.HTTP.Validate(); err != nil {
		return badConfig(c, err)
	}
	anyToken := func(file, env string) (*front.Token, error) { return new(front.Token), nil }
	options := c.HTTP
	options.People = &people{records: team.New(c.TeamDir, nil)} // only asked whether any exist
	_, err := checkedMounts(c, options, anyToken)
	return err
}

type tokenReader func(file, env string) (*front.Token, error)

// checkedMounts places each of c.HTTPEndpoints at its path, with its token.
func checkedMounts(c *config.Config, options front.Options, readToken tokenReader) ([]front.Mount, error) {
	var mounts []front.Mount
	for _, e := range c.HTTPEndpoints() {
		isDefault := e.Name == config.DefaultEndpoint
		if isDefault && !e.HasToken() && options.People.Exist() {
			return nil, nil // it is the only endpoint, and only people may call it
		}
		mount := front.Mount{Name: e.Name, Path: "/" + e.Name + "/mcp", Insecure: e.Open, AllowRemote: e.AllowRemote}
		if isDefault {
			mount.Path = options.Endpoint
		}
		if isDefault || e.HasToken() {
			token, err := readToken(e.TokenFile, e.TokenEnv)
			if err != nil {
				return nil, badConfig(c, &fault.BadSetting{Key: tokenKey(e), Problem: err.Error()})
			}
			mount.Token = token
		}
		mounts = append(mounts, mount)
	}
	if err := options.Check(mounts); err != nil {
		return nil, badConfig(c, err)
	}
	return mounts, nil
}

// tokenKey is where the configuration names an endpoint's token.
func tokenKey(e config.Endpoint) []string {
	name := "token_file"
	if e.TokenEnv != "" {
		name = "token_env"
	}
	if e.Name == config.DefaultEndpoint {
		return []string{"mcp", name}
	}
	return []string{"endpoints", e.Name, name}
}

func badConfig(c *config.Config, err error) error { return &ConfigError{Err: c.Locate(err)} }
