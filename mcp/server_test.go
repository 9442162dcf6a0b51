package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const wantServerMeta = `"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"test","version":"1.2"}}`

func TestInitializeOffersAVersion(t *testing.T) {
	p := dial(t, newFixture("e"), StdioOptions{})
	for asked, offered := range map[string]string{
		"2025-03-26": "2025-03-26", "2025-06-18": "2025-06-18", "2025-11-25": "2025-11-25",
		"2024-11-05": "2024-11-05", "2024-10-07": "2025-11-25", modernVersion: "2025-11-25",
	} {
		p.request(0, "initialize", fmt.Sprintf(`"protocolVersion":%q,`, asked))
		equal(t, p.read().raw, `{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"`+offered+
			`","capabilities":{"tools":{}},"serverInfo":{"name":"test","version":"1.2"},"instructions":"Use the tools."}}`)
	}
}

func TestEraIsChosenPerRequest(t *testing.T) {
	p := dial(t, newFixture("e"), StdioOptions{})
	legacy := p.meta
	equal(t, p.call("echo", "too early").Error.Code, codeInvalidParams)
	p.request(1, "ping", "")
	equal(t, p.read().raw, `{"jsonrpc":"2.0","id":1,"result":{}}`)
	for range 2 {
		p.greet(modernVersion).request("1", "server/discover", "")
		equal(t, p.read().raw, `{"jsonrpc":"2.0","id":"1","result":{"resultType":"complete","supportedVersions":["2026-07-28","2025-11-25","2025-06-18","2025-03-26"],`+
			`"capabilities":{"tools":{"listChanged":true}},"instructions":"Use the tools.","ttlMs":60000,"cacheScope":"private",`+wantServerMeta+`}}`)
	}
	const content = `"content":[{"type":"text","text":"{\"text\":\"a\\\"<\\n\"}"}],"structuredContent":{"text":"a\"<\n"}`
	p.greet("2025-06-18")
	equal(t, p.call("echo", "a\"<\n").raw, `{"jsonrpc":"2.0","id":99,"result":{"resultType":"complete",`+content+`,`+wantServerMeta+`}}`)
	p.request(2, "tools/list", "")
	contains(t, p.read().raw, `{"resultType":"complete","tools":[{"name":"echo",`, `],"ttlMs":60000,"cacheScope":"private",`+wantServerMeta)
	p.meta = legacy
	equal(t, p.call("echo", "a\"<\n").raw, `{"jsonrpc":"2.0","id":99,"result":{`+content+`}}`)
	p.send(`{"jsonrpc":"2.0","id":3,"method":"tools/list"}`)
	contains(t, p.read().raw, `"result":{"tools":[{"name":"echo",`, `}]}}`)
}

var refusals = []struct {
	line string
	code int
	id   string
}{
	{`{"jsonrpc":"2.0","id":1,`, codeParse, ""},
	{"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"\xff\"}", codeParse, ""},
	{`"ping"`, codeInvalidRequest, ""},
	{`[]`, codeInvalidRequest, ""},
	{`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`, codeInvalidRequest, ""},
	{`{"id":1,"method":"ping"}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"ping","result":{}}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":null,"method":"ping"}`, codeInvalidRequest, ""},
	{`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`, codeInvalidRequest, ""},
	{`{"jsonrpc":"2.0","id":"` + strings.Repeat("x", maxIDBytes+1) + `","method":"ping"}`, codeInvalidRequest, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/list"}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"METHOD":"ping"}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","Arguments":{}}}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"echo","arguments":{"text":"a","TEXT":"b"}},"id":"z"}`, codeInvalidRequest, `"z"`},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"\ud800"}}}`, codeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":"[]"}}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","_meta":{"progressToken":{}}}}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"absent"}}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"2"}}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"server/discover"}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"prompts/list"}`, codeUnknownMethod, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"_meta":{` + fmt.Sprintf(envelope, "{}") + `}}}`, codeUnknownMethod, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"_meta":{` + fmt.Sprintf(envelope, "{}") + `}}}`, codeUnknownMethod, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{` + fmt.Sprintf(envelope, "null") + `}}}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{` + fmt.Sprintf(envelope, `{},"`+metaPrefix+`logLevel":"loud"`) + `}}}`, codeInvalidParams, "1"},
	{`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{` + strings.Replace(fmt.Sprintf(envelope, "{}"), modernVersion, "2025-11-25", 1) + `}}}`, codeBadVersion, "1"},
}

func TestBadMessagesAreRefusedAndServingGoesOn(t *testing.T) {
	inEra(t, legacyEra, func(t *testing.T, p *pipe) {
		for _, c := range refusals {
			p.send("%s", c.line)
			if got := p.read(); got.Error.Code != c.code || string(got.ID) != c.id {
				t.Errorf("%s\ngot %s, want code %d and id %q", c.line, got.raw, c.code, c.id)
			}
		}
		p.send("\r\n  \n" + `{"jsonrpc":"2.0","method":"notifications/unheard-of"}` + "\r")
		p.send(`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"change"}}`)
		p.send(`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"what?"}}`)
		p.cancel(404)
		p.quiet()
	})
}

func TestToolErrorsAreTextAlone(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		contains(t, p.call("fail", "").raw, `"isError":true,"content":[{"type":"text","text":"not_found: no such node; list them"}]`)
		equal(t, p.call("fail", "").Result.StructuredContent, nil)
		equal(t, p.call("fail", "plain").text(), "tool_failed: no code")
		p.start(1, "wait", "")
		contains(t, p.call("panic", "hunter2").text(), "internal_error: ", "outcome is unknown")
		equal(t, len(p.causes), 0)
		contains(t, p.call("client", "").raw, `"structuredContent":{"text":"c 1"}`, `"io.test":[1]}`)
	})
	contains(t, logged.String(), "panic in panic", "rig_test.go")
	equal(t, strings.Contains(logged.String(), "hunter2"), false)
}

func TestBatchesExistInOneRevision(t *testing.T) {
	inEra(t, []string{batchVersion}, func(t *testing.T, p *pipe) {
		const ping, note = `{"jsonrpc":"2.0","id":1,"method":"ping"}`, `{"jsonrpc":"2.0","method":"notifications/initialized"}`
		p.send(`[%s,%s,7,{"jsonrpc":"2.0","id":2,"method":"initialize"},{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"change"}}]`, ping, note)
		var got []wire
		must(json.Unmarshal([]byte(p.read().raw), &got))
		equal(t, fmt.Sprintf("%d %s %d %d", len(got), got[0].ID, got[1].Error.Code, got[2].Error.Code), "4 1 -32600 -32600")
		equal(t, got[3].text(), "approved=false asked=false")
		p.send(`[%s]`, note)
		p.quiet()
		p.send(`[%s%s]`, strings.Repeat(ping+",", maxBatch), ping)
		equal(t, p.read().Error.Code, codeInvalidRequest)
	})
}

func TestCancelledCallGetsNoResponse(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.start(0, "wait", "")
		p.cancel("0")
		p.quiet()
		equal(t, len(p.causes), 0)
		p.cancel(0)
		equal(t, <-p.causes, ErrCancelled)
		p.quiet()
	})
}

func TestRequestSentTwiceRunsOnce(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.start(1, "wait", "")
		p.start(1, "wait", "")
		contains(t, p.read().raw, `"id":1,"error":{"code":-32600`, "was not run")
		synctest.Wait()
		p.cancel(1)
		p.quiet()
		equal(t, len(p.causes), 1)
	})
}

func TestSlowCallBeats(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.start(1, "wait", "") // asks for no progress, so gets none
		p.meta += `,"progressToken":0`
		p.start(2, "wait", "")
		start, last := time.Now(), 0.0
		for i := range time.Duration(200) {
			beat := p.read()
			contains(t, beat.raw, `"method":"notifications/progress","params":{"progressToken":0,`)
			equal(t, beat.Params.Progress > last, true)
			equal(t, time.Since(start), firstHeartbeat+i*heartbeatInterval)
			last = beat.Params.Progress
		}
	})
}

func TestProgressIsThinnedAndEndsBeforeTheResponse(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.meta += `,"progressToken":"p"`
		reports, last := 0, wire{}
		for w := p.call("count", ""); w.Method != ""; w = p.read() {
			equal(t, w.Params.Progress > last.Params.Progress, true)
			reports, last = reports+1, w
		}
		if reports < 4 || reports > 6 {
			t.Errorf("got %d reports in a second, want 4 to 6", reports)
		}
		contains(t, last.raw, `{"progressToken":"p","progress":1000,"total":1000,"message":"counting"}`)
		time.Sleep(time.Minute)
		p.quiet()
	})
}

func TestSubscriptionHearsOfChangedListsOnly(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		p.request("L", "subscriptions/listen", `"notifications":{"toolsListChanged":true,"promptsListChanged":true},`)
		const id = `"_meta":{"io.modelcontextprotocol/subscriptionId":"L"`
		equal(t, p.read().raw, `{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":{"toolsListChanged":true},`+id+`}}}`)
		p.request(2, "subscriptions/listen", `"notifications":{},`)
		contains(t, p.read().raw, `"notifications":{},`)
		p.SetTools(newFixture("e").tools)
		time.Sleep(time.Hour)
		p.quiet()
		p.SetTools(p.tools[:1])
		equal(t, p.read().raw, `{"jsonrpc":"2.0","method":"notifications/tools/list_changed","params":{`+id+`}}}`)
		equal(t, p.call("change", "withdrawn").Error.Code, codeInvalidParams)
		p.cancel(2)
		p.quiet()
		p.signal()
		contains(t, p.read().raw, `"id":"L","result":{"resultType":"complete",`+id)
		contains(t, p.read().raw, `"method":"notifications/cancelled","params":{"requestId":"L"}`)
	})
}

// FuzzMessage serves any input, and wants silence or one well-formed line.
func FuzzMessage(f *testing.F) {
	for _, c := range refusals {
		f.Add(c.line)
	}
	f.Add(`[{"jsonrpc":"2.0","id":"a","method":"initialize","params":{"capabilities":{"elicitation":{"url":{}}}}},{"jsonrpc":"2.0","id":1,"result":{}}]`)
	f.Add(`{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"all","arguments":` + fullArguments + `,"_meta":{"progressToken":1}}}`)
	f.Add(`{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"change","requestState":"a.1.b.c",` +
		`"inputResponses":{"approval":` + yes + `},"_meta":{` + fmt.Sprintf(envelope, `{"elicitation":{}}`) + `}}}`)
	s := newFixture("e")
	s.SetTools([]*Tool{s.tools[0], s.tools[4], allTool})
	f.Fuzz(func(t *testing.T, body string) {
		m := Parse([]byte(body))
		r, w := httptest.NewRequest("POST", "/", nil), httptest.NewRecorder()
		r.Header.Set("Accept", "application/json")
		if m.meta[metaVersion] != nil {
			r.Header.Set("Mcp-Protocol-Version", modernVersion)
			r.Header.Set("Mcp-Method", m.method)
			r.Header.Set("Mcp-Name", m.toolName)
		}
		s.ServePost(w, r, Post{Message: m, Stop: context.Background()})
		reply := w.Body.Bytes()
		if len(reply) == 0 && !m.Control() || len(reply) > 0 && !json.Valid(reply) || bytes.ContainsAny(reply, "\r\n") {
			t.Errorf("replied %q", reply)
		}
		equal(t, s.changes.Load(), 0)
	})
}

func TestSessionIDSpellsTheProfile(t *testing.T) {
	for _, name := range []string{"", "codex 0.177.4", "a.b\n\x1b[2J\u202e", strings.Repeat("é\x00", 500)} {
		want := clientProfile{version: "2025-06-18", name: printableName(name), hasForms: true}
		id := want.sessionID()
		got := parseSessionID(id)
		equal(t, got, want)
		if id == want.sessionID() {
			t.Errorf("two sessions have the ID %s, want a random part", id)
		}
		if strings.ContainsFunc(id+got.name, func(r rune) bool { return r < ' ' }) {
			t.Errorf("got the ID %q and the name %q, want no control character", id, got.name)
		}
	}
}

func TestOldestRevisionGetsItsOwnShapes(t *testing.T) {
	inEra(t, []string{oldestVersion}, func(t *testing.T, p *pipe) {
		equal(t, p.call("echo", "a").raw, `{"jsonrpc":"2.0","id":99,"result":{"content":[{"type":"text","text":"{\"text\":\"a\"}"}]}}`)
		contains(t, p.call("change", "a").raw, "asked=false")
		p.request(1, "tools/list", "")
		contains(t, p.read().raw, `"additionalProperties":false}},{"name":"client"`)
		p.meta += `,"progressToken":"p"`
		contains(t, p.call("count", "").raw, `"total":1000}}`)
	})
}

func TestInstructionsCanBeReplaced(t *testing.T) {
	p := dial(t, newFixture("e"), StdioOptions{})
	p.SetInstructions("Only look.")
	p.request(1, "initialize", "")
	contains(t, p.read().raw, `"instructions":"Only look."`)
	p.greet(modernVersion).request(2, "server/discover", "")
	contains(t, p.read().raw, `"instructions":"Only look."`)
}

func TestHangingUpCancelsOnlyAModernCall(t *testing.T) {
	for version, want := range map[string]error{modernVersion: ErrCancelled, newestLegacyVersion: ErrShutdown} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture("e")
			connected, hangUp := context.WithCancel(t.Context())
			r := httptest.NewRequestWithContext(connected, "POST", "/", nil)
			meta := ""
			if version == modernVersion {
				meta = fmt.Sprintf(envelope, "{}")
			}
			r.Header.Set(headerVersion, version)
			r.Header.Set(headerMethod, "tools/call")
			r.Header.Set(headerName, "wait")
			r.Header.Set(headerSession, clientProfile{version: newestLegacyVersion}.sessionID())
			m := Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wait","_meta":{` + meta + `}}}`))
			stop, shutDown := context.WithCancelCause(t.Context())
			go f.ServePost(httptest.NewRecorder(), r, Post{Message: m, Stop: stop})
			synctest.Wait()
			hangUp()
			synctest.Wait()
			shutDown(ErrShutdown)
			equal(t, <-f.causes, want)
		})
	}
}
