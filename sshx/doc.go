// Package sshx knows the nodes, logs in to them, and shares the connections.
// It never prompts, and never trusts a host on first use. What runs on a
// session is the business of the packages below it, command and files.
//
// A [Node] is an account on a host, and an [Inventory] is the nodes of one
// configuration. Neither changes once it is made.
//
//	Pool                          one for the process
//	├── connGroup                 one for each version of a node (Node.Digest):
//	│   │                         its session limit, callers' shares and last failure
//	│   ├── Conn                  one login; up to 20, and 2 more for stops
//	│   │   ├── Session           one channel, for a command or for SFTP; up to 10
//	│   │   └── spare Session     opened in advance; saves a command a round trip
//	│   └── Conn ...
//	├── bulk Conn                 a large transfer's own: in no group, or lent by one
//	└── handshakeLimiter          one for each SSH server (Node.Machine)
//
// Each Conn runs on a socket: a TCP connection, a channel of its jump host's
// Conn, or the pipes of a proxy command.
//
// # A call's way
//
// [Pool.Session] waits in acquire until a connection has room and the caller is
// within its share. If none has room, acquire starts grow, which all waiters
// share: dial takes a turn at the server and a file descriptor, and login checks
// the host's key (package hostkey) and offers the node's credentials. Nothing has
// been asked of a session that is returned, so every error here is safe to retry.
//
// # Goroutines
//
//   - Pool.grow: at most one for a group; ends with its dial.
//   - Conn.watch: one for a connection; sends keepalives, and closes it when it
//     is idle or silent.
//   - Session.run: one for a channel; ends when the server has closed it.
//   - relay: two for a socket that is not TCP; they end with it.
//   - Conn.openSpare, and the Connect that replaces a lent connection: one step each.
//
// # Locks
//
// Pool.mu guards the pool's maps, every connGroup, and the marked fields of each
// Conn and Session. Nothing that can block is done under it. Methods whose names
// end in Locked need it held.
package sshx
