package change

import (
	"context"
	"slices"
)

// settle completes what the entries say of their paths, so that an undo can tell
// a later change from this one: what the node chose for a new file, and what the
// change's own commands did to a file after it was written.
func (n *nodeRun) settle(ctx context.Context) {
	ctx, cancel := n.limited(ctx)
	defer cancel()
	forSteps(0, len(n.entries), func(i int) error {
		entry := n.entries[i]
		isSettled := entry.After.Access != nil || entry.After.Kind == Absent || entry.After.Kind == Symlink
		if entry.Stage != Done || entry.Kind != "" || entry.From != "" || isCovered(n.entries, i) {
			return nil
		}
		if commanded := n.ranAfter(entry.Step); commanded || !isSettled {
			n.settleEntry(ctx, entry, commanded)
		}
		return nil
	})
}

func (n *nodeRun) ranAfter(step int) bool {
	return slices.ContainsFunc(n.startedCommands(), func(note *Command) bool { return note.Step > step && !note.OnlyReads })
}

// settleEntry leaves the entry as it is if the node does not answer. An undo then
// refuses, at worst.
func (n *nodeRun) settleEntry(ctx context.Context, entry *Entry, commanded bool) {
	at, err := n.files.Recheck(ctx, entry.Path)
	if err != nil {
		return
	}
	planned, now := entry.After, glance(at)
	isAsWritten := now.Kind == File && planned.SHA256 != "" && planned.size() == now.size()
	switch {
	case isAsWritten && (!commanded || now.size() > maxComparedBytes):
		now.SHA256 = planned.SHA256
	case now.Kind != Directory || planned.Kind != Directory:
		now = witness(ctx, n.files, at)
	}
	isOthers := !commanded && planned.Kind == File && (now.Kind != File || planned.size() != now.size() && entry.Appended)
	if isOthers || planned.admits(now) && planned.Access != nil {
		return
	}
	if planned.Kind == Tree && now.Kind == Directory {
		entry.Lost = "the copy is too large, or too private, to tell later whether it has changed"
		n.warn(entry.cannotUndo())
	}
	entry.After = now
	n.journal.add(event{Node: n.ID, Entry: entry.storable()})
}
