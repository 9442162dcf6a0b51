package console

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/web"
	"xops/policy/gate"
	"xops/store"
)

const (
	maxConnections = 256
	maxHeaderBytes = 32 << 10
	maxFormBytes   = 16 << 10
	maxLogReaders  = 2 // history pages that are made at once

	readTimeout     = 15 * time.Second
	writeTimeout    = 2 * time.Minute
	idleTimeout     = time.Minute
	shutdownTimeout = 5 * time.Second

	// contentPolicy allows no script, no frame, and nothing from elsewhere.
	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)

var (
	//go:embed style.css
	styleSheet string
	//go:embed icon.svg
	icon string
)

// Sources are what the console shows, and acts through.
type Sources struct {
	Gate        *gate.Gate
	Requests    *gate.Requests
	Log         store.Log
	Connections func() int // to nodes, of this process
}

// A Console is the page, on a port that is already open.
type Console struct {
	sources  Sources
	listener net.Listener
	url      string
	origin   string // of url
	prefix   string // the path of url

	routes       *http.ServeMux
	sessions     sessions
	refusals     refusals
	counters     *counters
	metricsToken atomic.Pointer[string] // its digest
	logReaders   *semaphore.Weighted
}

// Open starts listening. Its error is a *fault.BadSetting if the options cannot be served.
func Open(options Options, sources Sources) (*Console, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", options.Listen)
	if err != nil {
		return nil, fmt.Errorf("console: %w; stop what uses the address, or choose another", err)
	}
	options.Listen = listener.Addr().String()
	if err := options.Validate(); err != nil { // a name may have resolved to more than loopback
		listener.Close()
		return nil, err
	}
	c := &Console{
		sources:    sources,
		listener:   listener,
		url:        options.URL(),
		sessions:   sessions{byKey: map[string]*session{}},
		counters:   newCounters(sources.Log),
		logReaders: semaphore.NewWeighted(maxLogReaders),
	}
	c.origin, c.prefix, _ = splitURL(c.url)
	c.routes = c.newRoutes()
	return c, nil
}

// URL is where a browser finds the console, without a final slash.
func (c *Console) URL() string { return c.url }

// Address is the one that the console listens on.
func (c *Console) Address() string { return c.listener.Addr().String() }

// Close frees the port of a console that is not going to be served.
func (c *Console) Close() { c.listener.Close() }

func (c *Console) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.Handle("GET /style.css", asset("text/css; charset=utf-8", styleSheet))
	routes.Handle("GET /icon.svg", asset("image/svg+xml", icon))
	routes.HandleFunc("GET /sign-in", c.showSignIn)
	routes.HandleFunc("POST /sign-in", c.signIn)

	for pattern, handle := range map[string]func(*visit) error{
		"/":                           (*visit).notFound,
		"GET /{$}":                    (*visit).listRequests,
		"GET /requests":               (*visit).listRequests,
		"GET /requests/{id}":          (*visit).showRequest,
		"POST /requests/{id}/approve": (*visit).approve,
		"POST /requests/{id}/deny":    (*visit).deny,
		"POST /requests/{id}/grant":   (*visit).approveForATime,
		"GET /history":                (*visit).listOperations,
		"GET /history/{id}":           (*visit).showOperation,
		"GET /jobs":                   (*visit).listJobs,
		"POST /jobs/{id}/cancel":      (*visit).cancelJob,
		"GET /grants":                 (*visit).listGrants,
		"POST /grants/{id}/revoke":    (*visit).revokeGrant,
		"GET /freeze":                 (*visit).listFreezes,
		"POST /freeze":                (*visit).freeze,
		"POST /freeze/{id}/lift":      (*visit).lift,
		"POST /sign-out":              (*visit).signOut,
	} {
		routes.Handle(pattern, c.signedIn(handle))
	}
	return routes
}

func asset(contentType, content string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Cache-Control", "max-age=300")
		io.WriteString(w, content)
	}
}

// Serve serves until ctx ends.
func (c *Console) Serve(ctx context.Context) error {
	connections := web.NewConnections(maxConnections)
	server := &http.Server{
		Handler:        c,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ConnState:      connections.Track,
		BaseContext:    func(net.Listener) context.Context { return ctx },
	}
	defer server.Close()
	server.RegisterOnShutdown(connections.CloseUnused)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(c.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("console: %w", err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	server.Shutdown(grace) // a page that is cut off can be asked for again
	return nil
}

// ServeHTTP makes the checks that hold for every path.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.setHeaders(w.Header())
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if r.Method == http.MethodGet && r.URL.Path == "/metrics" { // Prometheus asks by address, under any Host
		c.serveMetrics(w, r)
		return
	}
	if !c.isOwnHost(r.Host) {
		http.Error(w, "This is not the console's address. Check console.public_url, and that the proxy passes Host on.",
			http.StatusMisdirectedRequest)
		return
	}
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		http.Error(w, "Nothing was done: the form came from another site.", http.StatusForbidden)
		return
	}
	switch {
	case c.prefix == "":
		c.routes.ServeHTTP(w, r)
	case strings.HasPrefix(r.URL.Path, c.prefix+"/"):
		http.StripPrefix(c.prefix, c.routes).ServeHTTP(w, r)
	case r.URL.Path == c.prefix:
		c.redirect(w, r, "/")
	default: // the proxy has taken the prefix off
		c.routes.ServeHTTP(w, r)
	}
}

func (c *Console) setHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin") // with none, a browser would send our own forms as Origin: null
	header.Set("Cache-Control", "no-store")
}

// isOwnHost keeps a web page from reaching the console by DNS rebinding. A
// loopback name passes with any port, since a browser may come through ssh -L.
func (c *Console) isOwnHost(host string) bool {
	scheme, _, _ := strings.Cut(c.origin, "://")
	origin, ok := web.Origin(scheme + "://" + host)
	return ok && (origin == c.origin || isLoopback(host))
}

func (c *Console) isTLS() bool { return strings.HasPrefix(c.origin, "https://") }

// link makes an address of one of our paths, which starts with a slash.
func (c *Console) link(path string) string { return c.prefix + path }

func (c *Console) redirect(w http.ResponseWriter, r *http.Request, path string) {
	http.Redirect(w, r, c.link(path), http.StatusSeeOther)
}
