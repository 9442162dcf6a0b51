package console

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"xops/internal/console/markup"
	"xops/mcp/front"
)

const (
	maxRefusals   = 10 // in one window; further wrong tokens are told to wait
	refusalWindow = time.Minute
)

// refusals counts the sign-ins that failed, of all senders together, since behind a
// proxy all have one address. A right token passes whatever the count: it is too long
// to guess, and a stranger must not be able to lock approvers out.
type refusals struct {
	mu    sync.Mutex
	since time.Time
	count int
}

// add reports whether the limit is passed.
func (f *refusals) add() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.since) >= refusalWindow {
		f.since = time.Now()
		f.count = 0
	}
	f.count++
	return f.count > maxRefusals
}

// askToSignIn remembers the page that was asked for, so that a link leads to its request.
func (c *Console) askToSignIn(w http.ResponseWriter, r *http.Request) {
	switch {
	case !onlyReads(r):
		c.sendSignIn(w, http.StatusUnauthorized, "/", "Nothing was done, because your session has ended. Sign in again.")
	case r.URL.Path == "/":
		c.redirect(w, r, "/sign-in")
	default:
		c.redirect(w, r, "/sign-in?next="+url.QueryEscape(r.URL.RequestURI()))
	}
}

// ownPath returns next if it is a path that no browser can read as another site's, or else "/".
func ownPath(next string) string {
	path, _, _ := strings.Cut(next, "?")
	if !strings.HasPrefix(path, "/") || !isPlainPath(path) {
		return "/"
	}
	return next
}

func (c *Console) showSignIn(w http.ResponseWriter, r *http.Request) {
	next := ownPath(r.URL.Query().Get("next"))
	if c.sessionOf(r) != nil {
		c.redirect(w, r, next)
		return
	}
	c.sendSignIn(w, http.StatusOK, next, "")
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	r.ParseForm() // a form that cannot be read has no token
	next := ownPath(r.PostForm.Get("next"))
	operator, err := c.sources.Gate.SignIn(strings.TrimSpace(r.PostForm.Get("token")), front.Peer(r))
	if err != nil {
		c.refuseSignIn(w, next)
		return
	}
	if earlier := c.sessionOf(r); earlier != nil {
		c.sessions.end(earlier)
	}
	http.SetCookie(w, c.cookie(c.sessions.begin(operator)))
	c.redirect(w, r, next)
}

// refuseSignIn does not say what is wrong with the token; the audit log does.
func (c *Console) refuseSignIn(w http.ResponseWriter, next string) {
	if c.refusals.add() {
		w.Header().Set("Retry-After", "60")
		w.Header().Set("Connection", "close")
		c.sendSignIn(w, http.StatusTooManyRequests, next, "Too many wrong tokens have been tried. Check yours, and wait a minute.")
		return
	}
	c.sendSignIn(w, http.StatusUnauthorized, next,
		"That token does not open the console. It must have the approve role, and be neither expired nor revoked.")
}

func (c *Console) sendSignIn(w http.ResponseWriter, status int, next, problem string) {
	body := markup.Fill(`<main><form class="card stack sign-in" method="post" action="{}">
<p class="brand"><img src="{}" alt="">XOps</p>
<h1>Sign in</h1>
{}
<label>Approver's token<input type="password" name="token" autocomplete="current-password" required autofocus></label>
<input type="hidden" name="next" value="{}">
<button class="primary">Sign in</button>
<p class="soft">An operator makes one on the XOps host:<br><code>xops people add NAME --role approve</code></p>
</form></main>`, c.link("/sign-in"), c.link("/icon.svg"), notice(toneBad, problem), next)
	c.sendDocument(w, status, "Sign in", markup.HTML{}, body)
}

func (v *visit) signOut() error {
	v.sessions.end(v.session)
	gone := v.cookie("")
	gone.MaxAge = -1
	http.SetCookie(v.w, gone)
	v.redirect(v.w, v.r, "/sign-in")
	return nil
}
