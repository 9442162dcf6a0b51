package gate

import (
	"context"
	"slices"

	"xops/policy"
	"xops/sshx"
	"xops/store"
)

// Transfer is the effect of moving one file to or from a node.
type Transfer struct {
	Node   Node
	Path   string
	Upload bool
	Facts  []Fact
	// SavedAs is the local file that a download writes, if the gateway writes one.
	SavedAs string
	// Check resolves the path, and returns what dooms the transfer.
	Check func(ctx context.Context, n *sshx.Node, configuration string) (resolved string, refusal, err error)
}

func (e Transfer) propose(ctx context.Context, look *Look) (*proposal, error) {
	n, err := look.target(e.Node)
	if err != nil {
		return nil, err
	}
	_, configuration := look.snapshot.lookup(look.call.Caller, n.ID)
	resolved, refusal, err := e.Check(ctx, n, configuration)
	if err != nil {
		return nil, err
	}
	sight := look.rateSight(e.Path, resolved)
	if refusal != nil && sight.Risk == policy.Safe {
		return nil, refusal
	}
	access := policy.Read
	if e.Upload {
		access = policy.Write
	}
	look.summary.Paths = slices.Compact([]string{e.Path, resolved})
	look.summary.Facts = e.Facts
	rated := look.snapshot.Rules.RatePath(access, look.summary.Paths...).Max(sight)
	if e.SavedAs != "" {
		rated = rated.Max(look.snapshot.Rules.RatePath(policy.Write, e.SavedAs))
	}
	return &proposal{ratings: []rating{{Rating: rated, node: n}}, open: e}, nil
}

// Transfer lends move the audit fields of an admitted transfer, which logs its own steps.
func (p *Permit) Transfer(move func(store.Entry) (any, error)) (any, error) {
	if _, err := spend[Transfer](p); err != nil {
		return nil, err
	}
	result, err := move(p.trail.entry)
	if err != nil {
		p.finish(p.trail.closingLine(outcomeOf(err), err, ""))
	}
	return result, err
}

// Repeat is the effect of a call that only repeats an admitted one.
type Repeat struct{ TransferID string }

func (e Repeat) propose(_ context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Repeats transfer", e.TransferID)
	return &proposal{open: Transfer{}}, nil
}

// Secret reports whether a local path is secret or protected.
func (l *Look) Secret(path string) bool { return l.snapshot.Rules.Secret(path) }

// Lookup is for transfers, until they resume permits.
func (s *Snapshot) Lookup(endpoint, nodeID string) (*sshx.Node, string) {
	return s.lookup(Caller{Endpoint: endpoint}, nodeID)
}
