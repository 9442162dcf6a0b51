// Package inspect answers the usual questions about a Linux node without
// running any text of the caller's.
//
// A Question is checked (Check), rated by what it reads (Rate), and turned into
// a script for sh (Script). A search or a find needs its Root first: the node
// runs RootScript, and ParseRoot reads the answer.
//
// A script is a few assignments, in which the caller's words are quoted, and
// then files of the directory scripts, which use those words only as data.
// They change nothing, read no input, and run on BusyBox as on GNU. Whatever
// they skip or cut is named in a bracketed line at the end of the output, so an
// empty answer means that nothing was there.
//
// The package is pure: no I/O, goroutine or lock.
package inspect
