package front

import (
	"net/netip"
	"slices"
	"strings"

	"xops/internal/base/web"
)

// anyPort ends an allowed host that passes with every port.
const anyPort = ":*"

var loopbackNames = []string{"localhost", "127.0.0.1", "[::1]"}

// allowedNames are the Host and Origin values that pass. Checking them keeps a web
// page from reaching the service through the browser, by DNS rebinding or directly.
type allowedNames struct {
	hosts   []string // in lower case
	origins []string // as browsers spell them
}

// newAllowedNames takes options that have passed Validate.
func newAllowedNames(o Options) allowedNames {
	var allowed allowedNames
	if public, ok := web.Origin(o.URL()); ok {
		allowed.addPublicOrigin(public)
	}
	for _, host := range o.AllowedHosts {
		allowed.hosts = append(allowed.hosts, strings.ToLower(host))
	}
	for _, listed := range o.AllowedOrigins {
		origin, _ := web.Origin(listed)
		allowed.origins = append(allowed.origins, origin)
	}
	return allowed
}

func (a *allowedNames) addPublicOrigin(origin string) {
	scheme, authority, _ := strings.Cut(origin, "://")
	host, port := web.SplitPort(authority)
	a.origins = append(a.origins, origin)
	a.hosts = append(a.hosts, authority)
	if port == "" {
		a.hosts = append(a.hosts, host+web.DefaultPort(scheme))
	}
	if !isLoopback(host) {
		return
	}
	for _, name := range loopbackNames {
		// A client may come through ssh -L, from any port. A page on another port is a stranger.
		a.hosts = append(a.hosts, name+anyPort)
		a.origins = append(a.origins, scheme+"://"+name+port)
	}
}

func (a *allowedNames) host(header string) bool {
	if !web.IsAuthority(header) {
		return false
	}
	authority := strings.ToLower(header)
	host, _ := web.SplitPort(authority)
	return slices.Contains(a.hosts, authority) || slices.Contains(a.hosts, host+anyPort)
}

func (a *allowedNames) origin(header string) bool { return slices.Contains(a.origins, header) }

// isHostPattern reports whether s is HOST, HOST:PORT or HOST:*.
func isHostPattern(s string) bool {
	if host, port := web.SplitPort(s); port == anyPort {
		return web.IsAuthority(host + ":0")
	}
	return web.IsAuthority(s)
}

func isLoopback(host string) bool {
	if strings.EqualFold(host, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && address.IsLoopback()
}
