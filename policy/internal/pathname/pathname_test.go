package pathname

import (
	"math/rand/v2"
	"path"
	"testing"
)

func TestMatchAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(pieces ...string) (s string) {
		for range random.IntN(5) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	matches := 0
	for range 200_000 {
		glob := text("a", "b", "é", "*", "*", "?", "[ab]", "[^a]", "[", "]", `\`, "-")
		name := text("a", "b", "é", "*", "]", `\`, "-")
		want, _ := path.Match(glob, name)
		if want {
			matches++
		}
		if got := Match(glob, name); got != (want || glob == name) {
			t.Fatalf("Match(%q, %q): got %t, want the opposite", glob, name, got)
		}
	}
	if matches < 1000 {
		t.Errorf("only %d pairs matched", matches)
	}
}
