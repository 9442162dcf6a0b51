package webhook

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"xops/internal/base/digest"
	"xops/sshx/secret"
)

func addressOf(t *testing.T, url string) *secret.Secret {
	t.Setenv("HOOK", url)
	return &secret.Secret{Store: &secret.Store{Name: "env", Type: secret.TypeEnv}, Item: "HOOK"}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestOthersTextIsInert(t *testing.T) {
	const noisy = "` <!channel> <@U1> @here &lt; [a](https://x.example) <https://x.example|a>\n# *b* \u202e"
	got := Notice{Link: "https://ops.example/requests/1", Who: noisy, Risk: "moderate", Nodes: []string{noisy}, RunAs: noisy, What: noisy, Does: noisy, Why: noisy}.Text()
	ours, link, _ := strings.Cut(got, "Review it: ")
	for _, active := range []string{"<", ">", "@", "&", "](", "://", "\n#", "\u202e"} {
		if strings.Contains(ours, active) {
			t.Errorf("%q is in:\n%s", active, got)
		}
	}
	if spans := strings.Count(ours, "`"); spans != 12 || link != "https://ops.example/requests/1" {
		t.Errorf("want six spans of code, then the link; got:\n%s", got)
	}
}

func TestAMessageIsShortWhateverTheRequest(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	got := Notice{ID: "ab12", Who: "alice", Nodes: strings.Fields(strings.Repeat("web ", 500)), What: long, Why: long}.Text()
	if len(got) > 2000 || !strings.Contains(got, "and 492 more") || !strings.HasSuffix(got, "`xops approvals approve ab12`") {
		t.Errorf("got %d bytes: %.3000s", len(got), got)
	}
}

func TestABusyWebhookIsAskedAgain(t *testing.T) {
	var attempts atomic.Int32
	texts := make(chan string, 1)
	p := NewPoster()
	p.retryDelay = 0
	p.Use(addressOf(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if attempts.Add(1) < maxAttempts {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		var body struct{ Text string }
		json.NewDecoder(r.Body).Decode(&body)
		texts <- r.Header.Get("Content-Type") + " " + body.Text
	})))
	n := Notice{Who: "alice", What: "id"}
	p.Post(n)
	if got, want := <-texts, "application/json "+n.Text(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoErrorHoldsTheURL(t *testing.T) {
	key := digest.Random(12)
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for want, base := range map[string]string{
		"answered 404":          serve(t, http.NotFound),
		"answered 307":          serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP),
		"the connection failed": serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		"is not trusted":        untrusted.URL,
		"is not a URL":          "hooks",
	} {
		err := NewPoster().deliver(addressOf(t, base+"/"+key), "text")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "127.0") {
			t.Errorf("got %v, want %q and no part of the URL", err, want)
		}
	}
}
