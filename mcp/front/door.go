// Package front is the front door of the HTTP service. It checks Host and Origin,
// finds the endpoint, authenticates, bounds the body and admits the request, in
// that order, and then hands it to an [mcp.Server].
package front

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"xops/mcp"
)

const (
	healthPath     = "/healthz"
	transferPrefix = "/v1/transfers/"

	maxHeaderBytes = 32 << 10
	// idleTimeout is longer than clients and proxies keep a connection, so that it
	// is they who close it, and no request is lost to our closing.
	idleTimeout = 5 * time.Minute
	// spareConnections may be open beyond those that requests can occupy.
	spareConnections = 1024
	// spareReaders keeps a small max_requests from refusing bodies that are
	// merely on their way.
	spareReaders = 64
	// lastReplies is the time to deliver results after shutdown_timeout.
	lastReplies = 5 * time.Second
)

// An Endpoint is a server at a path.
type Endpoint struct {
	Name, Path string
	// Exactly one of Token and Insecure is set. Insecure lets anyone in, which
	// beyond loopback also takes AllowRemote.
	Token       *Token
	Insecure    bool
	AllowRemote bool
	Server      *mcp.Server
}

func (e Endpoint) admitsAlike(other Endpoint) bool {
	if e.Insecure || other.Insecure {
		return e.Insecure == other.Insecure && e.AllowRemote == other.AllowRemote
	}
	return *e.Token == *other.Token
}

// A route is an endpoint in service.
type route struct {
	Endpoint
	revoked chan struct{} // closed when its token, or the endpoint, is withdrawn
}

// A Door serves endpoints over HTTP.
type Door struct {
	options   Options
	names     names
	transfers http.Handler

	reading, ordinary, control, subscriptions *slots

	stop     context.Context
	shutDown context.CancelCauseFunc

	updating sync.Mutex
	routes   atomic.Pointer[map[string]*route] // by path
}

// New returns an *OptionError if the options or the endpoints cannot be served.
// The handler for /v1/transfers/ may be nil; it does its own authentication.
func New(o Options, endpoints []Endpoint, transfers http.Handler) (*Door, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	h := &Door{
		options: o, names: newNames(o), transfers: transfers,
		reading:       newSlots(2*o.MaxRequests + spareReaders),
		ordinary:      newSlots(o.MaxRequests),
		control:       newSlots(o.MaxRequests),
		subscriptions: newSlots(min(o.MaxSubscriptions, o.MaxRequests/2)),
	}
	h.stop, h.shutDown = context.WithCancelCause(context.Background())
	h.routes.Store(new(map[string]*route))
	if err := h.Update(endpoints); err != nil {
		return nil, err
	}
	return h, nil
}

// Check returns the *OptionError with which [New] or [Host.Update] would refuse
// the endpoints. It looks at no server.
func (o Options) Check(endpoints []Endpoint) error {
	if len(endpoints) == 0 {
		return badOption("token_file", "no endpoint is served; give a token for %s, or add endpoints", o.Endpoint)
	}
	paths := map[string]bool{}
	for _, e := range endpoints {
		var problem string
		switch {
		case paths[e.Path]:
			return badOption("endpoint", "%s is also the path of a named endpoint; choose another", e.Path)
		case e.Insecure == (e.Token != nil):
			problem = "give token_file or token_env, or else auth: none"
		case e.Insecure && !e.AllowRemote && !o.local():
			problem = "none needs a loopback listen and public_url; give it a token, or set allow_remote if a gateway in front authenticates"
		case e.Insecure && o.CORS.anyOrigin():
			problem = `none with cors origin "*" would let in every web page; give it a token, or list the origins`
		}
		if problem != "" {
			return &OptionError{e.Name, []string{"auth"}, problem}
		}
		paths[e.Path] = true
	}
	return nil
}

// Update replaces all endpoints at once, or on an error none. Where a token is
// no longer valid, its subscriptions end and its forms are withdrawn.
func (h *Door) Update(endpoints []Endpoint) error {
	if err := h.options.Check(endpoints); err != nil {
		return err
	}
	h.updating.Lock()
	defer h.updating.Unlock()
	old, next := *h.routes.Load(), map[string]*route{}
	var owners []string
	for _, e := range endpoints {
		r := old[e.Path]
		if r == nil || r.Name != e.Name || r.Server != e.Server || !r.admitsAlike(e) {
			r = &route{e, make(chan struct{})}
		}
		next[e.Path], owners = r, append(owners, e.Name)
	}
	for _, s := range []*slots{h.reading, h.ordinary, h.control, h.subscriptions} {
		s.shareAmong(owners)
	}
	h.routes.Store(&next)
	for path, r := range old {
		if next[path] != r {
			close(r.revoked)
		}
	}
	return nil
}

// Serve serves until ctx ends. Calls in flight then see [mcp.ErrShutdown], and
// it waits for them for a little over ShutdownTimeout.
func (h *Door) Serve(ctx context.Context, ln net.Listener) error {
	conns := &connections{limit: spareConnections + 4*h.options.MaxRequests, fresh: map[net.Conn]bool{}, idle: map[net.Conn]bool{}}
	server := &http.Server{
		Handler:                      h,
		ReadHeaderTimeout:            h.options.HeaderTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ConnState:                    conns.track,
	}
	defer server.Close()
	server.RegisterOnShutdown(conns.closeFresh)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ln) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	h.shutDown(mcp.ErrShutdown)
	wait, cancel := context.WithTimeout(context.Background(), h.options.ShutdownTimeout+lastReplies)
	defer cancel()
	if server.Shutdown(wait) != nil {
		err = errors.Join(err, fmt.Errorf("requests were still open after shutdown_timeout (%s), and were cut off", h.options.ShutdownTimeout))
	}
	return err
}

// connections bounds their number. Those without a request make room, so that
// neither silent strangers nor one endpoint's leftovers can keep clients out.
type connections struct {
	limit int

	mu          sync.Mutex
	open        int
	fresh, idle map[net.Conn]bool // before the first request, and after one
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.fresh, conn)
	delete(c.idle, conn)
	switch state {
	case http.StateNew:
		if c.open++; c.open > c.limit {
			spare, crowd := conn, c.fresh
			if len(c.idle) > len(c.fresh) {
				crowd = c.idle
			}
			for spare = range crowd {
				break
			}
			delete(crowd, spare)
			spare.Close()
		}
		c.fresh[conn] = true
	case http.StateIdle:
		c.idle[conn] = true
	case http.StateClosed, http.StateHijacked:
		c.open--
	}
}

// closeFresh spares a shutdown the five seconds that it would wait for them.
func (c *connections) closeFresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.fresh {
		conn.Close()
	}
}
