// Package show puts a caller's text into the reason of a rating.
package show

import "xops/internal/base/text"

// maxBytes bounds the caller's text in a reason.
const maxBytes = 80

// Text quotes s, cut to one short line in which every character can be seen.
func Text(s string) string {
	return `"` + text.Visible(text.Clip(s, maxBytes)) + `"`
}
