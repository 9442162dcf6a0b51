package web

import (
	"net/http"
	"testing"
)

func TestBearerWantsOneHeaderWithItsScheme(t *testing.T) {
	for _, test := range []struct {
		sent []string
		want string // "" for none
	}{
		{sent: []string{"Bearer word"}, want: "word"},
		{sent: []string{"bearer   word"}, want: "word"},
		{sent: nil},
		{sent: []string{"Basic word"}},
		{sent: []string{"Bearer word", "Bearer word"}},
	} {
		got, ok := Bearer(http.Header{"Authorization": test.sent})
		if got != test.want || ok != (test.want != "") {
			t.Errorf("%q: got %q, %t; want %q", test.sent, got, ok, test.want)
		}
	}
}

func TestHTTPOriginIsSpeltAsBrowsersDo(t *testing.T) {
	for given, want := range map[string]string{
		"HTTPS://MCP.test:443/": "https://mcp.test",
		"http://mcp.test:443":   "http://mcp.test:443",
		"http://mcp.test:8080":  "http://mcp.test:8080",
		"http://[::1]:80":       "http://[::1]",

		"mcp.test":              "",
		"ftp://mcp.test":        "",
		"http://mcp.test/mcp":   "",
		"http://mcp.test?query": "",
		"http://user@mcp.test":  "",
		"http://mcp.test:0":     "",
		"http://mcp.test:65536": "",
		"http://mcp.test:*":     "",
	} {
		got, ok := HTTPOrigin(given)
		if got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %t; want %q", given, got, ok, want)
		}
	}
}
