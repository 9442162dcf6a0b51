package markup

import (
	"strings"
	"testing"
)

func source(h HTML) string {
	var b strings.Builder
	h.Send(&b)
	return b.String()
}

func TestFillEscapesStringsAndNothingElse(t *testing.T) {
	inner := Fill("<b>{}</b>", "a&b")
	page := Fill(`<p title="{}">{}{} {} {}</p>`, `"><i x='`, inner, []HTML{inner, {}}, 7, "{}<script>\u202e\n\xff")
	want := `<p title="&#34;&gt;&lt;i x=&#39;"><b>a&amp;b</b><b>a&amp;b</b> 7 {}&lt;script&gt;\u202e\n\xff</p>`
	if got := source(page); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestCodeMarksWhatCannotBeSeen(t *testing.T) {
	for given, want := range map[string]string{
		"":                     "",
		"a\tb\nhéllo 日本":       "a\tb\nhéllo 日本",
		`\r` + "\r":            `\r<mark>\r</mark>`,
		"\x1b[2J</pre>":        `<mark>\x1b</mark>[2J&lt;/pre&gt;`,
		"rm\u202e\u2066 x\x00": `rm<mark>\u202e\u2066</mark> x<mark>\x00</mark>`,
		"a\u00a0b\u200b\xc3":   `a<mark>\u00a0</mark>b<mark>\u200b\xc3</mark>`,
	} {
		if got := source(Code(given)); got != want {
			t.Errorf("%q: got %s, want %s", given, got, want)
		}
	}
}

func TestLineMarksLineFeedsToo(t *testing.T) {
	if got, want := source(Line("/a b\t<\n")), `/a b<mark>\t</mark>&lt;<mark>\n</mark>`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
