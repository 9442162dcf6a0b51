package gate

import (
	"slices"
	"strings"

	"xops/internal/base/lazy"
	"xops/policy/mask"
)

// The log has content as its SHA-256, which an operator can compare with a file's.
// But guesses at a secret can be tested against that. So where an operation has
// content that the record does not show, its lines get the mask of each digest.

var (
	// saidDigests matches the ways in which our own details and errors give digests.
	saidDigests = lazy.Compile(`sha256[a-z': ]* [0-9a-f]{64}( to [0-9a-f]{64})?`)
	hexDigest   = lazy.Compile(`[0-9a-f]{64}`)
)

// hasHiddenContent reports whether the operation has input, shows or copies
// secrets, names a secret path, or has a secret in what it writes.
func (t *trail) hasHiddenContent(s Summary) bool {
	if t.mask.snapshot.Rules == nil {
		return false
	}
	isHidden := func(f Fact) bool {
		if f.IsDiff() || f.isNewText() {
			return len(mask.Masks(t.maskAlways(f.Value))) > 0
		}
		return f.Content
	}
	return s.needsPerson || slices.ContainsFunc(s.Facts, isHidden) || slices.ContainsFunc(s.Paths, t.mask.snapshot.Rules.Secret)
}

// maskDigests is for a line's details and its error.
func (t *trail) maskDigests(said string) string {
	if t.hidesContent == nil || !strings.Contains(said, "sha256") || !t.hidesContent() {
		return said
	}
	return saidDigests.ReplaceAllStringFunc(said, func(phrase string) string {
		return hexDigest.ReplaceAllStringFunc(phrase, t.anyMasker().Of)
	})
}

func (t *trail) anyMasker() *mask.Masker { return t.mask.snapshot.Masks.withAnyKey(nil) }
