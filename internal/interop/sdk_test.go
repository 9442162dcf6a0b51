package interop

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"xops/mcp"
	"xops/mcp/front"
)

const (
	modern, legacy = "2026-07-28", "2025-11-25"
	testToken      = "0123456789abcdef0123456789abcdef"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t *testing.T, c <-chan T, what string) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(time.Minute):
		t.Fatalf("still waiting for %s", what)
	}
	return v
}

func everyWay(t *testing.T, versions []string, test func(t *testing.T, transport, version string)) {
	for _, transport := range []string{"stdio", "http"} {
		for _, version := range versions {
			t.Run(transport+"/"+version, func(t *testing.T) { test(t, transport, version) })
		}
	}
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func overHTTP(url, token string) sdk.Transport {
	return &sdk.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token)}}
}

// connect fails if the SDK falls back to another version.
func connect(t *testing.T, transport sdk.Transport, version string, options *sdk.ClientOptions) *sdk.ClientSession {
	t.Helper()
	client := sdk.NewClient(&sdk.Implementation{Name: "go-sdk", Version: "1.8.0"}, options)
	session, err := client.Connect(t.Context(), transport, &sdk.ClientSessionOptions{ProtocolVersion: version})
	check(t, err)
	t.Cleanup(func() { check(t, session.Close()) })
	if got := session.InitializeResult().ProtocolVersion; got != version {
		t.Fatalf("the session speaks %s, want %s", got, version)
	}
	return session
}

// call decodes a success into out, and returns the text of a tool error.
func call(t *testing.T, session *sdk.ClientSession, tool string, arguments, out any) (refusal string) {
	t.Helper()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: arguments})
	check(t, err)
	if result.IsError {
		return result.Content[0].(*sdk.TextContent).Text
	}
	structured, err := json.Marshal(result.StructuredContent)
	check(t, err)
	check(t, json.Unmarshal(structured, out))
	return ""
}

// listen serves in this process, with all of the front door's checks on.
func listen(t testing.TB, server *mcp.Server) (address string) {
	t.Setenv("TEST_TOKEN", testToken)
	token, err := front.ReadToken("", "TEST_TOKEN")
	check(t, err)
	o := front.DefaultOptions()
	o.Listen = "127.0.0.1:0"
	ln, err := o.Open()
	check(t, err)
	h, err := front.New(o, []front.Mount{{Name: "test", Path: "/mcp", Token: token, Server: server}}, nil)
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	go h.Serve(ctx, ln)
	return o.Listen
}

func inProcess(t *testing.T, transport string, server *mcp.Server) sdk.Transport {
	if transport == "http" {
		return overHTTP("http://"+listen(t, server)+"/mcp", testToken)
	}
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	go server.ServeStdio(context.Background(), serverIn, serverOut, mcp.StdioOptions{})
	return &sdk.IOTransport{Reader: clientIn, Writer: clientOut}
}

func TestProgressAndCancellation(t *testing.T) {
	everyWay(t, []string{modern, legacy, "2025-06-18", "2025-03-26"}, func(t *testing.T, transport, version string) {
		causes, reports := make(chan error, 1), make(chan *sdk.ProgressNotificationParams, 100)
		server := mcp.NewServer(mcp.Info{Name: "test", Version: "1"})
		server.SetTools([]*mcp.Tool{mcp.NewTool("slow", "", mcp.Hints{}, func(ctx context.Context, c *mcp.Call, _ struct{}) (any, error) {
			c.Progress(1, 4, "started")
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return nil, context.Cause(ctx)
		})})
		session := connect(t, inProcess(t, transport, server), version, &sdk.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { reports <- r.Params },
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go session.CallTool(ctx, &sdk.CallToolParams{Name: "slow", Meta: sdk.Meta{"progressToken": "p"}})
		if got := await(t, reports, "progress"); got.ProgressToken != "p" || got.Progress != 1 || got.Total != 4 || got.Message != "started" {
			t.Errorf("got %+v", got)
		}
		cancel()
		if cause := await(t, causes, "the cancellation"); cause != mcp.ErrCancelled {
			t.Errorf("the call ended by %v", cause)
		}
		_, err := session.ListTools(t.Context(), nil)
		check(t, err)
	})
}

func TestChangedToolsAreHeardOf(t *testing.T) {
	everyWay(t, []string{modern}, func(t *testing.T, transport, version string) {
		server, changed := mcp.NewServer(mcp.Info{Name: "test", Version: "1"}), make(chan bool, 1000)
		session := connect(t, inProcess(t, transport, server), version, &sdk.ClientOptions{
			ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed <- true },
		})
		// The SDK does not say when its subscription is open, so keep changing.
		for start := time.Now(); len(changed) == 0 && time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
			server.SetTools([]*mcp.Tool{mcp.NewTool("new", time.Now().String(), mcp.Hints{}, func(context.Context, *mcp.Call, struct{}) (any, error) { return struct{}{}, nil })})
		}
		await(t, changed, "the notice")
		list, err := session.ListTools(t.Context(), nil)
		check(t, err)
		if len(list.Tools) != 1 || list.Tools[0].Name != "new" {
			t.Errorf("got %+v", list.Tools)
		}
	})
}
