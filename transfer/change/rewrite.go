package change

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx/files"
)

// This file applies edits and writes that follow each other. They share their
// round trips and one fsync of the journal, no file is touched until all are
// ready, and a file that several of them name is written once.

// groupAt returns how many steps from first on are applied together.
func (p *Plan) groupAt(first int) (count int) {
	paths := map[string]bool{}
	for _, step := range p.Steps[first:] {
		if _, rewrites := step.Step.(rewriter); !rewrites {
			break
		}
		paths[step.Path()] = true
		if len(paths) > filesAtOnce {
			break
		}
		count++
	}
	return max(count, 1)
}

// A draft is one file of a group, on its way through the group's steps.
type draft struct {
	at      files.Location
	old     []byte // nil if there is no file, or if it was not read
	unread  error  // why not
	content []byte
	access  files.Access
	inPlace bool
	steps   []int // that change it
}

// rewriteGroup applies the steps from first up to end, and returns the one that failed.
func (n *nodeRun) rewriteGroup(ctx context.Context, first, end int) (failed int, err error) {
	if drafts := n.draftsAsSighted(first, end); drafts != nil {
		failed, err = n.writeDrafts(ctx, first, end, drafts)
		isOutdated := fault.Is(err, fault.FileChanged, fault.PathChanged, fault.ConnectionLost, fault.NotFound, fault.NotRegularFile)
		if !isOutdated || n.hasTouched() {
			return failed, err
		}
		// Nothing was written. A fresh look tells why, or that it does not matter.
	}
	located, failed, err := n.locate(ctx, first, end)
	if err != nil {
		return failed, err
	}
	drafts, release, err := n.readDrafts(ctx, first, located)
	if err != nil {
		return first, err
	}
	defer release()
	return n.writeDrafts(ctx, first, end, drafts)
}

// draftsAsSighted spares the node's first group a second look, if the preview read
// all its files and each is to change. The write itself then checks that they are
// still the same. Otherwise it returns nil.
func (n *nodeRun) draftsAsSighted(first, end int) map[string]*draft {
	if first > 0 {
		return nil
	}
	drafts := map[string]*draft{}
	for _, step := range n.Plan.Steps[first:end] {
		at := step.At[0]
		old := n.Plan.cached[at.Path].content
		_, inPlace := step.Step.(rewriter).options()
		if old == nil || step.Preview.Unchanged || inPlace {
			return nil
		}
		drafts[at.Path] = &draft{at: at.Location, old: old, content: old}
	}
	return drafts
}

// readDrafts reads the files that are to be edited or kept.
func (n *nodeRun) readDrafts(ctx context.Context, first int, located [][]files.Location) (map[string]*draft, func(), error) {
	drafts := map[string]*draft{}
	wanted := map[string]files.Location{}
	for i, places := range located {
		step := n.Plan.Steps[first+i]
		at := places[0]
		drafts[at.Path] = &draft{at: at, unread: errTooLargeToEdit(at.Path)}
		usual := int64(MaxKeptFile)
		if step.Preview.Lost != "" {
			usual = maxComparedBytes
		}
		if at.Regular() == nil && at.Info.Size <= readLimit(step.Step.(rewriter), n.masks(), usual) {
			wanted[at.Path] = at
		}
	}
	var total int64
	for _, at := range wanted {
		total += at.Info.Size
	}
	if total > MaxKeptChange {
		return nil, nil, errTooMuchToEdit
	}
	release, err := n.engine.reserve(ctx, total)
	if err != nil {
		return nil, nil, err
	}
	for name, read := range readAll(ctx, n.files, wanted) {
		d := drafts[name]
		d.old, d.content, d.unread = read.content, read.content, read.err
	}
	return drafts, release, nil
}

func (n *nodeRun) writeDrafts(ctx context.Context, first, end int, drafts map[string]*draft) (failed int, err error) {
	var changed []*draft // in the order of their last steps
	for index := first; index < end; index++ {
		d := drafts[n.Plan.Steps[index].Path()]
		if err := n.rewriteDraft(ctx, index, d); err != nil {
			return index, err
		}
		if !n.outcomes[index].Unchanged {
			d.steps = append(d.steps, index)
			changed = slices.DeleteFunc(changed, func(other *draft) bool { return other == d })
			changed = append(changed, d)
		}
	}
	if changed == nil {
		return first, nil
	}

	entries, failed, err := n.recordDrafts(changed)
	if err != nil {
		return failed, err
	}
	writes := make([]files.Write, len(changed))
	for i, d := range changed {
		writes[i] = files.Write{At: d.at, Data: d.content, Options: files.WriteOptions{
			InPlace: d.inPlace,
			Mode:    NewFileMode(n.Plan.Steps[d.steps[0]].At[0].Private),
			Expect:  d.old,
			Access:  d.access,
			TempID:  entries[i].TempID,
		}}
	}
	failed = first
	for i, outcome := range n.writeAll(ctx, entries, writes) {
		n.conclude(outcome, entries[i])
		if outcome != nil && (err == nil || errors.Is(err, files.ErrNotTried)) {
			failed, err = changed[i].steps[0], outcome
		}
	}
	n.dropLeftovers(ctx)
	return failed, err
}

// rewriteDraft takes a file through one step, in memory.
func (n *nodeRun) rewriteDraft(ctx context.Context, index int, d *draft) error {
	planned := n.Plan.Steps[index]
	step := planned.Step.(rewriter)
	at := d.at
	if d.steps != nil {
		at.Info = infoAfter(at.Info, d.access, 0)
	}
	isUnread := at.Regular() == nil && d.content == nil
	if isUnread && (step.needsOld(n.masks()) || !fault.Is(d.unread, fault.TooLarge, fault.PermissionDenied)) {
		return d.unread
	}
	now := glance(at)
	if d.content != nil && at.Info != nil {
		now.SHA256 = digest.Sum(d.content)
	}
	made, err := n.rewriteAsApproved(ctx, planned, at, d.content, now)
	if err != nil {
		return err
	}
	if err := checkAnnounced(at.Path, made.unmasked, planned.Preview); err != nil {
		return err
	}
	permissions, inPlace := step.options()
	access, err := permissions.lookUp(ctx, n.files, n.owners)
	if err != nil {
		return err
	}
	knowsAccess := d.at.Info != nil || access.IsZero()
	outcome := Outcome{
		Unchanged: now.SHA256 != "" && knowsAccess && access.HeldBy(at.Info) && bytes.Equal(made.content, d.content),
		Path:      at.Path,
		Line:      made.line,
		Size:      len(made.content),
		SHA256:    digest.Sum(made.content),
	}
	if now.SHA256 != "" {
		outcome.Details = "sha256 from " + now.SHA256 + " to " + outcome.SHA256
	}
	n.outcomes[index] = outcome
	d.content = notNil(made.content)
	d.inPlace = d.inPlace || inPlace
	d.access = files.Access{
		Mode: lastSet(d.access.Mode, access.Mode),
		UID:  lastSet(d.access.UID, access.UID),
		GID:  lastSet(d.access.GID, access.GID),
	}
	return nil
}

// rewriteAsApproved refuses a file that has changed, unless into the very content that the step would give it.
func (n *nodeRun) rewriteAsApproved(ctx context.Context, planned PlannedStep, at files.Location, content []byte, now State) (rewritten, error) {
	switch result := planned.Preview.result; {
	case n.stillApproved(ctx, planned, now):
		return planned.Step.(rewriter).rewrite(n.masks(), at, content, n.alone())
	case result != nil && result.admits(now):
		return rewritten{content: content}, nil
	}
	return rewritten{}, files.ErrChanged(at.Path)
}

func lastSet[T any](earlier, later *T) *T {
	if later != nil {
		return later
	}
	return earlier
}

// notNil tells an empty file from one whose content is not known.
func notNil(content []byte) []byte {
	if content == nil {
		return []byte{}
	}
	return content
}

// recordDrafts keeps the old content of each file, and puts the entries on disk.
func (n *nodeRun) recordDrafts(changed []*draft) (entries []*Entry, failed int, err error) {
	var toKeep [][]byte
	for _, d := range changed {
		w := n.work(d.steps[0], []files.Location{d.at})
		entry := w.newEntry(Entry{Path: d.at.Path, Before: glance(d.at), After: fileState(nil, d.content), InPlace: d.inPlace})
		entry.Step = d.steps[len(d.steps)-1] + 1
		if d.at.Info != nil {
			entry.After.Access = accessOf(d.access.Over(d.at.Info))
			if d.old != nil {
				entry.Before = fileState(d.at.Info, d.old)
			}
			if err := w.planToKeep(entry, d.old, d.unread); err != nil {
				return nil, d.steps[0], err
			}
			if entry.Content != "" {
				toKeep = append(toKeep, d.old)
			}
		}
		toKeep = append(toKeep, n.shownDiff(entry, d.steps...)...)
		entries = append(entries, entry)
	}
	return entries, changed[0].steps[0], n.record(toKeep, entries...)
}

// writeAll also tells the history of an edit that a file tool makes.
func (n *nodeRun) writeAll(ctx context.Context, entries []*Entry, writes []files.Write) []error {
	if !n.Plan.isLoneEdit() {
		return n.files.WriteAll(ctx, writes)
	}
	at := writes[0].At
	history := &n.engine.history
	file := editedFile{machine: n.Machine, path: at.Path}
	// Another call can see the new version before the write returns. It waits for this
	// lock, and then finds it in the history.
	unlock, err := history.writing.Lock(ctx, file)
	if err != nil {
		return []error{err}
	}
	defer unlock()
	outcomes := n.files.WriteAll(ctx, writes)
	if outcomes[0] != nil {
		return outcomes // whoever has made that version, it may not have been XOps
	}
	steps := []editStep{{before: entries[0].Before, after: entries[0].After}}
	if !n.Plan.Steps[0].Preview.wasRead {
		if now, err := n.files.Resolve(ctx, at.Path, false); err == nil {
			steps = append(steps, editStep{before: glance(at), after: glance(now)})
		}
	}
	history.add(file, steps...)
	return outcomes
}
