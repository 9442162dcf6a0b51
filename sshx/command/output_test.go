package command

import (
	"bytes"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func TestCharactersSurvivePacketBoundaries(t *testing.T) {
	const valid = "a世😀é"
	const want = valid + "\xff\xe4"
	var got bytes.Buffer
	copyRunes(func(p []byte) {
		if got.Len() < len(valid) && !utf8.Valid(p) {
			t.Errorf("%q was written alone, want whole characters", p)
		}
		got.Write(p)
	}, iotest.OneByteReader(strings.NewReader(want)))
	if got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}
