package mcp

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPipedRequestsAreAnswered(t *testing.T) {
	var out, logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	in := `{"jsonrpc":"2.0","id":0,"method":"initialize"}` + "\n" + `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hunter2"}}}`
	equal(t, newFixture("e").ServeStdio(t.Context(), strings.NewReader(in), &out, StdioOptions{Debug: true}), nil)
	equal(t, strings.Count(out.String(), "\n"), 2)
	contains(t, out.String(), `"structuredContent":{"text":"hunter2"}`)
	contains(t, logged.String(), "stdio tools/call echo\n")
	equal(t, strings.Contains(logged.String(), "hunter2"), false)
}

func TestClientVanishesMidCall(t *testing.T) {
	for name, leave := range map[string]func(*pipe){"end of input": func(p *pipe) { p.in.Close() }, "signal": func(p *pipe) { p.signal() }} {
		t.Run(name, func(t *testing.T) {
			inEra(t, bothEras, func(t *testing.T, p *pipe) {
				p.start(1, "wait", "")
				synctest.Wait()
				start := time.Now()
				leave(p)
				contains(t, p.read().text(), "service_stopping: ")
				equal(t, <-p.ended, nil)
				equal(t, <-p.causes, ErrShutdown)
				equal(t, time.Since(start) <= lastWords, true)
			})
		})
	}
}

func TestClientStopsReading(t *testing.T) {
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.start(1, "wait", "")
		p.start(2, "echo", "unread")
		start := time.Now()
		equal(t, <-p.causes, ErrShutdown)
		contains(t, fmt.Sprint(<-p.ended), "stopped reading")
		equal(t, time.Since(start), DefaultWriteTimeout)
	})
	inEra(t, bothEras, func(t *testing.T, p *pipe) {
		p.start(2, "echo", "unread")
		synctest.Wait()
		start := time.Now()
		p.signal()
		<-p.ended
		equal(t, time.Since(start), lastWords)
	})
}

func TestMessageLimit(t *testing.T) {
	p := dial(t, newFixture("e"), StdioOptions{}).greet("2025-11-25")
	large := strings.Repeat("a line\n", (DefaultMaxBytes-1000)/len(`a line\n`))
	equal(t, p.call("echo", large).text() == large, true)

	p = dial(t, newFixture("e"), StdioOptions{MaxBytes: 1000}).greet("2025-11-25")
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	p.send("%1000s", ping)
	equal(t, p.read().Error.Code, 0)
	p.send("%1001s", ping)
	equal(t, p.read().Error.Code, codeInvalidRequest)
	for format, id := range map[string]string{
		`{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"id":8,"text":%q}}`:   "7",
		`{"method":"tools/call","params":{"id":8,"text":%q},"jsonrpc":"2.0","id":"x"}`: `"x"`,
		`{"method":"tools/call","params":{"text":%q,"id":8}}`:                          "",
	} {
		p.send(format, large[:300_000])
		got := p.read()
		contains(t, got.raw, "mcp_body_limit")
		equal(t, string(got.ID), id)
	}
	equal(t, p.call("echo", "still here").text(), "still here")
}

func TestRequestLimitLetsCancellationThrough(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		for i := range maxStdioRequests {
			p.start(-i, "wait", "")
		}
		contains(t, p.call("echo", "").raw, "request_limit")
		synctest.Wait()
		p.cancel(0)
		equal(t, <-p.causes, ErrCancelled)
		p.quiet()
		for i := range maxStdioRequests {
			p.cancel(-i)
		}
	})
}
