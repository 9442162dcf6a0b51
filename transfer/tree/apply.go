package tree

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/transfer/change"
)

// An Outcome is what a sync did on one node.
type Outcome struct {
	Counts
	NeededNothing bool
	Sent          int64 // bytes of files
	Warning       string
}

// A syncing is one source on its way to one destination.
type syncing struct {
	*comparison
	stage    string   // the staging directory
	placed   []*Entry // what is built there, sorted by name
	sent     int64
	warnings []string
}

// Apply makes d hold what s does, if admit lets it. s must come from Confirm. Unless
// w is nil, the sync is a step of that change, and keeps its way back there. Unless
// the error says that it had an effect, the destination is as it was.
func (s *Source) Apply(ctx context.Context, d Dest, admit func(*Plan) error, w *change.Work) (outcome Outcome, err error) {
	err = s.comparing(ctx, d, nil, func(c *comparison) error {
		if err := admit(&c.plan); err != nil {
			return err
		}
		outcome, err = c.apply(ctx, w)
		return err
	})
	return outcome, err
}

func (c *comparison) apply(ctx context.Context, w *change.Work) (Outcome, error) {
	if c.plan.Empty() {
		return Outcome{Counts: c.plan.Counts, NeededNothing: true}, nil
	}
	if w != nil {
		if err := c.record(ctx, w); err != nil {
			return Outcome{}, err
		}
	}
	run := &syncing{comparison: c}
	err := run.carryOut(ctx)
	return Outcome{Counts: c.plan.Counts, Sent: run.sent, Warning: strings.Join(run.warnings, "; ")}, err
}

// AsStep gives the outcome to a change, which is told its warning.
func (o Outcome) AsStep(w *change.Work) change.Outcome {
	if o.Warning != "" {
		w.Warn("%s", o.Warning)
	}
	return change.Outcome{Unchanged: o.NeededNothing, Details: o.String(), Entries: o.Added + o.Changed + o.Deleted}
}

func (o Outcome) String() string { return fmt.Sprintf("%v; %d bytes sent", o.Counts, o.Sent) }

func (s *syncing) carryOut(ctx context.Context) error {
	replaces := false
	for _, planned := range s.plan.Changes {
		if planned.Kind == Add || planned.Kind == Replace {
			s.placed = append(s.placed, s.wanted.find(planned.Name))
		}
		replaces = replaces || planned.Kind == Replace
	}
	if s.placed == nil {
		if err := s.lastLook(ctx); err != nil {
			return err
		}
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
