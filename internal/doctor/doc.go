// Package doctor finds what would keep the gateway from working, and says how to
// mend it. It changes nothing on a node, and leaves no file on this machine.
//
// [Examine] returns a [Report] with a [HostFinding] for each check of this
// machine (host.go, team.go) and a [NodeFinding] for each node (nodes.go). OK is said only
// of what was seen to work. Each node has a goroutine that fills in its own
// finding; they share one connection pool, and end before Examine returns.
package doctor
