package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/text"
	"xops/policy/harm"
	"xops/policy/internal/pathname"
	"xops/policy/internal/show"
	"xops/policy/shell"
)

// Rules is the guardrail section of the configuration.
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
	return Rules{Enabled: true, Threshold: Moderate, Fallback: "deny", Approver: "client"}
}

// A RuleError names a bad value by its key path under guardrail.
type RuleError struct {
	Key     []string
	Allowed string
}

func (e *RuleError) Error() string {
	return fmt.Sprintf("guardrail.%s: must be %s", text.Visible(strings.Join(e.Key, ".")), e.Allowed)
}

// Validate returns a *RuleError for the first bad pattern. The decoder checks the keys that take one of a few words.
func (r *Rules) Validate() error {
	for _, p := range r.BlockedPatterns {
		// A regular expression would load, and block nothing.
		if _, err := harm.CompilePattern(p, false); err != nil || strings.TrimSpace(p) == "" || p[0] == '^' {
			return &RuleError{[]string{"blocked_patterns"}, "globs of commands, such as \"docker rm *\", not " + show.Text(p)}
		}
	}
	for _, p := range r.ProtectedPaths {
		if _, err := path.Match(p, ""); err != nil || !strings.HasPrefix(p, "/") || strings.Contains(p, "**/") || strings.Contains(p, "{") {
			return &RuleError{[]string{"protected_paths"}, "absolute paths or globs without **/ and braces, such as /srv/*/private, not " + show.Text(p)}
		}
	}
	if err := (NodeRule{AllowedCommands: r.AllowedCommands}).validate(); err != nil {
		return err
	}
	for _, n := range r.Nodes {
		if err := n.validate("nodes", n.Glob); err != nil {
			return err
		}
	}
	return nil
}

func (n NodeRule) validate(at ...string) error {
	if _, err := path.Match(n.Glob, ""); err != nil || strings.HasPrefix(n.Glob, "tag:") || strings.HasPrefix(n.Glob, "!") || strings.ContainsAny(n.Glob, ", ") {
		return &RuleError{at, "a glob of node IDs, such as db-*; tags, lists and ! would match no node"}
	}
	for _, p := range n.AllowedCommands {
		words := strings.Fields(p)
		if len(words) == 0 || strings.Contains(words[0], "*") || strings.ContainsFunc(p, func(c rune) bool { return !shell.IsPlain(c) && c != ' ' && c != '*' }) {
			return &RuleError{append(at, "allowed_commands"), "plain words that start with a program, such as systemctl reload app-*, not " + show.Text(p)}
		}
	}
	return nil
}

// Matches reports whether the rule is for the node with this ID.
func (n NodeRule) Matches(id string) bool { return id != "" && pathname.MatchWord(n.Glob, id) }

// forNode folds the matching overrides into the global rules, and keeps of
// them only their allowed_commands. An override may be laxer than the global
// rule, but where several match the strictest wins.
func (r *Rules) forNode(node string) Rules {
	out := *r
	out.Nodes = nil
	var ownThreshold, ownApprover bool
	for _, n := range r.Nodes {
		if !n.Matches(node) {
			continue
		}
		if n.Threshold != nil && (!ownThreshold || *n.Threshold < out.Threshold) {
			out.Threshold, ownThreshold = *n.Threshold, true
		}
		if n.Approver != "" && (!ownApprover || n.Approver == "operator") {
			out.Approver, ownApprover = n.Approver, true
		}
		if n.AllowedCommands != nil {
			out.Nodes = append(out.Nodes, NodeRule{AllowedCommands: n.AllowedCommands})
		}
	}
	// Their order in the file must not reach the digest.
	slices.SortFunc(out.Nodes, func(a, b NodeRule) int { return slices.Compare(a.AllowedCommands, b.AllowedCommands) })
	return out
}

// Digest changes when a rule that applies to node changes. OwnPaths is left
// out: it grows with every other node's key file.
func (r *Rules) Digest(node string) string {
	own := r.forNode(node)
	own.OwnPaths = nil
	return digest.Of(own)
}

// Decide says who must agree to an operation on node. c is nil for file tools.
func (r *Rules) Decide(node string, rating Rating, c *Command) Decision {
	own := r.forNode(node)
	switch {
	case rating.Risk == Unrated:
		return Deny
	case !own.Enabled:
		return Allow
	case rating.Risk == Blocked:
		return Deny
	case rating.Risk < own.Threshold, c != nil && own.spares(*c):
		return Allow
	case own.Approver == "operator":
		return AskOperator
	}
	return Ask
}
