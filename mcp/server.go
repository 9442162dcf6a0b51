package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"xops/internal/base/strictjson"
)

// Info describes a server.
type Info struct {
	Name, Version string
	Instructions  string
	Endpoint      string // to which approvals are bound
}

// A Server serves the tools of one endpoint. Keep it across reloads: it holds
// the calls and forms that are open.
type Server struct {
	endpoint     string
	instructions atomic.Pointer[string]
	serverInfo   json.RawMessage // the name and version, as every modern result repeats them
	catalog      atomic.Pointer[catalog]
	states       *stateKeeper

	mu    sync.Mutex
	calls map[requestKey]context.CancelCauseFunc // the client's requests that it can cancel by ID
	forms map[requestKey]chan strictjson.Value   // our legacy forms that await an answer
}

type implementation struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// NewServer returns a server with no tools.
func NewServer(info Info) *Server {
	s := &Server{
		endpoint:   info.Endpoint,
		serverInfo: encode(implementation{Name: info.Name, Version: info.Version}),
		states:     newStateKeeper(),
		calls:      map[requestKey]context.CancelCauseFunc{},
		forms:      map[requestKey]chan strictjson.Value{},
	}
	s.SetInstructions(info.Instructions)
	s.catalog.Store(s.newCatalog(nil))
	return s
}

// SetInstructions replaces what initialize and server/discover tell a model.
func (s *Server) SetInstructions(instructions string) { s.instructions.Store(&instructions) }

// A clientConn is the way back to a client: one HTTP exchange, or all of stdio.
type clientConn struct {
	header  http.Header   // nil on stdio
	session string        // scopes request IDs; without one, nothing can be cancelled by ID
	profile clientProfile // from an earlier initialize

	stop    context.Context // ends with ErrShutdown
	gone    context.Context // ends when the client has disconnected
	revoked <-chan struct{} // closed when the client's token is withdrawn

	stream      stream // nil if the client takes nothing but the response
	initialized func(clientProfile)
	subscribe   func() (release func(), ok bool)
}

func (conn *clientConn) isHTTP() bool { return conn.header != nil }

// A stream carries messages to the client ahead of a response.
type stream interface {
	send(message []byte) error
	keepAlive() error
}

type response struct {
	message []byte // nil if none is to be sent, as for a cancelled call
	status  int    // on HTTP
}

// A responder does the part of a request that may take time.
type responder func() response

func resultResponse(id, result json.RawMessage) response {
	return response{message: resultMessage(id, result), status: http.StatusOK}
}

func answered(m *Message, result json.RawMessage) responder {
	return func() response { return resultResponse(m.id, result) }
}

func refused(m *Message, err *rpcError) responder {
	return func() response { return response{message: errorMessage(m.id, err), status: err.status} }
}

// accept does at once what must keep the order of arrival, such as making a call
// known before its cancellation is read. The caller must run the responder, if any.
func (s *Server) accept(conn *clientConn, m *Message) responder {
	switch {
	case m.invalid != nil:
		return refused(m, m.invalid)
	case m.batch != nil:
		return s.acceptBatch(conn, m)
	case m.Control():
		s.handleControl(conn, m)
		return nil
	}
	profile, err := conn.identify(m)
	if err != nil {
		return refused(m, err)
	}
	return s.acceptRequest(conn, m, profile)
}

func (s *Server) acceptRequest(conn *clientConn, m *Message, profile clientProfile) responder {
	modern := profile.modern()
	switch {
	case m.method == "tools/call":
		return s.acceptCall(conn, m, profile)
	case m.method == "tools/list" && m.params["cursor"].Text() != "":
		return refused(m, failed(codeInvalidParams, "unknown cursor; the list has one page, so ask without it"))
	case m.method == "tools/list":
		return answered(m, s.catalog.Load().listFor(profile.version))
	case m.method == "server/discover" && modern:
		return answered(m, encode(s.describeModern()))
	case m.method == "subscriptions/listen" && modern:
		return s.acceptListen(conn, m, profile)
	case m.method == "initialize" && !modern:
		conn.initialized(profile)
		return answered(m, encode(s.describeLegacy(profile.version)))
	case m.method == "ping" && !modern:
		return answered(m, encode(struct{}{}))
	}
	err := failed(codeUnknownMethod, "unknown method %q; this server has tools only", shown(m.method))
	if modern {
		err.status = http.StatusNotFound // which in the legacy era would mean a lost session
	}
	return refused(m, err)
}

// acceptBatch runs the requests one by one, because the batch counts as one request.
func (s *Server) acceptBatch(conn *clientConn, m *Message) responder {
	if conn.profile.version != batchVersion {
		err := malformed(codeInvalidRequest, "only revision %s has batches; send one message at a time", batchVersion)
		return refused(m, err)
	}
	var responders []responder
	for _, item := range m.batch {
		if item.method == "initialize" || item.meta[metaVersion] != nil {
			item.invalid = malformed(codeInvalidRequest, "this request cannot be part of a batch; send it alone")
		}
		if respond := s.accept(conn, item); respond != nil {
			responders = append(responders, respond)
		}
	}
	if responders == nil {
		return nil
	}
	return func() response { return respondInTurn(responders) }
}

func respondInTurn(responders []responder) response {
	var messages [][]byte
	for _, respond := range responders {
		if reply := respond(); reply.message != nil {
			messages = append(messages, reply.message)
		}
	}
	if messages == nil {
		return response{}
	}
	array := slices.Concat([]byte("["), bytes.Join(messages, []byte(",")), []byte("]"))
	return response{message: array, status: http.StatusOK}
}

// handleControl hands an answer to its form, or a cancellation to its call.
// Whatever matches nothing is ignored: it may just be late.
func (s *Server) handleControl(conn *clientConn, m *Message) {
	switch m.method {
	case "":
		s.deliverAnswer(conn.keyOf(m.id), m.result)
	case "notifications/cancelled":
		s.cancelCall(conn.keyOf(m.params["requestId"]))
	}
}
