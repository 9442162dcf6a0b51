package e2e

import (
	"fmt"
	"strings"
)

// Console starts `xops console` on a free loopback port, unless args say otherwise.
// The server has no client.
func (g *Gateway) Console(args ...string) (*Server, error) {
	s := &Server{}
	if err := s.start(g.Command(append([]string{"console", "--listen", "127.0.0.1:0"}, args...)...)); err != nil {
		return nil, err
	}
	var err error
	s.URL, err = s.ConsoleURL()
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// ConsoleURL is the address that the server has announced, without a final slash.
func (s *Server) ConsoleURL() (string, error) {
	m, err := s.await(0, `Console: (\S+)/\s`)
	if err != nil {
		return "", err
	}
	return m[1], nil
}

// AddPerson returns the token of a new person.
func (g *Gateway) AddPerson(name, role string, flags ...string) (string, error) {
	var said strings.Builder
	cmd := g.Command(append([]string{"people", "add", name, "--role", role}, flags...)...)
	cmd.Stderr = &said
	token, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("xops people add: %w: %s", err, &said)
	}
	return strings.TrimSpace(string(token)), nil
}
