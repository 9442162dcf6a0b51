package files

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"

	"xops/internal/base/fault"
)

// extLinkAttrs changes a link's own owner or time.
const extLinkAttrs = "lsetstat@openssh.com"

// A Batch works on many paths of one node at once, so that they share round
// trips. It follows the links in the paths that it is given, so its caller names
// only what a listing has shown to lie below real directories.
type Batch struct {
	files  *Files
	client *client
	route  *route

	mu     sync.Mutex     // guards spares
	spares []chan *helper // each gives one that was started ahead of need, or nil
}

// Batch holds the node's shared channel until it is closed.
func (f *Files) Batch(ctx context.Context) (*Batch, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return nil, err
	}
	return &Batch{files: f, client: r.client, route: r}, nil
}

// Machine is that of the node: see [sshx.Node.Machine].
func (f *Files) Machine() string { return f.node.Machine() }

// Close may be called once.
func (b *Batch) Close() {
	for spare := b.takeSpare(); spare != nil; spare = b.takeSpare() {
		go func() { (<-spare).close() }()
	}
	b.route.release()
}

// Obeys says that the server does what it answers "OK" to. What any other
// server has made needs a look.
func (b *Batch) Obeys() bool { return b.client.isOpenSSH }

// ChangesLinks says that the server can set a link's own owner and time.
func (b *Batch) ChangesLinks() bool { return b.client.offers(extLinkAttrs) }

// Look returns what is at each path, without following a link at its end, or nil
// where nothing is.
func (b *Batch) Look(ctx context.Context, paths ...string) ([]*FileInfo, error) {
	var infos []*FileInfo
	for some := range slices.Chunk(paths, maxBatch) {
		var lookups []lookup
		for _, name := range some {
			lookups = append(lookups, b.client.look(name))
		}
		for _, l := range lookups {
			info, err := l.info(ctx)
			if err != nil && !missing(err) {
				return nil, explain(err, "look at", l.name)
			}
			infos = append(infos, info)
		}
	}
	return infos, nil
}

// An Op is one request that changes a path.
type Op struct {
	action    string // for errors
	path      string
	send      func(*client) *call
	optional  bool // a refusal is no error
	uncounted bool
	ofLink    bool // it is left out unless the server has extLinkAttrs
}

// Optional returns an Op that the server may refuse.
func (op Op) Optional() Op {
	op.optional = true
	return op
}

// Uncounted returns an Op that Do leaves out of its count.
func (op Op) Uncounted() Op {
	op.uncounted = true
	return op
}

// MakeDirOp makes a directory. The server's umask may narrow its mode.
func MakeDirOp(name string, mode fs.FileMode) Op {
	return Op{action: "create", path: name, send: func(c *client) *call { return c.mkdir(name, modeAttrs(mode)) }}
}

// MakeLinkOp makes a symbolic link where nothing is.
func MakeLinkOp(name, target string) Op {
	return Op{action: "create the link", path: name, send: func(c *client) *call { return c.symlink(target, name) }}
}

// RemoveOp removes a file, a link or an empty directory.
func RemoveOp(name string, isDir bool) Op {
	return Op{action: "remove", path: name, send: func(c *client) *call {
		if isDir {
			return c.rmdir(name)
		}
		return c.remove(name)
	}}
}

// NameOp renames to a name that was seen to be free.
func NameOp(from, to string) Op {
	return Op{action: "move into place (which cannot cross into another file system)", path: to,
		send: func(c *client) *call { return c.rename(from, to) }}
}

// ReplaceOp renames over a file or a link, where [Files.CanReplace] allows.
func ReplaceOp(from, to string) Op {
	return Op{action: "replace (which cannot cross into another file system)", path: to,
		send: func(c *client) *call { return c.posixRename(from, to) }}
}

// ModeOp sets the mode of a file or a directory.
func ModeOp(name string, mode fs.FileMode) Op {
	return attrsOp("set the mode of", name, false, modeAttrs(mode))
}

// TimeOp sets a time of modification. That of a link is set only where the server can.
func TimeOp(name string, isLink bool, modified time.Time) Op {
	return attrsOp("set the time of", name, isLink, timeAttrs(modified))
}

// OwnerOp sets an owner, which clears a file's set-ID bits. That of a link is set
// only where the server can.
func OwnerOp(name string, isLink bool, uid, gid uint32) Op {
	return attrsOp("set the owner of", name, isLink, ownerAttrs(&FileInfo{UID: uid, GID: gid}))
}

func attrsOp(action, name string, isLink bool, a attrs) Op {
	return Op{action: action, path: name, ofLink: isLink, send: func(c *client) *call {
		if isLink { // SETSTAT would change what the link points to
			return c.send(newExtended(extLinkAttrs).string(name).attrs(a))
		}
		return c.setstat(name, a)
	}}
}

// Do sends each phase once the one before has been carried out, and returns how
// many requests succeeded and the first failure. OpenSSH keeps their order by
// itself, so there a failure does not hold back the later phases.
func (b *Batch) Do(ctx context.Context, phases ...[]Op) (done int, err error) {
	c := b.client
	if c.isOpenSSH {
		phases = [][]Op{slices.Concat(phases...)}
	}
	for _, ops := range phases {
		if !b.ChangesLinks() {
			ops = slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return op.ofLink })
		}
		var failure error
		for i, outcome := range inOrder(ctx, c, ops, func(op Op) *call { return op.send(c) }) {
			switch {
			case outcome == nil && ops[i].uncounted:
			case outcome == nil:
				done++
			case refused(outcome) && ops[i].optional:
			case failure == nil || isUnanswered(outcome) && fault.EffectOf(failure) != fault.UnknownEffect:
				failure = explain(outcome, ops[i].action, ops[i].path)
			}
		}
		if failure != nil {
			return done, failure
		}
	}
	return done, nil
}

// CheckLinks refuses a server that would not make or rename a link in dir as it is told.
func (b *Batch) CheckLinks(ctx context.Context, dir string) error {
	shown, err := b.client.tryLinks(ctx, path.Join(dir, "link"))
	if err == nil && !(shown.keepsText && shown.movesLink) {
		return fault.New(fault.SFTPFailed, "this SFTP server makes no symbolic links, changes their text, or acts "+
			"on what they point to; exclude the links")
	}
	return err
}

// CheckModes refuses files that others could read or write once they are in dir,
// because the server ignores modes.
func (b *Batch) CheckModes(ctx context.Context, dir string, files []TreeFile) error {
	forced, err := b.client.forcedMode(ctx, path.Join(dir, "mode"))
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := checkFileMode(path.Join(".", file.Name), file.Mode, forced); err != nil {
			return err
		}
	}
	return nil
}
