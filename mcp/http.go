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
	// Stop ends, with the cause [ErrShutdown], when the process stops.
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
func (s *Server) ServePost(w http.ResponseWriter, r *http.Request, p Post) (status int) {
	out := &httpWriter{w: w, timeout: p.WriteTimeout}
	l := &link{header: r.Header, session: r.Header.Get("Mcp-Session-Id"), stop: p.Stop, gone: r.Context(), revoked: p.Revoked, subscribe: p.Subscribe}
	l.initialized = func(p peer) { w.Header().Set("Mcp-Session-Id", p.sessionID()) }
	if l.session == "" {
		l.peer.version = cmp.Or(r.Header.Get("Mcp-Protocol-Version"), batchVersion)
	} else if known, ok := parseSessionID(l.session); ok {
		l.peer = known
	}
	if accept := r.Header["Accept"]; accept == nil || slices.ContainsFunc(accept, takesStream) {
		l.send = out.event
	}

	t := s.accept(l, p.Message)
	if t == nil {
		out.renew()
		w.WriteHeader(http.StatusAccepted)
		return http.StatusAccepted
	}
	reply := t()
	if out.streaming || reply.frame == nil { // a cancelled call's stream just ends
		out.event(reply.frame)
		return http.StatusOK
	}
	size := 0
	for _, piece := range reply.frame {
		size += len(piece)
	}
	w.Header()["Content-Type"], w.Header()["Content-Length"] = typeJSON, []string{strconv.Itoa(size)}
	w.WriteHeader(reply.status)
	out.write(reply.frame)
	return reply.status
}

var typeJSON = []string{"application/json"}

func takesStream(accept string) bool {
	return strings.Contains(accept, "text/event-stream") || strings.Contains(accept, "*/*")
}

// An httpWriter gives up on a client that stops reading, but not on a slow one.
type httpWriter struct {
	w       http.ResponseWriter
	timeout time.Duration

	mu        sync.Mutex
	streaming bool
}

// event sends a message, or for nil a keep-alive. Events have no IDs, so that no
// client tries to resume.
func (h *httpWriter) event(f frame) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.streaming {
		h.streaming = true
		h.w.Header().Set("Content-Type", "text/event-stream")
		h.w.Header().Set("X-Accel-Buffering", "no")
	}
	if f == nil {
		f = frame{[]byte(": keepalive\n\n")}
	} else {
		f = slices.Concat(frame{[]byte("event: message\ndata: ")}, f, frame{[]byte("\n\n")})
	}
	if err := h.write(f); err != nil {
		return err
	}
	return http.NewResponseController(h.w).Flush()
}

func (h *httpWriter) renew() {
	http.NewResponseController(h.w).SetWriteDeadline(time.Now().Add(h.timeout))
}

func (h *httpWriter) write(f frame) error {
	left := 0 // of the chunk that the deadline is for
	for _, piece := range f {
		for len(piece) > 0 {
			if left == 0 {
				left = writeChunk
				h.renew()
			}
			n, err := h.w.Write(piece[:min(len(piece), left)])
			if err != nil {
				return err
			}
			piece, left = piece[n:], left-n
		}
	}
	return nil
}
