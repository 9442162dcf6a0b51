package jq

import (
	"slices"
	"strings"
	"testing"

	"xops/policy/readonly/languagetest"
	"xops/policy/shell/shelltest"
)

var selectingFilters = []string{
	"", ".", "..", ".env", ".a.env[0]?", `.["env"]`, `"env $ENV"`, "{env}", "{a, env, input_filename: .b}", "{env: .a}",
	`.items[] | select(.env == "prod") | .name // "-"`, "map({a, n: (.b | length)}) | sort_by(.n)",
	`if .a then "x" elif .b then 1 else empty end`, "{a: if . then 1 else 2 end, env: 3}",
}

var computingFilters = []string{
	`"\(.name)\t\(.size / 1e3 | floor)"`, `to_entries[] | [.key, .value] | @tsv`, "reduce .[] as $x (0; . + $x)",
	`"a\("b\(1)")\"env"`, ".[1:3]", `.a |= gsub("x"; "y")`, `.a / ""`, ".a | explode",
	`.a[{"start": 1, "end": 2}]`, `.a | getpath([{start: 1, end: 2}])`,
}

var refusedFilters = []string{
	"env", "$ENV", "$ENV.MARKER", "$ ENV", "{$ENV}", ". env", ".|env", "..env", "1.env", `"\(env)"`, `"\("\($ENV)")"`,
	`"\\" + env.a`, "{a: env}", "{(env.a): 1}", "{a: (1, env)}", "{a: [1, env]}", ".[1, env:2]", `{"\(1, env)"}`,
	"{a: if . then 1, env, 2 else 3 end}", "{a: . as $x | 1, env}", `@text "\(env)"`, "def f: 1; f", "(def env: 1; 2), env",
	`import "hidden" as $h; $h`, `include "hidden"; .`, `"hidden" | modulemeta`, "get_search_list", "input_filename",
	"$__loc__", "$__prog_args", "{a::b}", "@foo", "1 # x\\\n| env", `"a`, `"\(1]"`, ")", "1\renv",
}

func TestFiltersThatOnlyComputeAreAccepted(t *testing.T) {
	for computes, filters := range map[bool][]string{false: selectingFilters, true: computingFilters} {
		for _, text := range filters {
			filter, err := Check(text)
			if err != nil || filter.Computes != computes {
				t.Errorf("%q: got %+v and %v, want Computes to be %t", text, filter, err, computes)
			}
		}
	}
}

func TestAllElseIsRefused(t *testing.T) {
	for _, text := range refusedFilters {
		if _, err := Check(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestJqDoesNotReachOutside(t *testing.T)      { compareWithProgram(t) }
func TestHostsJqDoesNotReachOutside(t *testing.T) { compareWithProgram(t) }

func compareWithProgram(t *testing.T) {
	pieces := append(strings.Split(`.,:;|"\(){}[]$@#? 1a`, ""),
		"env", ",env", ",env,", "|env", "$ENV", "ENV", `\(`, `\(env)`, `\\`, `\"`, "..", "if . then ", " else 1 end", "try ", "\n")
	// jq takes far longer to start than the others.
	count := languagetest.Count(t) / 4
	seeds := slices.Concat(selectingFilters, computingFilters, refusedFilters)
	filters := shelltest.Mutants(count, seeds, pieces, func(text string) bool {
		_, err := Check(text)
		return err == nil && strings.Contains(strings.ToLower(text), "env")
	})
	program := languagetest.New(t, `{"a": 1}`, "jq", "-c")
	program.MustEscape("env")
	for _, text := range filters {
		if how := program.Escape(text); how != "" {
			t.Errorf("%q was accepted, but %s", text, how)
		}
	}
}
