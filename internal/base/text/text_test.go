package text

import "testing"

func TestVisible(t *testing.T) {
	for in, want := range map[string]string{
		"ls -l 'a b' \\ é 日本": "ls -l 'a b' \\ é 日本",
		"a\nb\r\x1b[2K\t":     `a\nb\r\x1b[2K\t`,
		"\u202etxt\u200b":     `\u202etxt\u200b`,
		"\u0085\u00a0\u3164":  `\u0085\u00a0\u3164`,
		"\xff\x9b":            `\xff\x9b`,
	} {
		if got := Visible(in); got != want {
			t.Errorf("Visible(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	if got := Clip("日本語日本語", 10); got != "日本..." {
		t.Errorf("got %q", got)
	}
	if got := Clip("short", 5); got != "short" {
		t.Errorf("got %q", got)
	}
}

func TestJSONEscapesWhatCannotBeSeen(t *testing.T) {
	got, err := JSON("a>b é\x7f\u009b\u202e\U000e0041\n")
	if want := `"a>b é\u007f\u009b\u202e\udb40\udc41\n"`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
