package tools

import (
	"sort"

	"xops/internal/base/text"
)

// maxResultBytes keeps a result under the 40,000 characters past which clients
// cut out its middle. The model would then go on from an offset that it never saw.
const maxResultBytes = 39000

// fit builds a result from as many bytes or entries as its JSON has room for,
// from least to most. Escapes can swell text sixfold.
func fit[T any](least, most int, build func(n int) T) T {
	tooLong := func(result T) bool {
		encoded, _ := text.JSON(result) // results hold nothing that JSON lacks
		return len(encoded) > maxResultBytes
	}
	whole := build(most)
	if least >= most || !tooLong(whole) {
		return whole
	}
	extra := sort.Search(most-least, func(extra int) bool { return tooLong(build(least + extra + 1)) })
	return build(least + extra)
}
