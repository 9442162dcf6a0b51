package config

import (
	"cmp"
	"slices"
	"strings"

	"xops/policy"
	"xops/sshx"
)

func (l *loader) rules(ownPaths []string) *policy.Rules {
	keys := l.Guardrail
	rules := policy.DefaultRules()
	rules.Enabled = keys.Enabled
	if threshold := parseThreshold(keys.Threshold); threshold != nil {
		rules.Threshold = *threshold
	}
	rules.Fallback = cmp.Or(keys.Fallback, rules.Fallback)
	rules.Approver = cmp.Or(keys.Approver, rules.Approver)
	rules.BlockedPatterns = keys.BlockedPatterns
	rules.ProtectedPaths = keys.ProtectedPaths
	rules.AllowedCommands = keys.AllowedCommands
	rules.ProvenReads = keys.ProvenReads
	rules.RootReads = keys.RootReads
	rules.ProbeTargets = keys.ProbeTargets
	rules.MaskSecrets = keys.MaskSecrets
	rules.MaskPatterns = keys.MaskPatterns
	rules.OwnPaths = ownPaths
	for _, glob := range sortedKeys(keys.Nodes) {
		own := keys.Nodes[glob]
		rules.Nodes = append(rules.Nodes, policy.NodeRule{
			Glob:            glob,
			Threshold:       parseThreshold(own.Threshold),
			Approver:        own.Approver,
			AllowedCommands: own.AllowedCommands,
			ProvenReads:     own.ProvenReads,
			RootReads:       own.RootReads,
			ProbeTargets:    l.probeTargetsOf(glob),
			MaskSecrets:     own.MaskSecrets,
			MaskPatterns:    own.MaskPatterns,
		})
	}
	return &rules
}

// probeTargetsOf returns nil only if an override lacks the key. One whose items
// are all commented out allows no target, and does not inherit the global ones.
func (l *loader) probeTargetsOf(glob string) []string {
	if !l.has("guardrail", "nodes", glob, "probe_targets") {
		return nil
	}
	return append([]string{}, l.Guardrail.Nodes[glob].ProbeTargets...)
}

// parseThreshold returns nil for a key that is not set. The decoder has refused other names.
func parseThreshold(name string) *policy.Risk {
	var risk policy.Risk
	if name == "" || risk.UnmarshalText([]byte(name)) != nil {
		return nil
	}
	return &risk
}

// checkNodeRules finds the overrides that match no node. Such a rule leaves the
// node that was meant to the global rules, so it is an error, unless it is a
// glob that may be waiting for nodes to come.
func (l *loader) checkNodeRules(rules *policy.Rules, nodes []*sshx.Node) {
	for _, rule := range rules.Nodes {
		matchesID := func(n *sshx.Node) bool { return rule.Matches(n.ID) }
		if slices.ContainsFunc(nodes, matchesID) {
			continue
		}
		matchesOtherName := func(n *sshx.Node) bool {
			return rule.Matches(n.Address) || slices.ContainsFunc(n.Aliases, rule.Matches)
		}
		isPlainName := !strings.ContainsAny(rule.Glob, "*?[")
		at := l.at("guardrail", "nodes", rule.Glob)
		if slices.ContainsFunc(nodes, matchesOtherName) || isPlainName && len(nodes) > 0 {
			l.fail(at, "matches no node's ID, and aliases, addresses and tags do not count; use some of: %s",
				listKeys(l.Nodes))
		}
		l.inert = append(l.inert, at.path)
	}
}
