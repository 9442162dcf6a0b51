// Package shelltest makes scripts for tests that compare a parser with
// another reader of the same language, and describes shell trees so that they
// can be compared.
//
// It is for tests only, and is pure: no I/O, goroutine or lock.
package shelltest
