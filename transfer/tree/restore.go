package tree

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/text"
	"xops/policy"
	"xops/sshx/files"
	"xops/transfer/change"
)

// maxShownBytes bounds the list of what an undo restores and deletes.
const maxShownBytes = 128 << 10

// A restore is the step that takes a sync back. It is itself a sync: of the old
// entries, with all other names excluded.
type restore struct {
	path string
	entryData
}

// Reverse returns the step that takes back a journal's entry of the kind change.SyncAction.
func Reverse(entry change.Entry) (change.Step, error) {
	step := restore{path: entry.Path}
	if err := json.Unmarshal(entry.Data, &step.entryData); err != nil {
		return nil, fault.New(fault.CannotUndo, "the journal's entry for the sync of %q is damaged: %w", entry.Path, err)
	}
	return step, nil
}

func (restore) Action() string { return "restore" }

// Places rate all but one plain file as writing and removing the whole tree, which is
// the most that the step may do.
func (r restore) Places() []change.Place {
	if r.OneFile {
		return []change.Place{{Name: r.path, Access: policy.Write}}
	}
	return []change.Place{{Name: r.path, Access: policy.WriteTree}, {Name: r.path, Access: policy.Remove}}
}

// A pastState is the part of a ledger that is to be restored.
type pastState struct {
	*ledger
	items map[string]item
	kept  keptFunc
}

func (r restore) load(kept keptFunc) (*pastState, error) {
	l, err := readLedger(kept, r.Ledger)
	if err != nil {
		return nil, err
	}
	past := &pastState{ledger: l, items: map[string]item{}, kept: kept}
	for _, it := range l.Items {
		past.items[string(it.Name)] = it
	}
	return past, nil
}

func (s *state) entry(name string) (Entry, error) {
	mode, err := files.ParseMode(s.Mode)
	for kind, kindName := range kindNames {
		if kindName == s.Kind {
			mode |= kind
		}
	}
	return Entry{
		Name: name, Mode: mode, Size: s.Size, SHA256: s.SHA256, Target: string(s.Target),
		modified: s.Time * int64(time.Second), uid: s.UID, gid: s.GID,
	}, err
}

func (p *pastState) source() (*Source, error) {
	all := map[string]Entry{"": impliedDir("")}
	for name, it := range p.items {
		for dir := parentOf(name); dir != ""; dir = parentOf(dir) {
			if _, isItem := p.items[dir]; !isItem {
				all[dir] = impliedDir(dir)
			}
		}
		if it.Before == nil {
			continue
		}
		e, err := it.Before.entry(name)
		if err != nil {
			return nil, err
		}
		all[name] = e
	}
	s := &Source{origin: p, past: p}
	s.entries = slices.Collect(maps.Values(all))
	s.entries.sort()
	s.exclude.allBut = func(name string) bool {
		_, isItem := p.items[name]
		return isItem
	}
	return s, nil
}

// dest returns the base, if no link has come to lie on the way to it.
func (p *pastState) dest(ctx context.Context, remote *files.Files) (Dest, error) {
	at, err := remote.Recheck(ctx, p.Path())
	if err == nil && !at.IsDir() {
		err = errChangedSince(p.Path(), 1)
	}
	return Dest{Files: remote, At: at, Delete: true}, err
}

func errChangedSince(first string, count int) error {
	return fault.New(fault.FileChanged, "%q has changed since the sync, so it was left alone (such paths: %d); "+
		"undo the later change first, or mend it by hand", first, count)
}

// mayBeAsLeft says that a found file has the size of the one that the sync left.
func (p *pastState) mayBeAsLeft(old *files.TreeEntry) bool {
	return p != nil && p.items[old.Name].After != nil && p.items[old.Name].After.Size == old.Size
}

// drifted lists the paths that are neither as the sync found them nor as it left
// them. Modes and owners do not count, since a later command often sets them.
func (p *pastState) drifted(c *comparison) (names []string) {
	for _, planned := range c.plan.Changes {
		it, isItem := p.items[planned.Name]
		switch {
		case planned.Kind == Adjust || planned.Kind == Unseen:
		case !isItem || !c.holds(planned.Name, it.After):
			names = append(names, planned.Name)
		}
	}
	return names
}

func (c *comparison) holds(name string, s *state) bool {
	now := c.old(name)
	switch {
	case now == nil || s == nil:
		return now == nil && s == nil
	case kindNames[now.Mode.Type()] != s.Kind:
		return false
	case now.Mode.IsRegular():
		notReadYet := c.sight != nil && c.digests[name] == ""
		return now.Size == s.Size && (notReadYet || c.digests[name] == s.SHA256)
	}
	return now.Target == string(s.Target)
}

// giveUp leaves out some paths, and all below them.
func (p *pastState) giveUp(names []string) {
	maps.DeleteFunc(p.items, func(name string, _ item) bool {
		for ; name != ""; name = parentOf(name) {
			if _, found := slices.BinarySearch(names, name); found {
				return true
			}
		}
		return false
	})
}

func (r restore) Preview(ctx context.Context, v *change.View) (change.Preview, error) {
	past, err := r.load(v.Kept)
	if err != nil {
		return change.Preview{}, err
	}
	for _, sum := range past.Bundles {
		err := holding(ctx, bundleRoom, change.MaxKeptFile, func() error {
			_, err := v.Kept(sum) // to see that it has not expired
			return err
		})
		if err != nil {
			return change.Preview{}, err
		}
	}
	preview := change.Preview{
		Does:    fmt.Sprintf("take back the sync of %q: paths to restore or delete: %d", r.path, len(past.items)),
		Diff:    past.describe(),
		Version: r.Ledger,
		Unseen:  true,
	}
	if !v.At[0].Told || !v.MayTell(past.Path(), policy.List) {
		return preview, nil
	}
	source, err := past.source()
	if err != nil {
		return change.Preview{}, err
	}
	d, err := past.dest(ctx, v.Files)
	if err != nil {
		return change.Preview{}, err
	}
	sight := &Sight{
		MayList:     func(path string) bool { return v.MayTell(path, policy.List) },
		MayRead:     func(path string) bool { return v.MayTell(path, policy.Read) },
		RootFollows: v.Sudo,
	}
	err = source.comparing(ctx, d, sight, func(c *comparison) error {
		// What an earlier step of the undo will change is checked when its turn has come.
		drifted := slices.DeleteFunc(past.drifted(c), func(name string) bool { return v.Touches(c.path(name)) })
		if len(drifted) > 0 {
			return errChangedSince(c.path(drifted[0]), len(drifted))
		}
		c.keeping().Tell(&preview)
		preview.Unseen = c.plan.Unlisted != nil
		return nil
	})
	return preview, err
}

// describe names what is deleted and what is restored. A directory stands for all in it.
func (p *pastState) describe() string {
	var deleted, restored []string
	for _, name := range slices.Sorted(maps.Keys(p.items)) {
		it := p.items[name]
		parent, hasParent := p.items[parentOf(name)]
		shown := text.Visible(strings.TrimSuffix(p.Path(), "/") + name)
		switch {
		case it.Before != nil:
			restored = append(restored, "restore "+shown+"\n")
		case hasParent && name != "" && parent.Before == nil:
		case it.After.Kind == kindNames[fs.ModeDir]:
			deleted = append(deleted, "delete "+shown+"/, with all that the sync put in it\n")
		default:
			deleted = append(deleted, "delete "+shown+"\n")
		}
	}
	return text.Clip(strings.Join(slices.Concat(deleted, restored), ""), maxShownBytes)
}

// Apply leaves alone what has changed since. A rollback restores the rest, and an undo nothing.
func (r restore) Apply(ctx context.Context, w *change.Work) (change.Outcome, error) {
	past, err := r.load(w.Kept)
	if err != nil {
		return change.Outcome{}, err
	}
	outcome, drifted, err := past.restore(ctx, w)
	if drifted == nil {
		return outcome, err
	}
	if w.RollingBack {
		past.giveUp(drifted)
		_, _, restErr := past.restore(ctx, w)
		err = errors.Join(restErr, err)
	}
	return outcome, err
}

func (p *pastState) restore(ctx context.Context, w *change.Work) (outcome change.Outcome, drifted []string, err error) {
	source, err := p.source()
	if err != nil {
		return outcome, nil, err
	}
	defer source.Close()
	d, err := p.dest(ctx, w.Files)
	if err != nil {
		return outcome, nil, err
	}
	err = source.comparing(ctx, d, nil, func(c *comparison) error {
		drifted = p.drifted(c)
		if drifted != nil {
			return errChangedSince(c.path(drifted[0]), len(drifted))
		}
		done, err := c.apply(ctx, w)
		outcome = done.AsStep(w)
		for _, dir := range slices.Sorted(maps.Keys(c.spared)) {
			if it, isItem := p.items[dir]; isItem && it.Before == nil {
				w.Warn("the directory %q was left, with what the sync did not put there", c.path(dir))
				break
			}
		}
		return err
	})
	return outcome, drifted, err
}

// A pastState is also the origin of its files.

func (p *pastState) Path() string { return string(p.Base) }

func (p *pastState) read(ctx context.Context, wanted []*Entry, take takeFunc) error {
	byBundle := map[int][]int{}
	for i, e := range wanted {
		bundle := p.items[e.Name].Before.Bundle
		if bundle < 1 || bundle > len(p.Bundles) {
			return fault.New(fault.CannotUndo, "the old content of %q was not kept", p.Path()+e.Name)
		}
		byBundle[bundle] = append(byBundle[bundle], i)
	}
	for number, indexes := range byBundle {
		err := holding(ctx, bundleRoom, change.MaxKeptFile, func() error {
			bundle, err := p.kept(p.Bundles[number-1])
			for _, i := range indexes {
				if err == nil {
					before := p.items[wanted[i].Name].Before
					err = take(i, io.NewSectionReader(bytes.NewReader(bundle), before.Offset, before.Size))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
