package files

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/fault"
)

// ownerAll is what the account needs of a directory to fill it.
const ownerAll fs.FileMode = 0o700

// A treeCopy builds a copy of a directory under a temporary name.
type treeCopy struct {
	client *client
	from   string
	staged *Staged

	dirs   []Entry // parents first
	others []Entry // files and links

	umask  fs.FileMode
	forced fs.FileMode // from forcedMode
	links  linkHandling
}

func (f *Files) copyTree(ctx context.Context, c *client, from Location, dest, temp string, forced fs.FileMode) (int, error) {
	tree, err := f.walk(ctx, c, from, maxEntries)
	if err != nil {
		return 0, err
	}
	t := &treeCopy{client: c, from: from.Path, forced: forced, staged: c.staging(dest, temp)}
	t.staged.tree = tree
	if err := t.prepare(ctx, tree); err != nil {
		return 0, err
	}
	if err := t.staged.end(ctx, t.run(ctx)); err != nil {
		return 0, err
	}
	return len(tree), nil
}

// prepare sorts the entries, and finds out what the server needs.
func (t *treeCopy) prepare(ctx context.Context, tree []Entry) (err error) {
	for _, e := range tree {
		switch e.Mode.Type() {
		case 0:
			if err := checkFileMode(t.from+e.Name, e.Mode, t.forced); err != nil {
				return err
			}
			t.others = append(t.others, e)
		case fs.ModeSymlink:
			t.others = append(t.others, e)
		case fs.ModeDir:
			t.dirs = append(t.dirs, e)
		default:
			return Location{Path: t.from + e.Name, Info: &e.FileInfo}.Regular()
		}
	}
	t.umask, err = t.client.umask(ctx, t.staged.dest)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(tree, func(e Entry) bool { return e.isLink() }) {
		t.links, err = t.client.tryLinks(ctx, t.staged.dest)
	}
	return err
}

func (t *treeCopy) run(ctx context.Context) error {
	c := t.client
	makeDir := func(e Entry) *call { return c.mkdir(t.target(e), modeAttrs(t.mode(e)|ownerAll)) }
	if err := t.changeAll(ctx, t.dirs, makeDir); err != nil {
		return err
	}
	if err := t.narrowDirs(ctx); err != nil {
		return err
	}
	if err := t.copyOthers(ctx); err != nil {
		return err
	}
	// Directories that shut out their owner get their modes last, children first.
	restricted := slices.DeleteFunc(t.dirs, func(e Entry) bool { return e.Mode&ownerAll == ownerAll })
	slices.Reverse(restricted)
	restrict := func(e Entry) *call { return c.setstat(t.target(e), modeAttrs(t.mode(e))) }
	if err := t.changeAll(ctx, restricted, restrict); err != nil {
		return err
	}
	return t.staged.Commit(ctx)
}

func (t *treeCopy) target(e Entry) string    { return t.staged.temp + e.Name }
func (t *treeCopy) mode(e Entry) fs.FileMode { return e.Mode.Perm() &^ t.umask }

func (t *treeCopy) changeAll(ctx context.Context, entries []Entry, send func(Entry) *call) error {
	for i, err := range inOrder(ctx, t.client, entries, send) {
		if err != nil {
			return explainTemp(err, "create", t.staged.dest+entries[i].Name, t.staged.temp)
		}
	}
	return nil
}

func (t *treeCopy) copyOthers(ctx context.Context) error {
	memory := semaphore.NewWeighted(maxWindow)
	return inParallel(t.client, t.others, func(e Entry) error {
		if e.isLink() {
			return explain(t.copyLink(ctx, e), "copy", t.from+e.Name)
		}
		share := min(e.Size, firstWindow) // without copy-data, the bytes pass through us
		if memory.Acquire(ctx, share) != nil {
			return context.Cause(ctx)
		}
		defer memory.Release(share)
		return explain(t.copyFile(ctx, e), "copy", t.from+e.Name)
	})
}

func (t *treeCopy) copyLink(ctx context.Context, e Entry) error {
	c := t.client
	text, err := c.readlink(t.from + e.Name).name(ctx)
	if err != nil {
		return err
	}
	// ProFTPD gives a relative link as an absolute one. The listed size is that
	// of the true text.
	mayBeRewritten := int64(len(text)) != e.Size || strings.HasPrefix(text+"/", t.from+"/")
	if !t.links.keepsText && path.IsAbs(text) && mayBeRewritten {
		return errLinkRewritten(t.from + e.Name)
	}
	if err := c.symlink(text, t.target(e)).ok(ctx); err != nil {
		return err
	}
	made, err := c.readlink(t.target(e)).name(ctx)
	if err == nil && made != text {
		return errLinkRewritten(t.from + e.Name)
	}
	return err
}

func errLinkRewritten(name string) error {
	return fault.New(fault.SFTPFailed, "nothing was copied: this server changes the text of the symbolic link %q, "+
		"so its copy could point to the wrong place; use a command", name)
}

func (t *treeCopy) copyFile(ctx context.Context, e Entry) error {
	from := t.from + e.Name
	open := t.client.open(from, openRead, attrs{})
	create := t.client.create(t.target(e), t.mode(e))
	source, openErr := open.handle(ctx)
	if openErr == nil {
		defer source.close()
	}
	created, err := create.handle(ctx)
	if err != nil {
		return err
	}
	file := newFileOf(created)
	defer file.stripes.close()
	if openErr != nil {
		return openErr
	}

	look := source.look()
	with, err := source.content(ctx, e.Size)
	if err != nil {
		return err
	}
	if err := with.put(ctx, file.stripes, 0, with.size); err != nil {
		return err
	}
	opened, err := look.info(ctx)
	if err != nil {
		return err
	}
	if !opened.sameAccess(&e.FileInfo) || opened.Size != e.Size {
		return ErrChanged(from)
	}
	return file.seal(ctx, with.size)
}
