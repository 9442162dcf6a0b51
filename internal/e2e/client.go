package e2e

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

const protocolVersion = "2026-07-28"

// Args are a tool's arguments. Untyped, so that tests can send wrong ones.
type Args = map[string]any

// A Client speaks MCP 2026-07-28, and is safe for concurrent calls.
type Client struct {
	// Form approves a form, or else dismisses it. Without it the client declares none.
	Form func(message string) (approved bool)

	exchange func(ctx context.Context, r request) (*response, error)
}

type request struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int64  `json:"id,omitempty"`
	Method  string `json:"method"`
	Params  Args   `json:"params"`
}

type response struct {
	ID     int64
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
	}
}

// A Result is the answer to a tool call.
type Result struct {
	Content           []struct{ Text string }
	StructuredContent json.RawMessage
	IsError           bool
	Meta              map[string]json.RawMessage `json:"_meta"`

	RequestState  string
	InputRequests map[string]struct{ Params struct{ Message string } }
}

// A ToolError is the text of a result marked as an error.
type ToolError string

func (e ToolError) Error() string { return string(e) }

// Answering returns a client of the same server that answers forms otherwise.
func (c *Client) Answering(form func(message string) bool) *Client { return &Client{form, c.exchange} }

// Yes approves every form.
func Yes(string) bool { return true }

var lastID atomic.Int64

// Request sends one request and decodes its result.
func (c *Client) Request(ctx context.Context, method string, params Args, result any) error {
	capabilities := Args{}
	if c.Form != nil {
		capabilities["elicitation"] = Args{}
	}
	params["_meta"] = Args{
		"io.modelcontextprotocol/protocolVersion":    protocolVersion,
		"io.modelcontextprotocol/clientCapabilities": capabilities,
		"io.modelcontextprotocol/clientInfo":         Args{"name": "xops-e2e", "version": "1"},
	}
	r, err := c.exchange(ctx, request{"2.0", lastID.Add(1), method, params})
	if err != nil {
		return err
	}
	if r.Error != nil {
		return fmt.Errorf("JSON-RPC error %d: %s", r.Error.Code, r.Error.Message)
	}
	return json.Unmarshal(r.Result, result)
}

// Tools lists the names of the tools.
func (c *Client) Tools(ctx context.Context) (names []string, err error) {
	var list struct{ Tools []struct{ Name string } }
	err = c.Request(ctx, "tools/list", Args{}, &list)
	for _, t := range list.Tools {
		names = append(names, t.Name)
	}
	return names, err
}

// Result calls a tool by its full name, answering a form if one comes.
func (c *Client) Result(ctx context.Context, tool string, args any) (r Result, err error) {
	params := Args{"name": tool, "arguments": args}
	if err := c.Request(ctx, "tools/call", params, &r); err != nil || len(r.InputRequests) == 0 {
		return r, err
	}
	answers := Args{}
	for name, form := range r.InputRequests {
		answers[name] = Args{"action": "cancel"}
		if c.Form(form.Params.Message) {
			answers[name] = Args{"action": "accept", "content": Args{"approved": true}}
		}
	}
	params["requestState"], params["inputResponses"], r = r.RequestState, answers, Result{}
	return r, c.Request(ctx, "tools/call", params, &r)
}

// Call is Result with the structured content decoded into out, unless that is nil.
func (c *Client) Call(ctx context.Context, tool string, args, out any) error {
	r, err := c.Result(ctx, tool, args)
	if err != nil {
		return err
	}
	return r.Decode(out)
}

// Decode returns the result's error, or puts its structured content into out unless that is nil.
func (r Result) Decode(out any) error {
	switch {
	case len(r.Content) == 0:
		return errors.New("the result has no text")
	case r.IsError:
		return ToolError(r.Content[0].Text)
	case out == nil:
		return nil
	}
	return json.Unmarshal(r.StructuredContent, out)
}

// HTTPClient talks to one endpoint. An empty token sends no Authorization.
func HTTPClient(url, token string) *Client {
	return HTTPClientVia(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}, url, token)
}

// HTTPClientVia is HTTPClient with a transport of the caller's, as for TLS.
func HTTPClientVia(web *http.Client, url, token string) *Client {
	return &Client{exchange: func(ctx context.Context, r request) (*response, error) {
		body, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		req, err := http.NewRequestWithContext(ctx, "POST", url, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			"Mcp-Protocol-Version": {protocolVersion}, "Mcp-Method": {r.Method},
		}
		if name, ok := r.Params["name"].(string); ok {
			req.Header.Set("Mcp-Name", name)
		}
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := web.Do(req)
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		if body, err = io.ReadAll(resp.Body); err != nil {
			return nil, err
		}
		for line := range bytes.Lines(body) { // one JSON body, or the events of a stream
			var reply response
			if json.Unmarshal(bytes.TrimPrefix(line, []byte("data: ")), &reply) == nil && reply.ID == r.ID {
				return &reply, nil
			}
		}
		return nil, fmt.Errorf("HTTP %d: %s", resp.StatusCode, bytes.TrimSpace(body))
	}}
}

func stdioClient(in io.Writer, out io.ReadCloser) *Client {
	var (
		waiting sync.Map // request ID to chan *response
		writing sync.Mutex
	)
	closed, fail := context.WithCancelCause(context.Background())
	go func() {
		defer out.Close()
		for lines := bufio.NewReader(out); ; {
			var reply response
			line, err := lines.ReadBytes('\n')
			if err == nil {
				err = json.Unmarshal(line, &reply)
			}
			if err != nil {
				fail(fmt.Errorf("reading the server's stdout: %w", err))
				return
			}
			if c, ok := waiting.Load(reply.ID); ok {
				c.(chan *response) <- &reply
			}
		}
	}()
	send := func(r request) error {
		writing.Lock()
		defer writing.Unlock()
		return json.NewEncoder(in).Encode(r)
	}
	return &Client{exchange: func(ctx context.Context, r request) (*response, error) {
		replies := make(chan *response, 1)
		waiting.Store(r.ID, replies)
		defer waiting.Delete(r.ID)
		if err := send(r); err != nil {
			return nil, err
		}
		select {
		case reply := <-replies:
			return reply, nil
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), send(request{"2.0", 0, "notifications/cancelled", Args{"requestId": r.ID}}))
		case <-closed.Done():
			if len(replies) > 0 {
				return <-replies, nil
			}
			return nil, context.Cause(closed)
		}
	}}
}
