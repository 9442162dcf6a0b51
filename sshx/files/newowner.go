package files

import (
	"context"
	"io/fs"
)

// A NewOwner is the user and group that a file gets when it is created.
type NewOwner struct {
	Known    bool
	UID, GID uint32
}

// Owns says that a file is known to have this user and group.
func (o NewOwner) Owns(info *FileInfo) bool { return o.Known && o.UID == info.UID && o.GID == info.GID }

// OwnerOfNew guesses who would own a new file at l. SFTP does not tell the
// account's numbers, so they are taken from its home.
func (f *Files) OwnerOfNew(ctx context.Context, l Location) (NewOwner, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return NewOwner{}, err
	}
	defer r.release()
	owner := NewOwner{Known: true}
	if !f.sudo && f.node.User != "root" {
		who := r.client.guessAccount(ctx)
		if len(who.groups) == 0 {
			return NewOwner{}, context.Cause(ctx)
		}
		owner.UID = who.uid
		owner.GID = who.groups[0]
	}
	dir, _ := needsOfName(l, Access{}).written(ctx, r.client)
	if dir != nil && dir.Mode&fs.ModeSetgid != 0 {
		owner.GID = dir.GID
	}
	return owner, context.Cause(ctx)
}
