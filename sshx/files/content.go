package files

import (
	"bytes"
	"cmp"
	"context"
	"io/fs"

	"xops/internal/base/fault"
)

// maxUnsized bounds the search for the end of a file that reports no size.
const maxUnsized = 16 << 20

// unsized is true of files under /proc and /sys, which claim no size or one
// page whatever they hold.
func unsized(size int64) bool { return size == 0 || size == 4096 }

func errEndless(name string) error {
	return fault.New(fault.TooLarge, "%q reports no size and has no end within %d bytes; read it in pieces from the start", name, maxUnsized)
}

// A Chunk is a piece of a file.
type Chunk struct {
	Data   []byte
	Offset int64
	Size   int64 // of the whole file; for one that reports none, as far as it was read
	EOF    bool
}

// Read returns up to limit bytes of a located file, in two round trips. A
// negative offset counts from the end.
func (f *Files) Read(ctx context.Context, l Location, offset, limit int64) (chunk Chunk, err error) {
	err = f.use(ctx, func(c *sftpClient) (err error) {
		chunk, err = c.read(ctx, l, offset, limit)
		return err
	})
	return chunk, explain(err, "read", l.Path)
}

func (c *sftpClient) read(ctx context.Context, l Location, offset, limit int64) (Chunk, error) {
	h, info, confirm, err := c.openRegular(ctx, l, openRead)
	if err != nil {
		return Chunk{}, err
	}
	defer h.shut()
	size, start, want := info.Size, offset, limit+1 // the extra byte tells whether more follows
	if offset < 0 {
		if start = max(size+offset, 0); unsized(size) {
			start, want = 0, maxUnsized
		}
	}
	data, err := h.readRange(ctx, start, want, size)
	if err = cmp.Or(confirm(), err); err != nil {
		return Chunk{}, err
	}
	end, eof := start+int64(len(data)), int64(len(data)) < want
	if eof && (len(data) > 0 || start == 0) || len(data) > 0 && end > size {
		size = end
	}
	if offset < 0 && want == maxUnsized {
		if !eof {
			return Chunk{}, errEndless(l.Path)
		}
		start = max(end+offset, 0)
		data = data[start:]
	}
	return Chunk{data[:min(int64(len(data)), limit)], start, size, eof && int64(len(data)) <= limit}, nil
}

// readRange reads what the file's size promises all at once, and any more one
// request after another, as generated files need.
func (h handle) readRange(ctx context.Context, at, n, size int64) ([]byte, error) {
	end := at + n
	known := min(max(size, at), end)
	buf := bytes.NewBuffer(make([]byte, 0, known-at))
	ask := func(at int64) *sftpCall { return h.read(at, int(min(end-at, safeBlock))) }
	var next *sftpCall
	if known < end {
		next = ask(known)
	}
	at, err := newStripes(h).fetch(ctx, buf, at, known)
	for err == nil && at >= known && at < end {
		var data []byte
		if data, err = next.data(ctx, int(end-at)); len(data) == 0 {
			break
		}
		buf.Write(data)
		if at += int64(len(data)); at < end {
			next = ask(at)
		}
	}
	return buf.Bytes(), err
}

// openRegular opens a located file, and looks at its path again meanwhile.
// confirm tells whether the handle is that file, and not one that took its name
// for a moment.
func (c *sftpClient) openRegular(ctx context.Context, l Location, flags uint32) (h handle, info *FileInfo, confirm func() error, err error) {
	if err := l.Regular(); err != nil {
		return h, nil, nil, err
	}
	open := c.send(fxpOpen, l.Path, flags, attrs{})
	now, moved := c.recheck(ctx, l.Path)
	if h, err = open.handle(ctx); err != nil {
		return h, nil, nil, err
	}
	if err := cmp.Or(moved, now.Regular()); err != nil {
		h.shut()
		return h, nil, nil, err
	}
	stat := h.stat()
	return h, now.Info, func() error {
		opened, err := stat.info(ctx)
		if err == nil && !opened.sameAccess(now.Info) {
			return ErrChanged(l.Path)
		}
		return err
	}, nil
}

// openChecked is openRegular for callers that cannot take back what they do next.
func (c *sftpClient) openChecked(ctx context.Context, l Location, flags uint32) (handle, *FileInfo, error) {
	h, info, confirm, err := c.openRegular(ctx, l, flags)
	if err == nil {
		if err = confirm(); err != nil {
			h.shut()
		}
	}
	return h, info, explain(err, "open", l.Path)
}

func (a *FileInfo) sameAccess(b *FileInfo) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID
}

// WriteOptions say how a file gets its content.
type WriteOptions struct {
	Append  bool
	InPlace bool        // rewrite the file itself, which is not atomic
	Mode    fs.FileMode // of a new file, less the server's umask
	Expect  []byte      // unless nil, what the file must hold just before it changes
}

// content is what a file is to hold. put sends a range of it.
type content struct {
	size int64
	put  func(ctx context.Context, s *stripes, at, end int64) error
}

func bytesContent(data []byte) content {
	return content{int64(len(data)), func(ctx context.Context, s *stripes, at, end int64) error {
		return s.store(ctx, bytes.NewReader(data[at:]), at, end)
	}}
}

// Write gives a located file its content: by default all of it in one step, or
// nothing.
func (f *Files) Write(ctx context.Context, l Location, data []byte, o WriteOptions) error {
	return f.use(ctx, func(c *sftpClient) error {
		if o.Append && l.Info != nil {
			return c.append(ctx, l, data)
		}
		return f.write(ctx, c, l, o, bytesContent(data))
	})
}

func (f *Files) write(ctx context.Context, c *sftpClient, l Location, o WriteOptions, with content) error {
	switch {
	case l.Info == nil:
		return c.createWhole(ctx, l.Path, o.Mode, with)
	case !o.InPlace:
		return f.replace(ctx, c, l, o.Expect, with)
	}
	h, info, err := c.openChecked(ctx, l, openWrite)
	if err != nil {
		return err
	}
	defer h.shut()
	if err := c.holds(ctx, l, o.Expect); err != nil {
		return err
	}
	return h.rewrite(ctx, l.Path, info, with)
}

// holds checks a file's content byte for byte, since its time is too coarse.
func (c *sftpClient) holds(ctx context.Context, l Location, expect []byte) error {
	if expect == nil {
		return nil
	}
	now, err := c.read(ctx, l, 0, int64(len(expect)))
	if err == statusMissing || err == nil && !(now.EOF && bytes.Equal(now.Data, expect)) {
		return ErrChanged(l.Path)
	}
	return explain(err, "read", l.Path)
}

// append leaves the file itself in place, for the sake of its other writers.
func (c *sftpClient) append(ctx context.Context, l Location, data []byte) error {
	h, info, err := c.openChecked(ctx, l, openWrite|openAppend)
	if err != nil {
		return err
	}
	defer h.shut()
	s := newStripes(h)
	// The offset is for servers that ignore the append flag.
	if err := s.store(ctx, bytes.NewReader(data), info.Size, info.Size+int64(len(data))); err != nil {
		return halfDone(err, "append to", l.Path)
	}
	return halfDone(s.finish(ctx), "append to", l.Path)
}

// rewrite changes the content of an open file. What lies past the old end goes
// first, so that a full disk leaves the old content whole.
func (h handle) rewrite(ctx context.Context, name string, old *FileInfo, with content) error {
	s, shared := newStripes(h), min(old.Size, with.size)
	if err := cmp.Or(with.put(ctx, s, shared, with.size), s.settle(ctx)); err != nil {
		if h.set(sizeAttrs(old.Size)).ok(ctx) == nil {
			return explain(err, "write", name)
		}
		return halfDone(err, "write", name)
	}
	err := cmp.Or(with.put(ctx, s, 0, shared), s.settle(ctx))
	if err == nil && with.size < old.Size {
		err = h.set(sizeAttrs(with.size)).ok(ctx)
	}
	if err == nil && old.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		err = h.set(modeAttrs(old.Mode)).ok(ctx) // writing clears these bits
	}
	if err == nil {
		err = s.finish(ctx)
	}
	return halfDone(err, "write", name)
}

// finish waits until all that was stored is on disk.
func (s *stripes) finish(ctx context.Context) error {
	if err := s.settle(ctx); err != nil {
		return err
	}
	return s.handles[0].sync().synced(ctx)
}

// halfDone is the error of work that takes several steps, after the first.
func halfDone(err error, action, name string) error {
	if err == nil {
		return nil
	}
	return fault.Unknown("the work on %q stopped partway, so look at it before trying again: %v", name, explain(err, action, name))
}
