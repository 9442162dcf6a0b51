package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"

	"xops/internal/base/fault"
	"xops/internal/base/panics"
	"xops/internal/base/strictjson"
)

// Hints tell a client how careful to be with a tool.
type Hints struct {
	ReadOnly, Destructive, Idempotent bool

	// Stops marks a tool that only ends other work. Its calls get through when
	// the limit on requests is reached. Clients are not told of it.
	Stops bool
}

// A Tool is something that clients can call.
type Tool struct {
	// BadArguments, if set, is called in place of the tool when the arguments
	// are refused. Its result is what the caller gets.
	BadArguments func(c *Call, err error) error

	name    string
	listing []byte // its entry in tools/list
	run     func(context.Context, *Call, strictjson.Value) (any, error)
}

// NewTool makes a tool. The tags of the struct In give both the schema and the
// checks that arguments have passed before run sees them:
//
//	json:"name" doc:"..." required:"true" enum:"a,b" min:"0" max:"100" hidden:"true"
//
// Fields are strings, booleans, signed integers, slices, structs, pointers to
// those, or a [SchemaProvider]. Embedded structs are flattened. For a string min
// and max count bytes, for a slice items. A hidden field is taken but not listed.
//
// The value of run must encode as a JSON object; it becomes both the structured
// content and the text. An error becomes a tool error of text alone. The context
// ends when run returns.
func NewTool[In any](name, description string, hints Hints, run func(context.Context, *Call, In) (any, error)) *Tool {
	input := newSchema(reflect.TypeFor[In](), "")
	annotations := `"readOnlyHint":true`
	if !hints.ReadOnly {
		annotations = fmt.Sprintf(`"readOnlyHint":false,"destructiveHint":%t`, hints.Destructive)
	}
	if hints.Idempotent {
		annotations += `,"idempotentHint":true`
	}
	return &Tool{
		name: name,
		listing: fmt.Appendf(nil, `{"name":%s,"description":%s,"inputSchema":%s,"annotations":{%s}}`,
			encode(name), encode(description), encode(input), annotations),
		run: func(ctx context.Context, c *Call, arguments strictjson.Value) (any, error) {
			var in In
			if err := input.decodeObject(arguments, reflect.ValueOf(&in).Elem(), ""); err != nil {
				if c != nil && c.tool.BadArguments != nil {
					err = cmp.Or(c.tool.BadArguments(c, err), err)
				}
				return nil, err
			}
			return run(ctx, c, in)
		},
	}
}

func (s *Server) acceptCall(l *link, m *Message, p peer) task {
	tool := s.catalog.Load().tools[m.params.name.Text()]
	switch arguments, token := m.params.arguments, m.meta.progressToken; {
	case tool == nil:
		return refused(m, failed(codeInvalidParams, "unknown tool %q; tools/list names those of this endpoint", shown(m.params.name.Text())))
	case !arguments.IsNull() && !arguments.IsObject():
		return refused(m, failed(codeInvalidParams, "arguments must be an object"))
	case !token.IsNull() && !validID(token):
		return refused(m, failed(codeInvalidParams, "progressToken must be an integer or a short string"))
	}
	ctx, done, err := s.track(l, m, p)
	if err != nil {
		return refused(m, err)
	}
	c := &Call{Client: p.client, server: s, link: l, request: m, peer: p, tool: tool}
	if err := c.takeAnswer(); err != nil {
		done()
		return refused(m, err)
	}
	return func() response {
		defer done()
		c.startProgress()
		structured, err := c.run(ctx)
		cancelled := context.Cause(ctx) == ErrCancelled
		c.stopProgress(!cancelled)
		if cancelled {
			return response{}
		}
		return response{resultFrame(m.id, c.result(structured, err)), http.StatusOK}
	}
}

// run calls the tool and encodes its value. A panic fails this call only.
func (c *Call) run(ctx context.Context) (structured []byte, err error) {
	defer func() {
		if v := recover(); v != nil {
			panics.Recovered(c.tool.name, v)
			err = fault.New(fault.InternalError, "%s failed on a fault in XOps, and its outcome is unknown; check the node before calling again", c.tool.name)
		}
	}()
	select { // a call in a batch may have waited long for its turn
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-c.link.revoked:
		return nil, fault.New(fault.AuthenticationRequired, "the token was withdrawn, so nothing ran; connect again with the new one")
	default:
	}
	value, err := c.tool.run(ctx, c, c.request.params.arguments)
	if err != nil {
		return nil, err
	}
	if structured = encode(value); structured[0] != '{' {
		panic(errors.New("the value of a tool is not an object"))
	}
	return structured, nil
}

// result gives a success twice over, because some clients show a model only the
// text and others only the structured content. An error is text alone, because
// Codex shows structured content with no mark that it is an error.
func (c *Call) result(structured []byte, err error) []byte {
	out := append(make([]byte, 0, 256+len(structured)*9/4), '{')
	asking := errors.Is(err, ErrInputRequired) && c.question != nil
	if c.peer.modern() && !asking {
		out = append(out, `"resultType":"complete",`...)
	}
	switch {
	case asking:
		out = append(out, c.question...)
	case err != nil:
		if !fault.HasCode(err) {
			err = fault.New(fault.ToolFailed, "%w", err)
		}
		out = fmt.Appendf(out, `"isError":true,"content":[{"type":"text","text":%s}]`, encode(err.Error()))
	default:
		out = append(out, `"content":[{"type":"text","text":"`...)
		for _, b := range structured { // encode left no control character in it
			if b == '"' || b == '\\' {
				out = append(out, '\\')
			}
			out = append(out, b)
		}
		out = append(append(out, `"}],"structuredContent":`...), structured...)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	var meta []byte
	if c.peer.modern() {
		meta = append([]byte(`,"`+metaPrefix+`serverInfo":`), c.server.serverInfo...)
	}
	for key, value := range c.meta {
		meta = fmt.Appendf(meta, ",%s:%s", encode(key), value)
	}
	if meta != nil {
		out = append(append(append(out, `,"_meta":{`...), meta[1:]...), '}')
	}
	return append(out, '}')
}
