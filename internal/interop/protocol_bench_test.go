package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"xops/mcp"
)

const (
	benchClients = 32
	benchTools   = 20
)

var benchDescription = strings.Repeat("Does nothing at all. ", 14)

type noopIn struct {
	NodeID  string `json:"nodeID" doc:"The node to do nothing on" jsonschema:"The node to do nothing on" required:"true"`
	Command string `json:"command,omitempty" doc:"The command not to run" jsonschema:"The command not to run"`
	Sudo    bool   `json:"sudo,omitempty" doc:"Do nothing as root" jsonschema:"Do nothing as root"`
	Wait    int    `json:"waitSeconds,omitempty" doc:"How long not to wait" jsonschema:"How long not to wait"`
}

type noopOut struct {
	Status string `json:"status"`
}

func noop(context.Context, *mcp.Call, noopIn) (any, error) { return noopOut{"success"}, nil }

func serveOurs(b *testing.B) (address string) {
	var tools []*mcp.Tool
	for i := range benchTools {
		tools = append(tools, mcp.NewTool(fmt.Sprint("noop_", i), benchDescription, mcp.Hints{ReadOnly: true}, noop))
	}
	server := mcp.NewServer(mcp.Info{Name: "bench", Version: "1"})
	server.SetTools(tools)
	return listen(b, server)
}

// serveSDK is the SDK at its fastest: plain JSON replies, no output schema and
// no authentication. It serves the modern era only when stateless.
func serveSDK(b *testing.B, stateless bool) (address string) {
	server := sdk.NewServer(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
	for i := range benchTools {
		sdk.AddTool(server, &sdk.Tool{Name: fmt.Sprint("noop_", i), Description: benchDescription, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}},
			func(context.Context, *sdk.CallToolRequest, noopIn) (*sdk.CallToolResult, any, error) {
				return nil, noopOut{"success"}, nil
			})
	}
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server },
		&sdk.StreamableHTTPOptions{Stateless: stateless, JSONResponse: true}))
	b.Cleanup(web.Close)
	return web.Listener.Addr().String()
}

// A leanClient costs little, since it shares the cores with the server.
type leanClient struct {
	conn    net.Conn
	replies *bufio.Reader
	headers string
	body    bytes.Buffer
}

func (c *leanClient) post(body, want string) (http.Header, error) {
	fmt.Fprintf(c.conn, "POST /mcp HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", c.headers, len(body), body)
	res, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return nil, err
	}
	c.body.Reset()
	if _, err := io.Copy(&c.body, res.Body); err != nil || !bytes.Contains(c.body.Bytes(), []byte(want)) {
		return nil, fmt.Errorf("%s %.300s (%v)", res.Status, &c.body, err)
	}
	return res.Header, nil
}

func dialLean(b *testing.B, address, version, method string) *leanClient {
	conn, err := net.Dial("tcp", address)
	check(b, err)
	b.Cleanup(func() { conn.Close() })
	c := &leanClient{conn: conn, replies: bufio.NewReaderSize(conn, 32<<10)}
	c.headers = "Host: " + address + "\r\nAuthorization: Bearer " + testToken + "\r\nContent-Type: application/json\r\n" +
		"Accept: application/json, text/event-stream\r\nMcp-Protocol-Version: " + version + "\r\n"
	if version == modern {
		c.headers += "Mcp-Method: " + method + "\r\nMcp-Name: noop_0\r\n"
		return c
	}
	header, err := c.post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+version+
		`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`, version)
	check(b, err)
	c.headers += "Mcp-Session-Id: " + header.Get("Mcp-Session-Id") + "\r\n"
	_, err = c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, "")
	check(b, err)
	return c
}

// BenchmarkProtocol measures the protocol alone, on loopback, beside a server
// on the SDK with the same tools.
func BenchmarkProtocol(b *testing.B) {
	for _, version := range []string{modern, legacy} {
		meta := `"_meta":{}`
		if version == modern {
			meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + modern + `","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}},` +
				`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`
		}
		for _, work := range []struct{ name, method, params, want string }{
			{"list", "tools/list", meta, `"noop_9"`},
			{"call", "tools/call", `"name":"noop_0","arguments":{"nodeID":"web-1","command":"uptime"},` + meta, `"structuredContent":{"status":"success"}`},
		} {
			for _, server := range []string{"xops", "sdk"} {
				b.Run(version+"/"+work.name+"/"+server, func(b *testing.B) {
					serve := serveOurs
					if server == "sdk" {
						serve = func(b *testing.B) string { return serveSDK(b, version == modern) }
					}
					load(b, serve(b), version, work.method, work.params, work.want)
				})
			}
		}
	}
}

func load(b *testing.B, address, version, method, params, want string) {
	var clients []*leanClient
	for range benchClients {
		clients = append(clients, dialLean(b, address, version, method))
	}
	var sent atomic.Int64
	var running sync.WaitGroup
	b.ResetTimer()
	for _, c := range clients {
		running.Go(func() {
			for id := sent.Add(1); id <= int64(b.N); id = sent.Add(1) {
				if _, err := c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"%s","params":{%s}}`, id, method, params), want); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
}
