package mcp

import "time"

// Limits that both transports keep.
const (
	// DefaultMaxBytes bounds a message.
	DefaultMaxBytes = 10 << 20
	// DefaultWriteTimeout is how long a client may leave output unread.
	DefaultWriteTimeout = time.Minute
	// StopReserve is how many calls with [Hints.Stops] may be open beyond the limit on requests.
	StopReserve = 16

	// writeChunk is how much a client must read within one write timeout.
	writeChunk = 64 << 10

	defaultByteBudget = 48 << 20
)

// ByteBudget bounds the sum of the large messages whose calls have not ended, and
// with it the memory that arguments take. It has room for two of the largest.
func ByteBudget(maxMessageBytes int64) int64 {
	return max(defaultByteBudget, 2*maxMessageBytes)
}
