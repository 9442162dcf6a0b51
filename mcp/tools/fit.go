package tools

import "xops/internal/base/text"

// maxEncoded keeps a result under the 40,000 characters past which clients cut
// out its middle. The model would then go on from an offset that it never saw.
const maxEncoded = 39000

// fit builds a result from n bytes or entries, or from fewer, down to least,
// until its JSON is short enough. Escapes can swell text sixfold.
func fit[T any](n, least int, build func(n int) T) T {
	for {
		result := build(n)
		encoded, _ := text.JSON(result)
		if len(encoded) <= maxEncoded || n <= least {
			return result
		}
		n = max(n*(maxEncoded-1000)/len(encoded), least)
	}
}
