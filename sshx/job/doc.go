// Package job runs one command on one node or many, and keeps what came of it.
//
// A [Table] holds the jobs of a process. A [Job] has one run for each node, and
// each run has an [Output], which keeps both ends of what the command printed.
// The package decides nothing about what may run: a [Spec] comes with the
// function that starts the command, which only a permit can supply.
// That function gets the run's [Sink], where it can set a [Filter]:
//
//	the command → Sink → terminal codes are dropped → Filter → kept → readers
//
// Each job has one goroutine that starts its nodes in order, and one for each
// node that is under way; all end before [Job.Done] is closed. Locks are taken
// in the order Table.mu, Job.mu, Output.mu, and none is held while waiting.
package job
