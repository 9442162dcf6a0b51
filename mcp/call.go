package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/internal/base/strictjson"
)

// A Call is a tool's handle on the request that it serves.
type Call struct {
	// Client is the name and version that the client claims, fit to print.
	Client string

	server    *Server
	conn      *clientConn
	profile   clientProfile
	tool      *Tool
	arguments strictjson.Value // until the tool is given them

	// Only the goroutine that runs the tool uses these.
	resumed  *resumption    // of a modern call that is repeated after a form
	question *inputRequired // what a modern call ends with, to have a form shown

	progressToken  json.RawMessage // nil if the client wants no progress
	latestProgress atomic.Pointer[progress]

	metaMu sync.Mutex
	meta   map[string]json.RawMessage
}

// SetMeta adds a member to the result's _meta. Any goroutine may call it.
func (c *Call) SetMeta(key string, value any) {
	encoded := encode(value)
	c.metaMu.Lock()
	defer c.metaMu.Unlock()
	if c.meta == nil {
		c.meta = map[string]json.RawMessage{}
	}
	c.meta[key] = encoded
}

func (s *Server) acceptCall(conn *clientConn, m *Message, profile clientProfile) responder {
	c, err := s.newCall(conn, m, profile)
	if err != nil {
		return refused(m, err)
	}
	ctx, finish, err := s.requestContext(conn, m, profile)
	if err != nil {
		return refused(m, err)
	}
	if err := c.resume(m.params); err != nil {
		finish()
		return refused(m, err)
	}
	m.releaseInput()
	return func() response {
		defer finish()
		return c.respond(ctx, m.id)
	}
}

func (s *Server) newCall(conn *clientConn, m *Message, profile clientProfile) (*Call, *rpcError) {
	tool := s.catalog.Load().tools[m.toolName]
	if tool == nil {
		return nil, failed(codeInvalidParams, "unknown tool %q; tools/list names those of this endpoint", shown(m.toolName))
	}
	arguments := tool.listing.InputSchema.unquote(m.params["arguments"])
	if !arguments.IsNull() && !arguments.IsObject() {
		return nil, failed(codeInvalidParams, "arguments must be an object")
	}
	c := &Call{Client: profile.name, server: s, conn: conn, profile: profile, tool: tool, arguments: arguments}
	if token := m.meta[metaProgress]; !token.IsNull() {
		if !validID(token) {
			return nil, failed(codeInvalidParams, "progressToken must be an integer or a short string")
		}
		c.progressToken = bytes.Clone(token)
	}
	return c, nil
}

func (c *Call) respond(ctx context.Context, id json.RawMessage) response {
	reporter := c.startProgress()
	value, err := c.run(ctx)
	reporter.stop()
	if context.Cause(ctx) == ErrCancelled {
		return response{}
	}
	if context.Cause(ctx) == ErrRevoked {
		value, err = nil, ErrRevoked
	}
	reporter.flush()
	return resultResponse(id, encode(c.result(value, err)))
}

var errTokenWithdrawn = fault.New(fault.AuthenticationRequired,
	"the token was withdrawn, so nothing ran; connect again with the new one")

// run calls the tool and encodes its value. A panic fails this call only.
func (c *Call) run(ctx context.Context) (encoded json.RawMessage, err error) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			panics.Recovered(c.tool.listing.Name, panicValue)
			err = fault.New(fault.InternalError,
				"%s failed on a fault in XOps, and its outcome is unknown; check the node before calling again",
				c.tool.listing.Name)
		}
	}()
	select { // a call in a batch may have waited long for its turn
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.conn.revoked:
		return nil, errTokenWithdrawn
	default:
	}
	arguments := c.arguments
	c.arguments = nil // so that the input can be collected once it is decoded
	value, err := c.tool.run(ctx, c, arguments)
	if err != nil {
		return nil, err
	}
	encoded = encode(value)
	if !strictjson.Value(encoded).IsObject() {
		panic(errors.New("the value of a tool is not an object"))
	}
	return encoded, nil
}

type callResult struct {
	ResultType string `json:"resultType,omitempty"`
	*inputRequired
	IsError           bool                       `json:"isError,omitempty"`
	Content           []textContent              `json:"content,omitempty"`
	StructuredContent json.RawMessage            `json:"structuredContent,omitempty"`
	Meta              map[string]json.RawMessage `json:"_meta,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// result gives a success twice over, because some clients show a model only the
// text and others only the structured content. An error is text alone, because
// Codex shows structured content with no mark that it is an error.
func (c *Call) result(value json.RawMessage, err error) callResult {
	result := callResult{Meta: c.resultMeta()}
	if c.profile.modern() {
		result.ResultType = resultComplete
	}
	switch {
	case errors.Is(err, ErrInputRequired) && c.question != nil:
		result.ResultType = resultInputRequired
		result.inputRequired = c.question
	case err != nil:
		if !fault.HasCode(err) {
			err = fault.New(fault.ToolFailed, "%w", err)
		}
		result.IsError = true
		result.Content = []textContent{{Type: "text", Text: err.Error()}}
	default:
		result.Content = []textContent{{Type: "text", Text: string(value)}}
		if c.profile.version != oldestVersion {
			result.StructuredContent = value
		}
	}
	return result
}

func (c *Call) resultMeta() map[string]json.RawMessage {
	meta := map[string]json.RawMessage{}
	if c.profile.modern() {
		meta[metaServerInfo] = c.server.serverInfo
	}
	c.metaMu.Lock()
	defer c.metaMu.Unlock()
	maps.Copy(meta, c.meta)
	return meta
}
