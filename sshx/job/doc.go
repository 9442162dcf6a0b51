// Package job runs one command on one node or many, and keeps what came of it
// for this process and for later ones.
//
// A [Job] has one run for each node, and each run has an [Output], which keeps
// both ends of what the command printed. A job may instead wrap other [Work].
// The package decides nothing about what may run: a [Spec] comes with the
// function that starts the command, which only a permit can supply.
// That function gets the run's [Sink], where it can set a [Filter]:
//
//	the command → Sink → terminal codes are dropped → Filter → kept → readers
//
// # Records
//
// A [Table] holds the jobs that this process follows, and finds the others in a
// directory that all processes share (directory.go, record.go). To follow a job
// is to hold the lock of its record. One that nobody holds is adopted by the
// first process that asks for it or comes across it (adopt.go). For each node
// of a change, these steps are taken in order, so that a crash between any two
// loses nothing and repeats nothing:
//
//	record that it is sent → send it → log its end → record its end → release its spool
//
// Other processes leave marks beside a record, to have the job cancelled or its
// output so far saved for them (marks.go).
//
// # Goroutines and locks
//
// Each job has one goroutine that starts its nodes in order, one for each node
// that is under way, and one that looks for marks; all end before [Job.Done] is
// closed. One more waits for its spools to go (spools.go). Locks are taken in the
// order Table.adopting, Job.recording, Table.mu, Job.mu, Output.mu. None is held
// while waiting for a node.
package job
