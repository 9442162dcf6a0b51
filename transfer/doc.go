// Package transfer moves single files between a client and a node, so that the
// destination is always the old file or the whole new one. Nothing resumes, and
// nothing is sent twice.
//
// # Main types
//
// A transfer begins with the gate's admission of a gate.Upload or gate.Download.
// The gate.TransferPermit that this gives is the package's only way to the node
// and to the audit log. There are two ways on from there:
//
//   - [Tasks] serves HTTP. It keeps the request as a task, which the client runs
//     once with a credential of its own (prepare.go, http.go, attempt.go). Each
//     change of a task's [State] is on disk before what it permits is done, so the
//     record tells the truth after a crash (record.go, statedir.go).
//   - [Copier] serves stdio, where the process has the local file itself. It moves
//     the file within the call, and keeps no record.
//
// Both leave the bytes to a move (move.go), which tells its owner of each step.
//
// An upload whose final rename went unanswered is [Unknown]. It locks its
// destination for every process of the gateway ([Locks]) until an operator
// settles it ([List], [Recover]).
//
// # Goroutines and locks
//
// A move runs on the goroutine of its request or call. Those that it starts, to
// watch its time limits and to look at an upload's destination, end with its
// context. Tasks has two, which expire tasks and retry clean-ups until Close.
//
// Locks are taken in this order: the path's lock in package files, which an upload
// holds from its last look until its outcome is on record; task.mu, which is held
// across the write of a record; and Tasks.mu, which is never held across I/O.
package transfer
