package mask

import (
	"errors"
	"strings"
	"testing"
)

// streamed masks text through a Writer, in writes of the given size.
func streamed(t testing.TB, m *Masker, text string, size int) (string, int) {
	t.Helper()
	var out strings.Builder
	w := m.NewWriter(&out)
	for len(text) > 0 {
		n := min(size, len(text))
		write(t, w, text[:n])
		text = text[n:]
	}
	finish(t, w)
	return out.String(), w.Count()
}

func write(t testing.TB, w *Writer, text string) {
	t.Helper()
	if n, err := w.Write([]byte(text)); n != len(text) || err != nil {
		t.Fatalf("Write of %d bytes = %d, %v", len(text), n, err)
	}
}

// checkLaws checks what holds for any text.
func checkLaws(t *testing.T, m *Masker, text string, size int) {
	t.Helper()
	masked, count := m.Text("", text)
	if got, n := streamed(t, m, text, size); got != masked || n != count {
		t.Fatalf("in writes of %d: %d masks in %.2000q, want %d in %.2000q", size, n, got, count, masked)
	}
	if got, want := strings.Count(masked, "\n"), strings.Count(text, "\n"); got != want {
		t.Fatalf("%d lines after masking, want %d", got, want)
	}
	cut := min(size, len(text))
	head, _ := m.Range("", text, 0, cut)
	tail, _ := m.Range("", text, cut, len(text))
	if head+tail != masked {
		t.Fatalf("the ranges around %d give %q and %q, want %q", cut, head, tail, masked)
	}
	restored, err := m.Unmask("", text, masked)
	var unknown *UnknownError
	if errors.As(err, &unknown) && strings.Contains(text, unknown.Masks[0]) {
		return // the text holds both a value and its mask
	}
	if restored != text || err != nil {
		t.Fatalf("unmasking gives %q, %v; want %q", restored, err, text)
	}
}

func FuzzMasking(f *testing.F) {
	for i, s := range readSamples(f, 1, sampleFiles...) {
		f.Add(s.Text, uint8(i))
	}
	m := newMasker(f, `badge (\d+)`)
	m.AddKnown("known-to-the-gateway")
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		checkLaws(t, m, text, int(size)+1)
		checkNothingRunsHidden(t, m, text)
	})
}

// Cut and spliced samples reach the ends of lines, where a detector may run past its text.
func TestLawsHoldForSplicedSamples(t *testing.T) {
	m := newMasker(t)
	samples := readSamples(t, 2, sampleFiles...)
	f := newMaker(2)
	for range 4000 {
		var text string
		for range 1 + f.IntN(3) {
			whole := samples[f.IntN(len(samples))].Text
			start := f.IntN(2) * f.IntN(len(whole))
			text += whole[start : start+1+f.IntN(len(whole)-start)]
		}
		checkLaws(t, m, text, 1+f.IntN(80))
		checkNothingRunsHidden(t, m, text)
	}
}

func checkNothingRunsHidden(t *testing.T, m *Masker, command string) {
	t.Helper()
	masked, _ := m.Command(command)
	for _, sign := range []string{"$(", "${", "`", ";", "|", "&", "\n", "<", ">", "(", ")", " ", "'", `"`, `\`} {
		if strings.Count(masked, sign) != strings.Count(command, sign) {
			t.Fatalf("a %q of %q is hidden in %q", sign, command, masked)
		}
	}
}
