//go:build linux

package clients

import (
	"os"
	"regexp"
	"testing"

	"xops/internal/e2e"
)

// The form of a plain command has a second box, which a client must be able to
// show. A client that shows none must still come to wait for an operator.
func TestAnAgentCarriesOnByItself(t *testing.T) {
	needClients(t)
	for _, c := range all {
		t.Run(c.name, func(t *testing.T) {
			s := begin(t, c, "http")
			file := s.node.Home + "/touched"
			args := e2e.Args{"nodeID": "web-1", "command": "touch " + file}
			shown := s.tool("ssh_run", args)
			if !c.forms {
				s.want(shown, "approval_required: ", "xops_approval_wait")
				s.awaitOperator(regexp.MustCompile(`Request ([0-9a-f]+)`).FindStringSubmatch(shown)[1])
				shown = s.tool("ssh_run", args)
			}
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%v, after:\n%s", err, shown)
			}
			s.end()
		})
	}
}

func (s *session) awaitOperator(id string) {
	s.t.Helper()
	if r := s.call("approval_wait", e2e.Args{"id": id, "waitSeconds": 1}); r.State != "pending" {
		s.t.Fatalf("got %+v, want pending", r)
	}
	approved := make(chan error, 1)
	go func() {
		_, err := s.gateway.OnTerminal("yes\n", "approvals", "approve", id)
		approved <- err
	}()
	r := s.call("approval_wait", e2e.Args{"id": id})
	check(s.t, <-approved)
	if r.State != "approved" {
		s.t.Fatalf("got %+v, want approved", r)
	}
}
