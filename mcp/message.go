package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"xops/internal/base/strictjson"
)

const (
	maxBatch   = 64  // messages in one batch
	maxIDBytes = 256 // of a request ID, a session ID or a progress token
)

// Keys of _meta.
const (
	metaPrefix       = "io.modelcontextprotocol/"
	metaVersion      = metaPrefix + "protocolVersion"
	metaCapabilities = metaPrefix + "clientCapabilities"
	metaClientInfo   = metaPrefix + "clientInfo"
	metaLogLevel     = metaPrefix + "logLevel"
	metaServerInfo   = metaPrefix + "serverInfo"
	metaProgress     = "progressToken"
)

// The keys that this package reads. Each is refused in any other case.
var (
	messageKeys = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	metaKeys    = []string{metaVersion, metaCapabilities, metaClientInfo, metaLogLevel, metaProgress}
	paramKeys   = []string{
		"_meta", "name", "arguments", "cursor", "requestId", "notifications",
		"requestState", "inputResponses", "protocolVersion", "capabilities", "clientInfo",
	}
)

// A Message is what one HTTP body or one line of stdio holds.
type Message struct {
	invalid *rpcError  // if set, only id is of use
	batch   []*Message // if set, nothing else is

	id       json.RawMessage // nil in a notification
	method   string          // empty in a response
	toolName string

	// These point into the input, and so keep all of it in memory.
	params strictjson.Object
	meta   strictjson.Object
	result strictjson.Value
}

// Parse reads a message. One that is invalid gets its error when it is served.
func Parse(data []byte) *Message {
	value, err := strictjson.Parse(data)
	if errors.Is(err, strictjson.ErrSyntax) {
		return &Message{invalid: malformed(codeParse, "the message is %v", err)}
	}
	if err != nil {
		// The client can match the refusal only by its ID, so that is read leniently.
		var lenient struct{ ID strictjson.Value }
		json.Unmarshal(data, &lenient)
		return invalidMessage(lenient.ID, err)
	}
	if value.IsArray() {
		return parseBatch(value.Items(maxBatch + 1))
	}
	return parseOne(value)
}

func parseBatch(items []strictjson.Value) *Message {
	if len(items) == 0 || len(items) > maxBatch {
		return &Message{invalid: malformed(codeInvalidRequest, "a batch holds 1 to %d messages", maxBatch)}
	}
	m := new(Message)
	for _, item := range items {
		m.batch = append(m.batch, parseOne(item))
	}
	return m
}

func parseOne(value strictjson.Value) *Message {
	members := value.Members()
	params := members["params"].Members()
	meta := params["_meta"].Members()
	err := errors.Join(
		members.CheckSpelling(messageKeys...),
		params.CheckSpelling(paramKeys...),
		meta.CheckSpelling(metaKeys...),
	)
	if err == nil {
		err = checkShape(members)
	}
	if err != nil {
		return invalidMessage(members["id"], err)
	}
	return &Message{
		id:       bytes.Clone(members["id"]),
		method:   members["method"].Text(),
		toolName: params["name"].Text(),
		params:   params,
		meta:     meta,
		result:   members["result"],
	}
}

// checkShape wants a JSON-RPC request, notification or response.
func checkShape(members strictjson.Object) error {
	kinds := 0
	for _, key := range []string{"method", "result", "error"} {
		if members[key] != nil {
			kinds++
		}
	}
	hasMethod := members["method"] != nil
	switch {
	case members["jsonrpc"].Text() != "2.0":
		return errors.New(`it must be an object with "jsonrpc":"2.0"`)
	case kinds != 1, hasMethod && members["method"].Text() == "":
		return errors.New("it needs exactly one of method, result and error")
	case hasMethod && members["id"] != nil && !validID(members["id"]):
		return fmt.Errorf("id must be an integer, or a string of at most %d bytes", maxIDBytes)
	case !members["params"].IsNull() && !members["params"].IsObject():
		return errors.New("params must be an object")
	}
	return nil
}

func invalidMessage(id strictjson.Value, cause error) *Message {
	m := &Message{invalid: malformed(codeInvalidRequest, "the message is refused: %v", cause)}
	if validID(id) {
		m.id = bytes.Clone(id)
	}
	return m
}

func validID(id strictjson.Value) bool {
	if id.IsString() {
		return len(id) <= maxIDBytes+len(`""`)
	}
	_, whole := id.Integer()
	return whole
}

// releaseInput lets the input be collected while a call runs, which may be long.
func (m *Message) releaseInput() {
	m.params = nil
	m.meta = nil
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
		return "tools/call " + shown(m.toolName)
	}
	return shown(m.method)
}
