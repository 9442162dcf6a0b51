package front

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"xops/mcp"
)

const (
	modern = "2026-07-28"
	yes    = `{"action":"accept","content":{"approved":true}}`
	ping   = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	// patience bounds waits that end at once unless something is broken.
	patience = 20 * time.Second
)

func secretOf(name string) string { return name + "-0123456789abcdef0123456789abcdef" }
func tokenOf(name string) *Token  { return new(Token(sha256.Sum256([]byte(secretOf(name))))) }

// A rig is a service with the endpoints a and b, each with a token of its name.
type rig struct {
	t testing.TB
	*Door
	served []Mount
	tools  []*mcp.Tool
	http   *http.Client
	stop   func() error

	waiting chan struct{} // the wait tool has started
	finish  chan struct{} // lets one such call return
	causes  chan error    // why each ended; nil if by finish
}

type args struct {
	Text string `json:"text"`
	Size int    `json:"size"`
}

func serve(t testing.TB, adjust ...func(*Options)) *rig {
	r := &rig{t: t, waiting: make(chan struct{}, 100), finish: make(chan struct{}, 100), causes: make(chan error, 100)}
	r.tools = []*mcp.Tool{
		mcp.NewTool("echo", "", mcp.Hints{}, func(_ context.Context, c *mcp.Call, in args) (any, error) {
			return args{c.Client + strings.Repeat("x", in.Size), len(in.Text)}, nil
		}),
		mcp.NewTool("change", "", mcp.Hints{}, func(ctx context.Context, c *mcp.Call, _ args) (any, error) {
			answer, err := c.Ask(ctx, mcp.Form{Message: "Sure?", Binding: "binding"})
			return args{Text: fmt.Sprintf("approved=%t asked=%t", answer == mcp.Approved, answer != mcp.NoForms)}, err
		}),
		mcp.NewTool("stop", "", mcp.Hints{Stops: true}, func(context.Context, *mcp.Call, args) (any, error) {
			return args{Text: "stopped"}, nil
		}),
		mcp.NewTool("wait", "", mcp.Hints{}, func(ctx context.Context, _ *mcp.Call, _ args) (any, error) {
			r.waiting <- struct{}{}
			select {
			case <-ctx.Done():
			case <-r.finish:
			}
			r.causes <- context.Cause(ctx)
			return args{Text: "finished"}, context.Cause(ctx)
		}),
	}
	for _, name := range []string{"a", "b"} {
		s := mcp.NewServer(mcp.Info{Name: "test", Endpoint: name})
		s.SetTools(r.tools)
		r.served = append(r.served, Mount{Name: name, Path: "/" + name + "/mcp", Token: tokenOf(name), Server: s})
	}
	o := DefaultOptions()
	o.Listen = "127.0.0.1:0"
	for _, f := range adjust {
		f(&o)
	}
	ln, err := o.Open()
	check(t, err)
	r.Door, err = New(o, r.served, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		defer close(ended)
		ended <- r.Serve(ctx, ln)
	}()
	r.http = &http.Client{Transport: new(http.Transport), Timeout: patience}
	r.stop = func() error { cancel(); return <-ended }
	t.Cleanup(func() { check(t, r.stop()) })
	return r
}

// eventually waits for slots, which are freed just after a reply has left.
func (r *rig) eventually(s *quota, taken int64) {
	r.t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		now := s.taken
		s.mu.Unlock()
		if now == taken {
			return
		} else if time.Since(start) > patience {
			r.t.Fatalf("%d slots are taken, want %d", now, taken)
		}
	}
}

// A client is a path and the headers that it sends. Its methods return copies.
type client struct {
	*rig
	method, path string
	header       http.Header
}

func (r *rig) client(endpoint string) client {
	return client{r, "POST", "/" + endpoint + "/mcp", http.Header{}}.with("Authorization", "Bearer "+secretOf(endpoint)).
		with("Content-Type", "application/json").with("Accept", "application/json, text/event-stream")
}

func (c client) with(name string, values ...string) client {
	c.header = c.header.Clone()
	c.header[name] = values
	return c
}

func (c client) at(method, path string) client {
	c.method, c.path = method, path
	return c
}

// greet gives a client of that version, which has forms.
func (c client) greet(version string) client {
	if version == modern {
		return c.with("Mcp-Protocol-Version", modern)
	}
	reply := c.post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+version+
		`","capabilities":{"elicitation":{}},"clientInfo":{"name":"c","version":"1"}}}`).want(200, version)
	return c.with("Mcp-Session-Id", reply.Header.Get("Mcp-Session-Id"))
}

// prepare builds a request in the client's era; members end in a comma.
func (c client) prepare(id int, method, name, members string) (client, string) {
	meta := ""
	if c.header.Get("Mcp-Protocol-Version") == modern {
		c = c.with("Mcp-Method", method).with("Mcp-Name", name)
		meta = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}`
	}
	return c, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{"name":%q,%s"_meta":{%s}}}`, id, method, name, members, meta)
}

func (c client) call(id int, tool string, members ...string) *reply {
	c.t.Helper()
	return client.post(c.prepare(id, "tools/call", tool, strings.Join(members, "")))
}

func (c client) listen() *reply {
	c.t.Helper()
	return client.post(c.greet(modern).prepare(1, "subscriptions/listen", "", `"notifications":{"toolsListChanged":true},`))
}

func (c client) cancel(id int) {
	c.t.Helper()
	c.post(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)).want(202)
}

// answer says yes to a legacy form.
func (c client) answer(form string) {
	c.t.Helper()
	c.post(`{"jsonrpc":"2.0",` + regexp.MustCompile(`"id":"\w+"`).FindString(form) + `,"result":` + yes + `}`).want(202)
}

func (c client) post(body string) *reply { c.t.Helper(); return c.send(strings.NewReader(body)) }

func (c client) send(body io.Reader) *reply {
	c.t.Helper()
	req, err := http.NewRequest(c.method, "http://"+c.options.Listen+c.path, body)
	check(c.t, err)
	req.Header, req.Host = c.header, c.header.Get("Host")
	res, err := c.http.Do(req)
	check(c.t, err)
	c.t.Cleanup(func() { res.Body.Close() })
	return &reply{c.t, res, bufio.NewReader(res.Body)}
}

// raw sends the headers for a body of that length, and as much of it as given.
func (c client) raw(length int, body string) net.Conn {
	c.t.Helper()
	conn := c.dial()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n", c.path, c.options.Listen, length)
	c.header.Write(conn)
	io.WriteString(conn, "\r\n"+body)
	return conn
}

func (r *rig) dial() net.Conn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.options.Listen)
	check(r.t, err)
	conn.SetDeadline(time.Now().Add(patience))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) receive(conn net.Conn) *reply {
	r.t.Helper()
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(r.t, err)
	return &reply{r.t, res, bufio.NewReader(res.Body)}
}

type reply struct {
	t testing.TB
	*http.Response
	body *bufio.Reader
}

// event returns the next message of a stream, or "" at its end.
func (r *reply) event() string {
	r.t.Helper()
	for {
		line, err := r.body.ReadString('\n')
		if data, ok := strings.CutPrefix(line, "data: "); ok || err == io.EOF {
			return data
		}
		check(r.t, err)
	}
}

func (r *reply) rest() string {
	r.t.Helper()
	body, err := io.ReadAll(r.body)
	check(r.t, err)
	return string(body)
}

// want reads to the end.
func (r *reply) want(status int, parts ...string) *reply {
	r.t.Helper()
	body := r.rest()
	if r.StatusCode != status {
		r.t.Errorf("got status %d, want %d: %.300s", r.StatusCode, status, body)
	}
	contains(r.t, body, parts...)
	return r
}

func (r *reply) has(header, value string) *reply {
	r.t.Helper()
	if got := r.Header.Get(header); got != value {
		r.t.Errorf("%s is %q, want %q", header, got, value)
	}
	return r
}

func contains(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s is missing from %.300q", part, got)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) wantCause(want error) {
	r.t.Helper()
	select {
	case got := <-r.causes:
		if got != want {
			r.t.Errorf("the call ended by %v, want %v", got, want)
		}
	case <-time.After(patience):
		r.t.Fatalf("the call goes on, want its end by %v", want)
	}
}

// occupy starts a call of the wait tool, and returns once that runs.
func (c client) occupy(id int, members ...string) net.Conn {
	c.t.Helper()
	c, body := c.prepare(id, "tools/call", "wait", strings.Join(members, ""))
	conn := c.raw(len(body), body)
	select {
	case <-c.waiting:
	case <-time.After(patience):
		c.t.Fatalf("the call did not start: %s", c.receive(conn).rest())
	}
	return conn
}
