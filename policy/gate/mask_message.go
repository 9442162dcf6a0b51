package gate

import (
	"errors"
	"slices"
	"strings"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/policy/mask"
)

// A messageMask masks the errors and notices of one operation, which may repeat
// what any of its nodes said. It never fails, since a failure must be told.
type messageMask struct {
	snapshot *Snapshot
	nodeIDs  []string // with none, the global rules hold
	always   bool     // also where mask_secrets is off
}

// text returns a notice or warning masked.
func (m messageMask) text(message string) string {
	if message == "" {
		return message
	}
	for _, masker := range m.maskers() {
		message, _ = masker.Text("", message)
	}
	return message
}

// lines masks each line by itself. They are names, and one that looks like the
// start of a key would otherwise hide those after it.
func (m messageMask) lines(lines []string) []string {
	masked := slices.Clone(lines)
	for _, masker := range m.maskers() {
		for i := range masked {
			masked[i], _ = masker.Text("", masked[i])
		}
	}
	return masked
}

// maskers returns one masker for each set of patterns among the nodes.
func (m messageMask) maskers() (maskers []*mask.Masker) {
	if m.snapshot == nil || m.snapshot.Rules == nil {
		return nil
	}
	nodeIDs := m.nodeIDs
	if len(nodeIDs) == 0 {
		nodeIDs = []string{""}
	}
	applied := map[string]bool{}
	for _, id := range nodeIDs {
		patterns := m.snapshot.Rules.MaskPatternsFor(id)
		kind := digest.Of(patterns)
		if (m.always || m.snapshot.Rules.Masks(id)) && !applied[kind] {
			applied[kind] = true
			maskers = append(maskers, m.snapshot.Masks.withAnyKey(patterns))
		}
	}
	return maskers
}

// error returns err itself if it holds no secret. Otherwise the result has its
// code and effect, and does not wrap it.
func (m messageMask) error(err error) error {
	if err == nil {
		return nil
	}
	// A code before its colon could pass for the key of a secret.
	message := strings.TrimPrefix(err.Error(), fault.CodeOf(err).String()+": ")
	masked := m.text(message)
	switch {
	case masked == message:
		return err
	case !fault.HasCode(err):
		return errors.New(masked)
	}
	return &fault.Error{Code: fault.CodeOf(err), Effect: fault.EffectOf(err), Err: errors.New(masked)}
}
