package gate

import (
	"slices"
	"strings"

	"xops/internal/base/text"
	"xops/policy"
	"xops/policy/describe"
)

const (
	maxUnprovenBytes = 1 << 10

	// uncheckedNote qualifies an effect that holds only for the guarded script.
	uncheckedNote = "; but once approved it runs as typed, and nothing checks what its paths and globs lead to"
)

// describe puts the effect into the summary. Where the nodes' shells read the
// text differently, the least proven counts.
func (f *fleet) describe() {
	var ready []step
	for _, m := range f.members {
		if m.leftOut == nil && !m.late {
			ready = append(ready, m.step)
		}
	}
	if ready == nil {
		return
	}
	summary := &f.look.summary
	worst := slices.MinFunc(ready, func(a, b step) int { return int(a.effect - b.effect) })
	summary.Effect = worst.effect.String()

	var descriptions []string
	for _, s := range ready {
		if !slices.Contains(descriptions, s.does) {
			descriptions = append(descriptions, s.does)
		}
	}
	summary.Does = describe.OnNodes(strings.Join(descriptions, "; or "), len(ready))

	v := worst.rating.verdict
	if v == nil {
		return
	}
	if v.CheckedOnNode || v.Effect == policy.EffectSecret {
		summary.Does += uncheckedNote
	}
	if v.Unproven.Text != strings.TrimSpace(summary.Command) {
		summary.Unproven = text.Clip(v.Unproven.Text, maxUnprovenBytes)
	}
	summary.obstacle = describe.Obstacle(*v)
	summary.advice = describe.Advice(*v)
}
