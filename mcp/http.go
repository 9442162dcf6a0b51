package mcp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Post is an HTTP request that the front door has authenticated, read and admitted.
type Post struct {
	Message *Message
	// Stop ends, with the cause [ErrShutdown], when the process stops, or with
	// [ErrRevoked].
	Stop context.Context
	// Revoked is closed when the request's token stops being valid. That ends a
	// subscription, a form and the rest of a batch; a call that is running finishes.
	Revoked <-chan struct{}
	// Subscribe takes a slot for a subscription, if there is one.
	Subscribe    func() (release func(), ok bool)
	WriteTimeout time.Duration
}

// ServePost answers with one JSON body if it can, and with an event stream once
// anything has to go ahead of the response. It returns the status.
func (s *Server) ServePost(w http.ResponseWriter, r *http.Request, post Post) (status int) {
	out := &httpWriter{w: w, timeout: post.WriteTimeout}
	conn := &clientConn{
		header:      r.Header,
		session:     r.Header.Get(headerSession),
		profile:     profileFromHeader(r.Header),
		stop:        post.Stop,
		gone:        r.Context(),
		revoked:     post.Revoked,
		subscribe:   post.Subscribe,
		initialized: func(profile clientProfile) { w.Header().Set(headerSession, profile.sessionID()) },
	}
	if acceptsStream(r.Header) {
		conn.stream = out
	}
	respond := s.accept(conn, post.Message)
	if respond == nil {
		out.renewDeadline()
		w.WriteHeader(http.StatusAccepted)
		return http.StatusAccepted
	}
	return out.finish(respond())
}

func profileFromHeader(header http.Header) clientProfile {
	if session := header.Get(headerSession); session != "" {
		return parseSessionID(session)
	}
	// The specification names the revision to assume where no header does.
	return clientProfile{version: cmp.Or(header.Get(headerVersion), batchVersion)}
}

func acceptsStream(header http.Header) bool {
	accepted := header["Accept"]
	return accepted == nil || slices.ContainsFunc(accepted, func(types string) bool {
		return strings.Contains(types, "text/event-stream") || strings.Contains(types, "*/*")
	})
}

// An httpWriter is the stream of one HTTP request. It gives up on a client that
// stops reading, but not on a slow one.
type httpWriter struct {
	w       http.ResponseWriter
	timeout time.Duration

	mu        sync.Mutex
	streaming bool // the reply has begun as an event stream
}

// finish writes the response. Nothing else uses h by then.
func (h *httpWriter) finish(reply response) (status int) {
	switch {
	case reply.message == nil: // a cancelled call's stream just ends
		h.keepAlive()
		return http.StatusOK
	case h.streaming:
		h.send(reply.message)
		return http.StatusOK
	}
	h.w.Header().Set("Content-Type", "application/json")
	h.w.Header().Set("Content-Length", strconv.Itoa(len(reply.message)))
	h.w.WriteHeader(reply.status)
	h.write(reply.message)
	return reply.status
}

// send gives its event no ID, so that no client tries to resume the stream.
func (h *httpWriter) send(message []byte) error {
	return h.writeEvent(slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n")))
}

func (h *httpWriter) keepAlive() error {
	return h.writeEvent([]byte(": keepalive\n\n"))
}

func (h *httpWriter) writeEvent(event []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.streaming {
		h.streaming = true
		h.w.Header().Set("Content-Type", "text/event-stream")
		h.w.Header().Set("X-Accel-Buffering", "no")
	}
	if err := h.write(event); err != nil {
		return err
	}
	return http.NewResponseController(h.w).Flush()
}

func (h *httpWriter) write(data []byte) error {
	for chunk := range slices.Chunk(data, writeChunk) {
		h.renewDeadline()
		if _, err := h.w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (h *httpWriter) renewDeadline() {
	http.NewResponseController(h.w).SetWriteDeadline(time.Now().Add(h.timeout))
}
