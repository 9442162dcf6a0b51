package files

import (
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
)

// These checks spare a person the approval of a change or transfer that is bound to fail.
// They guard nothing: the node has the last word.

// Rights, as the bits of a mode for others.
const (
	rightToRead   fs.FileMode = 0o4
	rightToWrite  fs.FileMode = 0o2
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

// CheckWritable returns an error if the account is seen to be unable to create a
// file at l. It changes nothing, and asks the node only if the directory's mode
// leaves a doubt.
func (f *Files) CheckWritable(ctx context.Context, l Location) error {
	if err := l.HasParent(); err != nil {
		return err
	}
	err := f.checkNeeds(ctx, needs{path: l.Path, writes: path.Dir(l.Path), parents: l.parents})
	if fault.Is(err, fault.PermissionDenied) {
		return fault.New(fault.PermissionDenied, "cannot create a file in %q: permission denied; "+
			"choose a directory that %s may write, and move the file from there", path.Dir(l.Path), f.node.User)
	}
	return err
}

// CheckChangeable is CheckWritable for making, replacing or removing any name, and
// for giving it a. Of a directory that exists, a non-zero a asks only for that.
func (f *Files) CheckChangeable(ctx context.Context, l Location, a Access) error {
	if l.IsDir() && !a.IsZero() {
		return f.checkNeeds(ctx, needs{path: l.Path, owns: l.Info, gives: a})
	}
	return f.checkNeeds(ctx, needsOfName(l, a))
}

// CheckWrite is CheckChangeable for Write, which also keeps the old file's owner.
func (f *Files) CheckWrite(ctx context.Context, l Location, o WriteOptions) error {
	if l.Info != nil && (o.Append || o.InPlace) {
		return f.checkNeeds(ctx, needs{path: l.Path, writes: l.Path, file: l.Info})
	}
	n := needsOfName(l, o.Access)
	if l.Info != nil {
		n.keeps = o.Access.Over(l.Info)
	}
	err := f.checkNeeds(ctx, n)
	if l.Info != nil && o.Access.IsZero() && fault.Is(err, fault.PermissionDenied) {
		return fmt.Errorf("%w; if only the file itself is writable, pass inPlace: true", err)
	}
	return err
}

// needs are the rights that a change of one path takes.
type needs struct {
	path    string
	writes  string      // the directory or file that is written, or ""
	file    *FileInfo   // if that is a file
	parents []*FileInfo // else the directories down to it, if they are known
	unlinks *FileInfo   // what loses its name, which in a sticky directory only an owner may cause
	owns    *FileInfo   // what only its owner may change
	keeps   *FileInfo   // whose owner a new file must have
	gives   Access
}

func needsOfName(l Location, a Access) needs {
	return needs{path: l.Path, writes: path.Dir(l.FirstMissing()), parents: l.parents, unlinks: l.Info, gives: a}
}

// An account is who the node takes us for.
type account struct {
	uid    uint32
	groups []uint32
}

//go:embed rights.sh
var rightsScript string

// checkNeeds first goes by modes and by who owns the home. Only if that leaves a
// doubt does it ask the shell, and it refuses only what it is sure of.
func (f *Files) checkNeeds(ctx context.Context, n needs) error {
	if f.sudo || f.node.User == "root" {
		return nil
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	written, right := n.written(ctx, c)
	seemsWritable := written == nil || f.modeGrants(ctx, c, written, right)
	if seemsWritable && n.refusal(c.guessAccount(ctx), written) == nil {
		return nil
	}
	answer, err := f.ask(ctx, rightsScript, n.writes)
	if err != nil {
		return err
	}
	said := strings.Join(answer["answer"], "")
	if said == "unwritable" || said == "" && !seemsWritable && c.modeForbidsWriting(ctx, written) {
		return fault.New(fault.PermissionDenied, "cannot change %q: permission denied, since %s may not write to %q; "+
			"it takes an account that may, or sudo where that is offered", n.path, f.node.User, n.writes)
	}
	if who, known := parseAccount(answer); known {
		return n.refusal(who, written)
	}
	return nil
}

// guessAccount goes by the home. If that tells nothing, the guess owns nothing.
func (c *client) guessAccount(ctx context.Context) account {
	home, err := c.homeStat.info(ctx)
	if err != nil || home.UID == 0 {
		return account{uid: math.MaxUint32}
	}
	return account{uid: home.UID, groups: []uint32{home.GID}}
}

// written returns what n.writes is, or nil if the server does not show it, and the right that is needed there.
func (n needs) written(ctx context.Context, c *client) (*FileInfo, fs.FileMode) {
	switch {
	case n.writes == "" || n.file != nil:
		return n.file, rightToWrite
	case len(n.parents) > 0:
		return n.parents[len(n.parents)-1], rightToCreate
	}
	dir, _ := c.look(n.writes).info(ctx)
	return dir, rightToCreate
}

// refusal applies the rules of ownership. dir is where the name is, if that is known.
func (n needs) refusal(who account, dir *FileInfo) error {
	if who.uid == 0 {
		return nil
	}
	// A new file may get the group of its directory, and anything may keep its own.
	mayHave := func(gid uint32) bool {
		return slices.Contains(who.groups, gid) || dir != nil && dir.GID == gid || n.owns != nil && n.owns.GID == gid
	}
	const advice = "it takes an account that may, or sudo where that is offered"
	isSticky := dir != nil && dir.Mode&fs.ModeSticky != 0 && dir.UID != who.uid
	switch {
	case isSticky && n.unlinks != nil && n.unlinks.UID != who.uid, n.owns != nil && n.owns.UID != who.uid:
		return fault.New(fault.PermissionDenied, "cannot change %q: permission denied, since it is another's; %s", n.path, advice)
	case n.gives.UID != nil && *n.gives.UID != who.uid, n.gives.GID != nil && !mayHave(*n.gives.GID):
		return fault.New(fault.PermissionDenied, "cannot give %q that owner: permission denied; %s", n.path, advice)
	case n.keeps != nil && (n.keeps.UID != who.uid || !mayHave(n.keeps.GID)):
		return errWouldLose(n.path, "would change its owner, group or mode")
	}
	return nil
}

func parseAccount(answer parts) (who account, known bool) {
	uid := parseID(strings.Join(answer["user"], ""))
	if uid == nil {
		return account{}, false
	}
	who.uid = *uid
	for number := range strings.FieldsSeq(strings.Join(answer["groups"], " ")) {
		if gid := parseID(number); gid != nil {
			who.groups = append(who.groups, *gid)
		}
	}
	return who, true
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
