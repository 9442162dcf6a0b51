package digest

import "testing"

func TestDigestKeepsPartsApart(t *testing.T) {
	if Of("ab", "c") == Of("a", "bc") {
		t.Error("different parts share a digest")
	}
}
