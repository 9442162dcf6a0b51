// Package serve puts the gateway together from a configuration, and runs it.
//
// A [Core] (core.go) is the one place where the pool, the command runner, the
// file service, the gate and the tools are wired to each other. The commands
// that work without a server use it too.
//
// [Run] serves a Core on stdio (stdio.go) or HTTP (http.go). The goroutine that
// calls it does every reload, one at a time, so the state in server.go needs no
// lock. It starts one goroutine for the transport and, when a shutdown begins,
// one that winds down jobs and transfers; it returns after both. A third adopts
// the jobs of processes that have ended, until then.
package serve
