// Package local is the client's end of a transfer: one ordinary file on this
// machine. The stdio server and `xops transfer` both use it.
//
// A [File] is read only while it stays as it was seen, and is saved whole or not
// at all. [Roots] confine the names that an AI client may give.
//
// While a file is being saved, one goroutine at a time syncs it. There are no locks.
package local
