package gate

import (
	"slices"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/store/team"
)

// These are the checks that rest on records which any process may change at any
// time: whether a person still has a token, and whether a node is frozen.

// personOf returns the valid token of a caller who is a person. For any other
// caller it returns the zero Person, whom no list of nodes limits.
func (g *Gate) personOf(caller Caller) (team.Person, error) {
	if caller.Person == "" {
		return team.Person{}, nil
	}
	return g.options.Team.Agent(caller.Person)
}

// endpointFor returns what a person's role and nodes leave of the gateway, or nil.
func (s *Snapshot) endpointFor(person team.Person) *Endpoint {
	ofRole := s.Roles[person.Role]
	if ofRole == nil || person.Nodes == nil {
		return ofRole
	}
	limited := *ofRole
	limited.Nodes = ofRole.Nodes.Only(person.Nodes)
	return &limited
}

// among reports whether n matches one of the patterns. No patterns mean every node.
func among(n *sshx.Node, patterns []string) bool {
	return patterns == nil || n != nil && slices.ContainsFunc(patterns, n.Matches)
}

// A reader is what a proposal opens, if that can tell whether it changes nothing.
type reader interface{ onlyReads() bool }

// changes reports whether what a proposal opens may change a node.
func changes(open any) bool {
	r, canTell := open.(reader)
	return !canTell || !r.onlyReads()
}

func (f *fleet) onlyReads() bool { return f.readOnly }

func (f *fileProposal) onlyReads() bool {
	return !slices.ContainsFunc(f.places, func(p place) bool { return p.access.Changes() })
}

func (t *transferProposal) onlyReads() bool { return !t.terms.Upload }

// changedAmong returns those of the nodes that what a proposal opens may change.
func changedAmong(open any, nodes []*sshx.Node) []*sshx.Node {
	if !changes(open) {
		return nil
	}
	some, spares := open.(partial)
	return slices.DeleteFunc(slices.Clone(nodes), func(n *sshx.Node) bool { return spares && !some.mayChange(n) })
}

// A partial is what a proposal opens, if one of its nodes may be only the source of a sync.
type partial interface{ mayChange(*sshx.Node) bool }

func (p *syncProposal) mayChange(n *sshx.Node) bool {
	return slices.ContainsFunc(p.targets, func(t *syncTarget) bool { return t.node == n })
}

func (c *changeProposal) mayChange(n *sshx.Node) bool {
	return slices.ContainsFunc(c.members, func(m *changeMember) bool { return m.node == n })
}

// checkPerson returns an error if the caller is a person who may no longer use the nodes.
func (g *Gate) checkPerson(caller Caller, nodes ...*sshx.Node) error {
	person, err := g.personOf(caller)
	if err != nil || person.Nodes == nil {
		return err
	}
	for _, n := range nodes {
		if !among(g.Current().Nodes.Get(n.ID), person.Nodes) {
			return errStale
		}
	}
	return nil
}

// checkUnfrozen returns an error unless it is certain that none of the nodes is frozen.
func (g *Gate) checkUnfrozen(nodes ...*sshx.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	freezes, err := g.options.Team.Freezes()
	if err != nil {
		return fault.New(fault.Frozen, "this was not done: %w", err)
	}
	for _, freeze := range freezes {
		for _, n := range nodes {
			// A reload may have given the node other tags since it was admitted.
			if among(n, freeze.Nodes) || among(g.Current().Nodes.Get(n.ID), freeze.Nodes) {
				return fault.New(fault.Frozen, "this was not done: %s has frozen all changes on %s, because: %q. "+
					"Reads and stops go on; tell the user, since only an operator can lift it", freeze.By, n.ID, freeze.Reason)
			}
		}
	}
	return nil
}
