package console

import (
	"strings"
	"testing"
)

func TestOptionsGiveAnAddressOrSayWhatIsWrong(t *testing.T) {
	for _, test := range []struct {
		listen, public string
		url, problem   string
	}{
		{},
		{listen: "127.0.0.1:8081", url: "http://127.0.0.1:8081"},
		{listen: "[::1]:8081", url: "http://[::1]:8081"},
		{listen: "localhost:0"},
		{listen: "127.0.0.1:8081", public: "http://localhost:9000/", url: "http://localhost:9000"},
		{listen: ":8081", public: "HTTPS://Ops.Example:443/Team/x-ops/", url: "https://ops.example/Team/x-ops"},
		{public: "https://ops.example:8443", url: "https://ops.example:8443"},
		{public: "http://xops.localhost:8081", url: "http://xops.localhost:8081"},
		{public: "http://notlocalhost", problem: "https"},
		{listen: "8081", problem: "console.listen"},
		{listen: ":8081", problem: "https"},
		{listen: "0.0.0.0:8081", public: "http://127.0.0.1:8081", problem: "https"},
		{listen: "127.0.0.1:8081", public: "http://ops.example", problem: "https"},
		{public: "http://127.0.0.1.example", problem: "https"},
		{public: "ops.example", problem: "give only"},
		{public: "https://user@ops.example", problem: "give only"},
		{public: "https://ops.example/a?b", problem: "give only"},
		{public: "https://ops.example//a", problem: "give only"},
		{public: "https://ops.example/a/../b", problem: "give only"},
		{public: "https://ops.example/a;b", problem: "give only"},
	} {
		o := Options{Listen: test.listen, PublicURL: test.public}
		err := o.Validate()
		switch {
		case test.problem == "" && (err != nil || o.URL() != test.url):
			t.Errorf("%+v: got %q, %v; want %q", o, o.URL(), err, test.url)
		case test.problem != "" && (err == nil || !strings.Contains(err.Error(), test.problem)):
			t.Errorf("%+v: got %v, want an error with %q", o, err, test.problem)
		}
	}
}
