package tree

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx/files"
)

// Hooks are asked before Apply changes anything, and stop it by an error.
type Hooks struct {
	Admit func(*Plan) error
	Keep  Keeper // nil if no way back is wanted
}

// A Keeper saves what a way back needs.
type Keeper func(context.Context, *comparison) error

// An Outcome is what a sync did on one node.
type Outcome struct {
	Counts
	Sent    int64 // bytes of files
	Warning string
}

// A syncing is one source on its way to one destination.
type syncing struct {
	*comparison
	stage    string   // the staging directory
	placed   []*Entry // what is built there, sorted by name
	sent     int64
	warnings []string
}

// Apply makes d hold what s does. s must come from Confirm. Unless the error says
// that it had an effect, the destination is as it was.
func (s *Source) Apply(ctx context.Context, d Dest, hooks Hooks) (outcome Outcome, err error) {
	err = s.comparing(ctx, d, nil, func(c *comparison) error {
		if err := hooks.Admit(&c.plan); err != nil {
			return err
		}
		if hooks.Keep != nil && !c.plan.Empty() {
			if err := hooks.Keep(ctx, c); err != nil {
				return err
			}
		}
		run := &syncing{comparison: c, stage: c.stagePath()}
		err := run.carryOut(ctx)
		outcome = Outcome{Counts: c.plan.Counts, Sent: run.sent, Warning: strings.Join(run.warnings, "; ")}
		return err
	})
	return outcome, err
}

func (s *syncing) carryOut(ctx context.Context) error {
	if s.plan.Empty() {
		return nil
	}
	replaces := false
	for _, change := range s.plan.Changes {
		if change.Kind == Add || change.Kind == Replace {
			s.placed = append(s.placed, s.wanted.find(change.Name))
		}
		replaces = replaces || change.Kind == Replace
	}
	if s.placed == nil {
		return s.commit(ctx)
	}
	if replaces {
		if err := s.Files.CanReplace(ctx); err != nil {
			return err
		}
	}
	if s.At.Missing > 1 {
		above := files.Location{Path: path.Dir(s.At.Path), Missing: s.At.Missing - 1}
		if err := s.Files.MakeDir(ctx, above); err != nil {
			return err
		}
	}
	resumed, err := s.openStage(ctx)
	if err != nil {
		return withoutEffect(err)
	}
	err = withoutEffect(s.fillStage(ctx, resumed))
	if err == nil {
		err = s.commit(ctx)
	}
	if err != nil {
		return s.abandon(ctx, err)
	}
	return nil
}

// withoutEffect is for the work in the staging directory, where a lost reply
// leaves no doubt about the destination.
func withoutEffect(err error) error {
	if err == nil || fault.EffectOf(err) == fault.NoEffect {
		return err
	}
	return fault.New(fault.ConnectionLost, "the node stopped answering before the destination was touched")
}

// abandon keeps the staging directory if the sync was only interrupted.
func (s *syncing) abandon(ctx context.Context, cause error) error {
	interrupted := ctx.Err() != nil || fault.Is(cause, fault.ConnectionLost, fault.NodeUnreachable, fault.OutcomeUnknown)
	if interrupted {
		return fmt.Errorf("%w; what has arrived waits in %q, and the same call goes on from there", cause, s.stage)
	}
	if s.removeStage(ctx) != nil {
		return fmt.Errorf("%w; %q %w", cause, s.stage, files.ErrLeftover)
	}
	return cause
}

func (s *syncing) warn(warning string) {
	if !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
	}
}
