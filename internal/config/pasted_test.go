package config

import (
	"slices"
	"strings"
	"testing"
)

func TestPastedTextIsRefusedByItsCause(t *testing.T) {
	for yaml, want := range map[string]string{
		"guardrail:\n  protected_paths:\n  - /srv/app\u00a0": ":3: guardrail.protected_paths: the text holds the invisible character U+00A0",
		"guardrail:\n  blocked_patterns: ['*DROP\u200b *']":  ":2: guardrail.blocked_patterns: the text holds the invisible character U+200B",
		"guardrail:\n  nodes:\n    db-*\u200e: {}":           ":3: guardrail.nodes: the text holds the invisible character U+200E",
		"mcp:\n\u00a0\u00a0debug: true":                      ":2: the text holds the invisible character U+00A0",
		"guardrail:\n  blocked_patterns:\n  - “*DROP *”":     ":3: guardrail.blocked_patterns: “ is not a quote",
		"guardrail:\n  nodes:\n    ‘db-*’: {}":               ":3: guardrail.nodes: ‘ is not a quote",
		"guardrail:\n  blocked_patterns:\n  - !rm -rf":       ":3: guardrail.blocked_patterns: a word that starts with !",
		"mcp:\n  debug:\u00a0true\n  max_jobs: 1":            "line 2 holds a no-break space",
		"```yaml\n" + oneNode + "```\n":                      "remove the Markdown fence on line 1",
		"mcp: {}\n# caf\xe9\n":                               "line 2 is not UTF-8",
	} {
		if _, err := parse(t, yaml, Flags{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", yaml, err, want)
		}
	}
}

func TestOddTextThatIsMeantLoads(t *testing.T) {
	c := mustParse(t, "\ufeff# a\u200bcomment “here”\n"+`guardrail: {blocked_patterns: ["a\u00a0b", '“c”', '!d', !!str 1, l’été, 👩`+"\u200d💻]}")
	if want := []string{"a\u00a0b", "“c”", "!d", "1", "l’été", "👩\u200d💻"}; !slices.Equal(c.Rules.BlockedPatterns, want) {
		t.Errorf("got %q, want %q", c.Rules.BlockedPatterns, want)
	}
}
