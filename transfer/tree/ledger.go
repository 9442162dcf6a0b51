package tree

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx/files"
	"xops/transfer/change"
)

const (
	ledgerVersion = 1
	bundleBytes   = 4 << 20 // of old files that are kept as one
	itemBytes     = 260     // about what a ledger takes for a path, beside its name
)

// bundleRoom bounds the old content that the whole process holds in memory.
var bundleRoom = semaphore.NewWeighted(change.MaxKeptFile)

// A ledger says what a sync changes, and where the old content is kept. It is a
// stored record: see docs/records.md. Paths are bytes, since they need not be UTF-8.
type ledger struct {
	Version int      `json:"version"`
	Base    []byte   `json:"base"` // a directory that exists before and after
	Items   []item   `json:"items"`
	Bundles []string `json:"bundles,omitempty"` // digests of kept files, each of old files end to end
}

// An item is one path below the base. A nil state is nothing.
type item struct {
	Name   []byte `json:"name"`
	Before *state `json:"before,omitempty"`
	After  *state `json:"after,omitempty"` // only its kind and content count
}

type state struct {
	Kind   string `json:"kind"`
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	Target []byte `json:"target,omitempty"`

	Mode   string `json:"mode,omitempty"`
	UID    uint32 `json:"uid,omitempty"`
	GID    uint32 `json:"gid,omitempty"`
	Time   int64  `json:"time,omitempty"`
	Bundle int    `json:"bundle,omitempty"` // counted from 1; none if the content stayed
	Offset int64  `json:"offset,omitempty"`
}

var kindNames = map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "link"}

// entryData is what a journal's entry holds of a sync.
type entryData struct {
	Ledger  string `json:"ledger,omitempty"` // the digest of the kept file
	OneFile bool   `json:"oneFile,omitempty"`
}

// Keeping is what a way back from a plan would take.
type Keeping struct {
	Bytes int64
	Lost  string // why there can be none
	Key   string // equal where the old files are likely to be
}

// Tell puts k in a step's preview.
func (k Keeping) Tell(preview *change.Preview) {
	preview.Keep = k.Bytes
	preview.KeepKey = k.Key
	preview.Lost = k.Lost
}

// losesContent says that a change takes away an old file's content, or may.
func (c *comparison) losesContent(planned Change) bool {
	old := c.old(planned.Name)
	return old != nil && old.Mode.IsRegular() && planned.Kind != Adjust
}

func (c *comparison) keeping() (k Keeping) {
	var seen strings.Builder
	for _, planned := range c.plan.Changes {
		old := c.old(planned.Name)
		k.Bytes += itemBytes + int64(len(planned.Name))
		if old != nil {
			fmt.Fprintln(&seen, old.Name, old.FileInfo)
		}
		switch {
		case old != nil && kindNames[old.Mode.Type()] == "":
			k.Lost = fmt.Sprintf("%q is %s, which cannot be kept", c.path(old.Name), whySpecial)
		case !c.losesContent(planned):
		case old.Size > change.MaxKeptFile:
			k.Lost = fmt.Sprintf("%q has %d bytes, and a file over %d MiB is too large to keep",
				c.path(old.Name), old.Size, change.MaxKeptFile>>20)
		default:
			k.Bytes += old.Size
		}
	}
	k.Key = digest.Of(c.At.Path, c.plan.Digest(), digest.SumString(seen.String()))
	return k
}

// record keeps what the plan replaces, and puts its entry in the journal.
func (c *comparison) record(ctx context.Context, w *change.Work) (err error) {
	if w.RollingBack {
		return nil
	}
	entry := change.Entry{Path: w.At[0].Path, Kind: change.SyncAction, Lost: w.Approved.Lost}
	var data entryData
	if only := c.plan.Changes[0]; len(c.plan.Changes) == 1 && !only.IsDir && !only.SetsID && c.At.Missing <= 1 {
		entry.Path = c.path(only.Name)
		data.OneFile = c.old(only.Name) == nil || c.old(only.Name).Mode&(fs.ModeType|setIDBits) == 0
	}
	if entry.Lost == "" {
		entry.Kept, err = c.keep(ctx, w)
		if err != nil {
			return change.Within("nothing was done, because what the sync replaces cannot be kept for a way back", err)
		}
		data.Ledger = entry.Kept[0]
	}
	entry.Data, _ = json.Marshal(data) // it holds nothing that JSON lacks
	return w.Record(entry)
}

// keep returns the digests of the ledger and its bundles.
func (c *comparison) keep(ctx context.Context, w *change.Work) ([]string, error) {
	k := c.keeping()
	if k.Lost == "" && k.Bytes > change.MaxKeptChange {
		k.Lost = fmt.Sprintf("it is over %d MiB", change.MaxKeptChange>>20)
	}
	if k.Lost != "" {
		return nil, fault.New(fault.TooLarge, "%s; sync it outside a change set", k.Lost)
	}
	l, prefix := c.newLedger()
	var bundle []*Entry
	var states []*state
	var size int64
	flush := func() error {
		sum, err := c.keepBundle(ctx, w, bundle, states, size)
		l.Bundles = append(l.Bundles, sum)
		bundle, states, size = nil, nil, 0
		return err
	}
	for _, planned := range c.plan.Changes {
		it := c.itemFor(planned, prefix)
		l.Items = append(l.Items, it)
		if !c.losesContent(planned) {
			continue
		}
		if bundle != nil && size+it.Before.Size > bundleBytes {
			if err := flush(); err != nil {
				return nil, err
			}
		}
		old, _ := entryOf(planned.Name, c.old(planned.Name).FileInfo)
		it.Before.Bundle = len(l.Bundles) + 1
		it.Before.Offset = size
		bundle = append(bundle, &old)
		states = append(states, it.Before)
		size += old.Size
	}
	if bundle != nil {
		if err := flush(); err != nil {
			return nil, err
		}
	}
	encoded, _ := json.Marshal(l) // it holds nothing that JSON lacks
	sum, err := w.Keep(encoded)
	return slices.Concat([]string{sum}, l.Bundles), err
}

// newLedger starts with the directories that are made above the root. prefix leads
// from its base to the root.
func (c *comparison) newLedger() (l *ledger, prefix string) {
	base := c.At.Path
	if !c.At.IsDir() {
		for range max(c.At.Missing, 1) {
			base = path.Dir(base)
		}
	}
	l = &ledger{Version: ledgerVersion, Base: []byte(base)}
	if base != c.At.Path {
		prefix = strings.TrimPrefix(c.At.Path, strings.TrimSuffix(base, "/"))
	}
	for dir := parentOf(prefix); dir != ""; dir = parentOf(dir) {
		l.Items = append(l.Items, item{Name: []byte(dir), After: &state{Kind: kindNames[fs.ModeDir]}})
	}
	return l, prefix
}

func (c *comparison) itemFor(planned Change, prefix string) item {
	it := item{Name: []byte(prefix + planned.Name)}
	if e := c.wanted.find(planned.Name); e != nil {
		it.After = &state{Kind: kindNames[e.Mode.Type()], Size: e.Size, SHA256: e.SHA256, Target: []byte(e.Target)}
	}
	if old := c.old(planned.Name); old != nil {
		e, _ := entryOf(old.Name, old.FileInfo)
		it.Before = &state{
			Kind: kindNames[e.Mode.Type()], Size: e.Size, SHA256: c.digests[old.Name], Target: []byte(old.Target),
			Mode: files.ModeText(e.Mode), UID: old.UID, GID: old.GID, Time: old.ModTime.Unix(),
		}
	}
	return it
}

// keepBundle reads old files to their states' offsets, and gives each state its digest.
func (c *comparison) keepBundle(ctx context.Context, w *change.Work, olds []*Entry, states []*state, size int64) (sum string, err error) {
	err = holding(ctx, bundleRoom, size, func() error {
		bundle := make([]byte, size)
		err := OnNode(c.Files, c.At, nil).read(ctx, olds, func(i int, content io.Reader) error {
			part := bundle[states[i].Offset:][:states[i].Size]
			_, err := io.ReadFull(content, part)
			states[i].SHA256 = digest.Sum(part)
			return err
		})
		if err == nil {
			sum, err = w.Keep(bundle)
		}
		return err
	})
	return sum, err
}

// keptFunc returns a kept file by its digest.
type keptFunc func(sum string) ([]byte, error)

func readLedger(kept keptFunc, sum string) (*ledger, error) {
	encoded, err := kept(sum)
	if err != nil {
		return nil, err
	}
	l := new(ledger)
	if err := json.Unmarshal(encoded, l); err != nil || l.Version != ledgerVersion {
		return nil, fault.New(fault.CannotUndo, "the record of the sync is not of version %d; use the release that wrote it", ledgerVersion)
	}
	return l, nil
}
