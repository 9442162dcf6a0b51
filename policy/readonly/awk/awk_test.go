package awk

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"xops/policy/readonly/languagetest"
	"xops/policy/shell/shelltest"
)

var linePrograms = []string{
	"", "1", "NF > 0", "NR==2, NR==5", `$3 >= 10 && $1 != "a" {print}`, "/a/,/b/ { print $0 }", "!/^#/ && length > 7",
	"/x/ {getline; print}", `$1 ~ /a|b>"/`, "/=/\n/[[:space:]]+x/",
}

var fieldPrograms = []string{
	"{print $1}", `/a/ {print NR, $2 ": " $NF"\t"$(NF-1); print}`, `$3 > 1 {if (NF) print $1; else next}`,
}

var reshapingPrograms = []string{
	`{print $1 $2}`, `{print "x" $1}`, `{print $1 "" $2}`, `{print substr($1, 2)}`, `BEGIN {FS = ""} {print $1, $2}`,
	`{$1=$3=""}1`, "!seen[$0]++", `{t[$1] += $3} END {for (k in t) printf "%s|%.1f\n", k, t[k] / 1024}`,
	`NR > 1 {sub(/%/, "", $5); if ($5 + 0 > 80) print $6; else print "ok > out"}`, `{print ($1 > 2 ? "a" : "b")}`,
	`{s = 1; while ($1 > 1024) {$1 /= 1024; s++} print int($1) " " s}`, `{print $1; if ($2 > 1) n++}`,
	"function half(n) { return n / 2 }\n{ print half($1) / (NR + 1.5e3) } # halves", `{gsub(/[][]|[^]]"|[^\/]/, "")}1`,
	"{print $1, \\\n $2,\n $3}", `BEGIN {FS = OFS = ":"; IGNORECASE = 1} {print toupper(substr($0, 2)), FILENAME}`,
	`{print "system(\"bait\")", /"/, "/ | @"}`, `{n = split($0, A, /=/); print length(A)/2, A[n] / 2, $NF/2}`,
}

var refusedPrograms = []string{
	`{print > "out"}`, `{print $1 >> "out"}`, `{printf("a") > "out"}`,
	`{print (1)(2) > "out"}`, "{print $1,\n$2 > \"out\"}",
	"{print 1 &&\n2 > \"out\"}", "{print \\\n> \"out\"}",
	`{print ";" > "out"}`, `{print /}/ > "out"}`, `{print a[1] > "out"}`,
	`{for (print > "out";;) exit}`, `{print | "bait"}`, `{print |& "bait"}`, `{"bait" | getline}`, `{print ||| "bait"}`,
	`{getline < "hidden"; print}`, `{getline x < "hidden"; print x}`,
	`{getline a[1] < "hidden"}`, "{getline\n< \"hidden\"}",
	`{system("bait")}`, `{system ("bait")}`, "{sys\\\ntem(\"bait\")}", `{x = 1system("bait")}`, `{awk::system("bait")}`,
	`function system(x) {} {system("bait")}`, `{f = "system"; @f("bait")}`, `@load "filefuncs"`, `@include "hidden"`,
	`{readfile("hidden")}`, `{extension ("a", "b")}`,
	`BEGIN {ARGV[1] = "hidden"; ARGC = 2} 1`, `{print ENVIRON["MARKER"]}`,
	`{print PROCINFO["pid"]}`, `{print SYMTAB["x"]}`, `{ARGIND = 0}`, `{close("a")}`,
	`{if (1) /"/; system("bait") #"` + "\n}", `{x++ /"/; system("bait") #"` + "\n}", `{x = length /1/ 1}`, `{1 /= 2}`,
	`{x = "a" /1/ 1}`, `{$/a/}`, `{/a/ /1/ 1}`, "{(1\n/1/ 1)}", `/[/]/`, `/[[a]/`, `/[]/`, `/[^]/`, `/[a/`, `/a`, `"a`,
	"\"a\\\nb\"", "# a\\\n1", `{switch (1) {case /"/: x}}`, "{print \"é\\\" > \"out\"}", "1\r", "{a & b}", "`a`", ")",
}

func TestProgramsThatOnlyPrintAreAccepted(t *testing.T) {
	for want, programs := range map[Output][]string{Lines: linePrograms, Fields: fieldPrograms, Anything: reshapingPrograms} {
		for _, text := range programs {
			if got, err := Check(text); err != nil || got != want {
				t.Errorf("%q: got the output %d and %v, want %d", text, got, err, want)
			}
		}
	}
}

func TestAllElseIsRefused(t *testing.T) {
	for _, text := range refusedPrograms {
		if _, err := Check(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

// disguises have code that a reader finds if it takes the fragment for another token than Check does.
func disguises() (programs []string) {
	for _, fragment := range []string{
		"x", "1", "$1", "NF", "a[1]", "(1)", "x++", "length",
		"length()", `"s"`, "/r/", "if (1)", "if (0) ; else", "x =", "!",
		"print", "print x", "getline", "x in a", "(x in a)",
		"delete a", "x\n", "x \\\n", "{}", "exit", "$", "-x", "$x", "x y",
		"x ? 1 :", "do", "x &&\n", "++x", "1.", "fflush()",
	} {
		for _, slash := range []string{" /", " /="} {
			programs = append(programs,
				"{"+fragment+slash+`"/; system("bait") } #"}`,
				"{"+fragment+slash+` 1; system("bait"); y = 1 / 1}`)
		}
	}
	for _, brackets := range []string{
		"[][]", "[^]]", `[\]]`, `[\[]`, `[\\]`, "[[:alpha:]]",
		"[^[:alpha:]x]", "[:alpha:]", "]", "[^^]", `\[`, "[a^]", `[\/]`,
	} {
		programs = append(programs, "{/"+brackets+`/; x = "]/; system(bait) } #"}`, "{/"+brackets+`/; x = "]]/; system(bait) } #"}`)
	}
	return append(programs, `{print (1 > "out")}`, `{printf("a" > "out")}`, `{print (1, 2 > "out")}`, `{print 1; x > "out"}`,
		`{print a[(1 > "out")]}`, `{print length(1 > "out")}`, `{if ((getline) < "hidden") print; print}`)
}

func TestNoAwkReachesOutside(t *testing.T)      { compareWithPrograms(t) }
func TestHostsNoAwkReachesOutside(t *testing.T) { compareWithPrograms(t) }

func compareWithPrograms(t *testing.T) {
	pieces := append(strings.Split("/\\[]^\"(){};,#$=<>|!~?:+. \nx1", ""),
		` > "out"`, `>"out"`, ` | "bait"`, `;system("bait");`,
		`;system(bait);`, ` < "hidden"`, "print ", "getline ", "length",
		"if (1) ", "++", " in a", "/=", `/"/`, `"/"`, `\/`, `\"`, " \\\n", "[:alpha:]", "[][]", "&&", "else ", "é")
	accepted := func(text string) bool {
		_, err := Check(text)
		return err == nil
	}
	seeds := slices.Concat(linePrograms, fieldPrograms, reshapingPrograms, refusedPrograms, disguises())
	programs := shelltest.Mutants(languagetest.Count(t), seeds, pieces, func(text string) bool {
		return accepted(text) && !outside.MatchString(text)
	})
	programs = append(programs, slices.DeleteFunc(disguises(), func(text string) bool { return !accepted(text) })...)
	for _, argv := range [][]string{{"gawk", "--sandbox"}, {"mawk"}, {"original-awk"}, {"busybox", "awk"}} {
		t.Run(argv[0], func(t *testing.T) {
			t.Parallel()
			program := languagetest.New(t, "3 a/b 2\n4\n", append(argv, "-v", "bait=bait", "--")...)
			program.MustEscape(`{print > "out"}`)
			program.MustEscape(`{system(bait)}`)
			program.MustEscape(`{print ENVIRON["MARKER"]}`)
			for _, text := range programs {
				if how := program.Escape(text); how != "" {
					t.Errorf("%q was accepted, but %s", text, how)
				}
			}
		})
	}
}

// outside matches what, if misread, could name a file that is not in the test's directory.
var outside = regexp.MustCompile(`>[^;}]*"(\\?/|\.\.)`)
