package digest

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestHasherAgreesAtEveryBatchBoundary(t *testing.T) {
	data := make([]byte, 3*batchBytes+1)
	rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 1, batchBytes - 1, batchBytes, batchBytes + 1, len(data)} {
		for _, step := range []int{4096, batchBytes - 1, len(data)} {
			h := NewHasher()
			for part := range slices.Chunk(data[:size], step) {
				h.Write(part)
			}
			if want := Sum(data[:size]); h.Sum() != want {
				t.Errorf("%d bytes in steps of %d: wrong digest", size, step)
			}
		}
	}
}
