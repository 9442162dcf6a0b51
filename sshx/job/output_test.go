package job

import (
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
		pieces := []string{"a", "é", "世", "😀", "\n", "x\r\n"}
		if round%3 == 0 {
			pieces = append(pieces, "\x80", "\xff", "\xe4")
		}
		want := randomText(rng, pieces, rng.IntN(200_000))
		runs := []int{1, 100, 1024, 4096}[round%4]
		path := filepath.Join(t.TempDir(), "output", "0")
		if round%5 == 0 {
			path = filepath.Join(os.DevNull, "no file can be made here")
		}
		output := newOutput(runs, path)
		for rest := want; rest != ""; {
			n := min(len(rest), 1+rng.IntN(40_000))
			output.write([]byte(rest[:n]))
			rest = rest[n:]
		}
		output.end()
		kept := min(len(want), maxFleetBytes/runs)
		if round%5 == 0 {
			kept = min(len(want), memoryOutputBytes, memoryFleetBytes/runs)
		}
		checkReads(t, rng, output, want, kept)
		restored := newOutput(runs, path)
		restored.restore(output.save(true))
		checkReads(t, rng, restored, want, kept)
		if got := restored.Summary(); len(want) > 0 && got != output.Summary() {
			t.Fatalf("round %d: the restored summary is %+v, want %+v", round, got, output.Summary())
		}
	}
}

func checkReads(t *testing.T, rng *rand.Rand, output *Output, want string, kept int) {
	t.Helper()
	head, tail, omitted := output.Ends(32000)
	if !strings.HasPrefix(want, head) || !strings.HasSuffix(want, tail) {
		t.Fatalf("the ends of %d and %d bytes are not those of the text", len(head), len(tail))
	}
	if got := len(head) + len(tail) + int(omitted); got != len(want) {
		t.Fatalf("the ends and the gap add up to %d, want %d", got, len(want))
	}
	shown := 0
	for offset := int64(0); offset < int64(len(want)); {
		page, start := output.Page(offset, 1000+rng.IntN(30_000))
		if page == "" || start < offset || !strings.HasPrefix(want[start:], page) {
			t.Fatalf("the page for offset %d starts at %d with %d bytes that are not the text's", offset, start, len(page))
		}
		if utf8.ValidString(want) && !utf8.ValidString(page+"."+head+"."+tail) {
			t.Fatalf("a character is split near %d", start)
		}
		offset = start + int64(len(page))
		shown += len(page)
	}
	if shown < kept-2*utf8.UTFMax || kept == len(want) && shown != kept {
		t.Fatalf("paging showed %d of %d kept bytes", shown, kept)
	}
}

func TestOutputIsWhatATerminalWouldBeLeftShowing(t *testing.T) {
	for written, want := range map[string]string{
		"plain\r\nCRLF\r\n": "plain\r\nCRLF\r\n",
		"ends in CR\r":      "ends in CR\r",
		"\x1b[1;31mred\x1b[0m\x1b[K and \x1b(B\x1b[mall": "red and all",
		"a\n 10%\r 50%\r100%\ndone\n":                    "a\n100%\ndone\n",
		"\r1 of 2\x1b[2K\x1b[1G2 of 2\r\n":               "2 of 2\r\n",
		"x: 1%\b\b9%\b\b100%\n":                          "x: 100%\n",
		"a 1\nb 1\n\x1b[2Aa 2\nb 2\nend\n":               "a 2\nb 2\nend\n",
		"a 1\nb 1\n\x1b[2A\x1b[2K\ra 2\r\x1b[2Bend\n":    "a 2\nb 1\nend\n",
		"\x1b]0;title\aafter\x1b]8;;http://h\x1b\\link":  "afterlink",
		"\x1b[?25lhidden\x1b[?25h\x1b7\x1b8":             "hidden",
		"\x1b]no end\nnext\n":                            "\x1b]no end\nnext\n",
		"\x1b\xffbinary\x1b":                             "\x1b\xffbinary\x1b",
	} {
		for _, piece := range []int{1, len(written)} {
			output := newOutput(1, "")
			for i := 0; i < len(written); i += piece {
				output.write([]byte(written[i : i+piece]))
			}
			output.end()
			if got, _ := output.Page(0, 100); got != want {
				t.Errorf("%q in pieces of %d: got %q, want %q", written, piece, got, want)
			}
			if counted := output.Summary().TerminalBytes > 0; counted != (written != want) {
				t.Errorf("%q: dropped bytes are counted: %t, want %t", written, counted, written != want)
			}
		}
	}
}

func TestARedrawNeverChangesWhatAReaderHasSeen(t *testing.T) {
	output := newOutput(1, "")
	output.write([]byte("1%\r2%"))
	first, _ := output.Page(0, 100)
	output.write([]byte("\r3%\r4%\n"))
	rest, _ := output.Page(int64(len(first)), 100)
	if got, want := first+rest, "2%\n4%\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A brokenFilter panics in one of its methods.
type brokenFilter struct {
	unfiltered
	method string
}

func (f brokenFilter) enter(method string) error {
	if method == f.method {
		panic("in " + method)
	}
	return nil
}

func (f brokenFilter) Write(p []byte) (int, error) { return len(p), f.enter("Write") }
func (f brokenFilter) Flush() error                { return f.enter("Flush") }
func (f brokenFilter) Close() error                { return f.enter("Close") }

func TestAPanicInAFilterWithholdsTheRestOfTheOutput(t *testing.T) {
	log.SetOutput(io.Discard)
	defer log.SetOutput(os.Stderr)
	for _, method := range []string{"Write", "Flush", "Close"} {
		output, sink, end := NewLoneOutput()
		sink.SetFilter(func(io.Writer) Filter { return brokenFilter{method: method} })
		for range 2 {
			io.WriteString(sink, strings.Repeat("secret\n", heldBytes))
			output.Summary()
		}
		end()
		if got, _ := output.Page(0, 100); got != withheldAfterFault {
			t.Errorf("after a panic in %s: got %q, want only the note", method, got)
		}
	}
}
