package mask

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func finish(t testing.TB, w *Writer) {
	t.Helper()
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
}

func flush(t *testing.T, w *Writer) {
	t.Helper()
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
}

func TestFlushShowsAnOrdinaryUnfinishedLine(t *testing.T) {
	m := newMasker(t, `badge \d+`)
	m.AddKnown("large-known-value")
	for _, text := range []string{
		"partial", "started", "a", "step1", "Continue? [y/N] ", "Password: ", "done\n 45% 10MB/s\r",
		"one\ntwo", "working...",
	} {
		var out strings.Builder
		w := m.NewWriter(&out)
		write(t, w, text)
		flush(t, w)
		if out.String() != text {
			t.Errorf("Flush shows %q, want %q", out.String(), text)
		}
	}
}

func TestFlushShowsNoStartOfASecret(t *testing.T) {
	m := newMasker(t, `(?i)badge (\d+ \d+) left`)
	m.AddKnown("known to the gateway")
	for _, text := range []string{
		"password=«PW» ok", `{"token": "«PW»"}`, `password = "«two more PW»"`, "see https://kim:«PW»@example.com",
		"got «ghp_PWPW» back", "mysql -p«PW»", "Authorization: Bearer «PW»", "it is «known to the gateway».",
		"Badge «12 34» left", "x «learned PW» y", "<password>«PW»</password>",
		"-----BEGIN " + privateLabel + "-----\n«PW»\n",
	} {
		plain, want := marked(m, withValue(text))
		var out strings.Builder
		w := m.NewWriter(&out)
		if strings.Contains(text, "learned") {
			w.Learn(Secret{Value: withValue("learned PW")})
		}
		for i := range len(plain) {
			write(t, w, plain[i:i+1])
			flush(t, w)
		}
		finish(t, w)
		// The first letter of a token's public prefix is an ordinary word.
		if got := strings.Replace(out.String(), "got g", "got ", 1); got != want {
			t.Errorf("flushed after each byte: %q, want %q", got, want)
		}
	}
}

func TestLearnedValuesAreMaskedInPieces(t *testing.T) {
	m := newMasker(t)
	file := "a_password = Xk29fjQ0zp=Lm3v\nb_password = password123\npassphrase = falcon tiger pepper\nc_password = x7z\n"
	for _, text := range []string{
		" «Xk29fjQ0zp=Lm3v»", " «Xk29fjQ0zp»", "«Lm3v»", "got «29fjQ0zp=» here", "1:«Xk29f»", "«tiger»", " «x7z»",
		"a tiger and a password", "«password123»!",
	} {
		plain, want := marked(m, text+"\n")
		var out strings.Builder
		w := m.NewWriter(&out)
		write(t, w, "Lm3v\n")
		w.Learn(m.Secrets("", file)...)
		write(t, w, plain)
		finish(t, w)
		if want = "Lm3v\n" + want; out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}

func TestTooMuchToLearnMasksEverything(t *testing.T) {
	var out strings.Builder
	w := newMasker(t).NewWriter(&out)
	w.Learn(Secret{Value: strings.Repeat("a", maxLearned+1)}, Secret{Value: "falcon"})
	write(t, w, "the falcon\n")
	if strings.Contains(out.String(), "falcon") {
		t.Errorf("got %q, want a mask", out.String())
	}
}

func TestLongLinesAreMaskedInBoundedMemory(t *testing.T) {
	m := newMasker(t)
	f := newMaker(1)
	var entries strings.Builder
	for entries.Len() < 4*maxLine {
		entries.WriteString(f.cook(`{"user_id":"kim","password":"<a8>ZZZZ<a8>"},`))
	}
	for name, text := range map[string]string{
		"many secrets": entries.String(),
		"one secret":   "token=" + strings.Repeat("a1ZZZZ", maxLine) + " end",
		"a long body":  strings.Repeat(f.cook("<a30>ZZZZ<a30>\n"), 2000),
	} {
		checkLaws(t, m, text, 1000)
		var out strings.Builder
		w := m.NewWriter(&out)
		for part := range slices.Chunk([]byte(text), 999) {
			write(t, w, string(part))
			if len(w.held) >= maxLine {
				t.Fatalf("%s: %d bytes are held", name, len(w.held))
			}
		}
		if strings.Contains(out.String(), "ZZZZ") {
			t.Errorf("%s: a secret came through", name)
		}
	}
	masked, _ := m.Text("", entries.String())
	if strings.Count(masked, `"kim"`) != strings.Count(entries.String(), `"kim"`) {
		t.Error("more than the secrets of a long line was masked")
	}
}

func TestWriterReportsEachMask(t *testing.T) {
	m := newMasker(t)
	var seen []Secret
	w := m.NewWriter(io.Discard)
	w.OnSecret = func(s Secret) { seen = append(seen, s) }
	write(t, w, withValue("token=PW\n"))
	if want := []Secret{{Mask: m.Of(withValue("PW")), Value: withValue("PW")}}; !slices.Equal(seen, want) {
		t.Errorf("got %v, want %v", seen, want)
	}
}

func TestWriterPassesOnAnError(t *testing.T) {
	reader, closed := io.Pipe()
	reader.Close()
	if _, err := newMasker(t).NewWriter(closed).Write([]byte("a\n")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want %v", err, io.ErrClosedPipe)
	}
}
