package files

import (
	"context"
	_ "embed"
	"io/fs"
	"path"

	"xops/internal/base/fault"
)

// These checks spare a person the approval of a transfer that is bound to fail.
// They guard nothing: the node has the last word.

// Rights, as the bits of a mode for others.
const (
	rightToRead   fs.FileMode = 0o4
	rightToCreate fs.FileMode = 0o3 // write and search
)

// CheckReadable returns an error if the account cannot open the file at l. It
// reads nothing, and asks the node only if the file's mode leaves a doubt.
func (f *Files) CheckReadable(ctx context.Context, l Location) error {
	if err := l.Regular(); err != nil {
		return err
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	if r.client.isOpenSSH && f.modeGrants(ctx, r.client, l.Info, rightToRead) {
		return nil
	}
	h, err := r.client.open(l.Path, openRead, attrs{}).handle(ctx)
	if err != nil {
		return explain(err, "read", l.Path)
	}
	h.close()
	return nil
}

//go:embed writable.sh
var writableScript string

// CheckWritable returns an error if the account is seen to be unable to create a
// file at l. It changes nothing, and asks the node only if the directory's mode
// leaves a doubt.
func (f *Files) CheckWritable(ctx context.Context, l Location) error {
	if err := l.HasParent(); err != nil {
		return err
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	name := path.Dir(l.Path)
	dir := c.parentOf(ctx, l)
	if dir == nil || f.modeGrants(ctx, c, dir, rightToCreate) {
		return nil
	}
	var answer string
	if sh := f.startShell(ctx, c); sh != nil {
		answer = sh.run(ctx, writableScript, name)
		sh.close()
	}
	if answer == "unwritable\n" || answer == "" && c.modeForbidsWriting(ctx, dir) {
		return fault.New(fault.PermissionDenied, "cannot create a file in %q: permission denied; "+
			"choose a directory that %s may write, and move the file from there", name, f.node.User)
	}
	return context.Cause(ctx)
}

// parentOf returns the directory above l, or nil if the server does not show it.
func (c *client) parentOf(ctx context.Context, l Location) *FileInfo {
	if len(l.parents) > 0 {
		return l.parents[len(l.parents)-1]
	}
	dir, _ := c.look(path.Dir(l.Path)).info(ctx)
	return dir
}

// modeGrants says whether the mode alone shows that the account has a right.
func (f *Files) modeGrants(ctx context.Context, c *client, info *FileInfo, right fs.FileMode) bool {
	const toOwner = 6 // the shift from the bits for others
	if f.sudo || f.node.User == "root" || info.Mode&right == right {
		return true
	}
	// Root owns the home of a confined account, which says nothing of the account.
	uid, known := c.accountUID(ctx)
	return known && uid != 0 && uid == info.UID && info.Mode>>toOwner&right == right
}

// modeForbidsWriting is for a directory that modeGrants did not pass. Without a
// write bit for the group, no ACL can grant one either.
func (c *client) modeForbidsWriting(ctx context.Context, dir *FileInfo) bool {
	uid, known := c.accountUID(ctx)
	return known && uid != 0 && dir.Mode&0o022 == 0
}
