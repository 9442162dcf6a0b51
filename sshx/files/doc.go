// Package files reads and changes a node's files over SFTP.
//
// A [Service] keeps the SFTP channels of one process, and [Service.On] gives the
// [Files] of one node. A caller first resolves a name to a [Location], has that
// rated and approved, and passes it to an operation. Whoever changes a path
// holds [Files.Lock] from the last look at it to the end of the change.
//
// New content always goes to a temporary file first: see [Staged]. Only appends
// and writes in place open the original for writing.
//
// # Servers
//
// OpenSSH's sftp-server answers in order and does what each request says, so
// its requests share round trips and a large file uses several channels, called
// lanes, on one or more TCP connections, called trunks. Any other server gets the plain path: one channel, READLINK beside
// every LSTAT, a look after every step that could have been ignored, and a trial
// on a scratch file before anything that could destroy data. See server.go.
//
// # Layers
//
//	read, write, copy, download, ...   the operations
//	tree, tree_*                       a Batch: many paths at once, for a sync
//	image, capture*, restore           all that a path holds, kept and brought back
//	draft, replace                     several writes in the round trips of one
//	stage, newfile, rename, owner      the staged write
//	inspect, inspect_*, shell          what SFTP does not show, asked of sh
//	stripe, stripe_fetch               the two loops that move a file's bytes
//	flow, join                         a file's share of one trunk; lanes joining it
//	request, reply, status             SFTP version 3
//	client                             one channel: requests out, replies in
//	start, program, channels           opening channels, and keeping them
//	lanes, growth                      a node's lanes; how many trunks they get
//
// XOps speaks SFTP itself because pkg/sftp's client cannot create a file with a
// mode, give up on a request, keep several directory reads in flight, or ask
// for a server's limits.
//
// # Goroutines and locks
//
// Each client owns a writing and a reading goroutine, which end when it closes,
// and client.mu guards its queue. Each channelSet is opened by a goroutine of
// its own, since several calls may wait for it, and is closed by a timer once it
// has no users. channelCache.mu guards the sets and their user counts, and is
// taken before laneSet.mu. That and joins.mu are taken before any client.mu.
// Batch.mu guards a batch's spare helpers, and is held with no other lock.
// Lanes and trunks open on goroutines that end with their laneSet, and each lane
// joins a file on one of its own. All other goroutines end with the call that
// started them, or with the channel that they wait on. A Staged belongs to one
// goroutine.
package files
