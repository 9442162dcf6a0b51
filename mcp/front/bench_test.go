package front

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// BenchmarkRequest measures the door and the protocol, without a socket or a tool's work.
func BenchmarkRequest(b *testing.B) {
	r := serve(b)
	large := `"arguments":{"text":"` + strings.Repeat(`a line of some length\n`, 400_000) + `"},`
	for _, version := range []string{modern, legacy} {
		for _, test := range []struct{ name, method, members string }{
			{"list", "tools/list", ""},
			{"call", "tools/call", `"arguments":{"text":"uptime"},`},
			{"30kB result", "tools/call", `"arguments":{"size":30000},`},
			{"9MB argument", "tools/call", large},
		} {
			c, body := r.client("a").greet(version).prepare(1, test.method, "echo", test.members)
			b.Run(version+"/"+test.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					request, err := http.NewRequest("POST", "http://"+r.options.Listen+c.path, strings.NewReader(body))
					check(b, err)
					request.Header = c.header
					reply := httptest.NewRecorder()
					r.ServeHTTP(reply, request)
					if reply.Code != http.StatusOK {
						b.Fatalf("got status %d, want 200: %s", reply.Code, reply.Body)
					}
				}
			})
		}
	}
}
