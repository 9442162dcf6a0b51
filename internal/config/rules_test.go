package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func parseGuardrail(t *testing.T, keys string) (*Config, error) {
	return Parse(filepath.Join(t.TempDir(), "c.yaml"), []byte("guardrail:\n"+keys), Flags{})
}

func TestTheKeysOfReadsAndMasksReachTheRules(t *testing.T) {
	c, err := parseGuardrail(t, `
  proven_reads: ask
  root_reads: allow
  probe_targets: ["*.example.com"]
  mask_patterns: [a+]
  nodes:
    "db-*": {proven_reads: allow, root_reads: ask, mask_secrets: false, mask_patterns: [b+]}
    "web-*":
      probe_targets:
        # - localhost
`)
	if err != nil {
		t.Fatal(err)
	}
	rules := c.Rules
	db, web := rules.Nodes[0], rules.Nodes[1]
	got := slices.Concat([]string{rules.ProvenReads, rules.RootReads, db.ProvenReads, db.RootReads},
		rules.ProbeTargets, rules.MaskPatternsFor("db-1"))
	if want := []string{"ask", "allow", "allow", "ask", "*.example.com", "a+", "b+"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if rules.Masks("db-1") || !rules.Masks("web-1") {
		t.Error("want masking off on db-1 alone")
	}
	if db.ProbeTargets != nil || web.ProbeTargets == nil {
		t.Errorf("got the targets %#v and %#v, want a missing key to inherit and an empty one not to",
			db.ProbeTargets, web.ProbeTargets)
	}
}

func TestABadKeyOfReadsOrMasksIsNamedWithItsLine(t *testing.T) {
	for keys, want := range map[string]string{
		`  proven_reads: always`:                   "guardrail.proven_reads",
		`  mask_secrets: sometimes`:                "guardrail.mask_secrets",
		`  mask_patterns: ["("]`:                   "guardrail.mask_patterns",
		`  probe_targets: ["https://a"]`:           "guardrail.probe_targets",
		`  nodes: {"a*": {mask_patterns: ["a*"]}}`: "mask_patterns",
	} {
		_, err := parseGuardrail(t, keys+"\n")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "c.yaml:2") {
			t.Errorf("%s: got %v, want an error at line 2 that names %s", keys, err, want)
		}
	}
}
