// Package meter measures a stream of bytes, for both ends of a transfer. A
// [Meter] counts it and notices a stall, and a [Hasher] takes its SHA-256.
//
// Each watch of a Meter has a goroutine until it is stopped or fires. A Hasher
// has at most one, which ends when its batch is hashed. There are no locks.
package meter
