package front

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/lazy"
	"xops/internal/base/web"
	"xops/mcp"
)

// Options are the settings of the door, under their keys in the mcp section.
// They last for the life of a [Door].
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

	// Health, if set, says why the service cannot work. Anyone can ask /healthz, so
	// the door limits how often it calls Health, and shows only a wrapped errno.
	Health func() error
	// People, if set, have tokens of their own.
	People People
}

// DefaultOptions serve loopback only.
func DefaultOptions() Options {
	return Options{
		Listen:           "127.0.0.1:8080",
		Endpoint:         "/mcp",
		MaxRequests:      64,
		MaxSubscriptions: 32,
		MaxBodyBytes:     mcp.DefaultMaxBytes,
		HeaderTimeout:    10 * time.Second,
		BodyTimeout:      30 * time.Second,
		ShutdownTimeout:  45 * time.Second,
		WriteTimeout:     mcp.DefaultWriteTimeout,
	}
}

// badOption refuses the value of a key below mcp, such as cors.origin.
func badOption(key, format string, args ...any) error {
	return &fault.BadSetting{Key: strings.Split("mcp."+key, "."), Problem: fmt.Sprintf(format, args...)}
}

// Validate returns a *fault.BadSetting for the first bad value. Numbers and times
// are held to their tags when the file is read.
func (o Options) Validate() error {
	if err := o.validateAddresses(); err != nil {
		return err
	}
	if !isEndpointPath(o.Endpoint) {
		return badOption("endpoint", "give a path such as /mcp, other than %s and %s", healthPath, web.TransferPrefix)
	}
	for _, host := range o.AllowedHosts {
		if !isHostPattern(host) {
			return badOption("allowed_hosts", "%q is not HOST, HOST:PORT or HOST:*", host)
		}
	}
	for _, origin := range o.AllowedOrigins {
		if _, ok := web.Origin(origin); !ok {
			return badOption("allowed_origins", "%q is not an origin, such as https://app.example.com", origin)
		}
	}
	if o.CORS != nil {
		return o.CORS.validate()
	}
	return nil
}

func (o Options) validateAddresses() error {
	host, port, splitErr := net.SplitHostPort(o.Listen)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil {
		return badOption("listen", "%q is not an address and port, such as 127.0.0.1:8080", o.Listen)
	}
	if o.PublicURL == "" {
		if isLoopback(host) {
			return nil
		}
		return badOption("public_url", "it is required when listen is not loopback; "+
			"give the address that clients use, such as http://192.0.2.10:%s", port)
	}
	if _, ok := web.HTTPOrigin(o.PublicURL); !ok { // the value is not shown, as it may hold a password
		return badOption("public_url", "give only scheme, host and port, such as https://mcp.example.com")
	}
	return nil
}

var pathPattern = lazy.Compile(`^(/[A-Za-z0-9_.~-]+)+$`)

func isEndpointPath(p string) bool {
	reserved := p == healthPath || strings.HasPrefix(p+"/", web.TransferPrefix)
	return pathPattern.MatchString(p) && path.Clean(p) == p && !reserved
}

// Open starts listening and puts the address that it got into o, so that port 0
// works and the loopback rule judges what a name resolved to.
func (o *Options) Open() (net.Listener, error) {
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w; stop what uses the address, or choose another with --listen", err)
	}
	o.Listen = listener.Addr().String()
	return listener, nil
}

// URL is the origin at which clients reach the service.
func (o Options) URL() string {
	return strings.TrimSuffix(cmp.Or(o.PublicURL, "http://"+o.Listen), "/")
}

// loopbackOnly reports whether only this machine is meant to connect.
func (o Options) loopbackOnly() bool {
	listenHost, _, _ := net.SplitHostPort(o.Listen)
	public, err := url.Parse(o.URL())
	return err == nil && isLoopback(listenHost) && isLoopback(public.Hostname())
}
