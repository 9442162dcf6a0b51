package policy

import (
	"cmp"
	"slices"

	"xops/internal/base/digest"
	"xops/internal/base/order"
	"xops/policy/internal/pathname"
)

// The values of Rules.Approver.
const (
	approverClient   = "client"
	approverOperator = "operator"
)

// The values of ProvenReads and RootReads.
const (
	readsAllow = "allow"
	readsAsk   = "ask"
)

// Rules is the guardrail section of the configuration. The names and the order
// of its fields are part of Digest, which stored approvals and tasks hold.
type Rules struct {
	Enabled         bool
	Threshold       Risk   // this risk and above needs approval
	Fallback        string // for clients without forms: deny, allow or downgrade
	Approver        string // client or operator
	BlockedPatterns []string
	ProtectedPaths  []string
	AllowedCommands []string
	OwnPaths        []string // XOps's configuration, tokens, keys and records
	Nodes           []NodeRule

	// These are left out of Digest while unset, and unset means the default.
	ProvenReads  string   `json:",omitempty"` // allow, the default, or ask
	RootReads    string   `json:",omitempty"` // ask, the default, or allow
	ProbeTargets []string `json:",omitempty"` // globs of hosts
	MaskSecrets  *bool    `json:",omitempty"` // true by default
	MaskPatterns []string `json:",omitempty"` // regular expressions
}

// A NodeRule overrides the rules for the nodes whose ID matches Glob.
type NodeRule struct {
	Glob            string
	Threshold       *Risk  // nil keeps the global one
	Approver        string // empty keeps the global one
	AllowedCommands []string

	ProvenReads  string   `json:",omitempty"` // empty keeps the global one
	RootReads    string   `json:",omitempty"` // empty keeps the global one
	ProbeTargets []string `json:",omitzero"`  // nil keeps the global ones; any other list replaces them
	MaskSecrets  *bool    `json:",omitempty"` // nil keeps the global one
	MaskPatterns []string `json:",omitempty"` // added to the global ones
}

// DefaultRules lets nothing that can change a host run unasked.
func DefaultRules() Rules {
	return Rules{Enabled: true, Threshold: Moderate, Fallback: "deny", Approver: approverClient}
}

// Matches reports whether the rule is for the node with this ID.
func (n NodeRule) Matches(id string) bool {
	return id != "" && pathname.MatchWord(n.Glob, id)
}

// forNode returns the rules with the overrides for node folded in. An override
// may be laxer than the global rule, but where several match the strictest
// wins. Nodes keeps only the allowed_commands and probe_targets of those that match.
func (r *Rules) forNode(node string) Rules {
	own := *r
	own.Nodes = nil
	var thresholds []Risk
	var approvers, provenReads, rootReads, patterns []string
	var masking []bool
	for _, override := range r.Nodes {
		if !override.Matches(node) {
			continue
		}
		if override.Threshold != nil {
			thresholds = append(thresholds, *override.Threshold)
		}
		if override.MaskSecrets != nil {
			masking = append(masking, *override.MaskSecrets)
		}
		approvers = append(approvers, override.Approver)
		provenReads = append(provenReads, override.ProvenReads)
		rootReads = append(rootReads, override.RootReads)
		patterns = append(patterns, override.MaskPatterns...)
		if override.AllowedCommands != nil {
			own.Nodes = append(own.Nodes, NodeRule{AllowedCommands: override.AllowedCommands})
		}
		if override.ProbeTargets != nil {
			own.Nodes = append(own.Nodes, NodeRule{ProbeTargets: override.ProbeTargets})
		}
	}
	if len(thresholds) > 0 {
		own.Threshold = slices.Min(thresholds)
	}
	if len(masking) > 0 {
		own.MaskSecrets = new(slices.Contains(masking, true))
	}
	own.Approver = strictest(r.Approver, approvers, approverOperator, approverClient)
	own.ProvenReads = strictest(r.ProvenReads, provenReads, readsAsk, readsAllow)
	own.RootReads = strictest(r.RootReads, rootReads, readsAsk, readsAllow)

	// The order of the overrides in the file must not reach the digest.
	slices.Sort(patterns)
	own.MaskPatterns = slices.Concat(r.MaskPatterns, patterns)
	order.Sort(own.Nodes, func(a, b NodeRule) int {
		return cmp.Or(
			slices.Compare(a.AllowedCommands, b.AllowedCommands),
			slices.Compare(a.ProbeTargets, b.ProbeTargets))
	})
	return own
}

// strictest returns strict if an override says so, else lax if one says so, else global.
func strictest(global string, overrides []string, strict, lax string) string {
	switch {
	case slices.Contains(overrides, strict):
		return strict
	case slices.Contains(overrides, lax):
		return lax
	}
	return global
}

// Masks reports whether secrets in text from node are masked.
func (r *Rules) Masks(node string) bool {
	own := r.forNode(node)
	return own.MaskSecrets == nil || *own.MaskSecrets
}

// MaskPatternsFor returns the global mask_patterns, then those of every override for node.
func (r *Rules) MaskPatternsFor(node string) []string {
	return r.forNode(node).MaskPatterns
}

// Digest changes when a rule that applies to node changes. OwnPaths is left
// out: it grows with every other node's key file.
func (r *Rules) Digest(node string) string {
	own := r.forNode(node)
	own.OwnPaths = nil
	return digest.Of(own)
}
