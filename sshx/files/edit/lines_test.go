package edit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestLinesShowsEachPlaceApart(t *testing.T) {
	got := Lines("1\n2\n3\n4\n5\n6\n7\n8\n9\n10", "one\n2\n3\n4\n5\n6\n7\n8\n9\n10\n")
	want := "-1\n+one\n 2\n 3\n 4\n@@\n 7\n 8\n 9\n-10\n" + noNewline + "+10\n"
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if got, want := Reverse(" a\n-b\n+c\n", strings.ToUpper), " A\n-C\n+B\n"; got != want {
		t.Errorf("reversed: got %q, want %q", got, want)
	}
}

func TestAComparisonHoldsBothTextsWhole(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	random := func() (lines []string) {
		for range rng.IntN(30) {
			lines = append(lines, fmt.Sprintln(rng.IntN(20)))
		}
		return lines
	}
	for range 2000 {
		a, b := random(), random()
		var gotA, gotB []string
		for _, line := range compare(a, b, 0) {
			if line.mark != '+' {
				gotA = append(gotA, line.text)
			}
			if line.mark != '-' {
				gotB = append(gotB, line.text)
			}
		}
		if !slices.Equal(gotA, a) || !slices.Equal(gotB, b) {
			t.Fatalf("%q to %q: the marked lines give %q and %q", a, b, gotA, gotB)
		}
	}
}

func TestAnEditCountsAsDoneOnlyWhereThatIsPlain(t *testing.T) {
	for _, c := range []struct {
		content, oldText, newText string
		want                      bool
	}{
		{"workers 4;\n", "workers 2", "workers 4", true},
		{"workers 20\n", "workers 2", "workers 20", true},
		{"a\r\nb\r\n", "a\n", "a\nb\n", true},
		{"  Port 22\n", "#Port 22", "Port 22", true},
		{"#Port 22\n", "Port 22", "#Port 22", true},
		{"workers 2\n", "workers 2", "workers 4", false},
		{"workers 2\nworkers 4\n", "workers 2", "workers 4", false},
		{"workers 45\n", "workers 2", "workers 4", false},
		{"max_workers 4\n", "workers 2", "workers 4", false},
		{"workers 3\n# workers 4\n", "workers 2", "workers 4", false},
		{"on\non\n", "off", "on", false},
		{"# Port 22\n", "#Port 22", "Port 22", false},
		{"listen 80\n\tgzip on\n", "listen 80\n  gzip on\n", "listen 80\n", false},
		{"a\n", "b\n", "", false},
	} {
		if got := IsDone([]byte(c.content), nil, c.oldText, c.newText); got != c.want {
			t.Errorf("%q to %q in %q: got %t, want %t", c.oldText, c.newText, c.content, got, c.want)
		}
	}
	if IsDone([]byte("pw=ab!cd\n"), []Span{{Start: 3, End: 8}}, "x", "pw=ab") {
		t.Error("a guess at part of a secret was confirmed")
	}
}
