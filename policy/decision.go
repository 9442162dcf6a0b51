package policy

// A Decision says who must agree before an operation runs.
type Decision int

// From the strictest to the laxest.
const (
	Deny        Decision = iota
	AskOperator          // an operator only
	Ask                  // the client's user, or an operator
	Allow
)

// Stricter returns the one of the two that lets less run.
func (d Decision) Stricter(other Decision) Decision { return min(d, other) }

func (d Decision) String() string {
	switch d {
	case Allow:
		return "allow"
	case Ask:
		return "ask"
	case AskOperator:
		return "ask_operator"
	}
	return "deny"
}

// Decide says who must agree to an operation on node. c is nil unless the
// operation is a caller's command.
func (r *Rules) Decide(node string, rating Rating, c *Command) Decision {
	own := r.forNode(node)
	switch {
	case rating.Risk == Unrated:
		return Deny
	case !own.Enabled:
		return Allow
	case rating.Risk == Blocked:
		return Deny
	case rating.Risk < own.Threshold:
		return Allow
	case c != nil && own.allowsCommand(*c):
		return Allow
	case own.Approver == approverOperator:
		return AskOperator
	}
	return Ask
}

// DecideCommand says who must agree to a command on node. If nobody must, it is to be sent as its Script.
func (r *Rules) DecideCommand(node string, v Verdict) Decision {
	decision := r.Decide(node, v.Rating, &v.command)
	own := r.forNode(node)
	if decision != Deny && (own.spares(v) || own.allowsPipeline(v)) {
		return Allow
	}
	return decision
}

// Spares reports whether a command runs unasked on node because it only reads:
// by its rating or its effect, and not by a lax threshold or allowed_commands.
func (r *Rules) Spares(node string, v Verdict) bool {
	own := r.forNode(node)
	return own.spares(v)
}

// SparesRootReads reports whether a read that is safe but for sudo runs unasked on node.
func (r *Rules) SparesRootReads(node string) bool {
	own := r.forNode(node)
	return own.Threshold > Safe && own.ProvenReads != readsAsk && own.RootReads == readsAllow
}

// spares is Spares in rules folded by forNode.
func (r *Rules) spares(v Verdict) bool {
	switch {
	case v.proof == nil, r.Enabled && r.Threshold <= Safe:
		return false
	case v.Rating.Risk == Safe:
		return true
	case v.Rating.Risk != Moderate, r.ProvenReads == readsAsk:
		return false
	case v.AsRoot && r.RootReads != readsAllow:
		return false
	}
	for _, host := range v.Probes {
		if !r.mayProbe(host) {
			return false
		}
	}
	return true
}
