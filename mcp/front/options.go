package front

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/mcp"
)

// Options are the settings of the front door, under their keys in the mcp
// section. They last for the life of a [Host].
type Options struct {
	Listen         string   `yaml:"listen"`
	PublicURL      string   `yaml:"public_url"` // follows from Listen if that is loopback
	Endpoint       string   `yaml:"endpoint"`   // the path of the default endpoint
	AllowedHosts   []string `yaml:"allowed_hosts"`
	AllowedOrigins []string `yaml:"allowed_origins"`
	CORS           *CORS    `yaml:"cors"`
	Debug          bool     `yaml:"debug"`

	MaxRequests      int   `yaml:"max_requests" max:"4096"`
	MaxSubscriptions int   `yaml:"max_subscriptions" min:"0" max:"4096"` // never more than half of MaxRequests
	MaxBodyBytes     int64 `yaml:"max_body_bytes" max:"1073741824"`

	HeaderTimeout   time.Duration `yaml:"header_timeout"`
	BodyTimeout     time.Duration `yaml:"body_timeout"`
	ShutdownTimeout time.Duration `yaml:"shutdown_timeout"`
	// WriteTimeout is stream_idle_timeout, a key that transfers share.
	WriteTimeout time.Duration

	// Health, if set, says why the service cannot work. Anyone can ask /healthz,
	// so the door calls it at most once a second, and shows none of its text.
	Health func() error
}

// DefaultOptions serve loopback only.
func DefaultOptions() Options {
	return Options{
		Listen: "127.0.0.1:8080", Endpoint: "/mcp",
		MaxRequests: 64, MaxSubscriptions: 32, MaxBodyBytes: mcp.DefaultMaxBytes,
		HeaderTimeout: 10 * time.Second, BodyTimeout: 30 * time.Second,
		ShutdownTimeout: 45 * time.Second, WriteTimeout: mcp.DefaultWriteTimeout,
	}
}

// An OptionError names the key at fault: below mcp, or below that endpoint.
type OptionError struct {
	Endpoint string
	Key      []string
	Problem  string
}

func (e *OptionError) Error() string {
	section := "mcp"
	if e.Endpoint != "" {
		section = "endpoints." + e.Endpoint
	}
	return strings.Join(append([]string{section}, e.Key...), ".") + ": " + e.Problem
}

func badOption(key, format string, args ...any) error {
	return &OptionError{Key: strings.Split(key, "."), Problem: fmt.Sprintf(format, args...)}
}

var (
	hostPattern = regexp.MustCompile(`^([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\])(:(\d{1,5}|\*))?$`)
	pathPattern = regexp.MustCompile(`^(/[A-Za-z0-9_.~-]+)+$`)
)

// Validate returns an *OptionError for the first bad value. Numbers and times are
// held to their tags when the file is read.
func (o Options) Validate() error {
	name, port, err := net.SplitHostPort(o.Listen)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return badOption("listen", "%q is not an address and port, such as 127.0.0.1:8080", o.Listen)
	}
	switch {
	case o.PublicURL == "" && !loopback(name):
		return badOption("public_url", "it is required when listen is not loopback; give the address that clients use, such as http://192.0.2.10:%s", port)
	case o.PublicURL != "" && !isWebOrigin(o.PublicURL):
		return badOption("public_url", "give only scheme, host and port, such as https://mcp.example.com")
	case !pathPattern.MatchString(o.Endpoint) || path.Clean(o.Endpoint) != o.Endpoint || o.Endpoint == healthPath || strings.HasPrefix(o.Endpoint+"/", transferPrefix):
		return badOption("endpoint", "give a path such as /mcp, other than %s and %s", healthPath, transferPrefix)
	}
	for _, h := range o.AllowedHosts {
		if !hostPattern.MatchString(h) {
			return badOption("allowed_hosts", "%q is not HOST, HOST:PORT or HOST:*", h)
		}
	}
	for _, origin := range o.AllowedOrigins {
		if canonicalOrigin(origin) == "" {
			return badOption("allowed_origins", "%q is not an origin, such as https://app.example.com", origin)
		}
	}
	return o.CORS.validate()
}

// Open starts listening and puts the address that it got into o, so that port 0
// works and the loopback rule judges what a name resolved to.
func (o *Options) Open() (net.Listener, error) {
	ln, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what uses the address, or choose another with --listen", err)
	}
	o.Listen = ln.Addr().String()
	return ln, nil
}

// URL is the origin at which clients reach the service.
func (o Options) URL() string {
	return strings.TrimSuffix(cmp.Or(o.PublicURL, "http://"+o.Listen), "/")
}

// local reports whether only this machine is meant to connect.
func (o Options) local() bool {
	name, _, _ := net.SplitHostPort(o.Listen)
	public, err := url.Parse(o.URL())
	return err == nil && loopback(name) && loopback(public.Hostname())
}

func loopback(name string) bool {
	ip, err := netip.ParseAddr(strings.Trim(name, "[]"))
	return strings.EqualFold(name, "localhost") || err == nil && ip.IsLoopback()
}

// canonicalOrigin spells an origin as browsers do, or gives "" if s is none.
func canonicalOrigin(s string) string {
	scheme, authority, _ := strings.Cut(strings.ToLower(strings.TrimSuffix(s, "/")), "://")
	if scheme == "" || !hostPattern.MatchString(authority) || strings.HasSuffix(authority, "*") {
		return ""
	}
	return scheme + "://" + strings.TrimSuffix(authority, defaultPorts[scheme])
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

func isWebOrigin(s string) bool {
	scheme, authority, _ := strings.Cut(canonicalOrigin(s), "://")
	_, port := splitPort(authority)
	number, err := strconv.ParseUint(strings.TrimPrefix(port, ":"), 10, 16)
	return defaultPorts[scheme] != "" && (port == "" || err == nil && number > 0)
}

// names are the Host and Origin values that pass. Checking them keeps a web page
// from reaching the service through the browser, by DNS rebinding or directly.
type names struct{ hosts, origins []string }

func newNames(o Options) names {
	public := canonicalOrigin(o.URL())
	scheme, authority, _ := strings.Cut(public, "://")
	n := names{[]string{authority}, []string{public}}
	name, port := splitPort(authority)
	if port == "" {
		n.hosts = append(n.hosts, name+defaultPorts[scheme])
	}
	if loopback(name) {
		for _, alias := range []string{"localhost", "127.0.0.1", "[::1]"} {
			// Any port, for ssh -L. But a page on another port is a stranger.
			n.hosts, n.origins = append(n.hosts, alias+":*"), append(n.origins, scheme+"://"+alias+port)
		}
	}
	for _, h := range o.AllowedHosts {
		n.hosts = append(n.hosts, strings.ToLower(h))
	}
	for _, origin := range o.AllowedOrigins {
		n.origins = append(n.origins, canonicalOrigin(origin))
	}
	return n
}

func (n names) allowHost(host string) bool {
	host = strings.ToLower(host)
	if slices.Contains(n.hosts, host) {
		return true
	}
	name, _ := splitPort(host)
	return slices.Contains(n.hosts, name+":*") && hostPattern.MatchString(host)
}

// splitPort leaves the colon on the port, and the brackets on an IPv6 address.
func splitPort(authority string) (name, port string) {
	if i := strings.LastIndexByte(authority, ':'); i > strings.LastIndexByte(authority, ']') {
		return authority[:i], authority[i:]
	}
	return authority, ""
}
