package files

import (
	"context"
	_ "embed"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"xops/internal/base/fault"
)

const (
	setIDBits = fs.ModeSetuid | fs.ModeSetgid
	modeBits  = fs.ModePerm | setIDBits | fs.ModeSticky

	maxOwnerBytes = 512

	extLsetstat = "lsetstat@openssh.com"
)

// Access is a mode and an owner to give. What is nil stays as it is, or is the
// server's choice for something new. No umask applies to Mode.
type Access struct {
	Mode     *fs.FileMode
	UID, GID *uint32
}

// AccessOf returns all that a file has.
func AccessOf(info *FileInfo) Access {
	return Access{Mode: new(info.Mode & modeBits), UID: new(info.UID), GID: new(info.GID)}
}

// IsZero says that nothing is asked for.
func (a Access) IsZero() bool { return a == Access{} }

// HeldBy says whether a file has all that is asked for.
func (a Access) HeldBy(info *FileInfo) bool { return a.Over(info).sameAccess(info) }

// Over returns a file as it is once it has been given a. As with chown, a program
// does not come to run as its new owner unless Mode says so. A link has no mode.
func (a Access) Over(info *FileInfo) *FileInfo {
	given := *info
	if a.UID != nil {
		given.UID = *a.UID
	}
	if a.GID != nil {
		given.GID = *a.GID
	}
	if given.Mode.IsRegular() && !given.sameOwner(info) {
		given.Mode &^= setIDBits
	}
	if a.Mode != nil && !info.isLink() {
		given.Mode = info.Mode.Type() | *a.Mode&modeBits
	}
	return &given
}

func (a *FileInfo) sameOwner(b *FileInfo) bool { return a.UID == b.UID && a.GID == b.GID }

// ParseMode reads a mode as chmod takes it in octal, such as 640 or 02775.
func ParseMode(text string) (fs.FileMode, error) {
	bits, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 12)
	if err != nil {
		return 0, fault.New(fault.InvalidArguments, `mode %.20q is no octal number up to 7777; write it like "0644"`, text)
	}
	return fileMode(uint32(bits)) & modeBits, nil
}

// ModeText writes a mode as ParseMode reads it.
func ModeText(mode fs.FileMode) string {
	digits := strconv.FormatUint(uint64(unixMode(mode)&^fileTypeBits), 8)
	return strings.Repeat("0", 4-len(digits)) + digits
}

// unixMode is the reverse of fileMode.
func unixMode(mode fs.FileMode) uint32 {
	bits := modeAttrs(mode).words[0]
	for typeBits, kind := range fileTypes {
		if mode.Type() == kind {
			bits |= typeBits
		}
	}
	return bits
}

// CheckOwner returns an error unless text is "user", "user:group" or ":group",
// each a name or a number.
func CheckOwner(text string) error {
	user, group, hasGroup := strings.Cut(text, ":")
	lacksName := hasGroup && group == "" || !hasGroup && user == ""
	isOdd := func(r rune) bool { return r < ' ' || r == 0x7f || r == ':' }
	looksLikeOption := strings.HasPrefix(user, "-") || strings.HasPrefix(group, "-")
	if lacksName || looksLikeOption || strings.ContainsFunc(user+group, isOdd) || len(text) > maxOwnerBytes {
		return fault.New(fault.InvalidArguments,
			`owner %.60q cannot be read; write "user", "user:group" or ":group", with names or numbers`, text)
	}
	return nil
}

//go:embed owner.sh
var ownerScript string

// LookUpOwner turns text that passes CheckOwner into numbers. Only names are asked
// of the node, and never as root. A name that it does not know is fault.NotFound.
func (f *Files) LookUpOwner(ctx context.Context, text string) (Access, error) {
	if err := CheckOwner(text); err != nil {
		return Access{}, err
	}
	user, group, _ := strings.Cut(text, ":")
	owner := Access{UID: parseID(user), GID: parseID(group)}
	namesUser := user != "" && owner.UID == nil
	namesGroup := group != "" && owner.GID == nil
	if !namesUser && !namesGroup {
		return owner, nil
	}
	answer, err := f.service.On(f.node, false).ask(ctx, ownerScript, user, group)
	if err != nil {
		return Access{}, err
	}
	if answer["end"] == nil {
		return Access{}, fault.New(fault.SFTPUnavailable, "%s has no shell in which to look up the owner %q; "+
			`give it as numbers, such as "33:33"`, f.node.ID, text)
	}
	const unknown = "%s has no %s %q; correct the owner, or give it as a number"
	if namesUser {
		owner.UID = parseID(strings.Join(answer["user"], ""))
		if owner.UID == nil {
			return Access{}, fault.New(fault.NotFound, unknown, f.node.ID, "user", user)
		}
	}
	if namesGroup {
		owner.GID = parseID(strings.Join(answer["group"], ""))
		if owner.GID == nil {
			return Access{}, fault.New(fault.NotFound, unknown, f.node.ID, "group", group)
		}
	}
	return owner, nil
}

// parseID returns nil unless text is a user's or group's number. The greatest is
// none: it tells chown to change nothing.
func parseID(text string) *uint32 {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return nil
	}
	return new(uint32(id))
}

// SetAccess gives what is at l a mode and an owner, if it is still as l shows it.
// It follows no link. After a refusal the path has what it had.
func (f *Files) SetAccess(ctx context.Context, l Location, a Access) error {
	if err := l.Exists(); err != nil {
		return err
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	if err := c.checkAsSeen(ctx, l); err != nil {
		return err
	}
	now, err := c.giveAccess(ctx, l.Path, l.Info, a.Over(l.Info))
	if err == nil && a.HeldBy(now) {
		return nil
	}
	if err == nil && !now.sameAccess(l.Info) {
		now, err = c.giveAccess(ctx, l.Path, now, l.Info)
	}
	if err != nil {
		return halfDone(err, "set the mode and owner of", l.Path)
	}
	if !now.sameAccess(l.Info) {
		return fault.Partial(fault.PermissionDenied, "%q was given only a part of its mode and owner, and now has %s; "+
			"use sudo where that is offered", l.Path, describeAccess(now))
	}
	return errAccessRefused(l.Path, a.Over(l.Info))
}

// giveAccess makes a name that has now like another, as far as the server lets
// it, and returns what the name then has.
func (c *client) giveAccess(ctx context.Context, name string, now, like *FileInfo) (*FileInfo, error) {
	if c.offers(extLsetstat) && !now.sameAccess(like) {
		var err error
		now, err = c.changeAccess(ctx, name, now, like, c.lsetstat)
		if err != nil {
			return nil, err
		}
	}
	// Some systems set no mode without following links. So that comes second, and
	// only just after the name was seen to be none.
	if now.sameAccess(like) || now.isLink() {
		return now, nil
	}
	return c.changeAccess(ctx, name, now, like, c.setstat)
}

func (c *client) changeAccess(
	ctx context.Context, name string, now, like *FileInfo, set func(string, attrs) *call,
) (*FileInfo, error) {
	for _, change := range accessChanges(now, like) {
		err := set(name, change).ok(ctx)
		if refused(err) {
			break // a mode is meant for its owner, so none is set for another
		}
		if err != nil {
			return nil, err
		}
	}
	return c.look(name).info(ctx)
}

// accessChanges puts the owner first, since a new one clears the set-ID bits.
func accessChanges(now, like *FileInfo) (changes []attrs) {
	if !now.sameOwner(like) {
		changes = append(changes, ownerAttrs(like))
	}
	if !now.isLink() {
		changes = append(changes, modeAttrs(like.Mode))
	}
	return changes
}

func (c *client) lsetstat(name string, a attrs) *call {
	return c.send(newExtended(extLsetstat).string(name).attrs(a))
}

// sealAs is adopt and seal in one. On OpenSSH they share a round trip with the
// last writes, which is why it needs a file with a single handle.
func (file *newFile) sealAs(ctx context.Context, size int64, created, like *FileInfo) (adopted bool, err error) {
	h := file.first
	if !h.client.isOpenSSH {
		if err := file.stripes.settle(ctx); err != nil {
			return false, err
		}
		adopted, err := file.adopt(ctx, created, like)
		if !adopted {
			return false, err
		}
		return true, file.seal(ctx, size)
	}
	var last *call
	for _, change := range accessChanges(created, like) {
		last = h.fsetstat(change)
	}
	look := h.look()
	if err := file.seal(ctx, size); err != nil {
		return false, err
	}
	now, err := look.info(ctx)
	if err == nil && forbidden(last.ok(ctx)) { // the server may take no FSETSTAT
		now, err = h.client.giveAccess(ctx, h.path, now, like)
	}
	return err == nil && now.sameAccess(like), err
}

func describeAccess(info *FileInfo) string {
	owner := "owner " + strconv.FormatUint(uint64(info.UID), 10) + ":" + strconv.FormatUint(uint64(info.GID), 10)
	if info.isLink() {
		return owner
	}
	return "mode " + ModeText(info.Mode) + " and " + owner
}

func errAccessRefused(name string, like *FileInfo) error {
	return fault.New(fault.PermissionDenied, "%q was left alone: it cannot be given %s; that takes an account "+
		"that may, sudo where that is offered, and a server that keeps modes and owners", name, describeAccess(like))
}
