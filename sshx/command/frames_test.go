package command

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestFramesAreFoundHoweverTheStreamIsSplit(t *testing.T) {
	const whole = "\x1eid exit 3 0\n"
	pieces := []string{"text\n", "\x1e", "\x1ei", "\x1eid.", "世", "\x1eid one\n", whole}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		stream := randomText(rng, pieces, rng.IntN(8))
		var got strings.Builder
		s := newFrameSplitter(innerLead, "id",
			func(data []byte) { got.Write(data) },
			func(f frame) { got.WriteString("<" + f.event + f.a + f.b + ">") })
		for rest := stream; rest != ""; {
			size := 1 + rng.IntN(len(rest))
			s.write([]byte(rest[:size]))
			rest = rest[size:]
		}
		s.flush()
		if want := strings.ReplaceAll(stream, whole, "<exit30>"); got.String() != want {
			t.Fatalf("%q: got %q, want %q", stream, got.String(), want)
		}
	}
}
