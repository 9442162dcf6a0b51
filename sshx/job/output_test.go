package job

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func randomText(rng *rand.Rand, pieces []string, n int) string {
	var b strings.Builder
	for range n {
		b.WriteString(pieces[rng.IntN(len(pieces))])
	}
	return b.String()
}

func TestOutputPagesAreTrueAndCounted(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		pieces := []string{"a", "é", "世", "😀", "\n"}
		if round%3 == 0 {
			pieces = append(pieces, "\x80", "\xff", "\xe4")
		}
		want := randomText(rng, pieces, rng.IntN(200_000))
		budget := &Budget{Limit: rng.Int64N(400_000)}
		o := NewOutput(budget, []int{1, 100, 1024, 1}[round%4])
		for rest := want; rest != ""; {
			n := min(len(rest), 1+rng.IntN(40_000))
			o.Write([]byte(rest[:n]))
			if rest = rest[n:]; rng.IntN(30) == 0 {
				o.Shrink()
			}
		}
		if most := max(budget.Limit+blockBytes, minBlocks*blockBytes); budget.Used() > most {
			t.Fatalf("round %d: %d bytes are held, over %d", round, budget.Used(), most)
		}

		head, tail, omitted := o.Ends(32000)
		if !strings.HasPrefix(want, head) || !strings.HasSuffix(want, tail) || len(head)+len(tail)+int(omitted) != len(want) || len(head)+len(tail) > 32000 {
			t.Fatalf("round %d: ends of %d and %d bytes and %d omitted, of %d", round, len(head), len(tail), omitted, len(want))
		}
		shown := 0
		for offset := int64(0); offset < int64(len(want)); {
			page, start := o.Page(offset, 1000+rng.IntN(30_000))
			if page == "" || start < offset || !strings.HasPrefix(want[start:], page) {
				t.Fatalf("round %d: the page for offset %d starts at %d with %d bytes", round, offset, start, len(page))
			}
			if utf8.ValidString(want) && !(utf8.ValidString(page) && utf8.ValidString(head) && utf8.ValidString(tail)) {
				t.Fatalf("round %d: a character is split near %d", round, start)
			}
			offset, shown = start+int64(len(page)), shown+len(page)
		}
		if kept := int(budget.Used()); shown < kept-2*utf8.UTFMax || kept == len(want) && shown != kept {
			t.Fatalf("round %d: paging showed %d of %d kept bytes", round, shown, kept)
		}
		if o.Release(); budget.Used() != 0 {
			t.Fatalf("round %d: %d bytes are still held", round, budget.Used())
		}
	}
}

func TestCharactersSurvivePacketBoundaries(t *testing.T) {
	const want = "a世😀é\xff\xe4"
	var got bytes.Buffer
	copyRunes(func(p []byte) {
		if got.Len() < len("a世😀é") && !utf8.Valid(p) {
			t.Errorf("%q was written alone", p)
		}
		got.Write(p)
	}, iotest.OneByteReader(strings.NewReader(want)))
	if got.String() != want {
		t.Errorf("got %q", got.String())
	}
}
