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
