package files

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
)

const (
	maxEntries = 500_000  // in one listing, or one tree that is copied or removed
	maxNames   = 64 << 20 // bytes in all their paths
	maxPages   = 256      // of a listing, in flight
	maxBatch   = 4096     // small requests in flight
	maxOpen    = 200      // files being copied, two descriptors each
)

// An Entry is a name in a directory, or a path below one.
type Entry struct {
	Name string
	FileInfo
}

// List returns a located directory's entries, sorted by name.
func (f *Files) List(ctx context.Context, l Location) (entries []Entry, err error) {
	err = f.use(ctx, func(c *sftpClient) (err error) {
		// In the same round trips, see that the path is still the one that was judged.
		var again errgroup.Group
		again.Go(func() error {
			now, err := c.recheck(ctx, l.Path)
			if err == nil && !now.IsDir() {
				return ErrChanged(l.Path)
			}
			return err
		})
		entries, err = c.list(ctx, l.Path, "", new(tally))
		return cmp.Or(again.Wait(), err)
	})
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// A tally is what a listing or a walk has gathered so far.
type tally struct{ entries, bytes atomic.Int64 }

// list asks for ever more pages at once, since each holds only about 100 names.
// It puts prefix before each name.
func (c *sftpClient) list(ctx context.Context, dir, prefix string, total *tally) (entries []Entry, err error) {
	h, err := c.send(fxpOpendir, dir).handle(ctx)
	if err != nil {
		return nil, explain(err, "list", dir)
	}
	defer h.shut()
	var pages []*sftpCall
	ask := func(n int) {
		for range n {
			pages = append(pages, c.send(fxpReaddir, h.id))
		}
	}
	ask(4)
	for ended := false; len(pages) > 0; pages = pages[1:] {
		d := pages[0].decode(ctx, fxpName)
		n := d.word()
		if d.err == statusEOF || d.err == nil && n == 0 {
			ended = true
			continue
		}
		if !ended && (len(entries) > 0 || len(pages) == 1) { // most directories fit in one page
			ask(min(4, maxPages+1-len(pages)))
		}
		for ; n > 0 && d.err == nil; n-- {
			name, _, info := string(d.bytes()), d.bytes(), d.info()
			if name == "" || strings.ContainsAny(name, "/\x00") {
				d.err = errMalformed // it would lead out of the directory
			} else if name != "." && name != ".." {
				entries = append(entries, Entry{prefix + name, info})
				if total.entries.Add(1) > maxEntries || total.bytes.Add(int64(len(prefix)+len(name))) > maxNames {
					d.err = fault.New(fault.TooLarge, "the entries passed %d, or %d MiB of names, in %q; take a smaller part, or use a command", maxEntries, maxNames>>20, dir)
				}
			}
		}
		if d.err != nil {
			return nil, explain(d.err, "list", dir)
		}
	}
	return entries, nil
}

// walk lists all that is below root, parents first, and follows no link. It
// takes two round trips for each level.
func (c *sftpClient) walk(ctx context.Context, root string) (tree []Entry, err error) {
	var total tally
	for dirs := []string{""}; len(dirs) > 0; {
		var mu sync.Mutex
		var below []string
		err := inParallel(dirs, func(dir string) error {
			if err := CheckPath(root + dir); err != nil {
				return err
			}
			entries, err := c.list(ctx, root+dir, dir+"/", &total)
			mu.Lock()
			defer mu.Unlock()
			for _, e := range entries {
				if tree = append(tree, e); e.Mode.IsDir() {
					below = append(below, e.Name)
				}
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		dirs = below
	}
	return tree, nil
}

// inParallel starts no more work after an error, and lets the rest finish.
func inParallel[T any](items []T, work func(T) error) error {
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(maxOpen)
	for _, item := range items {
		if failed.Err() == nil {
			group.Go(func() error { return work(item) })
		}
	}
	return group.Wait()
}

// inOrder sends requests that depend on the ones before, without waiting for
// each. A server may take them out of order, so a refused one is tried again.
func inOrder[T any](ctx context.Context, items []T, send func(T) *sftpCall, judge func(T, error) error) error {
	var calls []*sftpCall
	for i, item := range items {
		for len(calls) < maxBatch && i+len(calls) < len(items) && ctx.Err() == nil {
			calls = append(calls, send(items[i+len(calls)]))
		}
		if len(calls) == 0 {
			return context.Cause(ctx)
		}
		call := calls[0]
		calls = calls[1:]
		err := judge(item, call.outcome(call.ok(ctx)))
		if err != nil && refused(call.ok(ctx)) {
			call = send(item)
			err = judge(item, call.outcome(call.ok(ctx)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MakeDir makes a located directory and any that are missing above it.
func (f *Files) MakeDir(ctx context.Context, l Location) error {
	missing := make([]string, l.Missing)
	for i, dir := l.Missing-1, l.Path; i >= 0; i, dir = i-1, path.Dir(dir) {
		missing[i] = dir
	}
	return f.use(ctx, func(c *sftpClient) error {
		return inOrder(ctx, missing, func(dir string) *sftpCall { return c.send(fxpMkdir, dir, attrs{}) }, func(dir string, err error) error {
			if refused(err) {
				if info, _ := c.send(fxpLstat, dir).info(ctx); info != nil && info.Mode.IsDir() {
					return nil // someone else made it
				}
			}
			return explain(err, "create", dir)
		})
	})
}

// Touch creates an empty file, or sets the times of what is there to now.
func (f *Files) Touch(ctx context.Context, l Location, mode fs.FileMode) error {
	return f.use(ctx, func(c *sftpClient) error {
		if l.Info == nil {
			open := c.send(fxpOpen, l.Path, openWrite|openCreate|openExclusive, modeAttrs(mode))
			h, err := open.handle(ctx)
			if err == nil {
				h.shut()
			}
			return explain(open.outcome(err), "create", l.Path)
		}
		return explain(c.change(ctx, fxpSetstat, l.Path, timeAttrs(time.Now())), "touch", l.Path)
	})
}

// Move renames one located name to another. It replaces only where to shows a file.
func (f *Files) Move(ctx context.Context, from, to Location) error {
	return f.use(ctx, func(c *sftpClient) error {
		replace := to.Info != nil
		leftover, err := c.rename(ctx, from.Path, to.Path, replace, from.Info.Mode.IsRegular())
		switch {
		case fault.Is(err, fault.SFTPFailed):
			return fault.New(fault.SFTPFailed, "the server refused to move %q to %q; across file systems, copy and then remove", from.Path, to.Path)
		case leftover:
			// The file has both names. If the old one must stay, take back the new.
			if err = c.change(ctx, fxpRemove, from.Path); err == statusMissing {
				return nil
			}
			if refused(err) && c.change(ctx, fxpRemove, to.Path) == nil {
				return explain(err, "move", from.Path)
			}
			return halfDone(err, "remove", from.Path)
		case err == nil && replace && fault.Is(c.absent(ctx, from.Path), fault.FileExists):
			return fault.New(fault.SameFile, "%q and %q are hard links to one file, so both remain; remove one", from.Path, to.Path)
		}
		return err
	})
}

// RemoveAll removes a located name and all below it, and counts them.
func (f *Files) RemoveAll(ctx context.Context, l Location) (removed int, err error) {
	err = f.use(ctx, func(c *sftpClient) (err error) {
		tree := []Entry{{"", *l.Info}}
		if l.Info.Mode.IsDir() {
			below, err := c.walk(ctx, l.Path)
			if err != nil {
				return err
			}
			tree = append(tree, below...)
		}
		removed = len(tree)
		return c.removeTree(ctx, l.Path, tree)
	})
	return removed, err
}

func (c *sftpClient) removeTree(ctx context.Context, root string, tree []Entry) error {
	slices.Reverse(tree)
	err := inOrder(ctx, tree, func(e Entry) *sftpCall {
		if e.Mode.IsDir() {
			return c.send(fxpRmdir, root+e.Name)
		}
		return c.send(fxpRemove, root+e.Name)
	}, func(e Entry, err error) error {
		if err == statusMissing {
			return nil
		}
		return explain(err, "remove", root+e.Name)
	})
	if len(tree) > 1 {
		return halfDone(err, "remove", root)
	}
	return err
}
