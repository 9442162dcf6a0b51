package mcp

import (
	"fmt"
	"net/http"

	"xops/internal/base/text"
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

// maxShown bounds how much of a client's text an error or a log line repeats.
const maxShown = 64

// An rpcError is a JSON-RPC error, with the status that it has on HTTP.
type rpcError struct {
	Code    int              `json:"code"`
	Message string           `json:"message"`
	Data    *versionMismatch `json:"data,omitempty"`
	status  int
}

type versionMismatch struct {
	Supported []string `json:"supported"`
	Requested string   `json:"requested"`
}

// malformed refuses a request that is not fit to be handled.
func malformed(code int, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...), status: http.StatusBadRequest}
}

// failed refuses a well-formed request.
func failed(code int, format string, args ...any) *rpcError {
	return &rpcError{Code: code, Message: fmt.Sprintf(format, args...), status: http.StatusOK}
}

// shown makes a client's text fit for an error or a log.
func shown(s string) string { return text.Visible(text.Clip(s, maxShown)) }
