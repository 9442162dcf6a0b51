package gate

import (
	"context"

	"xops/policy"
	"xops/sshx/files"
	"xops/transfer/change"
)

// ChangeFile is the effect of a file tool: a change set of one step on one node.
// It sets Done.ChangeID, and what the step's Outcome has.
type ChangeFile struct {
	Account
	Step change.Step
}

func (e ChangeFile) propose(ctx context.Context, look *Look) (*proposal, error) {
	c := &changeProposal{Change: Change{Sudo: e.Sudo}, look: look, alone: true}
	if err := c.add(e.Node, []change.Step{e.Step}); err != nil {
		return nil, err
	}
	return c.propose(ctx)
}

// applyAlone is Apply for a ChangeFile.
func (p *Permit) applyAlone(ctx context.Context) (Done, error) {
	ctx, cancel := p.snapshot.limited(ctx)
	defer cancel()
	progress := change.NewProgress()
	results, err := p.Change(ctx, progress)
	if err != nil {
		return Done{}, err
	}
	result := results[0]
	if result.Err != nil && result.State != change.Skipped {
		return Done{}, change.Within("change "+progress.ID(), result.Err) // which can still be undone
	}
	if result.Err != nil {
		return Done{}, result.Err
	}
	return Done{ChangeID: progress.ID(), Outcome: result.Steps[0].Outcome, Warning: joinWarnings(result.Warnings)}, nil
}

// Touch is the effect of creating an empty file, or of setting a file's times.
type Touch struct {
	Account
	Path string
}

func (e Touch) propose(ctx context.Context, look *Look) (*proposal, error) {
	look.summary.addFact("Action", "create an empty file, or set its times")
	return look.proposeWork(ctx, e.Account, fileWork{
		places: []place{{name: e.Path, access: policy.Write, follow: true}},
		check: func(at []files.Location) error {
			if at[0].IsDir() {
				return nil
			}
			return change.CheckFileTarget(at[0])
		},
		act: func(ctx context.Context, remote *files.Files, at []files.Location) (Done, error) {
			mode := change.NewFileMode(look.snapshot.Rules.Secret(at[0].Path))
			return doneAt(at[0].Path), remote.Touch(ctx, at[0], mode)
		},
	})
}
