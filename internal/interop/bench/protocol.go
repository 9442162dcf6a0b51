package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"xops/internal/e2e"
)

const (
	serveSDKArg    = "serve-sdk"
	modern, legacy = "2026-07-28", "2025-11-25"
	clients        = 32
	loadFor        = 500 * time.Millisecond
)

// serveSDK serves the tools on stdin as fast as the SDK can: plain JSON replies,
// and no authentication, audit or output schema. It serves the modern era only
// when stateless.
func serveSDK(stateless bool) {
	var list sdk.ListToolsResult
	check(json.NewDecoder(os.Stdin).Decode(&list))
	server := sdk.NewServer(&sdk.Implementation{Name: "bench", Version: "1"}, nil)
	type input struct {
		Tag string `json:"tag"`
	}
	for _, tool := range list.Tools {
		sdk.AddTool(server, tool, func(context.Context, *sdk.CallToolRequest, input) (*sdk.CallToolResult, any, error) {
			return nil, json.RawMessage(`{"nodes":[],"status":"success"}`), nil
		})
	}
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(l.Addr())
	check(http.Serve(l, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: stateless, JSONResponse: true})))
}

func protocol(l *lab) {
	g := l.serve("HTTP", l.host.YAML("n"))
	var tools json.RawMessage
	check(g.Request(l.ctx, "tools/list", e2e.Args{}, &tools))
	for _, version := range []string{modern, legacy} {
		mode, meta := "stateful", `"_meta":{}`
		if version == modern {
			mode, meta = "stateless", `"_meta":{"io.modelcontextprotocol/protocolVersion":"`+modern+`","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}},`+
				`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`
		}
		peer := exec.CommandContext(l.ctx, must(os.Executable()), serveSDKArg, mode)
		peer.Stdin, peer.Stderr = bytes.NewReader(tools), os.Stderr
		said := bufio.NewReader(must(peer.StdoutPipe()))
		check(peer.Start())
		l.undo = append(l.undo, func() { peer.Process.Kill(); peer.Wait() })
		address := strings.TrimSpace(must(said.ReadString('\n')))
		for _, w := range []struct{ name, method, params, want string }{
			{"`tools/list`", "tools/list", meta, `"xops_ssh_run"`},
			{"An empty `xops_list_nodes`", "tools/call", `"name":"xops_list_nodes","arguments":{"tag":"none"},` + meta, `"structuredContent":{"nodes":[],`},
		} {
			on := func(address string) func() time.Duration {
				return func() time.Duration { return load(address, g.Token, version, w.method, w.params, w.want) }
			}
			t := medians(5, on(strings.TrimPrefix(g.URL, "http://")), on(address))
			row(w.name+", 32 clients on loopback, "+version, fmt.Sprintf("%d/s", time.Second/t[0]), fmt.Sprintf("Go SDK %d/s", time.Second/t[1]), ratio(t[1], t[0]))
		}
	}
}

// A leanClient costs little, since it shares the cores with the server.
type leanClient struct {
	conn    net.Conn
	replies *bufio.Reader
	headers string
	body    bytes.Buffer
}

func (c *leanClient) post(body, want string) http.Header {
	fmt.Fprintf(c.conn, "POST /mcp HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", c.headers, len(body), body)
	res := must(http.ReadResponse(c.replies, nil))
	c.body.Reset()
	must(io.Copy(&c.body, res.Body))
	insist(bytes.Contains(c.body.Bytes(), []byte(want)), "%s %.300s", res.Status, &c.body)
	return res.Header
}

// load returns the time for each request.
func load(address, token, version, method, params, want string) time.Duration {
	all := make([]*leanClient, clients)
	for i := range all {
		conn := must(net.Dial("tcp", address))
		defer conn.Close()
		c := &leanClient{conn: conn, replies: bufio.NewReaderSize(conn, 32<<10), headers: "Host: " + address + "\r\nAuthorization: Bearer " + token +
			"\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\nMcp-Protocol-Version: " + version + "\r\n"}
		if all[i] = c; version == modern {
			c.headers += "Mcp-Method: " + method + "\r\nMcp-Name: xops_list_nodes\r\n"
			continue
		}
		c.headers += "Mcp-Session-Id: " + c.post(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+version+
			`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`, version).Get("Mcp-Session-Id") + "\r\n"
		c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`, "")
	}
	counts, began, total := make([]int, clients), time.Now(), 0
	var running sync.WaitGroup
	for i, c := range all {
		running.Go(func() {
			for ; time.Since(began) < loadFor; counts[i]++ {
				c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"%s","params":{%s}}`, counts[i]+1, method, params), want)
			}
		})
	}
	running.Wait()
	for _, n := range counts {
		total += n
	}
	return time.Since(began) / time.Duration(total)
}
