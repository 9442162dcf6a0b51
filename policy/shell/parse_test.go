package shell_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"xops/policy/shell"
	"xops/policy/shell/shelltest"
)

func TestScriptsAreRenderedAfresh(t *testing.T) {
	for text, want := range map[string]string{
		"ls -l \\\n /a |\n\twc # count\n\nid;":             "ls -l /a | wc; id",
		`grep -E "a|b$" x\ y '' it\'s`:                     `grep -E 'a|b$' 'x y' '' 'it'\''s'`,
		`ls ~ ~/"a b" ~root/x *.[ch] a?`:                   `ls ~ ~/'a b' ~root/x *.[ch] a?`,
		`git log HEAD~2^ @{1} a#b ! =`:                     `git log 'HEAD~2^' '@{1}' 'a#b' '!' '='`,
		`a=* b= c=~/x; echo $a"${b}"$? $$`:                 `a='*' b='' c=~/x; echo ${a}"${b}"${?} ${$}`,
		"echo `id -u` \"$( (pwd) )\"":                      `echo $( id -u ) "$( ( pwd ) )"`,
		`! a&&b||{ c;}`:                                    `! a && b || { c; }`,
		"if [ -e x ]\nthen a; elif b; then c; else d; fi":  `if '[' -e x ']'; then a; elif b; then c; else d; fi`,
		"for x in do {1..3}\ndo a; done":                   `for x in 'do' 1 2 3; do a; done`,
		`while read x; do a; done <f`:                      `while read x; do a; done < f`,
		`2> /dev/null a 1>>"/dev/null" b &>/dev/null 1>&2`: `a b 2>/dev/null >/dev/null >/dev/null 2>&1 >&2`,
		`wc /l/{a,b}.* x{,y}`:                              `wc /l/a.* /l/b.* x xy`,
		`\ls === $'\t' -F[/:]`:                             "'ls' '===' '\t' '-F[/:]'",
		`'if' a2>/dev/null`:                                `'if' a2 >/dev/null`,
	} {
		list, err := shell.ParseScript(text)
		if err != nil || list.String() != want {
			t.Errorf("%q: got %q and %v, want %q", text, list, err, want)
		}
	}
}

func TestARefusalPointsAtThePartAndSaysWhy(t *testing.T) {
	for _, c := range []struct{ text, part, why string }{
		{"ls > /tmp/x; id", "> /tmp/x;", "writes to a file"},
		{"ls >/dev/null$x", ">/dev/null$x", "writes to a file"},
		{"ls 3>/dev/null", "3>/dev/null", "redirection"},
		{"sleep 1 & id", "&", "background"},
		{"cat <<EOF\nx\nEOF", "<<EOF", "here-document"},
		{"diff <(a) b", "<(a)", "process substitution"},
		{"echo $((1+1))", "((1+1))", "arithmetic"},
		{"echo ${x:-y} z", "${x:-y}", "plain variable"},
		{"id; case x in", "case", "keyword"},
		{"echo 'a b", "'a b", "never closed"},
		{"ls a/**/b c", "a/**/b", "find"},
		{"ls =ls", "=ls", "zsh"},
		{"ls\r", "\r", "control character"},
		{"if a; then b", "", `"fi" is missing`},
		{"a; fi", "fi", "closes nothing"},
	} {
		_, err := shell.ParseScript(c.text)
		refusal, isRefusal := errors.AsType[*shell.Error](err)
		if !isRefusal {
			t.Errorf("%q: got %v, want a refusal", c.text, err)
			continue
		}
		if part := c.text[refusal.Start:refusal.End]; part != c.part {
			t.Errorf("%q: it points at %q, want %q", c.text, part, c.part)
		}
		if !strings.Contains(refusal.Problem, c.why) {
			t.Errorf("%q: got %q, want it to say %q", c.text, refusal.Problem, c.why)
		}
	}
}

func TestAllElseIsRefused(t *testing.T) {
	for _, text := range []string{
		"", " ", "# only", ";", "a;;", "a |", "a &&", "| a", "a |& b", "a &", "! ! a", "!(a)", "a | ! b", "()", "{ }",
		"{ a }", "{a;}", "(a) b", "a)", "((a))", "f() { a; }", "a=(b)", "a+=b", "a[1]=b", "a *(e:b:)", "a @(b)",
		"[[ a ]]", "time a", "until a; do b; done", "coproc a", "for x; do a; done", "for x in; do a; done",
		"for ((;;)); do a; done", "for x in a; b", "for x-y in a; do b; done", "if a; then fi", "2>&1 if a",
		"a >b", "a >>b", "a >|/dev/null", "a >!/dev/null", "a <>b", "a >&b", "a 2>&-", "a <&3", "a 2>&12", "a 2>&1x",
		"a >/dev/null/x", "a >", "a <", "<b", "$(<b)", "x=1 <b", "a <b <c", "a | b <c", "a <b*", "a <<<b",
		"a <->/dev/null", "a {fd}>/dev/null", "a {fd}<b", "a 2&>/dev/null", "a 2\\\n>/dev/null", "a >(b)",
		"a $1", "a $@", "a $*", "a $#", "a $!", "a $-", "a $[1]", "a ${#x}", "a ${!x}", "a ${(e)x}", "a ${x", "a $=x",
		"a $x[1]", `a "$x[1]"`, "a $x:h", "a $x{a,b}", "a \"$x\\\ny\"", "a \"$\\\nx\"", "a $xé", `a $'x'`, `a $"x"`,
		"a $()", "a $(b", "a `b", "a `b \\`c\\``", "a \"`b \"c\"`\"", `a "b`, `a \`, "a b\\\nc",
		"a ~+", "a ~-", "a ~1", `a ~"b"`, "a ~:", `a ""~`, "a b=~", "a b=c:~/d", "x=a:~", "x==ls", "x=a:=ls",
		"a [^b]", "a []b]", `a ["b"]`, "a [$x]", "a *''*", "a*", "{a,b}", "a }", "a b}", "a {", "a {a..c}",
		"a {01..3}", "a {3..1}", "a {,b}", "a {b,c}{d,e}", "a {b,{c,d}}",
		"a {b,$x}", "a $(b){c,d}", "x={a,b}", "a {}$x", "a {b,c}$x",
		"a \x00", "a '\x01'", "a \x1b", "a \x7f", "a \xff", "a \u0085",
	} {
		if list, err := shell.ParseScript(text); err == nil {
			t.Errorf("%q: got %q, want a refusal", text, list)
		}
	}
}

func TestNodesKnowTheirPlaces(t *testing.T) {
	const text = `id; v=1 ls "a b" 2>&1  | wc`
	list, err := shell.ParseScript(text)
	if err != nil {
		t.Fatal(err)
	}
	command := list[1].Pipelines[0].Commands[0]
	simple := command.Body.(*shell.Simple)
	for want, span := range map[string]shell.Span{
		`v=1 ls "a b" 2>&1`: command.Span,
		`v=1`:               simple.Assignments[0].Span,
		`"a b"`:             simple.Words[1].Span,
		`2>&1`:              command.Redirects[0].Span,
	} {
		if got := text[span.Start:span.End]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSizeAndDepthAreLimited(t *testing.T) {
	nested := func(depth int) string {
		return strings.Repeat("a $(", depth-1) + "a" + strings.Repeat(")", depth-1)
	}
	for _, c := range []struct {
		name, text string
		accepted   bool
	}{
		{"the longest", strings.Repeat("a", shell.MaxBytes), true},
		{"too long", strings.Repeat("a", shell.MaxBytes+1), false},
		{"the deepest", nested(shell.MaxDepth), true},
		{"too deep", nested(shell.MaxDepth + 1), false},
		{"too long once written out", "a" + strings.Repeat(" {0..999}", 10), false},
	} {
		if _, err := shell.ParseScript(c.text); (err == nil) != c.accepted {
			t.Errorf("%s: got %v, want accepted to be %t", c.name, err, c.accepted)
		}
	}
}

// Bytes allocated stand in for time, which a stalled machine would spoil. BenchmarkParseScript has the time.
func TestTheWorkGrowsWithTheLengthAlone(t *testing.T) {
	for _, piece := range repeatedPieces {
		short := allocatedBytes("a " + strings.Repeat(piece, 500) + " a")
		long := allocatedBytes("a " + strings.Repeat(piece, 4000) + " a")
		if long > 24*short+1<<20 {
			t.Errorf("%q: 8 times the text took %d bytes against %d", piece, long, short)
		}
	}
}

var repeatedPieces = []string{
	"a", "1", "a ", "a;", "a|", "''", `"$a"`, `\a`, "[a]", "[/", "{}", "a=", "~a", "`a`", "$(a)", " 2>&1",
}

func allocatedBytes(text string) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	list, _ := shell.ParseScript(text) // a refusal must be as cheap
	_ = list.String()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func BenchmarkParseScript(b *testing.B) {
	for _, piece := range repeatedPieces {
		for _, size := range []int{shell.MaxBytes / 16, shell.MaxBytes - 4} {
			text := "a " + strings.Repeat(piece, size/len(piece)) + " a"
			b.Run(fmt.Sprint(piece, "/", size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					shell.ParseScript(text)
				}
			})
		}
	}
}

func FuzzRenderingKeepsTheTree(f *testing.F) {
	for _, text := range append(shelltest.Scripts(100), shelltest.Seeds...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := shell.ParseScript(text)
		if refusal, refused := errors.AsType[*shell.Error](err); refused {
			if refusal.Start > refusal.End || refusal.End > len(text) || strings.Contains(refusal.Problem, "\n") {
				t.Fatalf("%q: got %+v, want a place in the text and one line", text, *refusal)
			}
			return
		}
		rendered := list.String()
		if len(rendered) > shell.MaxBytes {
			return
		}
		again, err := shell.ParseScript(rendered)
		if err != nil {
			t.Fatalf("%q is rendered as %q, of which %v", text, rendered, err)
		}
		if got, want := shelltest.Describe(again), shelltest.Describe(list); got != want {
			t.Fatalf("%q is rendered as %q, which is\n%s, want\n%s", text, rendered, got, want)
		}
	})
}
