// Package mcp serves tools over the Model Context Protocol, on stdio and on
// Streamable HTTP. It knows nothing of SSH. Prompts, resources, sampling, logging
// and resumable streams are left out on purpose.
//
// Make tools with [NewTool] and give them to a [Server]. Then call
// [Server.ServeStdio], or hand the server to package front, which calls
// [Server.ServePost].
//
// # Two eras
//
// In the modern era, revision 2026-07-28, each request says who sends it. In the
// legacy era, 2024-11-05 to 2025-11-25, initialize says so once. The era is chosen
// for each request (era.go), and no table of sessions is kept.
//
// # The way of a request
//
// [Parse] makes a [Message]. Server.accept does what must keep the order of arrival,
// and returns a responder for the part that may take time. For tools/call, that
// decodes the arguments (arguments.go), runs the tool with a [Call], and encodes its
// result (call.go).
//
// # Approval
//
// A tool asks the client's user with [Call.Ask]. All that can lead to [Approved] is
// in form.go and state.go. A legacy call waits for the answer. A modern call ends
// with a signed state, and the client repeats it with that state and the answer.
//
// # Goroutines and locks
//
// On HTTP a request runs in the goroutine of net/http. On stdio, one goroutine reads
// lines, that of ServeStdio accepts them in order, and each request gets one more,
// for which ServeStdio waits. While a tool runs, a second goroutine sends its
// progress, and has ended before the response is written.
//
// Server.mu guards the open calls and forms, and orders changes of the tool list.
// Each transport's writer has a mutex that keeps messages whole, and only that is
// held over a write.
package mcp
