package web

import (
	"strconv"
	"strings"

	"xops/internal/base/lazy"
)

// authorityPattern matches a name or an address, with or without a port.
var authorityPattern = lazy.Compile(`^([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?$`)

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// IsAuthority reports whether s is HOST or HOST:PORT.
func IsAuthority(s string) bool { return authorityPattern.MatchString(s) }

// SplitPort leaves the colon on the port, and the brackets on an IPv6 address.
func SplitPort(authority string) (host, port string) {
	colon := strings.LastIndexByte(authority, ':')
	if colon <= strings.LastIndexByte(authority, ']') {
		return authority, ""
	}
	return authority[:colon], authority[colon:]
}

// DefaultPort is ":80" for http, ":443" for https, and "" for any other scheme.
func DefaultPort(scheme string) string { return defaultPorts[scheme] }

// Origin spells SCHEME://HOST[:PORT] as browsers do: in lower case, and without a
// default port or a final slash. It refuses a user, a path, a query or a fragment.
func Origin(s string) (origin string, ok bool) {
	scheme, authority, _ := strings.Cut(strings.ToLower(strings.TrimSuffix(s, "/")), "://")
	if scheme == "" || !IsAuthority(authority) {
		return "", false
	}
	return scheme + "://" + strings.TrimSuffix(authority, DefaultPort(scheme)), true
}

// HTTPOrigin is [Origin] for the address of a server: the scheme must be http or
// https, and the port one that can be dialled.
func HTTPOrigin(s string) (origin string, ok bool) {
	origin, ok = Origin(s)
	scheme, authority, _ := strings.Cut(origin, "://")
	if !ok || DefaultPort(scheme) == "" {
		return "", false
	}
	if _, port := SplitPort(authority); port != "" {
		number, err := strconv.ParseUint(port[len(":"):], 10, 16)
		if err != nil || number == 0 {
			return "", false
		}
	}
	return origin, true
}
