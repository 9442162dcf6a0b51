package mcp

import (
	"errors"
	"fmt"
	"net/http"

	"xops/internal/base/strictjson"
	"xops/internal/base/text"
)

const (
	maxBatch   = 64  // messages in one 2025-03-26 batch
	maxIDBytes = 256 // of a request ID or a progress token
)

const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeUnknownMethod  = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeHeaderMismatch = -32020
	codeBadVersion     = -32022
)

// An rpcError is a JSON-RPC error, with the status that it has on HTTP.
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
	status  int
}

// malformed refuses a request that is not fit to be handled.
func malformed(code int, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...), status: http.StatusBadRequest}
}

// failed refuses a well-formed request.
func failed(code int, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...), status: http.StatusOK}
}

// A Message is what one HTTP body or one line of stdio holds. Its values point
// into the input: a large argument is copied once, when the tool decodes it.
type Message struct {
	invalid *rpcError
	batch   []*Message

	method     string // empty in a response
	id, result strictjson.Value
	params     struct {
		name, arguments, cursor, requestID, notifications strictjson.Value
		requestState, inputResponses                      strictjson.Value
		protocolVersion, capabilities, clientInfo         strictjson.Value
	}
	meta struct {
		protocolVersion, capabilities, clientInfo, logLevel, progressToken strictjson.Value
	}
}

const metaPrefix = "io.modelcontextprotocol/"

var (
	messageKeys = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	paramKeys   = []string{"_meta", "name", "arguments", "cursor", "requestId", "notifications",
		"requestState", "inputResponses", "protocolVersion", "capabilities", "clientInfo"}
	metaKeys = []string{metaPrefix + "protocolVersion", metaPrefix + "clientCapabilities",
		metaPrefix + "clientInfo", metaPrefix + "logLevel", "progressToken"}
)

// Parse reads a message. One that is invalid gets its error when it is served.
func Parse(data []byte) *Message {
	v, err := strictjson.Parse(data)
	switch {
	case errors.Is(err, strictjson.ErrSyntax):
		return &Message{invalid: malformed(codeParse, "the message is %v", err)}
	case err != nil:
		// The client can match the refusal only by its ID.
		m := &Message{invalid: malformed(codeInvalidRequest, "the message is refused: %v", err)}
		for key, member := range v.Members() {
			if key == "id" && validID(member) {
				m.id = member
			}
		}
		return m
	case !v.IsArray():
		return parseOne(v)
	}
	m := new(Message)
	for item := range v.Elements() {
		if m.batch = append(m.batch, parseOne(item)); len(m.batch) > maxBatch {
			break
		}
	}
	if m.batch == nil || len(m.batch) > maxBatch {
		return &Message{invalid: malformed(codeInvalidRequest, "a batch holds 1 to %d messages", maxBatch)}
	}
	return m
}

func parseOne(v strictjson.Value) *Message {
	m := new(Message)
	p := &m.params
	var version, method, params, failure, meta strictjson.Value
	err := errors.Join(
		v.Pick(messageKeys, &version, &m.id, &method, &params, &m.result, &failure),
		params.Pick(paramKeys, &meta, &p.name, &p.arguments, &p.cursor, &p.requestID, &p.notifications,
			&p.requestState, &p.inputResponses, &p.protocolVersion, &p.capabilities, &p.clientInfo),
		meta.Pick(metaKeys, &m.meta.protocolVersion, &m.meta.capabilities, &m.meta.clientInfo, &m.meta.logLevel, &m.meta.progressToken),
	)
	m.method = method.Text()
	isResponse := method == nil && (m.result == nil) != (failure == nil)
	switch {
	case m.id != nil && !validID(m.id) && !isResponse:
		m.id, err = nil, fmt.Errorf("id must be an integer, or a string of at most %d bytes", maxIDBytes)
	case err != nil:
	case version.Text() != "2.0":
		err = errors.New(`it must be an object with "jsonrpc":"2.0"`)
	case !isResponse && (m.method == "" || m.result != nil || failure != nil):
		err = errors.New("it needs exactly one of method, result and error")
	case !params.IsNull() && !params.IsObject():
		err = errors.New("params must be an object")
	}
	if err != nil {
		m.invalid = malformed(codeInvalidRequest, "the message is refused: %v", err)
	}
	return m
}

func validID(v strictjson.Value) bool {
	_, whole := integer(v)
	return whole || v.IsString() && len(v) <= maxIDBytes+len(`""`)
}

// idKey is the same for two spellings of one ID, and tells 1 from "1".
func idKey(v strictjson.Value) string {
	if v.IsString() {
		return `"` + v.Text()
	}
	return string(v)
}

// Control reports whether m holds only notifications and responses, which are
// handled at once and get no reply.
func (m *Message) Control() bool {
	for _, item := range m.batch {
		if !item.Control() {
			return false
		}
	}
	return m.invalid == nil && (m.id == nil || m.method == "")
}

// String describes m for a log. It leaves out the arguments, which may be secret.
func (m *Message) String() string {
	switch {
	case m.invalid != nil:
		return "invalid message"
	case m.batch != nil:
		return fmt.Sprintf("batch of %d", len(m.batch))
	case m.method == "":
		return "response"
	case m.method == "tools/call":
		return "tools/call " + shown(m.params.name.Text())
	}
	return shown(m.method)
}

// shown makes a client's word fit for an error or a log.
func shown(s string) string { return text.Visible(text.Clip(s, 64)) }

// A frame is one outgoing message in pieces, so that a large one is not copied.
type frame [][]byte

var (
	openID      = []byte(`{"jsonrpc":"2.0","id":`)
	openResult  = []byte(`,"result":`)
	closeObject = []byte(`}`)
)

func resultFrame(id strictjson.Value, result []byte) frame {
	return frame{openID, id, openResult, result, closeObject}
}

func errorFrame(id strictjson.Value, e *rpcError) frame {
	if id == nil {
		return frame{fmt.Appendf(nil, `{"jsonrpc":"2.0","error":%s}`, encode(e))}
	}
	return frame{openID, id, []byte(`,"error":`), encode(e), closeObject}
}

func notificationFrame(method string, params []byte) frame {
	return frame{fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"%s","params":%s}`, method, params)}
}

func cancelFrame(id []byte) frame {
	return notificationFrame("notifications/cancelled", fmt.Appendf(nil, `{"requestId":%s}`, id))
}

// encode is for this package's own types, which always can be encoded.
func encode(v any) []byte {
	data, err := text.JSON(v)
	must(err)
	return data
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
