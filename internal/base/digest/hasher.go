package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"sync"
)

const batchBytes = 512 << 10

// A Hasher is SHA-256 that works on one batch while the next is gathered, so that
// a copy does not wait for it. It is for one goroutine, and needs no closing.
type Hasher struct {
	gathering []byte

	busy    sync.WaitGroup // while a goroutine uses the next two
	hash    hash.Hash
	hashing []byte
}

// NewHasher returns a Hasher to which nothing has been written.
func NewHasher() *Hasher { return &Hasher{hash: sha256.New()} }

// Write never fails.
func (h *Hasher) Write(p []byte) (int, error) {
	h.gathering = append(h.gathering, p...)
	if len(h.gathering) >= batchBytes {
		h.busy.Wait()
		h.gathering, h.hashing = h.hashing[:0], h.gathering
		h.busy.Go(func() { h.hash.Write(h.hashing) })
	}
	return len(p), nil
}

// Sum returns the digest of all that was written, in lower-case hex.
func (h *Hasher) Sum() string {
	h.busy.Wait()
	h.hash.Write(h.gathering)
	h.gathering = h.gathering[:0]
	return hex.EncodeToString(h.hash.Sum(nil))
}
