// Package meter counts a stream of bytes and notices a stall, for both ends of a transfer.
//
// Each watch of a [Meter] has a goroutine until it is stopped or fires. There are no locks.
package meter
