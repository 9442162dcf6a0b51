package files

import (
	"encoding/binary"
	"io/fs"
	"time"
)

const protocolVersion = 3

// Packet types, from draft-ietf-secsh-filexfer-02.
const (
	fxpInit          = 1
	fxpVersion       = 2
	fxpOpen          = 3
	fxpClose         = 4
	fxpRead          = 5
	fxpWrite         = 6
	fxpLstat         = 7
	fxpFstat         = 8
	fxpSetstat       = 9
	fxpFsetstat      = 10
	fxpOpendir       = 11
	fxpReaddir       = 12
	fxpRemove        = 13
	fxpMkdir         = 14
	fxpRmdir         = 15
	fxpRealpath      = 16
	fxpStat          = 17
	fxpRename        = 18
	fxpReadlink      = 19
	fxpSymlink       = 20
	fxpStatus        = 101
	fxpHandle        = 102
	fxpData          = 103
	fxpName          = 104
	fxpAttrs         = 105
	fxpExtended      = 200
	fxpExtendedReply = 201
)

// Extensions, from OpenSSH's PROTOCOL.
const (
	extRename = "posix-rename@openssh.com"
	extLink   = "hardlink@openssh.com"
	extSync   = "fsync@openssh.com"
	extLimits = "limits@openssh.com"
	extCopy   = "copy-data"
)

// A packet follows its length, and holds a type, an ID and a body.
const (
	lengthBytes = 4
	idAt        = 1
	bodyAt      = 5
)

type openFlags uint32

const (
	openRead      openFlags = 0x01
	openWrite     openFlags = 0x02
	openAppend    openFlags = 0x04
	openCreate    openFlags = 0x08
	openTruncate  openFlags = 0x10
	openExclusive openFlags = 0x20
)

// A request is a packet being built.
type request struct {
	name     string // as sftp-server's -P option spells it
	head     []byte
	block    []byte        // file data after the head; it comes from newBlock, and is freed once sent
	progress func()        // unless nil, called as the reply arrives
	wake     chan struct{} // unless nil, notified when the call is done
}

func newRequest(kind byte, name string) request {
	head := make([]byte, lengthBytes+bodyAt, 64)
	head[lengthBytes] = kind
	return request{name: name, head: head}
}

func newExtended(extension string) request {
	return newRequest(fxpExtended, extension).string(extension)
}

func (r request) uint32(v uint32) request {
	r.head = binary.BigEndian.AppendUint32(r.head, v)
	return r
}

func (r request) int64(v int64) request {
	r.head = binary.BigEndian.AppendUint64(r.head, uint64(v))
	return r
}

func (r request) string(v string) request {
	r = r.uint32(uint32(len(v)))
	r.head = append(r.head, v...)
	return r
}

func (r request) attrs(a attrs) request {
	r = r.uint32(a.flags)
	for _, word := range a.words {
		r = r.uint32(word)
	}
	return r
}

// finish fills in the length and the ID.
func (r request) finish(id uint32) {
	binary.BigEndian.PutUint32(r.head, uint32(len(r.head)+len(r.block)-lengthBytes))
	binary.BigEndian.PutUint32(r.head[lengthBytes+idAt:], id)
}

// attrs are file attributes as they are sent. The zero value sets none.
type attrs struct {
	flags uint32
	words []uint32
}

const (
	attrSize     = 0x01
	attrOwner    = 0x02
	attrMode     = 0x04
	attrTimes    = 0x08
	attrExtended = 1 << 31
)

var specialBits = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}

func sizeAttrs(size int64) attrs {
	return attrs{flags: attrSize, words: []uint32{uint32(size >> 32), uint32(size)}}
}

func ownerAttrs(of *FileInfo) attrs { return attrs{flags: attrOwner, words: []uint32{of.UID, of.GID}} }

func timeAttrs(t time.Time) attrs {
	return attrs{flags: attrTimes, words: []uint32{uint32(t.Unix()), uint32(t.Unix())}}
}

func modeAttrs(mode fs.FileMode) attrs {
	bits := uint32(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return attrs{flags: attrMode, words: []uint32{bits}}
}

// Requests by name.

func (c *client) lstat(name string) *call { return c.send(newRequest(fxpLstat, "lstat").string(name)) }
func (c *client) stat(name string) *call  { return c.send(newRequest(fxpStat, "stat").string(name)) }
func (c *client) rmdir(name string) *call { return c.send(newRequest(fxpRmdir, "rmdir").string(name)) }

func (c *client) remove(name string) *call {
	return c.send(newRequest(fxpRemove, "remove").string(name))
}

func (c *client) realpath(name string) *call {
	return c.send(newRequest(fxpRealpath, "realpath").string(name))
}

func (c *client) readlink(name string) *call {
	return c.send(newRequest(fxpReadlink, "readlink").string(name))
}

func (c *client) mkdir(name string, a attrs) *call {
	return c.send(newRequest(fxpMkdir, "mkdir").string(name).attrs(a))
}

func (c *client) setstat(name string, a attrs) *call {
	return c.send(newRequest(fxpSetstat, "setstat").string(name).attrs(a))
}

func (c *client) rename(from, to string) *call {
	return c.send(newRequest(fxpRename, "rename").string(from).string(to))
}

func (c *client) posixRename(from, to string) *call {
	return c.send(newExtended(extRename).string(from).string(to))
}

func (c *client) hardlink(from, to string) *call {
	return c.send(newExtended(extLink).string(from).string(to))
}

// symlink sends its arguments as OpenSSH takes them, which is the reverse of the
// draft. Most servers follow OpenSSH.
func (c *client) symlink(target, link string) *call {
	return c.send(newRequest(fxpSymlink, "symlink").string(target).string(link))
}

func (c *client) open(name string, flags openFlags, a attrs) opening {
	return opening{path: name, call: c.send(newRequest(fxpOpen, "open").string(name).uint32(uint32(flags)).attrs(a))}
}

func (c *client) opendir(name string) opening {
	return opening{path: name, call: c.send(newRequest(fxpOpendir, "opendir").string(name))}
}

// Requests by handle.

// A handle is an open file or directory of one server process. It must be closed
// only once: ProFTPD ends the connection at a handle that it does not know.
type handle struct {
	client   *client
	id       string
	path     string
	openTook time.Duration
	progress func()        // unless nil, called as replies to reads and writes arrive
	wake     chan struct{} // unless nil, notified when they are done
}

func (h handle) close() *call   { return h.client.send(newRequest(fxpClose, "close").string(h.id)) }
func (h handle) fstat() *call   { return h.client.send(newRequest(fxpFstat, "fstat").string(h.id)) }
func (h handle) readdir() *call { return h.client.send(newRequest(fxpReaddir, "readdir").string(h.id)) }

func (h handle) fsetstat(a attrs) *call {
	return h.client.send(newRequest(fxpFsetstat, "fsetstat").string(h.id).attrs(a))
}

// fsync returns nil if the server offers none.
func (h handle) fsync() *call {
	if !h.client.offers(extSync) {
		return nil
	}
	return h.client.send(newExtended(extSync).string(h.id))
}

func (h handle) read(at int64, n int) *call {
	r := newRequest(fxpRead, "read").string(h.id).int64(at).uint32(uint32(n))
	r.progress = h.progress
	r.wake = h.wake
	return h.client.send(r)
}

// write takes over block, which the caller must not use again.
func (h handle) write(at int64, block []byte) *call {
	r := newRequest(fxpWrite, "write").string(h.id).int64(at).uint32(uint32(len(block)))
	r.block = block
	r.progress = h.progress
	r.wake = h.wake
	return h.client.send(r)
}

// copyTo copies n bytes within the server, to the same offset of another file.
func (h handle) copyTo(dest handle, at, n int64) *call {
	return h.client.send(newExtended(extCopy).string(h.id).int64(at).int64(n).string(dest.id).int64(at))
}
