package mcp

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"xops/internal/base/fault"
)

type textArgs struct {
	Text string `json:"text"`
}

// A fixture is a server whose tools show what the protocol did to them.
type fixture struct {
	*Server
	tools   []*Tool
	changes atomic.Int32           // how often the change tool acted
	resumed atomic.Pointer[string] // the operation that its last call resumed
	causes  chan error             // why each wait ended
}

func newFixture(endpoint string) *fixture {
	f := &fixture{Server: NewServer(Info{Name: "test", Version: "1.2", Instructions: "Use the tools.", Endpoint: endpoint}), causes: make(chan error, 2*maxStdioRequests)}
	tool := func(name string, run func(context.Context, *Call, string) (string, error)) {
		f.tools = append(f.tools, NewTool(name, "A tool.", Hints{}, func(ctx context.Context, c *Call, in textArgs) (any, error) {
			out, err := run(ctx, c, in.Text)
			return textArgs{out}, err
		}))
	}
	change := func(ctx context.Context, c *Call, text string) (string, error) {
		f.resumed.Store(new(c.ResumedOperation()))
		answer, err := c.Ask(ctx, Form{Message: fmt.Sprintf("Run %.20s?", text), Binding: text, OperationID: "op." + text[:min(len(text), 20)]})
		if answer == Approved {
			f.changes.Add(1)
		}
		return fmt.Sprintf("approved=%t asked=%t", answer == Approved, answer != NoForms), err
	}
	tool("echo", func(_ context.Context, _ *Call, text string) (string, error) { return text, nil })
	tool("client", func(_ context.Context, c *Call, _ string) (string, error) {
		c.SetMeta("io.test", []int{1})
		return c.Client, nil
	})
	tool("fail", func(_ context.Context, _ *Call, text string) (string, error) {
		if text == "plain" {
			return "", errors.New("no code")
		}
		return "", fault.New(fault.NotFound, "no such node; list them")
	})
	tool("panic", func(_ context.Context, _ *Call, text string) (string, error) { panic(text) })
	tool("change", change)
	tool("other_change", change)
	tool("wait", func(ctx context.Context, _ *Call, _ string) (string, error) {
		<-ctx.Done()
		f.causes <- context.Cause(ctx)
		return "", context.Cause(ctx)
	})
	tool("count", func(_ context.Context, c *Call, _ string) (string, error) {
		for i := range int64(1000) {
			time.Sleep(time.Millisecond)
			c.Progress(i+1, 1000, "counting")
		}
		return "counted", nil
	})
	f.tools = append(f.tools, NewTool("stop", "A tool.", Hints{Stops: true}, func(ctx context.Context, _ *Call, in textArgs) (any, error) {
		if in.Text == "slowly" {
			<-ctx.Done()
		}
		return textArgs{"stopped"}, nil
	}))
	f.SetTools(f.tools)
	return f
}

// A wire is a message as a client sees it.
type wire struct {
	raw    string
	ID     json.RawMessage
	Method string
	Params struct {
		Message         string
		Progress, Total float64
	}
	Result struct {
		ResultType, RequestState string
		IsError                  bool
		Content                  []struct{ Text string }
		StructuredContent        *textArgs
	}
	Error struct{ Code int }
}

// text is the value of a test tool, or the text of its error.
func (w wire) text() string {
	switch {
	case w.Result.StructuredContent != nil:
		return w.Result.StructuredContent.Text
	case w.Result.IsError:
		return w.Result.Content[0].Text
	}
	return w.raw
}

// A pipe is a client on stdio.
type pipe struct {
	t *testing.T
	*fixture
	in     *io.PipeWriter
	out    *bufio.Reader
	meta   string // members of each request's _meta
	signal func()
	ended  chan error
}

const envelope = `"` + metaPrefix + `protocolVersion":"2026-07-28","` + metaPrefix + `clientCapabilities":%s,"` + metaPrefix + `clientInfo":{"name":"c","version":"1"}`

func dial(t *testing.T, f *fixture, o StdioOptions) *pipe {
	inR, inW := io.Pipe()
	outR, outW := io.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	p := &pipe{t: t, fixture: f, in: inW, out: bufio.NewReader(outR), meta: `"vendor":1`, signal: cancel, ended: make(chan error, 1)}
	go func() {
		p.ended <- f.ServeStdio(ctx, inR, outW, o)
		outW.Close()
	}()
	t.Cleanup(func() {
		inW.Close()
		io.Copy(io.Discard, outR)
	})
	return p
}

// greet makes p a client of that version, with forms unless capabilities are given.
func (p *pipe) greet(version string, capabilities ...string) *pipe {
	declared := cmp.Or(strings.Join(capabilities, ""), `{"elicitation":{}}`)
	if version == modernVersion {
		p.meta = fmt.Sprintf(envelope, declared)
		return p
	}
	p.send(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":"c","version":"1"}}}`, version, declared)
	p.read()
	p.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return p
}

// inEra runs test on a fake clock, with a client of each version.
func inEra(t *testing.T, versions []string, test func(t *testing.T, p *pipe)) {
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, dial(t, newFixture("e"), StdioOptions{}).greet(version)) })
		})
	}
}

var bothEras, modernEra, legacyEra = offeredVersions[:2], offeredVersions[:1], offeredVersions[1:3]

func (p *pipe) send(format string, args ...any) { fmt.Fprintf(p.in, format+"\n", args...) }

// request sends a request; members end in a comma.
func (p *pipe) request(id any, method, members string) {
	p.send(`{"jsonrpc":"2.0","id":%#v,"method":%q,"params":{%s"_meta":{%s}}}`, id, method, members, p.meta)
}

func (p *pipe) start(id any, tool, text string, members ...string) {
	p.request(id, "tools/call", fmt.Sprintf(`"name":%q,"arguments":{"text":%s},%s`, tool, encode(text), strings.Join(members, "")))
}

func (p *pipe) call(tool, text string, members ...string) wire {
	p.t.Helper()
	p.start(99, tool, text, members...)
	return p.read()
}

func (p *pipe) cancel(id any) {
	p.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%#v}}`, id)
}

func (p *pipe) read() wire {
	p.t.Helper()
	line, err := p.out.ReadString('\n')
	w := wire{raw: strings.TrimSuffix(line, "\n")}
	if err == nil && line[0] != '[' {
		err = json.Unmarshal([]byte(line), &w)
	}
	if err != nil {
		p.t.Fatalf("reading %q: %v", line, err)
	}
	return w
}

// quiet fails if the server has anything more to say.
func (p *pipe) quiet() {
	p.t.Helper()
	synctest.Wait()
	equal(p.t, p.call("echo", "nothing before this").text(), "nothing before this")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.500v\nwant %.500v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s is missing from %.500s", part, got)
		}
	}
}
