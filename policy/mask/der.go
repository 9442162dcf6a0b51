package mask

import (
	"bytes"
	"encoding/asn1"
	"slices"
)

const (
	derSequence = 0x30
	// minDERKeyBytes is under the 48 bytes of an Ed25519 key, the shortest.
	minDERKeyBytes = 40
)

// derKeyShapes are the tags of a private key's first fields. Each starts with a
// version of 0 or 1, which no public key has.
var derKeyShapes = []string{
	"\x02\x30\x04",             // PKCS #8: version, algorithm, key
	"\x02\x04\xa0",             // SEC 1: version, key, curve
	"\x02\x02\x02\x02\x02\x02", // PKCS #1 and DSA: version, numbers
}

// DERKeys returns the places of the unencrypted private keys in data.
func DERKeys(data []byte) []Span {
	var keys []Span
	for at := 0; at < len(data); at++ {
		if size := derKeySize(data[at:]); size > 0 {
			keys = append(keys, Span{Start: at, End: at + size})
			at += size - 1
		}
	}
	return keys
}

// derKeySize returns the length of the private key that data starts with, or 0.
func derKeySize(data []byte) int {
	const longestStart = 7 // a tag, three bytes of length, and the version
	if len(data) < minDERKeyBytes || data[0] != derSequence || !bytes.Contains(data[:longestStart], []byte{2, 1}) {
		return 0
	}
	var key asn1.RawValue
	if _, err := asn1.Unmarshal(data, &key); err != nil || len(key.FullBytes) < minDERKeyBytes {
		return 0
	}
	hasVersion := bytes.HasPrefix(key.Bytes, []byte{2, 1, 0}) || bytes.HasPrefix(key.Bytes, []byte{2, 1, 1})
	var tags []byte
	for rest := key.Bytes; hasVersion && len(tags) < longestStart; {
		var field asn1.RawValue
		var err error
		rest, err = asn1.Unmarshal(rest, &field)
		if err != nil {
			break
		}
		tags = append(tags, field.FullBytes[0])
		if slices.Contains(derKeyShapes, string(tags)) {
			return len(key.FullBytes)
		}
	}
	return 0
}
