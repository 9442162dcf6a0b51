package front

import (
	"bytes"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/web"
)

func TestBearer(t *testing.T) {
	c := serve(t).client("a")
	const missing, wrong = `Bearer realm="xops"`, `Bearer realm="xops", error="invalid_token"`
	right := "Bearer " + secretOf("a")
	for _, test := range []struct {
		sent      []string
		challenge string
	}{
		{nil, missing}, {[]string{right, right}, missing}, {[]string{"Basic " + secretOf("a")}, missing}, {[]string{secretOf("a")}, missing},
		{[]string{"Bearer"}, wrong}, {[]string{right + "x"}, wrong}, {[]string{"Bearer " + secretOf("b")}, wrong},
	} {
		c.with("Authorization", test.sent...).post(ping).want(401, "authentication_required").has("WWW-Authenticate", test.challenge)
	}
	c.with("Authorization", "bearer "+secretOf("a")).post(ping).want(200).has("Cache-Control", "no-store")
	c.greet("2025-11-25").with("Authorization").post(ping).want(401)
	c.with("Authorization").at("POST", "/a/mcp?access_token="+secretOf("a")).post(ping).want(401)
	c.with("Authorization").at("GET", c.path).post("").want(401)
	// The refusal comes though the body never does.
	c.receive(c.with("Authorization").raw(1000, "")).want(401)
}

func TestPathsAndMethods(t *testing.T) {
	c := serve(t).client("a")
	for _, path := range []string{"/", "/mcp", "/sse", "/a/mcp/", "/A/mcp", "/b/../a/mcp", "/v1/transfers"} {
		c.at("POST", path).post(ping).want(404)
	}
	for _, method := range []string{"GET", "DELETE", "PUT", "OPTIONS"} {
		c.greet("2025-11-25").at(method, c.path).post("").want(405).has("Allow", "POST")
	}
	c.with("Content-Type", "text/plain").post(ping).want(415)
	c.with("Content-Type").post(ping).want(415)
	c.with("Content-Type", "Application/JSON; charset=utf-8").post(ping).want(200)
	c.with("Authorization").at("PUT", "/v1/transfers/1/content").post("data").want(418)
	if body := c.with("Authorization").with("Host", "probe.test").at("GET", "/healthz").post("").rest(); body != "ok\n" {
		t.Errorf("/healthz says %q", body)
	}
}

func TestHostAndOrigin(t *testing.T) {
	c := serve(t).client("a")
	_, port := web.SplitPort(c.options.Listen)
	c.with("Host", "localhost"+port).with("Origin", "http://localhost"+port).post(ping).want(200)
	c.with("Host", "[::1]:9000").post(ping).want(200)
	for _, host := range []string{"rebound.test" + port, "localhost.rebound.test", "localhost:1.rebound.test"} {
		c.with("Host", host).with("Authorization").post(ping).want(421, "host_or_origin_denied")
		c.with("Host", host).at("GET", "/v1/transfers/1").post("").want(421)
	}
	for _, origin := range []string{"http://page.test", "http://localhost:1", "https://localhost" + port, "null", ""} {
		c.with("Origin", origin).with("Authorization").post(ping).want(403, "host_or_origin_denied")
	}
	c.with("Origin", "http://localhost"+port, "http://page.test").post(ping).want(403)

	c = serve(t, func(o *Options) {
		o.PublicURL, o.AllowedHosts, o.AllowedOrigins = "https://MCP.test:443/", []string{"Any.test:*", "one.test:81"}, []string{"https://App.test:443"}
	}).client("a")
	for host, status := range map[string]int{
		"mcp.test": 200, "MCP.test:443": 200, "any.test": 200, "any.test:5": 200, "one.test:81": 200,
		"mcp.test:80": 421, "one.test": 421, "x.any.test:5": 421, c.options.Listen: 421,
	} {
		c.with("Host", host).post(ping).want(status)
	}
	for origin, status := range map[string]int{"https://mcp.test": 200, "https://app.test": 200, "http://mcp.test": 403, "https://any.test": 403} {
		c.with("Host", "mcp.test").with("Origin", origin).post(ping).want(status).has("Access-Control-Allow-Origin", "")
	}
}

func TestCORS(t *testing.T) {
	preflight := func(c client) *reply {
		return c.with("Authorization").with("Access-Control-Request-Method", "POST").at("OPTIONS", c.path).post("")
	}
	page := func(cors *CORS) client {
		return serve(t, func(o *Options) { o.CORS = cors }).client("a").with("Origin", "https://app.test")
	}
	preflight(page(nil)).want(403)

	c := page(&CORS{Origin: []string{"*"}})
	preflight(c).want(204).has("Access-Control-Allow-Origin", "*").has("Access-Control-Allow-Credentials", "").
		has("Access-Control-Allow-Methods", "GET, POST").has("Access-Control-Allow-Headers", corsAllowed).has("Access-Control-Max-Age", "86400")
	c.post(ping).want(200).has("Access-Control-Expose-Headers", "Content-Type, Authorization, Mcp-Session-Id")
	c.with("Authorization").post(ping).want(401).has("Access-Control-Allow-Origin", "*")
	c.with("Host", "rebound.test").post(ping).want(421)

	c = page(&CORS{[]string{"https://app.test"}, []string{"POST", "PUT"}, []string{"X-A"}, []string{"X-B"}, true, new(0)})
	preflight(c).want(204).has("Access-Control-Allow-Origin", "https://app.test").has("Vary", "Origin").has("Access-Control-Allow-Credentials", "true").
		has("Access-Control-Allow-Methods", "POST, PUT").has("Access-Control-Allow-Headers", "X-A").has("Access-Control-Max-Age", "0")
	c.post(ping).want(200).has("Access-Control-Expose-Headers", "X-B")
	preflight(c.with("Origin", "https://app.test.other.test")).want(403).has("Access-Control-Allow-Origin", "")
}

func TestBodyLimit(t *testing.T) {
	for _, limit := range []int{100, smallBody, 3 * smallBody} {
		c := serve(t, func(o *Options) { o.MaxBodyBytes = int64(limit) }).client("a")
		full := ping + strings.Repeat(" ", limit-len(ping))
		c.post(full).want(200)
		c.receive(c.raw(limit+1, "")).want(413, "mcp_body_limit")
		chunked := func(s string) io.Reader { return io.MultiReader(strings.NewReader(s)) }
		c.send(chunked(full)).want(200)
		c.send(chunked(full + " ")).want(413)
	}
	serve(t).client("a").call(1, "echo", `"arguments":{"text":"`+strings.Repeat("x", 10_000_000)+`"},`).want(200, `"size":10000000`)
}

func TestDeadlines(t *testing.T) {
	const short = 2 * time.Second
	c := serve(t, func(o *Options) { o.HeaderTimeout, o.BodyTimeout, o.WriteTimeout = short, short, short }).client("a")
	call := c.greet(modern).occupy(1)
	silent, slow, stranger := c.dial(), c.raw(100, "{"), c.with("Authorization").raw(100, "{")
	c.receive(slow).want(408)
	for _, conn := range []io.Reader{silent, stranger} {
		_, err := io.ReadAll(conn)
		check(t, err)
	}
	// A call outlasts them all, as a stream that shows life.
	stream := c.receive(call).has("Content-Type", "text/event-stream").has("X-Accel-Buffering", "no")
	time.Sleep(short)
	c.finish <- struct{}{}
	stream.want(200, ": keepalive\n\n", "event: message\ndata: ", "finished")
}

func TestSilentConnectionsKeepNoClientOut(t *testing.T) {
	c := serve(t, func(o *Options) { o.MaxRequests, o.HeaderTimeout = 2, time.Hour }).client("a")
	const extra = 10
	closed := make(chan error, 2*extraConnections)
	for range extraConnections + connectionsPerRequest*2 + extra {
		conn := c.dial()
		go func() {
			_, err := conn.Read(make([]byte, 1))
			closed <- err
		}()
	}
	for range extra {
		if err := <-closed; err != io.EOF {
			t.Fatalf("got %v, want the service to close what is over its limit", err)
		}
	}
	c.post(ping).want(200)
	if !c.with("Authorization").at("GET", "/healthz").post("").Close {
		t.Error("a stranger may keep its connection")
	}
}

func TestIdleConnectionsKeepNoOtherEndpointOut(t *testing.T) {
	r := serve(t, func(o *Options) { o.MaxRequests = 8 })
	for range maxConnections(r.options) {
		r.receive(r.client("a").raw(len(ping), ping)).want(200)
	}
	r.client("b").post(ping).want(200)
}

func TestDebugLogHoldsNoSecret(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	c := serve(t, func(o *Options) { o.Debug = true }).client("a")
	c.call(1, "echo", `"arguments":{"text":"hunter2"},`).want(200)
	c.call(1, "a\nforged line").want(200)
	c.with("Authorization", "Bearer hunter2").at("POST", "/a/mcp?hunter2").post(ping).want(401)
	c.at("GET", "/hunter2").post("").want(404)
	c.at("GET", "/v1/transfers/hunter2").post("").want(418)
	check(t, c.stop())
	contains(t, logged.String(), "POST /a/mcp 200 tools/call echo ", "POST /a/mcp 401 authentication_required ")
	if s := logged.String(); strings.Count(s, "\n") != 5 || strings.Contains(s, "hunter2") || strings.Contains(s, secretOf("a")) {
		t.Errorf("logged:\n%s", s)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for _, test := range []struct {
		key    string
		adjust func(*Options)
	}{
		{"listen", func(o *Options) { o.Listen = "8080" }},
		{"listen", func(o *Options) { o.Listen = "localhost:65536" }},
		{"public_url", func(o *Options) { o.Listen = ":8080" }},
		{"public_url", func(o *Options) { o.PublicURL = "https://mcp.test/mcp" }},
		{"public_url", func(o *Options) { o.PublicURL = "https://user:secret@mcp.test" }},
		{"public_url", func(o *Options) { o.PublicURL = "ftp://mcp.test" }},
		{"public_url", func(o *Options) { o.PublicURL = "mcp.test:8080" }},
		{"public_url", func(o *Options) { o.PublicURL = "http://mcp.test:80800" }},
		{"public_url", func(o *Options) { o.PublicURL = "http://mcp.test:0" }},
		{"endpoint", func(o *Options) { o.Endpoint = "mcp" }},
		{"endpoint", func(o *Options) { o.Endpoint = "/a/../mcp" }},
		{"endpoint", func(o *Options) { o.Endpoint = "/healthz" }},
		{"endpoint", func(o *Options) { o.Endpoint = "/v1/transfers/mcp" }},
		{"allowed_hosts", func(o *Options) { o.AllowedHosts = []string{"*"} }},
		{"allowed_hosts", func(o *Options) { o.AllowedHosts = []string{"https://mcp.test"} }},
		{"allowed_origins", func(o *Options) { o.AllowedOrigins = []string{"null"} }},
		{"allowed_origins", func(o *Options) { o.AllowedOrigins = []string{"*"} }},
		{"cors.origin", func(o *Options) { o.CORS = &CORS{} }},
		{"cors.origin", func(o *Options) { o.CORS = &CORS{Origin: []string{"https://*.test"}} }},
		{"cors.credentials", func(o *Options) { o.CORS = &CORS{Origin: []string{"https://a.test", "*"}, Credentials: true} }},
		{"cors.methods", func(o *Options) { o.CORS = &CORS{Origin: []string{"*"}, Methods: []string{"GET\r\nX: y"}} }},
	} {
		o := DefaultOptions()
		test.adjust(&o)
		if err := o.Validate(); err == nil || !strings.HasPrefix(err.Error(), "mcp."+test.key+": ") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v, want an error for %s", o, err, test.key)
		}
	}
}

func TestLoopbackRule(t *testing.T) {
	for _, test := range []struct {
		listen, public string
		local          bool
	}{
		{"127.0.0.1:80", "", true}, {"[::1]:80", "", true}, {"localhost:80", "https://[::1]:8443", true},
		{"127.0.0.1:80", "https://mcp.test", false}, {"127.0.0.1:80", "http://localhost.test", false},
		{"0.0.0.0:80", "http://localhost", false}, {":80", "http://127.0.0.1", false},
	} {
		o, open := DefaultOptions(), Mount{Name: "open", Insecure: true}
		o.Listen, o.PublicURL = test.listen, test.public
		_, err := New(o, []Mount{open}, nil)
		if test.local {
			check(t, err)
		} else if bad, ok := errors.AsType[*fault.BadSetting](err); !ok || strings.Join(bad.Key, ".") != "endpoints.open.auth" {
			t.Errorf("%+v: got %v, want a refusal of endpoints.open.auth", test, err)
		}
		open.AllowRemote = true
		check(t, o.Check([]Mount{open}))
		o.CORS = &CORS{Origin: []string{"*"}}
		if o.Check([]Mount{open}) == nil {
			t.Error("any page may use an endpoint with no token")
		}
	}
	if DefaultOptions().Check([]Mount{{Name: "forgot its token"}}) == nil {
		t.Error("an endpoint is open without saying so")
	}
}

func TestAllowedHostsOpenNoEndpointWithoutAToken(t *testing.T) {
	r := serve(t, func(o *Options) { o.AllowedHosts = []string{"proxy.test"} })
	open := r.client("a").with("Authorization")
	r.served[0].Token, r.served[0].Insecure = nil, true
	for _, remote := range []bool{false, true, false} {
		r.served[0].AllowRemote = remote
		check(t, r.Update(r.served))
		open.with("Host", "proxy.test").post(ping).want(map[bool]int{false: 421, true: 200}[remote])
		open.with("Host", "[::1]:80").post(ping).want(200)
		r.client("b").with("Host", "proxy.test").post(ping).want(200)
	}
}

func TestReadToken(t *testing.T) {
	file, secret := filepath.Join(t.TempDir(), "token"), secretOf("a")
	for _, content := range []string{secret, secret + "\n", secret + "\r\n", "\ufeff" + secret + "\r\n", secret + "\n\n\n", secret + " \r\n", " \n" + secret + "\n  \n"} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		if got, err := ReadToken(file, ""); err != nil || *got != *tokenOf("a") {
			t.Errorf("%q: %v", content, err)
		}
	}
	t.Setenv("A_TOKEN", secret)
	if got, err := ReadToken("", "A_TOKEN"); err != nil || *got != *tokenOf("a") {
		t.Error(err)
	}
	refused := func(file, env, want string) {
		t.Helper()
		if _, err := ReadToken(file, env); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:31]) {
			t.Errorf("got %v, want %q and no secret", err, want)
		}
	}
	refused(file, "A_TOKEN", "one of")
	refused("", "", "one of")
	refused("", "UNSET_TOKEN", "$UNSET_TOKEN is unset")
	refused("", secret, "never the token")
	refused(filepath.Dir(file), "", "regular file")
	if os.Symlink(file, file+".link") == nil {
		refused(file+".link", "", "regular file")
	}
	for _, content := range []string{secret[:31], secret + " x", secret + "\u200b\n", secret + "\n" + secret, strings.Repeat("x", 4097), secret + strings.Repeat("\n", 9000) + "x"} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		refused(file, "", "32 to 4096 bytes")
	}
	check(t, os.WriteFile(file, []byte("\n"), 0o600))
	refused(file, "", "is empty")
	t.Setenv("A_TOKEN", secret+"\n")
	refused("", "A_TOKEN", "without whitespace")
}

func TestHealthNamesTheCauseButNoPath(t *testing.T) {
	var failure atomic.Pointer[os.PathError]
	c := serve(t, func(o *Options) {
		o.Health = func() error {
			if err := failure.Load(); err != nil {
				return err
			}
			return nil
		}
	}).client("a").with("Authorization").at("GET", "/healthz")
	c.post("").want(200, "ok")
	failure.Store(&os.PathError{Op: "write", Path: "/private/audit.log", Err: syscall.ENOSPC})
	reply := c.post("")
	want := "unhealthy: the service cannot keep its records (" + syscall.ENOSPC.Error() + "); run xops doctor on the gateway\n"
	if got := reply.rest(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	reply.want(503)
	failure.Store(nil)
	c.post("").want(200, "ok")
}

func TestHealthIsCheckedAtALimitedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		health := healthCheck{check: func() error { return nil }}
		start := time.Now()
		for range 5 {
			health.run()
		}
		if got, want := time.Since(start), 4*healthInterval; got != want {
			t.Errorf("five checks took %v, want %v", got, want)
		}
	})
}

// A proxy sends the whole body before it reads, and asks for the connection to close.
func TestRefusalReachesAClientThatIsStillSending(t *testing.T) {
	r := serve(t)
	const size = 8 << 20 // more than the sockets can buffer
	conn := r.client("a").with("Authorization").with("Connection", "close").raw(size, "")
	reply := r.receive(conn)
	for _, q := range []*quota{r.quotas.reading, r.quotas.waiting, r.quotas.largeBytes, r.quotas.ordinary} {
		r.eventually(q, 0)
	}
	if _, err := conn.Write(make([]byte, size)); err != nil {
		t.Errorf("got %v, want the body to be taken and dropped", err)
	}
	reply.want(401, "authentication_required")
}
