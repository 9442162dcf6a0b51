package change

import (
	"context"
	"slices"
	"sync"
	"time"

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
	file  editedFile
	ended time.Time
	// steps tell it by content, and also by size and time if the file may not be read unasked.
	steps []editStep
}

type editStep struct{ before, after State }

// madeFrom returns what the edit found, if it left this state.
func (e pastEdit) madeFrom(state State) (before State, leftIt bool) {
	for _, step := range e.steps {
		if step.after.admits(state) {
			return step.before, true
		}
	}
	return State{}, false
}

func (h *history) add(file editedFile, steps ...editStep) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.edits = append(h.edits, pastEdit{file: file, ended: time.Now(), steps: steps})
	h.edits = slices.Delete(h.edits, 0, max(len(h.edits)-maxRememberedEdits, 0))
}

// earlier returns each state from which only our own edits lead to the present one.
// That was seen at some time since seenSince, which is zero if it is not known.
func (h *history) earlier(ctx context.Context, file editedFile, present State, seenSince time.Time) (states []State) {
	unlock, err := h.writing.Lock(ctx, file)
	if err != nil {
		return nil
	}
	unlock()

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, past := range slices.Backward(h.edits) {
		if past.file != file {
			continue
		}
		before, leftIt := past.madeFrom(present)
		switch {
		case leftIt:
			present = before
			states = append(states, before)
		case states != nil: // the chain begins after this edit
			return states
		case past.ended.Before(seenSince):
			// Another has written since. If they repeat one of our edits, it must not pass for ours.
			h.edits = slices.DeleteFunc(h.edits, func(e pastEdit) bool { return e.file == file })
			return nil
		default: // the look may have come before this edit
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
		file := editedFile{machine: machine, path: step.Path()}
		for _, state := range e.history.earlier(ctx, file, step.Preview.expect[0], plan.seenSince) {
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
	// The path is locked, so no edit of ours has come since the look.
	earlier := n.engine.history.earlier(ctx, editedFile{machine: n.Machine, path: step.Path()}, now, time.Now())
	return slices.ContainsFunc(earlier, expect[0].admits)
}
