package mcp

import (
	"encoding/json"
	"slices"

	"xops/internal/base/text"
)

const jsonRPCVersion = "2.0"

// A serverRequest is a request to the client or, without an ID, a notification.
type serverRequest[Params any] struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method"`
	Params  Params          `json:"params"`
}

type errorResponse struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Error   *rpcError       `json:"error"`
}

type cancelParams struct {
	RequestID json.RawMessage `json:"requestId"`
}

// serverMeta is the _meta of a modern result.
type serverMeta struct {
	SubscriptionID json.RawMessage `json:"io.modelcontextprotocol/subscriptionId,omitempty"`
	ServerInfo     json.RawMessage `json:"io.modelcontextprotocol/serverInfo,omitempty"`
}

// Values of resultType, which every modern result has.
const (
	resultComplete      = "complete"
	resultInputRequired = "input_required"
)

func requestMessage[Params any](id json.RawMessage, method string, params Params) []byte {
	return encode(serverRequest[Params]{JSONRPC: jsonRPCVersion, ID: id, Method: method, Params: params})
}

func notificationMessage[Params any](method string, params Params) []byte {
	return requestMessage(nil, method, params)
}

func cancelMessage(id json.RawMessage) []byte {
	return notificationMessage("notifications/cancelled", cancelParams{RequestID: id})
}

func errorMessage(id json.RawMessage, err *rpcError) []byte {
	return encode(errorResponse{JSONRPC: jsonRPCVersion, ID: id, Error: err})
}

// resultMessage joins pieces that are JSON already. encoding/json would scan the
// result again, and the list of tools is encoded once to avoid that.
func resultMessage(id, result json.RawMessage) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), id, []byte(`,"result":`), result, []byte(`}`))
}

// encode panics for a value that JSON cannot hold, which is a mistake in a type.
func encode(value any) json.RawMessage {
	data, err := text.JSON(value)
	must(err)
	return data
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
