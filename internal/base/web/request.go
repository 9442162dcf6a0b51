package web

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// TransferPrefix starts the path of every request to the transfer plane.
	TransferPrefix = "/v1/transfers/"
	// Challenge is the WWW-Authenticate header of a 401.
	Challenge = `Bearer realm="xops"`

	// refusalTimeout is how long a client may take to accept a refusal.
	refusalTimeout = 10 * time.Second
	// discardTimeout is how long the body of a refused request is discarded.
	discardTimeout = 3 * time.Second
	// maxDiscarding bounds the connections that are kept open for that.
	maxDiscarding = 256
)

var discarding = semaphore.NewWeighted(maxDiscarding)

// Bearer returns the token of a request that has exactly one Authorization
// header, with the scheme Bearer.
func Bearer(header http.Header) (token string, ok bool) {
	values := header["Authorization"]
	if len(values) != 1 {
		return "", false
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", false
	}
	return strings.TrimLeft(token, " "), true
}

// Refuse is [ReplyAndClose] for an error. Where the cause will pass, it says when to retry.
func Refuse(w http.ResponseWriter, status int, contentType string, body []byte) {
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	ReplyAndClose(w, status, contentType, body)
}

// ReplyAndClose sends a whole reply at once and marks the connection for closing,
// since the sender may be a stranger. It reads nothing of the request's body.
//
// Whoever serves the connection must call [DiscardBody] afterwards. The HTTP door
// does so for every handler behind it, once the request has given up its slots.
func ReplyAndClose(w http.ResponseWriter, status int, contentType string, body []byte) {
	control := http.NewResponseController(w)
	control.SetWriteDeadline(time.Now().Add(refusalTimeout))
	control.EnableFullDuplex()

	header := w.Header()
	header.Set("Connection", "close")
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	w.Write(body)
	control.Flush()
}

// DiscardBody drops what is left of the body of a request after [ReplyAndClose].
// For any other request it does nothing.
//
// Closing a socket with unread data resets the connection, and a proxy that meets
// the reset while it is sending reports 502 in place of the refusal. A client that
// has read the refusal hangs up, so the wait is usually short.
func DiscardBody(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength == 0 || w.Header().Get("Connection") != "close" {
		return
	}
	control := http.NewResponseController(w)
	if discarding.TryAcquire(1) {
		control.SetReadDeadline(time.Now().Add(discardTimeout))
		io.Copy(io.Discard, r.Body)
		discarding.Release(1)
	}
	// Without this, net/http would itself wait for more of the body.
	control.SetReadDeadline(time.Now())
}
