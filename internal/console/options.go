package console

import (
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"

	"xops/internal/base/fault"
	"xops/internal/base/web"
)

// DefaultListen is where `xops console` listens if it is told no address.
const DefaultListen = "127.0.0.1:8081"

// Options say where the console is, under their keys in the console section.
// They last for the life of a process.
type Options struct {
	Listen    string `yaml:"listen"`
	PublicURL string `yaml:"public_url"` // follows from Listen if that is loopback
}

func badOption(key, format string, args ...any) error {
	return &fault.BadSetting{Key: []string{"console", key}, Problem: fmt.Sprintf(format, args...)}
}

// Validate returns a *fault.BadSetting for the first bad value. It lets no
// approver's token or cookie leave this machine without TLS.
func (o Options) Validate() error {
	if o.Listen != "" {
		_, port, splitErr := net.SplitHostPort(o.Listen)
		_, portErr := strconv.ParseUint(port, 10, 16)
		if splitErr != nil || portErr != nil {
			return badOption("listen", "%q is not an address and port, such as %s", o.Listen, DefaultListen)
		}
	}
	origin, _, ok := splitURL(o.PublicURL)
	if o.PublicURL != "" && !ok { // the value is not shown, as it may hold a password
		return badOption("public_url", "give only scheme, host, port and path, such as https://mcp.example.com/console")
	}
	if strings.HasPrefix(origin, "https://") {
		return nil
	}
	if o.Listen != "" && !isLoopback(o.Listen) {
		return badOption("public_url", "an https address is required when the console listens beyond loopback; "+
			"put a TLS proxy in front and give its address, or listen on %s", DefaultListen)
	}
	if origin != "" && !isLoopback(strings.TrimPrefix(origin, "http://")) {
		return badOption("public_url", "beyond loopback it must start with https://; put a TLS proxy in front")
	}
	return nil
}

// URL is where a browser finds the console, without a final slash. It is "" if
// the options do not tell.
func (o Options) URL() string {
	if origin, prefix, ok := splitURL(o.PublicURL); ok {
		return origin + prefix
	}
	origin, _ := web.HTTPOrigin("http://" + o.Listen)
	return origin
}

// splitURL returns the origin as browsers spell it, and the path without a final slash.
func splitURL(address string) (origin, prefix string, ok bool) {
	scheme, rest, _ := strings.Cut(strings.TrimSuffix(address, "/"), "://")
	authority, _, _ := strings.Cut(rest, "/")
	prefix = strings.TrimPrefix(rest, authority)
	origin, ok = web.HTTPOrigin(scheme + "://" + authority)
	if !ok || prefix != "" && !isPlainPath(prefix) {
		return "", "", false
	}
	return origin, prefix, true
}

// isPlainPath reports whether p reads the same in a URL, a cookie and a proxy's rules.
func isPlainPath(p string) bool {
	name := strings.ReplaceAll(p, "/", "")
	return name != "" && path.Clean(p) == p && url.QueryEscape(name) == name
}

// isLoopback takes HOST or HOST:PORT. Names below localhost count too (RFC 6761).
func isLoopback(authority string) bool {
	host, _ := web.SplitPort(authority)
	isLocalName := strings.HasSuffix("."+strings.ToLower(host), ".localhost")
	return isLocalName || net.ParseIP(strings.Trim(host, "[]")).IsLoopback()
}
