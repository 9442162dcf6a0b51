package files

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"xops/internal/base/fault"
)

// The numbers of draft-ietf-secsh-filexfer-02, and OpenSSH's extensions.
const (
	fxpInit, fxpVersion                     = 1, 2
	fxpOpen, fxpClose, fxpRead, fxpWrite    = 3, 4, 5, 6
	fxpLstat, fxpFstat                      = 7, 8
	fxpSetstat, fxpFsetstat                 = 9, 10
	fxpOpendir, fxpReaddir                  = 11, 12
	fxpRemove, fxpMkdir, fxpRmdir           = 13, 14, 15
	fxpRealpath, fxpStat, fxpRename         = 16, 17, 18
	fxpReadlink, fxpSymlink                 = 19, 20
	fxpStatus, fxpHandle, fxpData, fxpName  = 101, 102, 103, 104
	fxpAttrs, fxpExtended, fxpExtendedReply = 105, 200, 201

	openRead, openWrite, openAppend uint32 = 0x01, 0x02, 0x04
	openCreate, openExclusive       uint32 = 0x08, 0x20

	attrSize, attrOwner, attrMode, attrTimes, attrExtended uint32 = 1, 2, 4, 8, 1 << 31

	extRename = "posix-rename@openssh.com"
	extLink   = "hardlink@openssh.com"
	extSync   = "fsync@openssh.com"
	extLimits = "limits@openssh.com"
	extCopy   = "copy-data"
)

// An sftpStatus is a server's refusal. Its text adds nothing to the number.
type sftpStatus uint32

const (
	statusEOF, statusMissing, statusDenied, statusFailed sftpStatus = 1, 2, 3, 4
	statusInvalid, statusNoConnection, statusLost        sftpStatus = 5, 6, 7
	statusUnsupported                                    sftpStatus = 8
)

func (s sftpStatus) Error() string { return fmt.Sprintf("SFTP status %d", uint32(s)) }

// refused says that the server answered no. A proxy that lost its own
// connection answers too, but knows no more than we do.
func refused(err error) bool {
	status, ok := err.(sftpStatus)
	return ok && status != statusNoConnection && status != statusLost
}

var errMalformed = fault.New(fault.SFTPFailed, "the SFTP server sent a malformed reply; check the node with xops doctor")

// explain turns the failure of an action on a path into a fault.
func explain(err error, action, path string) error {
	status, isStatus := err.(sftpStatus)
	switch {
	case err == nil || !isStatus && !errors.Is(err, ErrUnknown):
		return err
	case !isStatus:
		return fault.Unknown("no reply came to the request to %s %q, so %w; look at the path before trying again", action, path, ErrUnknown)
	case status == statusMissing:
		return fault.New(fault.NotFound, "cannot %s %q: no such file or directory; check the path by listing its parent", action, path)
	case status == statusDenied:
		return fault.New(fault.PermissionDenied, "cannot %s %q: permission denied; it takes an account that may, or sudo where the tool offers it", action, path)
	case status == statusFailed:
		return fault.New(fault.SFTPFailed, "cannot %s %q: the server gave no reason; check for a full disk, a quota or a read-only file system", action, path)
	case status == statusInvalid:
		return fault.New(fault.SFTPFailed, "cannot %s %q: the server finds it invalid; check for a name that is too long", action, path)
	}
	return fault.New(fault.SFTPFailed, "cannot %s %q: the server does not allow or support it (%v); use a command instead", action, path, status)
}

// attrs are file attributes as they are sent. The zero value sets none.
type attrs struct {
	flags uint32
	words []uint32
}

func sizeAttrs(size int64) attrs { return attrs{attrSize, []uint32{uint32(size >> 32), uint32(size)}} }

func ownerAttrs(of *FileInfo) attrs { return attrs{attrOwner, []uint32{of.UID, of.GID}} }

func timeAttrs(t time.Time) attrs {
	return attrs{attrTimes, []uint32{uint32(t.Unix()), uint32(t.Unix())}}
}

func modeAttrs(mode fs.FileMode) attrs {
	bits := uint32(mode.Perm())
	for bit, flag := range specialBits {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return attrs{attrMode, []uint32{bits}}
}

var (
	specialBits = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
	fileTypes   = map[uint32]fs.FileMode{
		0o100000: 0, 0o040000: fs.ModeDir, 0o120000: fs.ModeSymlink, 0o010000: fs.ModeNamedPipe,
		0o140000: fs.ModeSocket, 0o060000: fs.ModeDevice, 0o020000: fs.ModeDevice | fs.ModeCharDevice,
	}
)

// encodeRequest leaves room for the ID after the length and the type.
func encodeRequest(kind byte, fields []any) (head, data []byte) {
	be := binary.BigEndian
	head = append(make([]byte, 0, 64), 0, 0, 0, 0, kind, 0, 0, 0, 0)
	for _, field := range fields {
		switch v := field.(type) {
		case string:
			head = append(be.AppendUint32(head, uint32(len(v))), v...)
		case uint32:
			head = be.AppendUint32(head, v)
		case int64:
			head = be.AppendUint64(head, uint64(v))
		case attrs:
			head = be.AppendUint32(head, v.flags)
			for _, word := range v.words {
				head = be.AppendUint32(head, word)
			}
		case []byte:
			head, data = be.AppendUint32(head, uint32(len(v))), v
		default:
			panic(fmt.Sprintf("no SFTP encoding for %T", field))
		}
	}
	be.PutUint32(head, uint32(len(head)+len(data)-4))
	return head, data
}

// A decoder reads the fields of a reply. After an error it reads zeros.
type decoder struct {
	rest []byte
	err  error
}

func (call *sftpCall) decode(ctx context.Context, kind byte) *decoder {
	body, err := call.wait(ctx, kind)
	return &decoder{body, err}
}

func (d *decoder) take(n uint32) (field []byte) {
	if d.err == nil && uint64(n) > uint64(len(d.rest)) {
		d.err = errMalformed
	}
	if d.err == nil {
		field, d.rest = d.rest[:n], d.rest[n:]
	}
	return field
}

func (d *decoder) word() uint32 {
	if field := d.take(4); d.err == nil {
		return binary.BigEndian.Uint32(field)
	}
	return 0
}

func (d *decoder) bytes() []byte { return d.take(d.word()) }

func (d *decoder) info() FileInfo {
	info := FileInfo{Mode: fs.ModeIrregular}
	flags := d.word()
	if flags&attrSize != 0 {
		if info.Size = int64(d.word())<<32 | int64(d.word()); info.Size < 0 {
			d.err = errMalformed
		}
	}
	if flags&attrOwner != 0 {
		info.UID, info.GID = d.word(), d.word()
	}
	if flags&attrMode != 0 {
		bits := d.word()
		if kind, known := fileTypes[bits&0o170000]; known {
			info.Mode = kind
		}
		info.Mode |= fs.FileMode(bits).Perm()
		for bit, flag := range specialBits {
			if bits&bit != 0 {
				info.Mode |= flag
			}
		}
	}
	if flags&attrTimes != 0 {
		d.word() // the access time
		info.ModTime = time.Unix(int64(d.word()), 0).UTC()
	}
	if flags&attrExtended != 0 {
		for n := d.word(); n > 0 && d.err == nil; n-- {
			d.bytes()
			d.bytes()
		}
	}
	return info
}

// info waits for the reply to a stat.
func (call *sftpCall) info(ctx context.Context) (*FileInfo, error) {
	d := call.decode(ctx, fxpAttrs)
	if info := d.info(); d.err == nil {
		return &info, nil
	}
	return nil, d.err
}

// name waits for the reply to a realpath or a readlink.
func (call *sftpCall) name(ctx context.Context) (string, error) {
	d := call.decode(ctx, fxpName)
	d.word()
	name := string(d.bytes())
	return name, d.err
}

const maxHandle = 256 // as the protocol says

// A handle is an open file or directory of one server process.
type handle struct {
	*sftpClient
	id string
}

// handle waits for the reply to an open.
func (call *sftpCall) handle(ctx context.Context) (handle, error) {
	d := call.decode(ctx, fxpHandle)
	id := string(d.bytes())
	if len(id) > maxHandle { // every request in flight holds a copy
		return handle{}, errMalformed
	}
	return handle{call.client, id}, d.err
}

func (h handle) stat() *sftpCall                { return h.send(fxpFstat, h.id) }
func (h handle) set(a attrs) *sftpCall          { return h.send(fxpFsetstat, h.id, a) }
func (h handle) shut() *sftpCall                { return h.send(fxpClose, h.id) }
func (h handle) read(at int64, n int) *sftpCall { return h.send(fxpRead, h.id, at, uint32(n)) }

// data waits for the reply to a read of n bytes. At a file's end it has none.
func (call *sftpCall) data(ctx context.Context, n int) ([]byte, error) {
	d := call.decode(ctx, fxpData)
	data := d.bytes()
	switch {
	case d.err == statusEOF:
		return nil, nil
	case len(data) > n:
		return nil, errMalformed
	}
	return data, d.err
}
