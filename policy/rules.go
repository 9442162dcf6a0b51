package policy

import (
	"slices"

	"xops/internal/base/digest"
	"xops/policy/internal/pathname"
)

// The values of Rules.Approver.
const (
	approverClient   = "client"
	approverOperator = "operator"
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
}

// A NodeRule overrides the rules for the nodes whose ID matches Glob.
type NodeRule struct {
	Glob            string
	Threshold       *Risk  // nil keeps the global one
	Approver        string // empty keeps the global one
	AllowedCommands []string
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
// wins. Nodes keeps only the allowed_commands of those that match.
func (r *Rules) forNode(node string) Rules {
	own := *r
	own.Nodes = nil
	var thresholds []Risk
	var approvers []string
	for _, override := range r.Nodes {
		if !override.Matches(node) {
			continue
		}
		if override.Threshold != nil {
			thresholds = append(thresholds, *override.Threshold)
		}
		if override.Approver != "" {
			approvers = append(approvers, override.Approver)
		}
		if override.AllowedCommands != nil {
			own.Nodes = append(own.Nodes, NodeRule{AllowedCommands: override.AllowedCommands})
		}
	}
	if len(thresholds) > 0 {
		own.Threshold = slices.Min(thresholds)
	}
	if slices.Contains(approvers, approverOperator) {
		own.Approver = approverOperator
	} else if len(approvers) > 0 {
		own.Approver = approverClient
	}
	// Their order in the file must not reach the digest.
	slices.SortFunc(own.Nodes, func(a, b NodeRule) int {
		return slices.Compare(a.AllowedCommands, b.AllowedCommands)
	})
	return own
}

// Digest changes when a rule that applies to node changes. OwnPaths is left
// out: it grows with every other node's key file.
func (r *Rules) Digest(node string) string {
	own := r.forNode(node)
	own.OwnPaths = nil
	return digest.Of(own)
}
