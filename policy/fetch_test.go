//go:build unix

package policy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"xops/sshx/sshtest"
)

func TestAFetchFollowsNoRedirectProxyOrConfiguration(t *testing.T) {
	for _, command := range []string{"curl -sSL", "wget -qO-"} {
		program, _, _ := strings.Cut(command, " ")
		t.Run(program, func(t *testing.T) {
			sshtest.Need(t, program)
			var strayRequests atomic.Int32
			other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				strayRequests.Add(1)
			}))
			defer other.Close()
			named := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/away" {
					http.Redirect(w, r, other.URL, http.StatusFound)
					return
				}
				fmt.Fprintf(w, "%s with [%s]", r.Method, r.Header.Get("X-Configured"))
			}))
			defer named.Close()

			n := newNode(t, "dash")
			n.rules.ProbeTargets = []string{"127.0.0.1"}
			n.env = []string{"http_proxy=" + other.URL}
			n.write(".curlrc", "header = \"X-Configured: yes\"\n")
			n.write(".wgetrc", "header = X-Configured: yes\n")

			if got := n.run(command + " " + named.URL); got.output != "GET with []" {
				t.Errorf("got %+v, want a GET without the configured header", got)
			}
			if got := n.run(command + " " + named.URL + "/away"); got.asks {
				t.Errorf("the fetch that is redirected did not run: %s", got.why)
			}
			if got := strayRequests.Load(); got != 0 {
				t.Errorf("the server that was not named got %d requests, want none", got)
			}
		})
	}
}
