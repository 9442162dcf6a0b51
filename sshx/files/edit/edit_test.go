package edit

import (
	"math/rand/v2"
	"strings"
	"testing"

	"xops/internal/base/fault"
)

func TestEditsKeepTheFilesDialect(t *testing.T) {
	for _, c := range []struct{ name, content, oldText, newText, want string }{
		{"LF", "a\nb\n", "a", "a\nx", "a\nx\nb\n"},
		{"a line added to CRLF", "a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n"},
		{"LF lines matched in CRLF", "a\r\nb\r\nc", "a\nb\n", "x\n", "x\r\nc"},
		{"a match that starts with a line end", "a\r\nb\r\n", "\nb", "\nx\ny", "a\r\nx\r\ny\r\n"},
		{"CRLF given for CRLF", "a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"},
		{"CRLF given for LF", "a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		{"the last line has no end", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"mixed ends follow the place", "a\nb\r\nc\n", "b", "b\nx", "a\nb\r\nx\r\nc\n"},
		{"no line end to follow", "a", "a", "a\r\nb\n", "a\r\nb\n"},
		{"mending a stray line end", "a\nb\r\nc\n", "b\r\n", "b\n", "a\nb\nc\n"},
		{"ASCII in Latin-1", "caf\xe9 80", "80", "443", "caf\xe9 443"},
		{"UTF-8 with a stray byte", "é é \xff 80", "80", "é", "é é \xff é"},
		{"a byte order mark", "\ufeffa\r\n", "a", "é\nb", "\ufeffé\r\nb\r\n"},
	} {
		change, err := Find("f", []byte(c.content), nil, c.oldText, c.newText)
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
		} else if got := string(change.Apply()); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestEditsThatWouldDamageAFileAreRefused(t *testing.T) {
	for _, c := range []struct {
		content, oldText, newText string
		code                      fault.Code
		says                      string
	}{
		{"caf\xe9 a", "a", "é", fault.WrongEncoding, "Latin-1"},
		{"é é \xff a", "a", "\uFFFD", fault.WrongEncoding, "U+FFFD"},
		{"\xff\xfea\x00", "a", "b", fault.WrongEncoding, "UTF-16"},
		{"a\x00=\x001\x00", "1", "22", fault.WrongEncoding, "UTF-16"},
		{"caf\xe9", "café", "tea", fault.NoMatch, "not UTF-8"},
		{"a", "b", "c", fault.NoMatch, "exactly"},
		{"a\r\nb\na\nb\n", "a\nb", "c", fault.ManyMatches, "lines 1 and 3"},
	} {
		_, err := Find("f", []byte(c.content), nil, c.oldText, c.newText)
		if !fault.Is(err, c.code) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%q in %q: got %v, want %s naming %q", c.oldText, c.content, err, c.code, c.says)
		}
	}
}

func TestAnEditOfCRLFIsThatOfLFConverted(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	random := func(n int) (s string) {
		for range n {
			s += []string{"a", "b", "é", "\n"}[rng.IntN(4)]
		}
		return s
	}
	applied := 0
	for range 3000 {
		content, oldText, newText := random(12)+"\n", random(1+rng.IntN(4)), "x"+random(rng.IntN(4))
		plain, errPlain := Find("f", []byte(content), nil, oldText, newText)
		dos, errDOS := Find("f", []byte(withLineEnd(content, crlf)), nil, oldText, newText)
		if fault.CodeOf(errPlain) != fault.CodeOf(errDOS) {
			t.Fatalf("%q in %q: got %v with CRLF, and %v with LF", oldText, content, errDOS, errPlain)
		}
		if errPlain != nil {
			continue
		}
		applied++
		if got, want := string(dos.Apply()), withLineEnd(strings.Replace(content, oldText, newText, 1), crlf); got != want {
			t.Fatalf("%q to %q in %q: got %q, want %q", oldText, newText, content, got, want)
		}
		if dos.Line() != plain.Line() {
			t.Fatalf("%q in %q: got line %d, want %d", oldText, content, dos.Line(), plain.Line())
		}
	}
	if applied < 100 {
		t.Errorf("only %d edits applied", applied)
	}
}

func TestADiffShowsWholeLinesAndThreeAroundThem(t *testing.T) {
	change, err := Find("f", []byte("1\n2\n3\n4\nport 80\n6\n7\n8\n9\n"), nil, "80", "443")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := change.Diff(func(s Span) string { return string(change.content[s.Start:s.End]) }, "443"), " 2\n 3\n 4\n-port 80\n+port 443\n 6\n 7\n 8\n"; got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
