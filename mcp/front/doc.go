// Package front is the door of the HTTP service: no request reaches an [mcp.Server]
// but through a [Door], which has one [Mount] for each endpoint.
//
// A request passes these steps in order, and the first that fails gives a refusal
// of one line:
//
//  1. Host and Origin are the service's own, or are allowed (hosts.go, cors.go).
//  2. The path is that of a mount (request.go).
//  3. The bearer token is that mount's (token.go), or a person's (people.go).
//  4. The body is within its limits, and there is room for it (admit.go, quota.go).
//  5. The token is still valid, now that the body has arrived.
//
// Until step 4, a request holds nothing but its connection. /healthz needs none of
// the steps. Transfers leave after step 1, for a handler with credentials of its own.
//
// # Goroutines and locks
//
// [Door.Serve] owns the goroutine that accepts connections, and net/http starts one
// for each of them. Requests read the mounts without a lock; Door.updating orders
// the writers. Each quota, the list of connections and the health check has a mutex
// of its own, under which no other is taken.
package front
