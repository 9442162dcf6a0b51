package gate

import (
	"context"
	"slices"
	"sync"

	"xops/internal/base/keyed"
	"xops/sshx"
)

// maxRememberedEdits is far more than the edits that can wait for approval at once.
const maxRememberedEdits = 512

// An editHistory remembers which versions of files this process's own edits
// made of which. So several edits of one file can be approved together, while a
// change by anyone else still voids them.
type editHistory struct {
	mu    sync.Mutex
	edits []pastEdit // oldest first

	writing keyed.Mutex[editedFile]
}

type editedFile struct{ machine, path string }

// lock is held while an edit is written, until the history has it.
func (h *editHistory) lock(ctx context.Context, n *sshx.Node, path string) (unlock func(), err error) {
	return h.writing.Lock(ctx, editedFile{machine: n.Machine(), path: path})
}

type pastEdit struct {
	machine, path string
	before, after string
}

func (h *editHistory) add(n *sshx.Node, path, before, after string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.edits = append(h.edits, pastEdit{machine: n.Machine(), path: path, before: before, after: after})
	h.edits = slices.Delete(h.edits, 0, max(len(h.edits)-maxRememberedEdits, 0))
}

// versions returns the present version of a file, and then each earlier one
// from which only our own edits lead to it.
func (h *editHistory) versions(n *sshx.Node, path, present string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	machine := n.Machine()
	versions := []string{present}
	for _, past := range slices.Backward(h.edits) {
		if past.machine == machine && past.path == path && past.after == versions[len(versions)-1] {
			versions = append(versions, past.before)
		}
	}
	return versions
}
