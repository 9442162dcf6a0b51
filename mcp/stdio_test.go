package mcp

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"runtime"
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
				equal(t, time.Since(start) <= stdioGrace, true)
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
		equal(t, time.Since(start), stdioGrace)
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
	contains(t, p.call("echo", large[:300_000]).raw, "mcp_body_limit")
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

func TestStopGetsThroughAtTheRequestLimit(t *testing.T) {
	inEra(t, modernEra, func(t *testing.T, p *pipe) {
		for i := range maxStdioRequests {
			p.start(-i, "wait", "")
		}
		equal(t, p.call("stop", "").text(), "stopped")
		synctest.Wait()
		for i := range StopReserve {
			p.start(100+i, "stop", "slowly")
		}
		contains(t, p.call("stop", "").raw, "request_limit")
	})
}

func TestLargeCallsShareAByteBudget(t *testing.T) {
	inEra(t, legacyEra[:1], func(t *testing.T, p *pipe) {
		const size = 1 << 20
		large := strings.Repeat("x", size)
		start := func(id int) wire {
			p.send(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"change","arguments":{"text":"%s"}}}`, id, large)
			return p.read()
		}
		before := liveHeap()
		var forms []wire
		for id := range defaultByteBudget/size - 1 {
			forms = append(forms, start(id))
		}
		if held := liveHeap() - before; held > defaultByteBudget*3/2 {
			t.Errorf("the open calls hold %d MiB, want one copy of each argument at most", held>>20)
		}
		contains(t, start(100).raw, `"id":100,"error"`, "request_limit", "nothing ran")
		equal(t, p.call("echo", "small").text(), "small")

		p.send(`{"jsonrpc":"2.0","id":%s,"result":%s}`, forms[0].ID, yes)
		equal(t, p.read().text(), approved)
		synctest.Wait()
		equal(t, start(100).Method, formMethod)
	})
}

// withRoomForFive runs a test on a session whose budget holds five calls of sendLarge.
func withRoomForFive(t *testing.T, test func(t *testing.T, p *pipe)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, dial(t, newFixture("e"), StdioOptions{byteBudget: 5*smallLine + 1000}).greet(newestLegacyVersion))
	})
}

// sendLarge sends calls that need the byte budget, then the lines of after.
func sendLarge(p *pipe, tool string, calls int, after func()) {
	large := strings.Repeat("x", smallLine)
	go func() {
		for id := range calls {
			p.send(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"%s","arguments":{"text":"%s"}}}`,
				100+id, tool, large)
		}
		after()
	}()
}

func TestLargeCallsWaitForRoom(t *testing.T) {
	withRoomForFive(t, func(t *testing.T, p *pipe) {
		const calls = 7
		sendLarge(p, "count", calls, func() {})
		for range calls {
			equal(t, p.read().text(), "counted")
		}
	})
}

func TestACancellationBehindLargeCallsWaitsOnlyOnce(t *testing.T) {
	withRoomForFive(t, func(t *testing.T, p *pipe) {
		start := time.Now()
		sendLarge(p, "wait", 7, func() { p.cancel(100) })
		contains(t, p.read().raw, `"id":105,"error"`, "request_limit")
		contains(t, p.read().raw, `"id":106,"error"`, "request_limit")
		equal(t, <-p.causes, ErrCancelled)
		equal(t, time.Since(start), stdioRoomWait)
		for id := range 5 {
			p.cancel(100 + id)
		}
	})
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
