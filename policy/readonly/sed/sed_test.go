package sed

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/policy/readonly/languagetest"
	"xops/policy/shell/shelltest"
)

var selectingScripts = []string{
	"", "10,20p", "$=", "5q", "1d;$d", "0~4p", "/a/,+3p", "/^#/d; /^$/d", "/start/,/end/{/end/!p}", `\|/var|Ip`,
	"1!G;h;$!d", "/a/{n;p;}", "# lines;w out\n2 , 3 ! p", "/w out/p", "/[[:space:]]*#/d", "$!N;P;D",
}

var reshapingScripts = []string{
	"s/a/b/", "s/a/b/2gI;p", `s/^\(.\{3\}\).*$/\1/p`, `s|/var/(\w+)|\U\1|`, `s/\//;w out/`, ":a;N;$!ba;s/\\n/ /g",
	"s/[^/]*$//", `s/[ \t]*$//`, `s/[][]//g`, `s/[^]]*//`, `s/[^[]*\[//`, "y/ew/EW/", "l 40", "1i\\head", "$a the end",
	": top\ns/a/b/\nt top", "s,a,[,;s,],e,", `s/\x1b\[[0-9;]*m//g`, "/x/{s#a#r hidden#;b}",
}

var refusedScripts = []string{
	"w out", "W out", "1r hidden", "$R hidden", "e bait", "1e", "s/a/b/w out", "s/a/b/gw out", "s/a/b/ w out",
	"s/.*/bait/e", "s/a/b/;w out", "1{p\nw out\n}", ":a;w out", ":a w out", "ba#;w out", "b a};w out", "p # x\nw out",
	"spapbpw out", `s\a\b\`, "s a b ", "s/[/]/w out/", "s/[/]/x/;s/w/x/", "s/[[:alpha:][]/]/x/", "s/[]/x/", "s/[^]/x/",
	`s/[\]/]/x/`, "s/[[.a.]]/x/", "s/[a/b/", "y/[/]/", "s/a/b\\\n/", "s/a\n/b/", "s/a/b", "/a", "a", "a\\", "a\\\nx",
	"a x\\\nw out", "1a x;w out", "1{a x}", "# x\\\np", "1", "v", "pp", "p\rw out", "s/é\\/x/w out/", "p\x00",
}

func TestScriptsThatOnlyPrintAreAccepted(t *testing.T) {
	for reshapes, scripts := range map[bool][]string{false: selectingScripts, true: reshapingScripts} {
		for _, text := range scripts {
			script, err := Check(text)
			if err != nil || script.Reshapes != reshapes {
				t.Errorf("%q: got %+v and %v, want Reshapes to be %t", text, script, err, reshapes)
			}
		}
	}
}

func TestAllElseIsRefused(t *testing.T) {
	for _, text := range refusedScripts {
		if _, err := Check(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestNoSedReachesOutside(t *testing.T)      { compareWithPrograms(t) }
func TestHostsNoSedReachesOutside(t *testing.T) { compareWithPrograms(t) }

func compareWithPrograms(t *testing.T) {
	pieces := append(strings.Split("/\\[]^|,:;{}#!=.$ \nabcinstyewr1", ""),
		"w out", ";w out", ";w out\n", "/w out", "/e", ";e bait\n", ";r hidden\n", "\nw out\n", "s/", "y/", "/x/", "[/]",
		"[[:alpha:]", "[:alpha:]", "[]", "[^]", "[.", ".]", `\/`, `\\`, `\n`, `\c`, "\\\n", "a ", ":a", "ba", "é")
	seeds := slices.Concat(selectingScripts, reshapingScripts, refusedScripts)
	scripts := shelltest.Mutants(languagetest.Count(t), seeds, pieces, func(text string) bool {
		_, err := Check(text)
		// No file that a misread script could name lies outside the test's directory.
		return err == nil && !outside.MatchString(text)
	})
	for _, argv := range [][]string{{"sed", "--sandbox", "--"}, {"sed", "--sandbox", "-E", "--"}, {"busybox", "sed", "--"}} {
		t.Run(strings.Join(argv, " "), func(t *testing.T) {
			t.Parallel()
			program := languagetest.New(t, "bait\na/b [c]\n", argv...)
			program.MustEscape("w out")
			program.MustEscape("r hidden")
			for _, text := range scripts {
				if how := program.Escape(text); how != "" {
					t.Errorf("%q was accepted, but %s", text, how)
				}
			}
		})
	}
}

var outside = regexp.MustCompile(`[wW]\s*(/|\.\.)`)
