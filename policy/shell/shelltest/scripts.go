package shelltest

import (
	"math/rand/v2"
	"strings"

	"xops/policy/shell"
)

// Mutants returns count different texts that accept accepts, the same on every
// call. Each is one of seeds with pieces put in and bytes taken out.
func Mutants(count int, seeds, pieces []string, accept func(string) bool) []string {
	random := rand.New(rand.NewPCG(1, 2))
	seen := map[string]bool{}
	var mutants []string
	for len(mutants) < count {
		text := seeds[random.IntN(len(seeds))]
		for range 1 + random.IntN(6) {
			next := mutate(random, text, pieces)
			// A refused text is sometimes kept, since the next change may mend it.
			if accept(next) || random.IntN(3) == 0 {
				text = next
			}
		}
		if !seen[text] && accept(text) {
			seen[text] = true
			mutants = append(mutants, text)
		}
	}
	return mutants
}

func mutate(random *rand.Rand, text string, pieces []string) string {
	at := random.IntN(len(text) + 1)
	if at < len(text) && random.IntN(5) == 0 {
		return text[:at] + text[at+1:]
	}
	return text[:at] + pieces[random.IntN(len(pieces))] + text[at:]
}

// Seeds show each part of the shell's grammar. Their programs are a, b and c.
var Seeds = []string{
	`a x 'y z' "w $v" \; ""`,
	`a * f? [fg]* d/* ~ ~/x "$v"/* $e "$e" $v`,
	"a x \\\n  y |\n  c # comment\n\nb z",
	`a && b x || c y; ! b && a $?`,
	`v=x w="y z"; a $v "${w}" ${v}x`,
	`v=~/x a $(c x) "$(c "y $v" | c)" z`,
	"a `c x` \"`c 'y'`\"",
	`{ a; b; } 2>/dev/null; (a x; c) >/dev/null 2>&1; a >&2`,
	`if b; then a x; elif a; then c y; else a z; fi`,
	`for v in x "y z" f*; do a "$v"; done`,
	`c < f1; c x 0<"f 2" 2>>/dev/null`,
	`a {} -I{} x@{1} {{.N}} {.x[*].y} x~1 x^ x#y x!y k=v -F[/:] [ ]`,
	`a f{1,2} x{,y} {1..3} &>/dev/null`,
	`a "\$ \\ \" \x $ x$" 'x\' é`,
	"a \\\\\\\n x `c 'y'#` $(c \"z\"# | c) # comment\\\nb",
}

var pieces = append(strings.Split("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~ \t\n012xvf", ""),
	" ", " ", " ", `''`, `""`, `' '`, `"'"`, `'"'`, "\\\n", " \\\n", `\\`, `\'`, `\"`, `\ `, "\\$", "$v", "${v}", `"$v"`,
	"$e", "$?", "$(c)", `"$(c)"`, "`c`", "[fg]", "[!f]", "[^f]", "[[:digit:]]", "{}", "{x,y}", "..", "~/", "~root",
	" v=", ":~", "==", ":h", "; a ", "| c ", "&& a ", " 2>&1", " >/dev/null", " <f1", "! ", "é", "\u00a0", " do", " }",
	`$'\t'`, "$(a", "(a)", "{ a; }",
)

// Scripts returns count shell scripts that parse, and that run only a, b and c.
func Scripts(count int) []string {
	return Mutants(count, Seeds, pieces, func(text string) bool {
		list, err := shell.ParseScript(text)
		if err != nil {
			return false
		}
		var d describer
		d.list(list)
		return !d.otherProgram
	})
}
