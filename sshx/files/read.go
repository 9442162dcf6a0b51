package files

import (
	"bytes"
	"context"

	"xops/internal/base/fault"
)

const (
	maxUnsized = 16 << 20 // bounds the search for the end of a file that reports no size
	pageSize   = 4096
)

// unsized is true of files under /proc and /sys, which claim no size or one
// page whatever they hold.
func unsized(size int64) bool { return size == 0 || size == pageSize }

// A Chunk is a piece of a file.
type Chunk struct {
	Data   []byte
	Offset int64
	Size   int64 // of the whole file; for one that reports none, as far as it was read
	EOF    bool
}

// Read returns up to limit bytes of a located file, in two round trips. A
// negative offset counts from the end.
func (f *Files) Read(ctx context.Context, l Location, offset, limit int64) (Chunk, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return Chunk{}, err
	}
	defer r.release()
	file, err := r.client.openRegular(ctx, l, openRead)
	if err != nil {
		return Chunk{}, explain(err, "read", l.Path)
	}
	defer file.close()
	chunk, readErr := file.readChunk(ctx, offset, limit)
	if err := firstError(file.confirm(ctx), readErr); err != nil {
		return Chunk{}, explain(err, "read", l.Path)
	}
	return chunk, nil
}

// An openFile is a file that existed, and what its path showed as it was opened.
type openFile struct {
	handle
	info   *FileInfo
	opened handleLookup
}

// openRegular opens a located file, and looks at its path again meanwhile.
// Nothing read from it may be used before confirm.
func (c *client) openRegular(ctx context.Context, l Location, flags openFlags) (*openFile, error) {
	if err := l.Regular(); err != nil {
		return nil, err
	}
	open := c.open(l.Path, flags, attrs{})
	now, pathErr := c.recheckRegular(ctx, l.Path)
	h, err := open.handle(ctx)
	if err != nil {
		return nil, err
	}
	if pathErr != nil {
		h.close()
		return nil, pathErr
	}
	return &openFile{handle: h, info: now.Info, opened: h.look()}, nil
}

// confirm checks that the handle is the file at the path, and not one that took
// its name for a moment.
func (file *openFile) confirm(ctx context.Context) error {
	opened, err := file.opened.info(ctx)
	if err == nil && !opened.sameAccess(file.info) {
		return ErrChanged(file.path)
	}
	return err
}

// openConfirmed is openRegular for callers that cannot take back what they do next.
func (c *client) openConfirmed(ctx context.Context, l Location, flags openFlags) (*openFile, error) {
	file, err := c.openRegular(ctx, l, flags)
	if err != nil {
		return nil, explain(err, "open", l.Path)
	}
	if err := file.confirm(ctx); err != nil {
		file.close()
		return nil, explain(err, "open", l.Path)
	}
	return file, nil
}

func (file *openFile) readChunk(ctx context.Context, offset, limit int64) (Chunk, error) {
	size := file.info.Size
	if offset < 0 && unsized(size) {
		whole, err := file.readUnsized(ctx, size)
		start := max(int64(len(whole))+offset, 0)
		return chunkOf(whole[start:], start, int64(len(whole)), limit), err
	}
	if offset < 0 {
		offset = max(size+offset, 0)
	}
	data, err := file.readRange(ctx, offset, limit+1, size) // the extra byte tells whether more follows
	end := offset + int64(len(data))
	sawEnd := int64(len(data)) <= limit
	// Nothing at an offset past the end does not show where the end is.
	if sawEnd && (len(data) > 0 || offset == 0) || len(data) > 0 && end > size {
		size = end
	}
	return chunkOf(data, offset, size, limit), err
}

// chunkOf takes data that is longer than limit unless the file ends with it.
func chunkOf(data []byte, offset, size, limit int64) Chunk {
	length := int64(len(data))
	return Chunk{Data: data[:min(length, limit)], Offset: offset, Size: size, EOF: length <= limit}
}

// readUnsized reads all of a file whose size means nothing.
func (h handle) readUnsized(ctx context.Context, claimedSize int64) ([]byte, error) {
	data, err := h.readRange(ctx, 0, maxUnsized, claimedSize)
	if len(data) == maxUnsized {
		return nil, fault.New(fault.TooLarge, "%q reports no size and has no end within %d bytes; "+
			"read it in pieces from the start", h.path, maxUnsized)
	}
	return data, err
}

// readRange reads up to n bytes: what the file's size promises all at once, and
// any more one request after another, as generated files need.
func (h handle) readRange(ctx context.Context, at, n, size int64) ([]byte, error) {
	end := at + n
	promised := min(max(size, at), end)
	// The spare room keeps a file that has just grown from doubling the buffer.
	buf := bytes.NewBuffer(make([]byte, 0, min(promised-at+safeBlock, n)))
	ask := func(at int64) *call { return h.read(at, int(min(end-at, safeBlock))) }
	var next *call
	if promised < end {
		next = ask(promised)
	}
	at, err := newStripes(h).fetch(ctx, buf, at, promised)
	if err != nil || at < promised {
		return buf.Bytes(), err
	}
	for at < end {
		data, err := next.data(ctx, int(end-at))
		if len(data) == 0 {
			return buf.Bytes(), err
		}
		buf.Write(data)
		at += int64(len(data))
		if at < end {
			next = ask(at)
		}
	}
	return buf.Bytes(), nil
}

// checkContent compares a file with expect byte for byte, since its time is too
// coarse to show a change. A nil expect asks for no check.
func (c *client) checkContent(ctx context.Context, l Location, expect []byte) error {
	if expect == nil {
		return nil
	}
	file, err := c.openToCompare(ctx, l)
	if err != nil {
		return err
	}
	defer file.close()
	return file.compare(ctx, expect)
}

func (c *client) openToCompare(ctx context.Context, l Location) (*openFile, error) {
	file, err := c.openRegular(ctx, l, openRead)
	if missing(err) {
		return nil, ErrChanged(l.Path)
	}
	return file, explain(err, "read", l.Path)
}

func (file *openFile) compare(ctx context.Context, expect []byte) error {
	size := int64(len(expect))
	beyond := file.read(size, 1)
	reached, fetchErr := newStripes(file.handle).fetch(ctx, &comparer{path: file.path, rest: expect}, 0, size)
	more, beyondErr := beyond.data(ctx, 1)
	if err := firstError(file.confirm(ctx), fetchErr, beyondErr); err != nil {
		return explain(err, "read", file.path)
	}
	if reached < size || len(more) > 0 {
		return ErrChanged(file.path)
	}
	return nil
}

// A comparer takes only the bytes that it expects, and keeps none.
type comparer struct {
	path string
	rest []byte
}

func (c *comparer) Write(p []byte) (int, error) {
	if !bytes.HasPrefix(c.rest, p) {
		return 0, ErrChanged(c.path)
	}
	c.rest = c.rest[len(p):]
	return len(p), nil
}
