package console

import (
	"cmp"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"xops/internal/base/digest"
	"xops/policy/gate"
)

const (
	sessionLifetime = 8 * time.Hour
	sessionIdleTime = time.Hour
	maxSessions     = 16 // of one person; one more ends the one that was used least lately
	secretBytes     = 32

	csrfField = "csrf"
	// refreshQuery marks a page that reloads itself, which does not keep its session alive.
	refreshQuery = "refreshed"
)

// A session is one browser of one approver.
type session struct {
	key      string // the digest of its cookie
	operator gate.Operator
	csrf     string // each form carries it, and no other site can read it
	began    time.Time
	used     time.Time // under the mutex of sessions

	done atomic.Pointer[string] // what the last form did, until a page has said so
}

func (s *session) expired(now time.Time) bool {
	return now.Sub(s.began) >= sessionLifetime || now.Sub(s.used) >= sessionIdleTime
}

type sessions struct {
	mu    sync.Mutex
	byKey map[string]*session
}

// wallClock goes on while the machine sleeps, as the monotonic clock does not.
func wallClock() time.Time { return time.Now().Round(0) }

// begin returns the cookie of a new session.
func (all *sessions) begin(operator gate.Operator) (cookie string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := wallClock()
	maps.DeleteFunc(all.byKey, func(_ string, s *session) bool { return s.expired(now) })

	var own []*session
	for _, s := range all.byKey {
		if s.operator.Name() == operator.Name() {
			own = append(own, s)
		}
	}
	if len(own) >= maxSessions {
		stalest := slices.MinFunc(own, func(a, b *session) int { return a.used.Compare(b.used) })
		delete(all.byKey, stalest.key)
	}

	cookie = digest.Random(secretBytes)
	key := digest.SumString(cookie)
	all.byKey[key] = &session{key: key, operator: operator, csrf: digest.Random(secretBytes), began: now, used: now}
	return cookie
}

// find returns nil for a cookie that has no live session.
func (all *sessions) find(cookie string, countsAsUse bool) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := wallClock()
	s := all.byKey[digest.SumString(cookie)]
	if s == nil || s.expired(now) {
		return nil
	}
	if countsAsUse {
		s.used = now
	}
	return s
}

func (all *sessions) end(s *session) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byKey, s.key)
}

// cookie is Lax and not Strict, which would ask for the token again at each link
// from a chat. No GET changes anything.
func (c *Console) cookie(value string) *http.Cookie {
	cookie := &http.Cookie{
		Name:     "xops_session",
		Value:    value,
		Path:     cmp.Or(c.prefix, "/"),
		MaxAge:   int(sessionLifetime.Seconds()),
		Secure:   c.isTLS(),
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	}
	switch {
	case c.isTLS() && c.prefix == "":
		cookie.Name = "__Host-" + cookie.Name // which no other host can set
	case c.isTLS():
		cookie.Name = "__Secure-" + cookie.Name
	}
	return cookie
}

// sessionOf returns nil unless the request has a session whose token still holds.
func (c *Console) sessionOf(r *http.Request) *session {
	cookie, err := r.Cookie(c.cookie("").Name)
	if err != nil {
		return nil
	}
	s := c.sessions.find(cookie.Value, r.URL.RawQuery != refreshQuery)
	if s == nil {
		return nil
	}
	if err := c.sources.Gate.CheckOperator(s.operator); err != nil {
		c.sessions.end(s)
		return nil
	}
	return s
}

// signedIn is the only way to a [visit].
func (c *Console) signedIn(handle func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s := c.sessionOf(r)
		if s == nil {
			c.askToSignIn(w, r)
			return
		}
		v := &visit{Console: c, gate: c.sources.Gate, session: s, operator: s.operator, w: w, r: r}
		err := v.checkForm()
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			v.showFailure(err)
		}
	}
}

func onlyReads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead
}

// checkForm refuses a form that is not from one of this session's pages.
func (v *visit) checkForm() error {
	if onlyReads(v.r) {
		return nil
	}
	if err := v.r.ParseForm(); err != nil {
		return failure{http.StatusBadRequest, "The form is too long, or cannot be read. Go back, and shorten what you typed."}
	}
	if subtle.ConstantTimeCompare([]byte(v.field(csrfField)), []byte(v.session.csrf)) != 1 {
		return failure{http.StatusForbidden, "The form is not from this session. Go back, reload the page, and try again."}
	}
	return nil
}
