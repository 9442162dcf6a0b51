package change

import (
	"context"
	"slices"
	"sync"

	"xops/internal/base/digest"
	"xops/internal/base/keyed"
)

// maxRememberedEdits is far more than the edits that can wait for approval at once.
const maxRememberedEdits = 512

// A history remembers which versions of files this process's own lone edits made
// of which. So several edits of one file can be approved together, while a change
// by anyone else still voids them.
type history struct {
	mu    sync.Mutex
	edits []pastEdit // oldest first

	// writing is held while an edit is written, until the history has it.
	writing keyed.Mutex[editedFile]
}

type editedFile struct{ machine, path string }

type pastEdit struct {
	file          editedFile
	before, after State
}

func (h *history) add(file editedFile, before, after State) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.edits = append(h.edits, pastEdit{file: file, before: before, after: after})
	h.edits = slices.Delete(h.edits, 0, max(len(h.edits)-maxRememberedEdits, 0))
}

// earlier returns each state from which only our own edits lead to the present one.
func (h *history) earlier(ctx context.Context, file editedFile, present State) (states []State) {
	unlock, err := h.writing.Lock(ctx, file)
	if err != nil {
		return nil
	}
	unlock()

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, past := range slices.Backward(h.edits) {
		if past.file == file && past.after.admits(present) {
			present = past.before
			states = append(states, present)
		}
	}
	return states
}

func (p *Plan) isLoneEdit() bool {
	_, isEdit := p.Steps[0].Step.(Edit)
	return isEdit && p.outlook.Alone
}

// Versions returns what an approval of the plan depends on: first as the node is
// now, then as it was when an approval that still counts could have been given.
func (e *Engine) Versions(ctx context.Context, machine string, plan *Plan) []string {
	var present []string
	for _, step := range plan.Steps {
		present = append(present, step.Preview.Version)
	}
	versions := []string{digest.Of(present)}
	if step := plan.Steps[0]; plan.isLoneEdit() && step.Preview.expect != nil {
		for _, state := range e.history.earlier(ctx, editedFile{machine: machine, path: step.Path()}, step.Preview.expect[0]) {
			versions = append(versions, digest.Of([]string{versionOf([]State{state})}))
		}
	}
	return versions
}

func versionOf(expected []State) string { return digest.Of(expected) }

// stillApproved reports whether a file that is to be rewritten is as the approver saw it.
func (n *nodeRun) stillApproved(ctx context.Context, step PlannedStep, now State) bool {
	expect := step.Preview.expect
	if admitsAny(expect, now) || n.alone() && n.change.Unasked {
		return true
	}
	if !n.Plan.isLoneEdit() {
		return false
	}
	if expect[0].SHA256 == "" {
		now.SHA256 = "" // the approver saw only its size and time
	}
	earlier := n.engine.history.earlier(ctx, editedFile{machine: n.Machine, path: step.Path()}, now)
	return slices.ContainsFunc(earlier, expect[0].admits)
}
