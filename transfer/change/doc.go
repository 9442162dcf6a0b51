// Package change carries out change sets: steps on one node or many, which are
// written down first, taken back if one fails, and can be undone later.
//
// It decides nothing about what may be done, and holds no connection. The gate
// lends it the means to look ([Outlook]) and, after approval, to act ([Node]).
//
//	Locate → Previewing.Preview → Allot → (approval) → Engine.Apply
//
// A [Plan] is one node's steps, with where their paths lead and a [Preview] of
// each. A preview sees the node as the steps before it will leave it.
//
// Before a step touches a path, the old content is kept and an [Entry] is on disk,
// which gives the path's [State] before and after. So whatever cuts a change short,
// a look at the path tells how far it came. Each entry has a step that takes it
// back. A rollback applies these at once; an undo is a new change set made of them.
//
// Each change has a directory with its journal and the content that it kept. The
// process that carries it out holds a lock on the journal, so a [Record] that is
// unfinished and not locked was interrupted. Nothing resumes by itself.
//
// # Goroutines and locks
//
// Engine.Apply has one goroutine for each node under way, and a node has more
// while it looks at several paths. All end before Apply returns. A node takes the
// locks on its paths, then a share of Engine.memory, then history.writing. The
// mutexes of Engine, journal, history, nodeRun and Progress guard only their own
// fields; journal.syncing is held across an fsync, which its waiters then share.
package change
