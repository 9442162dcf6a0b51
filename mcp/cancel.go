package mcp

import (
	"context"

	"xops/internal/base/fault"
	"xops/internal/base/strictjson"
)

// ErrShutdown is the cause of a call's context ending when the process stops.
var ErrShutdown = fault.New(fault.ServiceStopping, "XOps is stopping; connect again when it is back")

// ErrRevoked is that cause when the caller's own token has ended. It takes the
// place of the call's result.
var ErrRevoked = fault.New(fault.AuthenticationRequired,
	"the token was revoked or has expired; what this call had begun may have run, or may still be running")

// ErrCancelled is that cause when the client cancelled the call.
var ErrCancelled = fault.New(fault.Cancelled, "the client cancelled the call")

var errRepeatedID = failed(codeInvalidRequest,
	"a request with this id is still running, so this copy was not run; wait for the first")

// A requestKey names a request, the client's or ours, that awaits its response.
type requestKey struct {
	session  string
	id       string
	isString bool // 1 and "1" are different IDs
}

func (conn *clientConn) keyOf(id []byte) requestKey {
	if value := strictjson.Value(id); value.IsString() {
		return requestKey{session: conn.session, id: value.Text(), isString: true}
	}
	return requestKey{session: conn.session, id: string(id)}
}

// A requestLink is the connection that a request came on. Its context carries it.
type requestLink struct {
	gone            context.Context
	cancelsByHangUp bool
}

type requestLinkKey struct{}

// HungUp reports whether the connection of a call has closed, so that no answer will arrive.
func HungUp(ctx context.Context) bool {
	link, isCall := ctx.Value(requestLinkKey{}).(requestLink)
	return isCall && link.gone.Err() != nil
}

// ToldToCancel reports whether the client has cancelled a call by a message. In
// 2026-07-28 it does so on HTTP by hanging up, which a broken link looks like too.
func ToldToCancel(ctx context.Context) bool {
	link, _ := ctx.Value(requestLinkKey{}).(requestLink)
	return context.Cause(ctx) == ErrCancelled && !link.cancelsByHangUp
}

// requestContext returns the context of a request, which the client can cancel in
// the way of its era. The caller must call finish when the request is over.
func (s *Server) requestContext(conn *clientConn, m *Message, profile clientProfile) (
	ctx context.Context, finish func(), err *rpcError,
) {
	link := requestLink{gone: conn.gone, cancelsByHangUp: profile.modern() && conn.isHTTP()}
	ctx, cancel := context.WithCancelCause(context.WithValue(conn.stop, requestLinkKey{}, link))
	var forget func()
	switch {
	case link.cancelsByHangUp:
		stopWatching := context.AfterFunc(conn.gone, func() { cancel(ErrCancelled) })
		forget = func() { stopWatching() }
	case conn.session == "": // its IDs cannot be told from other clients'
		forget = func() {}
	default:
		key := conn.keyOf(m.id)
		if !s.addCall(key, cancel) {
			cancel(nil)
			return nil, nil, errRepeatedID
		}
		forget = func() { s.removeCall(key) }
	}
	finish = func() {
		forget()
		cancel(nil)
	}
	return ctx, finish, nil
}

// addCall reports false if a call with that key is open already.
func (s *Server) addCall(key requestKey, cancel context.CancelCauseFunc) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[key] != nil {
		return false
	}
	s.calls[key] = cancel
	return true
}

func (s *Server) removeCall(key requestKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.calls, key)
}

func (s *Server) cancelCall(key requestKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.calls[key]; cancel != nil {
		cancel(ErrCancelled)
	}
}
