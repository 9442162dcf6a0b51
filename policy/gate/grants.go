package gate

import (
	"slices"
	"strings"
	"time"

	"xops/policy"
	"xops/sshx"
	"xops/store/team"
)

const (
	routeGrant = "grant"

	// formGrant is how long the grant lasts that a form offers.
	formGrant = 30 * time.Minute
	// Beyond these, an operation is approved once or not at all.
	maxOfferedCommand = 4 << 10
	maxOfferedNodes   = 256
)

// A cover is what lets an operation run under grants.
type cover struct {
	grants []team.Grant // none if the operation is not covered
	// rules are those whose script a node is sent, where it is a proven read that
	// was granted. Its checks on the node keep the grant from reaching a secret.
	rules map[*sshx.Node]*policy.Rules
}

// findCover returns grants that cover all of a proposal that would need approval.
func (l *Look) findCover(proposed *proposal, safeOnly bool) cover {
	if grants, _ := l.allGrants(); len(grants) == 0 || l.isNeverGranted(proposed) {
		return cover{}
	}
	found := cover{rules: map[*sshx.Node]*policy.Rules{}}
	for _, r := range proposed.ratings {
		if l.isAllowed(r, safeOnly) {
			continue
		}
		if safeOnly && changes(proposed.open) {
			return cover{}
		}
		grants := l.grantsOn(r.node)
		index := slices.IndexFunc(grants, func(g team.Grant) bool { return l.covers(g.Scope, proposed, r) })
		if index < 0 {
			return cover{}
		}
		grant := grants[index]
		if !slices.ContainsFunc(found.grants, func(g team.Grant) bool { return g.ID == grant.ID }) {
			found.grants = append(found.grants, grant)
		}
		if r.isProvenRead() {
			found.rules[r.node] = l.sparing(grant.Scope, r)
		}
	}
	return found
}

func (l *Look) isAllowed(r rating, safeOnly bool) bool {
	r = l.withSummary(r)
	return l.decideOne(r) == policy.Allow && (!safeOnly || r.onlyLooks())
}

func (r rating) isProvenRead() bool {
	return r.verdict != nil && r.verdict.Effect > policy.EffectSecret
}

// grantsOn returns the caller's grants for a node. An endpoint's are not for people.
func (l *Look) grantsOn(n *sshx.Node) (own []team.Grant) {
	caller := l.call.Caller
	all, _ := l.allGrants() // one that cannot be read covers nothing
	for _, g := range all {
		isOwn := g.Person == caller.Person && (g.Person != "" || g.Endpoint == caller.Endpoint)
		if !isOwn || !slices.ContainsFunc(g.Nodes, n.Matches) {
			continue
		}
		// What a caller gave itself counts only where it may still answer its own forms.
		if !g.FromForm || l.mayAnswerForms() && l.snapshot.approver(n) == policy.Ask {
			own = append(own, g)
		}
	}
	return own
}

// sparesRootReads reports whether a read that is safe but for sudo runs unasked on n.
func (l *Look) sparesRootReads(n *sshx.Node) bool {
	return l.snapshot.Rules.SparesRootReads(n.ID) ||
		slices.ContainsFunc(l.grantsOn(n), func(g team.Grant) bool { return hasRootReads(g.Scope) })
}

func hasRootReads(scope team.Scope) bool {
	return scope.Kind == team.RootReads || scope.Kind == team.Moderate
}

// covers reports whether one rating of a proposal lies within a scope. The
// caller has asked isNeverGranted.
func (l *Look) covers(scope team.Scope, proposed *proposal, r rating) bool {
	switch {
	case r.verdict != nil:
		return l.coversCommand(scope, r)
	case changes(proposed.open):
		return scope.Kind == team.Moderate && r.Risk <= policy.Moderate
	}
	// A read of ours is above safe only for a secret or a protected path.
	return hasRootReads(scope) && l.summary.Sudo && r.Risk == policy.Safe
}

// isNeverGranted is true of what is blocked, of terminals, and of all that may show a secret.
func (l *Look) isNeverGranted(proposed *proposal) bool {
	rules := l.snapshot.Rules
	s := l.summary
	if s.needsPerson || s.onTerminal || s.FailedCheck != (FailedCheck{}) || slices.ContainsFunc(s.Paths, rules.Secret) {
		return true
	}
	if c, isChange := proposed.open.(*changeProposal); isChange && c.mayCopySecrets() {
		return true
	}
	_, checksOnNode := proposed.open.(*fleet)
	searched := map[*policy.Verdict]bool{} // like nodes share one
	for _, r := range proposed.ratings {
		if r.Risk == policy.Unrated || r.Risk == policy.Blocked {
			return true
		}
		if r.verdict == nil || searched[r.verdict] {
			continue
		}
		searched[r.verdict] = true
		if rules.MayReadSecret(*r.verdict) || r.verdict.CheckedOnNode && !checksOnNode {
			return true
		}
	}
	return false
}

// mayCopySecrets reports whether a step copies a directory that could not be read
// unasked. A secret in it may have a place in the copy where anyone can read it.
func (c *changeProposal) mayCopySecrets() bool {
	for _, m := range c.members {
		for _, step := range m.plan.Steps {
			for i, place := range step.Step.Places() {
				at := step.At[i]
				isTree := place.Access == policy.ReadTree && (!at.Told || at.IsDir())
				if isTree && c.look.snapshot.Rules.RatePath(policy.ReadTree, at.Named, at.Path).Risk != policy.Safe {
					return true
				}
			}
		}
	}
	return false
}

func (l *Look) coversCommand(scope team.Scope, r rating) bool {
	v := *r.verdict
	if r.isProvenRead() && !l.sparing(scope, r).Spares(r.node.ID, v) {
		return false
	}
	words, isPlain := v.PlainWords()
	switch scope.Kind {
	case team.RootReads:
		return v.Effect == policy.EffectRootRead
	case team.Probes:
		isOther := func(host string) bool { return scope.Hosts != nil && !slices.Contains(scope.Hosts, host) }
		return v.Effect == policy.EffectProbe && !slices.ContainsFunc(v.Probes, isOther)
	case team.Moderate:
		return r.Risk <= policy.Moderate
	case team.Pattern:
		return isPlain && l.snapshot.Rules.PatternCovers(scope.Words, words)
	case team.Command:
		return isPlain && slices.Equal(scope.Words, words)
	}
	return false
}

// sparing returns the rules under which a scope's proven reads run. Probes go by
// a glob, which never stands for an address where a cloud hands out credentials.
func (l *Look) sparing(scope team.Scope, r rating) *policy.Rules {
	return l.snapshot.Rules.Sparing(r.node.ID, scope.Kind != team.Probes, []string{"*"})
}

// logOn names the grants on the operation's lines.
func (c cover) logOn(t *trail) {
	var ids, givers []string
	for _, g := range c.grants {
		ids = append(ids, g.ID)
		givers = append(givers, g.By)
	}
	t.approved(routeGrant, strings.Join(slices.Compact(givers), ","), strings.Join(ids, ","))
}

// offer returns the scope that is just this kind of operation, or nil if there is none.
func (l *Look) offer(proposed *proposal, t *trail) *team.Scope {
	holdsSecret := len(t.typed.secrets) > 0 // which the grant's record and its lines would repeat
	if holdsSecret || len(l.summary.Command) > maxOfferedCommand || len(l.summary.Nodes) > maxOfferedNodes || l.isNeverGranted(proposed) {
		return nil
	}
	scopes := []team.Scope{{Kind: team.RootReads}}
	if v := proposed.ratings[0].verdict; v != nil {
		words, _ := v.PlainWords()
		scopes = append(scopes, team.Scope{Kind: team.Probes, Hosts: v.Probes}, team.Scope{Kind: team.Command, Words: words})
	}
	for _, scope := range scopes {
		if !slices.ContainsFunc(proposed.ratings, func(r rating) bool { return !l.covers(scope, proposed, r) }) {
			return &scope
		}
	}
	return nil
}

// grantFor is the grant of a scope to the caller of an operation, on its nodes.
func grantFor(s Summary, scope team.Scope, by string) team.Grant {
	grant := team.Grant{Person: s.Person, Scope: scope, By: by}
	for _, id := range s.Nodes {
		grant.Nodes = append(grant.Nodes, patternOf(id))
	}
	if s.Person == "" {
		grant.Endpoint = s.Endpoint
	}
	return grant
}
