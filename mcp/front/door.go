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

	"xops/internal/base/web"
	"xops/mcp"
)

const (
	healthPath = "/healthz"

	maxHeaderBytes = 32 << 10
	// idleTimeout is longer than clients and proxies keep a connection, so that it
	// is they who close it, and no request is lost to our closing.
	idleTimeout = 5 * time.Minute
	// replyGrace is the time to deliver results after shutdown_timeout.
	replyGrace = 5 * time.Second
)

// A Door serves endpoints over HTTP.
type Door struct {
	options   Options
	allowed   allowedNames
	quotas    quotas
	health    healthCheck
	transfers http.Handler

	stop     context.Context // ends with mcp.ErrShutdown
	shutDown context.CancelCauseFunc

	updating  sync.Mutex
	mounts    atomic.Pointer[map[string]*activeMount] // by path
	hasPeople atomic.Bool                             // one of them has called
}

// New returns a *fault.BadSetting if the options or the mounts cannot be served.
// The handler for /v1/transfers/ may be nil; it does its own authentication.
func New(options Options, mounts []Mount, transfers http.Handler) (*Door, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	d := &Door{
		options:   options,
		allowed:   newAllowedNames(options),
		quotas:    newQuotas(options),
		health:    healthCheck{check: options.Health},
		transfers: transfers,
	}
	d.stop, d.shutDown = context.WithCancelCause(context.Background())
	d.mounts.Store(&map[string]*activeMount{})
	if err := d.Update(mounts); err != nil {
		return nil, err
	}
	return d, nil
}

// Update replaces all mounts at once, or on an error none. Where a token is no
// longer valid, its subscriptions end and its forms are withdrawn.
func (d *Door) Update(mounts []Mount) error {
	if err := d.options.Check(mounts); err != nil {
		return err
	}
	d.updating.Lock()
	defer d.updating.Unlock()

	old := *d.mounts.Load()
	next := map[string]*activeMount{}
	for _, mount := range mounts {
		active := old[mount.Path]
		if active == nil || !active.sameAs(mount) {
			revoked := make(chan struct{})
			active = &activeMount{Mount: mount, revoked: revoked, revoke: func() { close(revoked) }}
		}
		next[mount.Path] = active
	}
	d.shareQuotas(next)
	d.mounts.Store(&next)
	for path, active := range old {
		if next[path] != active {
			active.revoke()
		}
	}
	return nil
}

// Serve serves until ctx ends. Calls in flight then see [mcp.ErrShutdown], and
// it waits for them for a little over ShutdownTimeout.
func (d *Door) Serve(ctx context.Context, listener net.Listener) error {
	connections := web.NewConnections(maxConnections(d.options))
	server := &http.Server{
		Handler:                      d,
		ReadHeaderTimeout:            d.options.HeaderTimeout,
		IdleTimeout:                  idleTimeout,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ConnState:                    connections.Track,
	}
	defer server.Close()
	server.RegisterOnShutdown(connections.CloseUnused)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var serveErr error
	select {
	case serveErr = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(serveErr, d.drain(server))
}

func (d *Door) drain(server *http.Server) error {
	d.shutDown(mcp.ErrShutdown)
	timeout := d.options.ShutdownTimeout
	ctx, cancel := context.WithTimeout(context.Background(), timeout+replyGrace)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		return fmt.Errorf("requests were still open after shutdown_timeout (%s), and were cut off", timeout)
	}
	return nil
}
