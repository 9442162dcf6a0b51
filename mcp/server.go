// Package mcp serves tools over the Model Context Protocol: revision 2026-07-28
// and the three of 2025, on stdio and on Streamable HTTP, chosen per request.
//
// Make tools with [NewTool] and give them to a [Server]. Then call
// [Server.ServeStdio], or hand the server to package host. Prompts, resources,
// sampling, logging and resumable streams are left out on purpose.
package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/strictjson"
)

const (
	// cacheHints let a client keep a list for a minute, for its own token only.
	cacheHints = `"ttlMs":60000,"cacheScope":"private"`
	// capabilities of the legacy era promise no notice of changes, because
	// there is no stream that would carry one.
	legacyCapabilities = `{"tools":{}}`
	modernCapabilities = `{"tools":{"listChanged":true}}`

	keepAliveInterval = 15 * time.Second
)

// ErrShutdown is the cause of a call's context ending when the process stops.
var ErrShutdown = fault.New(fault.ServiceStopping, "XOps is stopping; connect again when it is back")

// ErrCancelled is that cause when the client cancelled the call.
var ErrCancelled = fault.New(fault.Cancelled, "the client cancelled the call")

// Info describes a server.
type Info struct {
	Name, Version string
	Instructions  string
	Endpoint      string // to which approvals are bound
}

// A Server serves the tools of one endpoint. Keep it across reloads: it holds
// the calls and forms that are open.
type Server struct {
	info       Info
	serverInfo []byte // encoded
	catalog    atomic.Pointer[catalog]
	stateKey   []byte
	started    time.Time
	spent      nonces

	mu    sync.Mutex
	calls map[exchangeKey]context.CancelCauseFunc
	forms map[exchangeKey]chan strictjson.Value
}

// An exchangeKey names a request, the client's or ours, that awaits its response.
type exchangeKey struct{ session, id string }

// A catalog is one list of tools, encoded once for each era.
type catalog struct {
	tools          map[string]*Tool
	legacy, modern []byte
	replaced       chan struct{} // closed when a list that differs takes its place
}

// NewServer returns a server with no tools.
func NewServer(info Info) *Server {
	s := &Server{
		info:       info,
		serverInfo: fmt.Appendf(nil, `{"name":%s,"version":%s}`, encode(info.Name), encode(info.Version)),
		stateKey:   []byte(rand.Text()),
		started:    time.Now(),
		calls:      map[exchangeKey]context.CancelCauseFunc{},
		forms:      map[exchangeKey]chan strictjson.Value{},
	}
	s.SetTools(nil)
	return s
}

// SetTools replaces the tools, and tells subscribers if their list has changed.
func (s *Server) SetTools(tools []*Tool) {
	next := &catalog{tools: map[string]*Tool{}, replaced: make(chan struct{})}
	var listings [][]byte
	for _, t := range tools {
		next.tools[t.name], listings = t, append(listings, t.listing)
	}
	list := bytes.Join(listings, []byte(","))
	next.legacy = fmt.Appendf(nil, `{"tools":[%s]}`, list)
	next.modern = s.complete(`"tools":[%s],%s`, list, cacheHints)

	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.catalog.Load(); old != nil && bytes.Equal(old.legacy, next.legacy) {
		next.replaced = old.replaced
	} else if old != nil {
		defer close(old.replaced)
	}
	s.catalog.Store(next)
}

// complete makes a modern result of the given members.
func (s *Server) complete(format string, args ...any) []byte {
	return fmt.Appendf(nil, `{"resultType":"complete",%s,"_meta":{"%sserverInfo":%s}}`, fmt.Sprintf(format, args...), metaPrefix, s.serverInfo)
}

// A link is the way back to a client: one HTTP exchange, or all of stdio.
type link struct {
	header  http.Header // nil on stdio
	session string      // scopes request IDs; without one, nothing can be cancelled by ID
	peer    peer        // from an earlier initialize

	stop    context.Context // ends with ErrShutdown
	gone    context.Context // ends when the client has disconnected
	revoked <-chan struct{}

	// send writes a message ahead of the response, or for nil a keep-alive.
	// It is nil itself if the client takes no stream.
	send        func(frame) error
	initialized func(peer)
	subscribe   func() (release func(), ok bool)
}

// A response is to be sent, unless its frame is nil.
type response struct {
	frame  frame
	status int
}

// A task does the part of a request that may take time.
type task func() response

func answered(m *Message, result []byte) task {
	return func() response { return response{resultFrame(m.id, result), http.StatusOK} }
}

func refused(m *Message, e *rpcError) task {
	return func() response { return response{errorFrame(m.id, e), e.status} }
}

// accept does at once what must keep the order of arrival, such as making a call
// known before its cancellation is read. The caller must run the task, if any.
func (s *Server) accept(l *link, m *Message) task {
	switch {
	case m.invalid != nil:
		return refused(m, m.invalid)
	case m.batch != nil:
		return s.acceptBatch(l, m)
	case m.Control():
		s.control(l, m)
		return nil
	}
	p, err := l.identify(m)
	if err != nil {
		return refused(m, err)
	}
	switch modern := p.modern(); {
	case m.method == "tools/call":
		return s.acceptCall(l, m, p)
	case m.method == "tools/list" && m.params.cursor.Text() != "":
		return refused(m, failed(codeInvalidParams, "unknown cursor; the list has one page, so ask without it"))
	case m.method == "tools/list" && modern:
		return answered(m, s.catalog.Load().modern)
	case m.method == "tools/list":
		return answered(m, s.catalog.Load().legacy)
	case m.method == "server/discover" && modern:
		return answered(m, s.complete(`"supportedVersions":%s,"capabilities":%s,"instructions":%s,%s`,
			encode(versions), modernCapabilities, encode(s.info.Instructions), cacheHints))
	case m.method == "subscriptions/listen" && modern:
		return s.acceptListen(l, m, p)
	case m.method == "initialize" && !modern:
		l.initialized(p)
		return answered(m, fmt.Appendf(nil, `{"protocolVersion":"%s","capabilities":%s,"serverInfo":%s,"instructions":%s}`,
			p.version, legacyCapabilities, s.serverInfo, encode(s.info.Instructions)))
	case m.method == "ping" && !modern:
		return answered(m, []byte("{}"))
	}
	err = failed(codeUnknownMethod, "unknown method %q; this server has tools only", shown(m.method))
	if p.modern() {
		err.status = http.StatusNotFound // which in the legacy era would mean a lost session
	}
	return refused(m, err)
}

// acceptBatch runs its requests one by one, as the batch has only one slot.
func (s *Server) acceptBatch(l *link, m *Message) task {
	if l.peer.version != batchVersion {
		return refused(m, malformed(codeInvalidRequest, "only revision %s has batches; send one message at a time", batchVersion))
	}
	var tasks []task
	for _, item := range m.batch {
		if item.method == "initialize" || item.meta.protocolVersion != nil {
			item.invalid = malformed(codeInvalidRequest, "this request cannot be part of a batch; send it alone")
		}
		if t := s.accept(l, item); t != nil {
			tasks = append(tasks, t)
		}
	}
	if tasks == nil {
		return nil
	}
	return func() response {
		var all frame
		for _, t := range tasks {
			if one := t().frame; one != nil {
				all = append(append(all, []byte(",")), one...)
			}
		}
		if all != nil {
			all = slices.Concat(frame{[]byte("[")}, all[1:], frame{[]byte("]")})
		}
		return response{all, http.StatusOK}
	}
}

// control hands an answer to its form, or a cancellation to its call. Whatever
// matches nothing is ignored: it may just be late.
func (s *Server) control(l *link, m *Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.method {
	case "":
		key := exchangeKey{l.session, idKey(m.id)}
		if form := s.forms[key]; form != nil {
			delete(s.forms, key)
			form <- m.result
		}
	case "notifications/cancelled":
		if cancel := s.calls[exchangeKey{l.session, idKey(m.params.requestID)}]; cancel != nil {
			cancel(ErrCancelled)
		}
	}
}

// track gives a request the context that its era's cancellation ends.
func (s *Server) track(l *link, m *Message, p peer) (ctx context.Context, done func(), err *rpcError) {
	ctx, cancel := context.WithCancelCause(l.stop)
	if p.modern() && l.header != nil {
		unhook := context.AfterFunc(l.gone, func() { cancel(ErrCancelled) })
		return ctx, func() { unhook(); cancel(nil) }, nil
	}
	if l.session == "" {
		return ctx, func() { cancel(nil) }, nil
	}
	key := exchangeKey{l.session, idKey(m.id)}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[key] != nil {
		cancel(nil)
		return nil, nil, failed(codeInvalidRequest, "a request with this id is still running, so this copy was not run; wait for the first")
	}
	s.calls[key] = cancel
	return ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, key)
		cancel(nil)
	}, nil
}
