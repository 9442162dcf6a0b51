package files

import (
	"context"
	"io/fs"
	"slices"

	"xops/internal/base/fault"
)

// Remove removes one file or link. One that is already gone is no error.
func (f *Files) Remove(ctx context.Context, name string) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	return r.client.removeFile(ctx, name)
}

// RemoveDir removes a directory if it is empty. One that is already gone is no error.
func (f *Files) RemoveDir(ctx context.Context, name string) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	return r.client.removeTree(ctx, name, []Entry{{FileInfo: FileInfo{Mode: fs.ModeDir}}})
}

func (c *client) removeFile(ctx context.Context, name string) error {
	return c.removeTree(ctx, name, []Entry{{}})
}

// RemoveAll removes a located name and all below it, and counts them. If the
// server refuses some, it removes the rest, and the error says what is left.
func (f *Files) RemoveAll(ctx context.Context, l Location) (removed int, err error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return 0, err
	}
	defer r.release()
	tree := []Entry{{FileInfo: *l.Info}}
	if l.IsDir() {
		tree, err = f.walkToRemove(ctx, r.client, l)
		if err != nil {
			return 0, err
		}
	}
	if err := r.client.removeTree(ctx, l.Path, tree); err != nil {
		return 0, err
	}
	return len(tree), nil
}

// walkToRemove refuses a tree of which the server would remove only the files,
// or only the directories.
func (f *Files) walkToRemove(ctx context.Context, c *client, l Location) ([]Entry, error) {
	mayRemoveDirs := c.checkPermit(c.rmdir)
	mayRemoveFiles := c.checkPermit(c.remove)
	tree, err := f.walk(ctx, c, l, maxEntries)
	if err != nil {
		return nil, err
	}
	err = mayRemoveDirs.refusal(ctx)
	if err == nil && slices.ContainsFunc(tree, func(e Entry) bool { return !e.Mode.IsDir() }) {
		err = mayRemoveFiles.refusal(ctx)
	}
	return tree, explain(err, "remove", l.Path)
}

// removeTree takes a tree as walk lists it.
func (c *client) removeTree(ctx context.Context, root string, tree []Entry) error {
	childrenFirst := slices.Clone(tree)
	slices.Reverse(childrenFirst)
	outcomes := inOrder(ctx, c, childrenFirst, func(e Entry) *call {
		if e.Mode.IsDir() {
			return c.rmdir(root + e.Name)
		}
		return c.remove(root + e.Name)
	})

	var removed int
	var failure error
	for i, err := range outcomes {
		name := root + childrenFirst[i].Name
		switch {
		case err == nil:
			removed++
		case isUnanswered(err) && len(tree) > 1:
			return halfDone(err, "remove", root)
		case failure == nil && !missing(err):
			failure = explain(err, "remove", name)
		}
	}
	if failure == nil && !c.isOpenSSH {
		failure = c.confirmGone(ctx, root)
	}
	if failure == nil || removed == 0 {
		return failure
	}
	code := fault.CodeOf(failure)
	if !fault.HasCode(failure) {
		code = fault.SFTPFailed
	}
	return fault.Partial(code, "the removal of %q stopped partway: %d of its %d entries are gone, and %d are left; %v",
		root, removed, len(tree), len(tree)-removed, failure)
}

// confirmGone looks again, since ProFTPD answers "no such file" for a directory
// that is not empty.
func (c *client) confirmGone(ctx context.Context, name string) error {
	err := c.absent(ctx, name)
	if fault.Is(err, fault.FileExists) {
		return fault.New(fault.SFTPFailed, "%q is still there, and may hold something that is new or that the server "+
			"does not list; look at it", name)
	}
	return err
}
