package files

import (
	"context"
	"encoding/binary"
	"io/fs"
	"time"
)

const maxHandle = 256 // bytes, as the protocol says

func (c *call) answered() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// wait returns the body of the reply, which must be of the given kind. Any
// status but success is a *refusal.
func (c *call) wait(ctx context.Context, kind byte) *decoder {
	select {
	case <-c.done:
	case <-ctx.Done():
		if !c.answered() {
			c.client.abandoned.Store(true)
			return &decoder{err: context.Cause(ctx)}
		}
	}
	if c.err != nil {
		return &decoder{err: c.err}
	}
	body := &decoder{rest: c.reply[bodyAt:]}
	if c.reply[0] == fxpStatus {
		code := status(body.uint32())
		if code != statusOK {
			return &decoder{err: &refusal{status: code, request: c.request.name, message: string(body.bytes())}}
		}
	}
	if c.reply[0] != kind {
		return &decoder{err: errMalformed}
	}
	return body
}

// ok waits for a request whose only answer is a status.
func (c *call) ok(ctx context.Context) error { return c.wait(ctx, fxpStatus).err }

// changed is ok for a request that changes the node.
func (c *call) changed(ctx context.Context) error { return c.outcome(c.ok(ctx)) }

// outcome marks err as unanswered unless the request was refused or never sent.
func (c *call) outcome(err error) error {
	if err == nil || refused(err) || c.sent.IsZero() {
		return err
	}
	return &unanswered{cause: err}
}

// synced waits for an fsync, if there was one. A file that cannot be synced is no error.
func (c *call) synced(ctx context.Context) error {
	if c == nil {
		return nil
	}
	err := c.ok(ctx)
	if hasStatus(err, statusInvalid) || forbidden(err) {
		return nil
	}
	return err
}

// info waits for the reply to a stat.
func (c *call) info(ctx context.Context) (*FileInfo, error) {
	d := c.wait(ctx, fxpAttrs)
	info := d.info()
	if d.err != nil {
		return nil, d.err
	}
	return &info, nil
}

// name waits for the reply to a realpath or a readlink.
func (c *call) name(ctx context.Context) (string, error) {
	d := c.wait(ctx, fxpName)
	d.uint32() // the count, which is 1
	name := string(d.bytes())
	return name, d.err
}

// data waits for the reply to a read of n bytes. At a file's end it has none.
func (c *call) data(ctx context.Context, n int) ([]byte, error) {
	d := c.wait(ctx, fxpData)
	data := d.bytes()
	switch {
	case hasStatus(d.err, statusEOF):
		return nil, nil
	case len(data) > n:
		return nil, errMalformed
	}
	return data, d.err
}

// An opening is an open or opendir under way.
type opening struct {
	path string
	call *call
}

func (o opening) handle(ctx context.Context) (handle, error) {
	d := o.call.wait(ctx, fxpHandle)
	id := d.bytes()
	if len(id) > maxHandle { // every request in flight holds a copy
		return handle{}, errMalformed
	}
	h := handle{client: o.call.client, id: string(id), path: o.path}
	if d.err == nil {
		h.openTook = o.call.took
	}
	return h, d.err
}

// blockSizes returns how much the server reads and writes in one request.
func (c *client) blockSizes(ctx context.Context) (read, write int) {
	if c.limits == nil {
		return safeBlock, safeBlock
	}
	d := c.limits.wait(ctx, fxpExtendedReply)
	d.uint64() // the longest packet
	read = blockWithin(d.uint64())
	write = blockWithin(d.uint64())
	return read, write
}

func blockWithin(stated uint64) int {
	if stated == 0 {
		return safeBlock
	}
	return int(min(stated, maxBlock))
}

// A decoder reads the fields of a reply. After an error it reads zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) take(n uint32) []byte {
	if d.err == nil && uint64(n) > uint64(len(d.rest)) {
		d.err = errMalformed
	}
	if d.err != nil {
		return nil
	}
	field := d.rest[:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) uint32() uint32 {
	field := d.take(4)
	if d.err != nil {
		return 0
	}
	return binary.BigEndian.Uint32(field)
}

func (d *decoder) uint64() uint64 {
	field := d.take(8)
	if d.err != nil {
		return 0
	}
	return binary.BigEndian.Uint64(field)
}

func (d *decoder) bytes() []byte { return d.take(d.uint32()) }

func (d *decoder) info() FileInfo {
	info := FileInfo{Mode: fs.ModeIrregular}
	flags := d.uint32()
	if flags&attrSize != 0 {
		info.Size = int64(d.uint64())
		if info.Size < 0 {
			d.err = errMalformed
		}
	}
	if flags&attrOwner != 0 {
		info.UID = d.uint32()
		info.GID = d.uint32()
	}
	if flags&attrMode != 0 {
		info.Mode = fileMode(d.uint32())
	}
	if flags&attrTimes != 0 {
		d.uint32() // the access time
		info.ModTime = time.Unix(int64(d.uint32()), 0).UTC()
	}
	if flags&attrExtended != 0 {
		for pairs := d.uint32(); pairs > 0 && d.err == nil; pairs-- {
			d.bytes()
			d.bytes()
		}
	}
	return info
}

const fileTypeBits = 0o170000

var fileTypes = map[uint32]fs.FileMode{
	0o100000: 0,
	0o040000: fs.ModeDir,
	0o120000: fs.ModeSymlink,
	0o010000: fs.ModeNamedPipe,
	0o140000: fs.ModeSocket,
	0o060000: fs.ModeDevice,
	0o020000: fs.ModeDevice | fs.ModeCharDevice,
}

func fileMode(bits uint32) fs.FileMode {
	mode, known := fileTypes[bits&fileTypeBits]
	if !known {
		mode = fs.ModeIrregular
	}
	mode |= fs.FileMode(bits).Perm()
	for bit, flag := range specialBits {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
