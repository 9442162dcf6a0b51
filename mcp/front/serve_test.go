package front

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/mcp"
)

const legacy = "2025-11-25"

func TestModernHeadersMustMirrorTheBody(t *testing.T) {
	c, body := serve(t).client("a").greet(modern).prepare(7, "tools/call", "echo", "")
	c.with("Mcp-Session-Id", "ignored").post(body).want(200, `"resultType":"complete"`).has("Mcp-Session-Id", "")
	c.with("Mcp-Name", "=?base64?ZWNobw==?=").post(body).want(200)
	for _, wrong := range []client{
		c.with("Mcp-Name"), c.with("Mcp-Name", "Echo"), c.with("Mcp-Name", "echo", "wait"), c.with("Mcp-Name", "=?base64?ZWNobw?="),
		c.with("Mcp-Method"), c.with("Mcp-Method", "tools/list"), c.with("Mcp-Protocol-Version"), c.with("Mcp-Protocol-Version", legacy),
	} {
		wrong.post(body).want(400, `"id":7,"error":{"code":-32020`)
	}
	c.with("Mcp-Protocol-Version", "2030-01-01").post(strings.Replace(body, modern, "2030-01-01", 1)).want(400, `-32022`, `"supported":["2026-07-28"`, `"requested":"2030-01-01"`)
	c.post(ping).want(400, "-32602")
	c.post("["+body+"]").want(400, "-32600")
	c.post("{").want(400, "-32700")
	client.post(c.prepare(1, "prompts/list", "", "")).want(404, "-32601")
	c.call(1, "absent").want(200, "-32602")
}

func TestSessions(t *testing.T) {
	c := serve(t).client("a")
	session := c.greet("2025-06-18")
	session.call(1, "echo").want(200, `"text":"c 1"`)
	session.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).want(202)
	session.post(`{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`).want(200, "-32601")
	session.with("Mcp-Protocol-Version", "1999-01-01").post(ping).want(400, "-32022")
	c.with("Mcp-Session-Id", "of-another-server").post(ping).want(404)

	// Where no form can be shown, none is sent.
	c.call(1, "change").want(200, "asked=false")
	c.with("Mcp-Protocol-Version", legacy).call(1, "change").want(200, "asked=false")
	session.with("Accept", "application/json").call(1, "change").want(200, "asked=false")

	c.greet("2025-03-26").post("["+ping+"]").want(200, `[{"jsonrpc":"2.0","id":1,"result":{}}]`)
	session.post("["+ping+"]").want(400, "-32600")

	session.rig = serve(t) // a restart
	stream := session.call(1, "change")
	session.answer(stream.event())
	stream.want(200, "approved=true")
}

func TestAnswersAndCancellationsStayInTheirSession(t *testing.T) {
	r := serve(t)
	c := r.client("a").greet(legacy)
	stream, call := c.call(1, "change"), c.occupy(2)
	form := stream.event()
	for _, stranger := range []client{r.client("a"), r.client("a").greet(legacy), r.client("b").with("Mcp-Session-Id", c.header.Get("Mcp-Session-Id"))} {
		stranger.answer(form)
		stranger.cancel(2)
	}
	r.finish <- struct{}{}
	r.receive(call).want(200, "finished")
	c.cancel(1)
	contains(t, stream.event(), "notifications/cancelled")
	if rest := stream.event(); rest != "" {
		t.Errorf("a cancelled call got %s", rest)
	}
}

func TestClientVanishesMidCall(t *testing.T) {
	r := serve(t)
	c := r.client("a").greet(modern)
	call := c.occupy(1)
	c.cancel(1) // IDs collide across modern clients, so this is not heeded
	r.finish <- struct{}{}
	r.receive(call).want(200, "finished")
	r.wantCause(nil)
	c.occupy(1).Close()
	r.wantCause(mcp.ErrCancelled)

	c = r.client("a").greet(legacy)
	// With its stream gone, a form holds no slot for two minutes.
	stream := c.call(2, "change")
	stream.event()
	stream.Body.Close()
	r.eventually(r.quotas.ordinary, 0)
}

func TestRequestSentTwiceRunsOnce(t *testing.T) {
	r := serve(t)
	c := r.client("a").greet(legacy)
	c.occupy(1)
	c.call(1, "wait").want(200, "-32600", "was not run")
	c.cancel(1)
	r.wantCause(mcp.ErrCancelled)

	c = r.client("a").greet(modern)
	again := regexp.MustCompile(`"requestState":"[^"]+",`).FindString(c.call(1, "change").rest()) + `"inputResponses":{"approval":` + yes + `},`
	r.client("b").greet(modern).call(2, "change", again).want(200, "-32602")
	c.call(2, "change", again).want(200, "approved=true")
	c.call(2, "change", again).want(200, "approved=false")
}

func TestClientStopsReading(t *testing.T) {
	r := serve(t, func(o *Options) { o.WriteTimeout = 200 * time.Millisecond })
	c, body := r.client("a").prepare(1, "tools/call", "echo", `"arguments":{"size":16000000},`)
	res := r.receive(c.raw(len(body), body))
	r.eventually(r.quotas.ordinary, 0)
	if n, err := res.body.Discard(int(res.ContentLength)); err == nil {
		t.Errorf("all %d bytes were sent, so no write was blocked", n)
	}
}

func TestControlGetsThroughWhenOrdinaryIsFull(t *testing.T) {
	r := serve(t, func(o *Options) { o.MaxRequests = 3 })
	a, b := r.client("a").greet(legacy), r.client("b").greet(legacy)
	r.eventually(r.quotas.ordinary, 0)
	stream := a.call(1, "change")
	a.occupy(2)
	a.post(ping).want(429, "request_limit").has("Retry-After", "1") // the third slot is b's
	a.at("GET", "/v1/transfers/1").post("").want(418)
	r.eventually(r.quotas.ordinary, 2)
	b.occupy(1)
	b.post(ping).want(429)
	b.post(ping + strings.Repeat(" ", smallBody)).want(429)
	b.at("GET", "/v1/transfers/1").post("").want(429)
	b.at("GET", "/healthz").post("").want(200)

	a.answer(stream.event())
	stream.want(200, "approved=true")
	r.eventually(r.quotas.ordinary, 2)
	a.occupy(3)
	a.cancel(2)
	r.wantCause(mcp.ErrCancelled)
}

func TestControlAndReadingHaveLimits(t *testing.T) {
	r := serve(t, func(o *Options) { o.MaxRequests = 2 })
	r.quotas.control.take("a", 1)
	r.client("a").post(`{"jsonrpc":"2.0","method":"x"}`).want(429, "control_limit").has("Retry-After", "1")
	r.client("b").cancel(1)
	r.eventually(r.quotas.reading, 0)
	const most = (2*2 + extraReaders) * 3 / 4
	for range most {
		r.client("a").raw(100, "{")
	}
	r.eventually(r.quotas.reading, most)
	r.client("a").post(ping).want(429, "body_admission_limit")
	r.client("b").post(ping).want(200)
}

func TestQuotaKeepsAShareForEachEndpoint(t *testing.T) {
	takeAll := func(s *quota, holder string) (n int) {
		for s.take(holder, 1) != nil {
			n++
		}
		return n
	}
	for _, test := range []struct {
		owners, holders []string
		want            []int
	}{
		{[]string{"a"}, []string{"a"}, []int{64}},
		{[]string{"a"}, []string{transferHolder, "a"}, []int{32, 32}},
		{[]string{"a", "b"}, []string{"a", "b"}, []int{48, 16}},
		{[]string{"a", "b", "c"}, []string{"c", "a", "b"}, []int{44, 10, 10}},
	} {
		s := newQuota(64)
		s.shareAmong(test.owners)
		var got []int
		for _, holder := range test.holders {
			got = append(got, takeAll(s, holder))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%v took %v, want %v", test.holders, got, test.want)
		}
	}
}

func TestSubscriptionLimit(t *testing.T) {
	const refusal = `"error":{"code":-32603,"message":"Subscription limit reached"}`
	serve(t, func(o *Options) { o.MaxSubscriptions = 0 }).client("a").listen().want(200, refusal).has("Content-Type", "application/json")

	r := serve(t, func(o *Options) { o.MaxRequests, o.MaxSubscriptions = 4, 100 })
	a, b := r.client("a"), r.client("b")
	first := a.listen()
	contains(t, first.event(), "acknowledged")
	a.listen().want(200, refusal)
	r.eventually(r.quotas.ordinary, 1)
	contains(t, b.listen().event(), "acknowledged")
	a.post(ping).want(200)
	first.Body.Close()
	r.eventually(r.quotas.subscriptions, 1)
	contains(t, a.listen().event(), "acknowledged")
}

func TestUpdate(t *testing.T) {
	r := serve(t)
	a, b := r.client("a").greet(legacy), r.client("b")
	listenA, listenB, form, running, arriving := a.listen(), b.listen(), a.call(1, "change"), a.occupy(2), a.raw(len(ping), ping[:1])
	listenA.event()
	listenB.event()
	form.event()
	r.eventually(r.quotas.reading, 1)

	next := slices.Clone(r.served)
	next[0].Token, next[1].Token = tokenOf("new"), nil
	if r.Update(next) == nil {
		t.Fatal("an endpoint without a token was taken")
	}
	a.post(ping).want(200)

	next[1].Token = tokenOf("b")
	check(t, r.Update(next))
	a.post(ping).want(401)
	a.with("Authorization", "Bearer "+secretOf("new")).post(ping).want(200)
	listenA.want(200, `"id":1,"result":{"resultType":"complete"`)
	form.want(200, "notifications/cancelled", "approved=false")
	arriving.Write([]byte(ping[1:]))
	r.receive(arriving).want(401)
	r.finish <- struct{}{}
	r.receive(running).want(200, "finished")

	next[1].Server.SetTools(r.tools[:1])
	contains(t, listenB.event(), "notifications/tools/list_changed")
	check(t, r.Update(next[:1]))
	listenB.want(200, `"resultType":"complete"`)
	b.post(ping).want(404)
}

func TestAWithdrawnTokenStartsNoMoreOfItsBatch(t *testing.T) {
	r := serve(t)
	a := r.client("a")
	_, first := a.prepare(1, "tools/call", "wait", "")
	_, second := a.prepare(2, "tools/call", "echo", "")
	batch := "[" + first + "," + second + "]"
	conn := a.raw(len(batch), batch)
	<-r.waiting
	next := slices.Clone(r.served)
	next[0].Token = tokenOf("new")
	check(t, r.Update(next))
	r.finish <- struct{}{}
	r.receive(conn).want(200, "finished", "the token was withdrawn")
}

func TestShutdown(t *testing.T) {
	r := serve(t)
	c := r.client("a")
	idle, call, listening := r.dial(), c.greet(legacy).occupy(1), c.listen()
	check(t, r.stop())
	r.wantCause(mcp.ErrShutdown)
	r.receive(call).want(200, "service_stopping")
	listening.want(200, `"id":1,"result":{"resultType":"complete"`)
	if _, err := idle.Read(make([]byte, 1)); err == nil {
		t.Error("a connection is still open")
	}
}

func TestStopGetsThroughWhenOrdinaryIsFull(t *testing.T) {
	r := serve(t, func(o *Options) { o.MaxRequests = 2 })
	a, b := r.client("a").greet(modern), r.client("b").greet(modern)
	a.occupy(1)
	b.occupy(1)
	a.call(2, "echo").want(429, "request_limit")
	a.call(2, "stop").want(200, "stopped")
	a.at("GET", "/v1/transfers/1").post("").want(429)
	a.at("DELETE", "/v1/transfers/1").post("").want(418)

	r.eventually(r.quotas.stops, 0)
	for r.quotas.stops.take("a", 1) != nil {
	}
	a.call(2, "stop").want(429, "request_limit")
	b.call(2, "stop").want(200, "stopped")
}

// largeText is an argument that makes a body count against the byte budget.
var largeText = `"arguments":{"text":"` + strings.Repeat("x", 2*smallBody) + `"},`

// fillBytes takes all of the byte budget that an endpoint can get.
func (r *rig) fillBytes(endpoint string) (leases []*lease) {
	for {
		taken := r.quotas.largeBytes.take(endpoint, 2*smallBody)
		if taken == nil {
			return leases
		}
		leases = append(leases, taken)
	}
}

func TestLargeCallWaitsForRoomAndBlocksNoOther(t *testing.T) {
	r := serve(t, func(o *Options) { o.MaxRequests = 2 })
	a := r.client("a").greet(modern)
	leases := r.fillBytes("a")
	c, body := a.prepare(1, "tools/call", "echo", largeText)
	waiting := c.raw(len(body), "")
	r.eventually(r.quotas.waiting, 1)

	a.call(2, "echo", largeText).want(429, "request_limit", "large calls", "nothing ran")
	a.call(3, "echo").want(200)
	a.cancel(4)
	r.client("b").greet(modern).call(1, "echo", largeText).want(200)

	r.eventually(r.quotas.ordinary, 0)
	for _, taken := range leases {
		taken.release()
	}
	io.WriteString(waiting, body)
	r.receive(waiting).want(200, `"size":131072`)
	r.eventually(r.quotas.largeBytes, 0)
}

func TestLargeCallWaitsNoLongerThanBodyTimeout(t *testing.T) {
	r := serve(t, func(o *Options) { o.BodyTimeout = 10 * time.Millisecond })
	r.fillBytes("a")
	r.client("a").call(1, "echo", largeText).want(429, "request_limit", "large calls")
}

func TestBodyHoldsItsOwnSizeUntilTheCallEnds(t *testing.T) {
	r := serve(t)
	c, body := r.client("a").greet(legacy).prepare(1, "tools/call", "change", largeText)
	for _, sent := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body)) /* chunked */} {
		stream := c.send(sent)
		form := stream.event()
		r.eventually(r.quotas.largeBytes, int64(len(body)))
		c.answer(form)
		stream.want(200, "approved=true")
		r.eventually(r.quotas.largeBytes, 0)
	}
}
