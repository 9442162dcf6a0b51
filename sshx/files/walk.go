package files

import (
	"context"
	_ "embed"
	"strings"
)

//go:embed walk.sh
var walkScript string

// walk lists a directory and all that is below it, sorted by name, and follows no
// link. Each name is to be appended to root's path, so the first is empty. Past
// limit entries it fails with fault.TooLarge.
func (f *Files) walk(ctx context.Context, c *client, root Location, limit int) ([]Entry, error) {
	searching, endSearch := context.WithCancel(ctx)
	defer endSearch()
	l := c.newTreeListing(root.Path, ListOptions{
		Limit: limit,
		Skip:  func(Entry) bool { return false },
		Enter: func(string) bool { return true },
	})
	l.foresee = func() <-chan []string {
		found := make(chan []string, 1)
		go func() { found <- f.findDirs(searching, c, root.Path) }()
		return found
	}
	tree, err := l.run(ctx, *root.Info)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(tree))
	for i, e := range tree {
		entries[i] = e.Entry
	}
	return entries, nil
}

// findDirs asks a shell for the directories below root. They are only a guess,
// which saves round trips: nothing counts that SFTP does not show.
func (f *Files) findDirs(ctx context.Context, c *client, root string) (dirs []string) {
	sh := f.startShell(ctx, c)
	if sh == nil {
		return nil
	}
	defer sh.close()
	for name := range strings.SplitAfterSeq(sh.run(ctx, pathScript+walkScript, root), "\x00") {
		name, isWhole := strings.CutSuffix(name, "\x00") // long output is cut
		if isWhole && strings.HasPrefix(name, "./") {
			dirs = append(dirs, name[1:])
		}
	}
	return dirs
}
