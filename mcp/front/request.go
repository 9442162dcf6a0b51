package front

import (
	"cmp"
	"context"
	"log"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"xops/internal/base/text"
	"xops/internal/base/web"
	"xops/mcp"
)

const (
	plainText = "text/plain; charset=utf-8"
	// transferHolder takes slots for transfers. No endpoint has this name.
	transferHolder = web.TransferPrefix
	// maxLoggedMethod bounds an HTTP method in the debug log.
	maxLoggedMethod = 16
)

// An exchange is one request on its way through the door.
type exchange struct {
	door *Door
	w    http.ResponseWriter
	r    *http.Request

	slot  *lease // of whichever quota of requests it is in at the moment
	bytes *lease // nil unless its body is large

	// For the debug log, which must not have the URL: a secret may be in it.
	target  string
	status  int // 0 for a transfer, which has a record of its own
	message *mcp.Message
}

func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")

	x := &exchange{door: d, w: w, r: r}
	refused := x.serve()
	if refused != nil {
		x.status = refused.status
		web.Refuse(w, refused.status, plainText, refused.line())
	}
	if d.options.Debug {
		x.log(refused, time.Since(start))
	}
	web.DiscardBody(w, r)
}

// serve replies, or returns the refusal to send. Either way x then holds no lease.
func (x *exchange) serve() *refusal {
	defer x.releaseLeases()
	if x.door.stop.Err() != nil {
		return errStopping
	}
	path := x.r.URL.Path
	if path == healthPath { // ahead of the Host check, as probes come by address
		return x.serveHealth()
	}
	if !x.door.allowed.host(x.r.Host) {
		return errHost
	}
	crossOrigin, refused := x.checkOrigin()
	if refused != nil {
		return refused
	}
	if crossOrigin && isPreflight(x.r) {
		x.door.options.CORS.setPreflightHeaders(x.w.Header())
		x.replyToAnyone(http.StatusNoContent, "")
		return nil
	}
	if strings.HasPrefix(path, web.TransferPrefix) && x.door.transfers != nil {
		return x.serveTransfer()
	}
	mount := (*x.door.mounts.Load())[path]
	if mount == nil || !x.authenticate(mount) {
		return x.servePerson(mount)
	}
	x.target = mount.Path
	if host, _ := web.SplitPort(x.r.Host); mount.Insecure && !mount.AllowRemote && !isLoopback(host) {
		return errRemote // allowed_hosts let it in, so it came through a proxy
	}
	return x.serveMount(x.door.stop, mount)
}

// checkOrigin reports whether the request is from a page that the cors section
// covers, and if so sets the headers that let the page read the reply.
func (x *exchange) checkOrigin() (crossOrigin bool, refused *refusal) {
	origins := x.r.Header["Origin"]
	if len(origins) == 0 {
		return false, nil
	}
	if len(origins) > 1 {
		return false, errOrigin
	}
	cors := x.door.options.CORS
	if cors != nil {
		x.w.Header().Set("Vary", "Origin")
	}
	if cors.covers(origins[0]) {
		cors.setHeaders(x.w.Header(), origins[0])
		return true, nil
	}
	if !x.door.allowed.origin(origins[0]) {
		return false, errOrigin
	}
	return false, nil
}

func (x *exchange) serveHealth() *refusal {
	x.target = healthPath
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		x.w.Header().Set("Allow", "GET, HEAD")
		return errMethod
	}
	if err := x.door.health.run(); err != nil {
		return unhealthy(err)
	}
	x.replyToAnyone(http.StatusOK, "ok\n")
	return nil
}

func (x *exchange) replyToAnyone(status int, body string) {
	x.status = status
	web.ReplyAndClose(x.w, status, plainText, []byte(body))
}

func (x *exchange) serveTransfer() *refusal {
	x.target = web.TransferPrefix
	cancels := x.r.Method == http.MethodDelete
	if refused := x.takeRequestSlot(transferHolder, cancels); refused != nil {
		return refused
	}
	x.door.transfers.ServeHTTP(x.w, x.r)
	return nil
}

// serveMount serves an authenticated request. Its calls end when stop does.
func (x *exchange) serveMount(stop context.Context, mount *activeMount) *refusal {
	if x.r.Method != http.MethodPost {
		x.w.Header().Set("Allow", http.MethodPost)
		return errMethod
	}
	if mediaType, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")); mediaType != "application/json" {
		return errContentType
	}
	if refused := x.admit(mount); refused != nil {
		return refused
	}
	if mount.isRevoked() { // while the body was on its way
		return x.challenge(wrongTokenChallenge)
	}
	x.status = mount.Server.ServePost(x.w, x.r, mcp.Post{
		Message:      x.message,
		Stop:         stop,
		Revoked:      mount.revoked,
		WriteTimeout: x.door.options.WriteTimeout,
		Subscribe: func() (release func(), ok bool) {
			slot := x.door.quotas.subscriptions.take(mount.Name, 1)
			return slot.release, slot != nil
		},
	})
	return nil
}

// authenticate reports whether the request has the mount's token, or needs none.
func (x *exchange) authenticate(mount *activeMount) bool {
	if mount.Insecure {
		return true
	}
	secret, sent := web.Bearer(x.r.Header)
	return sent && mount.Token.matches(secret)
}

const wrongTokenChallenge = web.Challenge + `, error="invalid_token"`

func (x *exchange) challenge(challenge string) *refusal {
	x.w.Header().Set("WWW-Authenticate", challenge)
	return errToken
}

func (x *exchange) log(refused *refusal, took time.Duration) {
	outcome := "-"
	if x.status != 0 {
		outcome = strconv.Itoa(x.status)
	}
	if refused != nil {
		outcome += " " + refused.code.String()
	} else if x.message != nil {
		outcome += " " + x.message.String()
	}
	method := text.Clip(x.r.Method, maxLoggedMethod)
	log.Printf("http %s %s %s %s %s", x.r.RemoteAddr, method, cmp.Or(x.target, "-"), outcome, took.Round(time.Microsecond))
}
