package files

import (
	"context"
	"slices"
	"strings"
	"sync"

	"xops/internal/base/fault"
	"xops/internal/base/order"
)

// deepTree is the depth from which it pays to ask the node what lies below.
const deepTree = 3

// A TreeEntry is a file, a directory or a link. Its Name is to be appended to the
// path of the tree's root, so the root's is empty and all others start with a slash.
type TreeEntry struct {
	Entry
	Target string // of a link
	Closed bool   // a directory that was not listed
}

// ListOptions say how much of a tree is listed.
type ListOptions struct {
	Limit int // on the entries, beyond which the error is fault.TooLarge
	// Likely are the directories that are expected. They are listed in the same
	// two round trips as the root, and count only if their parents show them.
	Likely []string
	// Skip leaves out an entry, and all below it.
	Skip func(e Entry) bool
	// Enter says whether a directory is to be listed.
	Enter func(name string) bool
	// MayBeBarred makes a directory that the account cannot list Closed, and no error.
	MayBeBarred bool
}

// A treeListing is a listing under way.
type treeListing struct {
	ListOptions
	client *client
	root   string
	total  entryCount
	// foresee, unless nil, starts a search for more likely directories.
	foresee func() <-chan []string

	mu     sync.Mutex
	listed map[string]dirListing
}

type dirListing struct {
	entries []Entry
	err     error
}

// List returns what is at root and below it, sorted by name, so parents come
// first. It follows no link.
func (b *Batch) List(ctx context.Context, root string, info FileInfo, o ListOptions) ([]TreeEntry, error) {
	l := b.client.newTreeListing(root, o)
	tree, err := l.run(ctx, info)
	if err != nil {
		return nil, err
	}
	return tree, l.readLinks(ctx, tree)
}

func (c *client) newTreeListing(root string, o ListOptions) *treeListing {
	l := &treeListing{ListOptions: o, client: c, root: strings.TrimSuffix(root, "/"), listed: map[string]dirListing{}}
	l.total.limit = int64(o.Limit)
	return l
}

// run takes two round trips for each level that has a directory which was not expected.
func (l *treeListing) run(ctx context.Context, root FileInfo) ([]TreeEntry, error) {
	tree := []TreeEntry{{Entry: Entry{FileInfo: root}}}
	likely := l.Likely
	var foreseen <-chan []string
	for start, depth := 0, 0; start < len(tree); depth++ {
		parents := tree[start:]
		start = len(tree)
		select {
		case likely = <-foreseen:
		default:
		}
		if dirs := l.toFetch(parents); dirs != nil {
			if depth == deepTree && l.foresee != nil {
				foreseen = l.foresee()
			}
			l.fetch(ctx, append(dirs, l.deeperThan(depth, likely)...))
			likely = nil
		}
		children, err := l.childrenOf(parents)
		if err != nil {
			return nil, err
		}
		tree = append(tree, children...)
	}
	order.Sort(tree, func(a, b TreeEntry) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(tree); i++ {
		if tree[i].Name == tree[i-1].Name { // as a link and as a directory, it would have entries below a link
			return nil, ErrChanged(l.root + tree[i].Name)
		}
	}
	return tree, nil
}

// toFetch closes the directories that are not to be entered, and returns those
// that have yet to be listed.
func (l *treeListing) toFetch(parents []TreeEntry) (dirs []string) {
	for i, e := range parents {
		if !e.Mode.IsDir() {
			continue
		}
		parents[i].Closed = !l.Enter(e.Name)
		if _, has := l.listed[e.Name]; !has && !parents[i].Closed {
			dirs = append(dirs, e.Name)
		}
	}
	return dirs
}

// deeperThan returns those of the likely directories that the listing has yet to reach.
func (l *treeListing) deeperThan(depth int, likely []string) (dirs []string) {
	for _, dir := range likely {
		if strings.Count(dir, "/") > depth && l.Enter(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (l *treeListing) fetch(ctx context.Context, dirs []string) {
	inParallel(l.client, dirs, func(dir string) error {
		entries, err := l.listDir(ctx, dir)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listed[dir] = dirListing{entries: entries, err: err}
		return nil
	})
}

func (l *treeListing) listDir(ctx context.Context, dir string) ([]Entry, error) {
	name := l.root + dir
	if name == "" {
		name = "/"
	}
	if err := CheckPath(name); err != nil {
		return nil, err
	}
	entries, err := l.client.list(ctx, name, dir+"/", &l.total)
	if err != nil {
		return nil, err
	}
	return entries, l.client.unmaskLinks(ctx, l.root, entries)
}

func (l *treeListing) childrenOf(parents []TreeEntry) (children []TreeEntry, err error) {
	for i, parent := range parents {
		if !parent.Mode.IsDir() || parent.Closed {
			continue
		}
		listing := l.listed[parent.Name]
		delete(l.listed, parent.Name)
		if l.MayBeBarred && fault.Is(listing.err, fault.PermissionDenied) {
			parents[i].Closed = true
			continue
		}
		if listing.err != nil {
			return nil, listing.err
		}
		for _, e := range listing.entries {
			if !l.Skip(e) {
				children = append(children, TreeEntry{Entry: e})
			}
		}
	}
	return children, nil
}

func (l *treeListing) readLinks(ctx context.Context, tree []TreeEntry) error {
	for some := range slices.Chunk(tree, maxBatch) {
		reads := map[int]*call{}
		for i, e := range some {
			if e.isLink() {
				reads[i] = l.client.readlink(l.root + e.Name)
			}
		}
		for i, read := range reads {
			target, err := read.name(ctx)
			if err != nil {
				return explain(err, "read the link", l.root+some[i].Name)
			}
			if l.total.nameBytes.Add(int64(len(target))) > maxNameBytes {
				return fault.New(fault.TooLarge, "the names and links in %q passed %d MiB; take a smaller part", l.root, maxNameBytes>>20)
			}
			some[i].Target = target
		}
	}
	return nil
}

// MayHaveRewritten says that the server may not have given a link's true text.
// ProFTPD gives a relative link as an absolute one.
func (b *Batch) MayHaveRewritten(e TreeEntry) bool {
	return e.isLink() && !b.client.isOpenSSH && strings.HasPrefix(e.Target, "/")
}
