package gate

import (
	"xops/policy"
	"xops/sshx"
	"xops/store/team"
)

// decide returns the strictest decision of all nodes, and whether the effect
// only looks on each. It puts the highest rating in the summary.
func (l *Look) decide(ratings []rating) (decision policy.Decision, onlyLooks bool) {
	decision = policy.Allow
	onlyLooks = true
	var highest policy.Rating
	for _, r := range ratings {
		r = l.withSummary(r)
		highest = highest.Max(r.Rating)
		decision = decision.Stricter(l.decideOne(r))
		onlyLooks = onlyLooks && r.onlyLooks()
	}
	l.summary.Risk = highest.Risk
	l.summary.Reason = highest.Reason
	return decision, onlyLooks
}

// withSummary raises a rating by what holds for the whole operation.
func (l *Look) withSummary(r rating) rating {
	if l.summary.Sudo && r.Risk == policy.Safe {
		r.Rating = policy.Rating{Risk: policy.Moderate, Reason: "acts as root"}
	}
	if l.summary.needsPerson {
		r.spared = false
	}
	return r
}

// isUnaskedRead reports whether r only looks, and nobody need be asked about it.
func (l *Look) isUnaskedRead(r rating) bool {
	r = l.withSummary(r)
	return r.onlyLooks() && l.decideOne(r) == policy.Allow
}

func (l *Look) decideOne(r rating) policy.Decision {
	decision := l.snapshot.decideByRules(r)
	if l.summary.needsPerson {
		decision = decision.Stricter(l.snapshot.approver(r.node))
	}
	if !r.onlyLooks() && !l.endpoint.mayChange() {
		// Whoever holds a read token could answer their own forms.
		decision = decision.Stricter(policy.AskOperator)
	}
	if decision == policy.Ask && l.person.Role == team.Propose {
		decision = policy.AskOperator
	}
	if r.Risk == policy.Blocked && decision != policy.Allow {
		return policy.Deny
	}
	return decision
}

// mayAnswerForms reports whether the caller can approve its own changes anywhere.
func (l *Look) mayAnswerForms() bool { return l.endpoint.mayChange() && l.person.Role != team.Propose }

func (s *Snapshot) decideByRules(r rating) policy.Decision {
	switch {
	case r.verdict != nil:
		v := *r.verdict
		v.Rating = r.Rating // which may have been raised since
		return s.Rules.DecideCommand(r.node.ID, v)
	case r.spared && r.Risk == policy.Moderate:
		return policy.Allow
	}
	return s.Rules.Decide(r.node.ID, r.Rating, nil)
}

// approver says who is asked on n, for what no threshold or list may let run.
func (s *Snapshot) approver(n *sshx.Node) policy.Decision {
	rules := *s.Rules
	rules.Enabled = true
	return rules.Decide(n.ID, policy.Rating{Risk: policy.Dangerous}, nil)
}
