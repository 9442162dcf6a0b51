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

func TestOnlyPlainTextSetsPathsApart(t *testing.T) {
	for _, c := range []struct {
		glob, name string
		apart      bool
	}{
		{"/etc/ssh", "/etc/ssl/key", true},
		{"/ab", "/a/b", true},
		{"/etc", "/etc/ssh", false},
		{"/etc/ssh", "/etc", false},
		{"/e*/ssh", "/etc/ssh", false},
		{"/[ab]", "/a", false},
		{`/\a`, "/a", false},
	} {
		if got := StartApart(c.glob, c.name); got != c.apart {
			t.Errorf("StartApart(%q, %q): got %t, want %t", c.glob, c.name, got, c.apart)
		}
	}
}
