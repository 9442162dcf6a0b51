package files

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/fault"
	"xops/internal/base/order"
)

const (
	maxEntries   = 500_000  // in one listing, or one tree that is copied or removed
	maxNameBytes = 64 << 20 // in all their paths
	maxPages     = 256      // of a listing, in flight
	pagesAtOnce  = 4        // asked for at first, and for each page that comes back full
)

// An Entry is a name in a directory, or a path below one.
type Entry struct {
	Name string
	FileInfo
	HardLinked bool // its listing says that it has other names too
}

// List returns a located directory's entries, sorted by name.
func (f *Files) List(ctx context.Context, l Location) ([]Entry, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return nil, err
	}
	defer r.release()
	// In the same round trips, see that the path is still the one that was judged.
	var recheck errgroup.Group
	recheck.Go(func() error { return r.client.checkStillDir(ctx, l.Path) })
	entries, listErr := r.client.list(ctx, l.Path, "", new(entryCount))
	if err := firstError(recheck.Wait(), listErr); err != nil {
		return nil, err
	}
	order.Sort(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

func (c *client) checkStillDir(ctx context.Context, resolved string) error {
	now, err := c.recheck(ctx, resolved)
	if err == nil && !now.IsDir() {
		return ErrChanged(resolved)
	}
	return err
}

// An entryCount is what a listing or a walk has gathered so far.
type entryCount struct {
	entries, nameBytes atomic.Int64
	limit              int64 // of entries; 0 is maxEntries
}

func (total *entryCount) add(e Entry, dir string) error {
	entries := total.entries.Add(1)
	nameBytes := total.nameBytes.Add(int64(len(e.Name)))
	limit := cmp.Or(total.limit, maxEntries)
	if entries > limit || nameBytes > maxNameBytes {
		return fault.New(fault.TooLarge, "the entries passed %d, or %d MiB of names, in %q; take a smaller part, "+
			"or use a command", limit, maxNameBytes>>20, dir)
	}
	return nil
}

// list asks for ever more pages at once, since each holds only about 100 names.
// It puts prefix before each name.
func (c *client) list(ctx context.Context, dir, prefix string, total *entryCount) (entries []Entry, err error) {
	h, err := c.opendir(dir).handle(ctx)
	if err != nil {
		return nil, explain(err, "list", dir)
	}
	defer h.close()
	var pages []*call
	ask := func(n int) {
		for range n {
			pages = append(pages, h.readdir())
		}
	}
	ask(pagesAtOnce)
	ended := false
	for ; len(pages) > 0; pages = pages[1:] {
		page, isEnd, err := pages[0].page(ctx)
		if err != nil {
			return nil, explain(err, "list", dir)
		}
		ended = ended || isEnd
		if !ended && (len(entries) > 0 || len(pages) == 1) { // most directories fit in one page
			ask(min(pagesAtOnce, maxPages+1-len(pages)))
		}
		for _, e := range page {
			e.Name = prefix + e.Name
			if err := total.add(e, dir); err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// page waits for the reply to a readdir.
func (c *call) page(ctx context.Context) (entries []Entry, isEnd bool, err error) {
	d := c.wait(ctx, fxpName)
	count := d.uint32()
	if hasStatus(d.err, statusEOF) || d.err == nil && count == 0 {
		return nil, true, nil
	}
	for ; count > 0 && d.err == nil; count-- {
		name := string(d.bytes())
		long := d.bytes()
		info := d.info()
		if name == "" || strings.ContainsAny(name, "/\x00") {
			return nil, false, errMalformed // it would lead out of the directory
		}
		if name != "." && name != ".." {
			entries = append(entries, Entry{Name: name, FileInfo: info, HardLinked: !info.Mode.IsDir() && linksIn(long) > 1})
		}
	}
	return entries, false, d.err
}

// linksIn reads the count of links from a line as ls -l would print it, since SFTP
// gives it nowhere else. It returns 0 if there is none.
func linksIn(long []byte) int {
	_, rest, _ := bytes.Cut(long, []byte(" "))
	count, _, _ := bytes.Cut(bytes.TrimLeft(rest, " "), []byte(" "))
	links, _ := strconv.Atoi(string(count))
	return links
}

// unmaskLinks corrects entries that a server listed as what their links point to.
func (c *client) unmaskLinks(ctx context.Context, root string, entries []Entry) error {
	if c.isOpenSSH {
		return nil
	}
	for batch := range slices.Chunk(entries, maxBatch) {
		var readlinks []*call
		for _, e := range batch {
			readlinks = append(readlinks, c.readlink(root+e.Name))
		}
		for i := range batch {
			e := &batch[i]
			info, err := c.correctForLink(ctx, root+e.Name, readlinks[i], &e.FileInfo, nil)
			if err != nil {
				return explain(err, "look at", root+e.Name)
			}
			e.FileInfo = *info
		}
	}
	return nil
}
