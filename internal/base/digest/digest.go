// Package digest names things: by the SHA-256 of what they hold, or at random.
// Every name is lower-case hex.
package digest

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Sum is the SHA-256 of data in lower-case hex.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// SumString is Sum for a string, of which it makes no copy.
func SumString(s string) string {
	hash := sha256.New()
	var piece [4096]byte
	for len(s) > 0 {
		n := copy(piece[:], s)
		hash.Write(piece[:n])
		s = s[n:]
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Of is the Sum of the parts as a JSON array, which keeps them apart.
func Of(parts ...any) string {
	data, err := json.Marshal(parts)
	if err != nil {
		panic(err) // a part of a type that JSON lacks is a mistake in the code
	}
	return Sum(data)
}

// Random returns n random bytes as 2n hex digits, for an ID or a credential.
func Random(n int) string {
	b := make([]byte, n)
	rand.Read(b)
	return hex.EncodeToString(b)
}
