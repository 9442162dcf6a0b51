package show

import "xops/internal/base/text"

const maxShown = 80

// show quotes the caller's text for a reason.
func Text(s string) string { return `"` + text.Visible(text.Clip(s, maxShown)) + `"` }
