package front

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"mime"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/mcp"
)

const (
	// smallBody is read before it is known which semaphore a request is for. A
	// longer one needs an ordinary slot first, which bounds the memory in use.
	smallBody = 64 << 10
	// linger is how long net/http may await the rest of a refused body.
	linger = time.Second
	// transferHolder takes ordinary slots for transfers. No endpoint has this name.
	transferHolder = transferPrefix
)

// A refusal is a reply of the front door itself: one line of plain text.
type refusal struct {
	status       int
	code, advice string
}

var (
	errHost     = &refusal{http.StatusMisdirectedRequest, "host_or_origin_denied", "the Host header is not this service's; use its public_url, or add the name to allowed_hosts"}
	errOrigin   = &refusal{http.StatusForbidden, "host_or_origin_denied", "the Origin is not allowed; add it to allowed_origins or cors"}
	errRemote   = &refusal{http.StatusMisdirectedRequest, "host_or_origin_denied", "an endpoint without a token takes only a loopback Host; give it a token, or set allow_remote"}
	errPath     = &refusal{http.StatusNotFound, "not_found", "no endpoint has this path; check the URL"}
	errToken    = &refusal{http.StatusUnauthorized, "authentication_required", "send this endpoint's token, once, as Authorization: Bearer TOKEN"}
	errMethod   = &refusal{http.StatusMethodNotAllowed, "method_not_allowed", "see the Allow header"}
	errType     = &refusal{http.StatusUnsupportedMediaType, "invalid_mcp_body", "send Content-Type: application/json"}
	errBody     = &refusal{http.StatusBadRequest, "invalid_mcp_body", "the body was cut short; nothing ran, so send it again"}
	errSlowBody = &refusal{http.StatusRequestTimeout, "invalid_mcp_body", "the body took longer than body_timeout; nothing ran, so send it again"}
	errTooLarge = &refusal{http.StatusRequestEntityTooLarge, "mcp_body_limit", "the body is over max_body_bytes; send less, or use a file transfer"}
	errReading  = &refusal{http.StatusTooManyRequests, "body_admission_limit", "too many bodies are being read; nothing ran, so try again shortly"}
	errOrdinary = &refusal{http.StatusTooManyRequests, "request_limit", "too many requests are open; nothing ran, so try again shortly"}
	errControl  = &refusal{http.StatusTooManyRequests, "control_limit", "too many replies and notifications are open; try again shortly"}
	errStopping = &refusal{http.StatusServiceUnavailable, "service_stopping", "nothing ran; try again when the service is back"}

	noStore, noSniff = []string{"no-store"}, []string{"nosniff"}
)

// An exchange is one request on its way through.
type exchange struct {
	*Door
	w http.ResponseWriter
	r *http.Request

	release func()       // of the slot that it holds
	target  string       // for the log, which must not have the URL: a secret may be in it
	message *mcp.Message // once read
	status  int
}

func (h *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{Door: h, w: w, r: r, release: func() {}}
	defer func() { x.release() }()
	w.Header()["Cache-Control"], w.Header()["X-Content-Type-Options"] = noStore, noSniff
	start := time.Now()
	outcome := ""
	if refused := x.serve(); refused != nil {
		x.refuse(refused)
		outcome = " " + refused.code
	} else if x.message != nil {
		outcome = " " + x.message.String()
	}
	if h.options.Debug {
		status := "-" // a transfer's is in its own record
		if x.status != 0 {
			status = strconv.Itoa(x.status)
		}
		log.Printf("http %s %s %s %s%s %s", r.RemoteAddr, text.Clip(r.Method, 16), cmp.Or(x.target, "-"), status, outcome, time.Since(start).Round(time.Microsecond))
	}
}

func (x *exchange) serve() *refusal {
	header, origins := x.w.Header(), x.r.Header["Origin"]
	preflight := x.r.Method == http.MethodOptions && x.r.Header.Get("Access-Control-Request-Method") != ""
	switch path := x.r.URL.Path; {
	case x.stop.Err() != nil:
		return errStopping
	case path == healthPath: // ahead of the Host check, as probes come by address
		if x.target = path; x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
			header.Set("Allow", "GET, HEAD")
			return errMethod
		}
		if x.options.Health != nil && x.options.Health() != nil {
			return &refusal{http.StatusServiceUnavailable, "unhealthy", "run xops doctor on the gateway"}
		}
		x.reply(http.StatusOK, "ok\n")
	case !x.names.allowHost(x.r.Host):
		return errHost
	case len(origins) > 1:
		return errOrigin
	case len(origins) == 1 && !x.options.CORS.grant(header, origins[0], preflight) && !slices.Contains(x.names.origins, origins[0]):
		return errOrigin
	case preflight && header.Get("Access-Control-Allow-Origin") != "":
		x.reply(http.StatusNoContent, "")
	case strings.HasPrefix(path, transferPrefix) && x.transfers != nil:
		if x.target = transferPrefix; !x.hold(x.ordinary, transferHolder) {
			return errOrdinary
		}
		x.transfers.ServeHTTP(x.w, x.r)
	default:
		return x.serveEndpoint((*x.routes.Load())[path])
	}
	return nil
}

func (x *exchange) serveEndpoint(e *route) *refusal {
	if e == nil {
		return errPath
	}
	x.target = e.Path
	if name, _ := splitPort(x.r.Host); e.Insecure && !e.AllowRemote && !loopback(name) {
		return errRemote // allowed_hosts let it in, so it came through a proxy
	}
	if challenge := e.Token.challenge(x.r.Header["Authorization"]); challenge != "" {
		x.w.Header().Set("WWW-Authenticate", challenge)
		return errToken
	}
	if x.r.Method != http.MethodPost {
		x.w.Header().Set("Allow", http.MethodPost)
		return errMethod
	}
	if kind := x.r.Header.Get("Content-Type"); kind != "application/json" {
		if kind, _, _ = mime.ParseMediaType(kind); kind != "application/json" {
			return errType
		}
	}
	if refused := x.admit(e.Name); refused != nil {
		return refused
	}
	select {
	case <-e.revoked: // while the body was on its way
		x.w.Header().Set("WWW-Authenticate", realm+invalidToken)
		return errToken
	default:
	}
	x.status = e.Server.ServePost(x.w, x.r, mcp.Post{
		Message: x.message, Stop: x.stop, Revoked: e.revoked, WriteTimeout: x.options.WriteTimeout,
		Subscribe: func() (func(), bool) { return x.subscriptions.take(e.Name) },
	})
	return nil
}

// admit reads the message and leaves x with a slot of the right kind.
func (x *exchange) admit(endpoint string) *refusal {
	limit := x.options.MaxBodyBytes
	if x.r.ContentLength > limit {
		return errTooLarge
	}
	if !x.hold(x.reading, endpoint) {
		return errReading
	}
	if x.r.ContentLength != 0 { // net/http lifts the deadline at the body's end
		http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(x.options.BodyTimeout))
	}
	var body bytes.Buffer
	read := func(upTo int64) error {
		body.Grow(int(min(max(x.r.ContentLength, 0), upTo)) + bytes.MinRead)
		_, err := body.ReadFrom(io.LimitReader(x.r.Body, upTo+1-int64(body.Len())))
		return err
	}
	err := read(min(smallBody, limit))
	large := body.Len() > smallBody
	if err == nil && large {
		if !x.hold(x.ordinary, endpoint) {
			return errOrdinary
		}
		err = read(limit)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSlowBody
	case err != nil:
		return errBody
	case int64(body.Len()) > limit:
		return errTooLarge
	}
	x.message = mcp.Parse(body.Bytes())
	switch control := x.message.Control(); {
	case large:
	case control && !x.hold(x.control, endpoint):
		return errControl
	case !control && !x.hold(x.ordinary, endpoint):
		return errOrdinary
	}
	return nil
}

// hold trades the slot that x has for one of s.
func (x *exchange) hold(s *slots, holder string) bool {
	release, ok := s.take(holder)
	if ok {
		x.release()
		x.release = release
	}
	return ok
}

func (x *exchange) refuse(r *refusal) {
	if r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable {
		x.w.Header().Set("Retry-After", "1")
	}
	x.reply(r.status, fmt.Sprintf("%s: %s\n", r.code, r.advice))
}

func (x *exchange) reply(status int, body string) {
	control := http.NewResponseController(x.w)
	control.SetWriteDeadline(time.Now().Add(x.options.WriteTimeout))
	if x.message == nil { // the sender may be a stranger, who gets no connection to keep
		x.w.Header().Set("Connection", "close")
		control.SetReadDeadline(time.Now().Add(linger))
	}
	x.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	x.w.WriteHeader(status)
	x.status = status
	io.WriteString(x.w, body)
}
