package files

import (
	"bytes"
	"context"
	"io/fs"
	"slices"
	"time"

	"xops/internal/base/fault"
)

// WriteOptions say how a file gets its content.
type WriteOptions struct {
	Append  bool
	InPlace bool // rewrite the file itself, which is not atomic
	// Mode is that of a new file, less the server's umask. One with no bits for
	// group and others also says that the content is private, so that it is
	// refused where the server ignores modes.
	Mode   fs.FileMode
	Expect []byte // unless nil, what the file must hold just before it changes
	Access Access // in the place of Mode, and of what the old file has; not for appends
	TempID string // unless empty, the temporary file is TempPath(path, TempID)
}

// content is what a file is to hold. put sends a range of it.
type content struct {
	size int64
	put  func(ctx context.Context, to *stripes, at, end int64) error
}

func bytesContent(data []byte) content {
	put := func(ctx context.Context, to *stripes, at, end int64) error {
		return to.store(ctx, bytes.NewReader(data[at:]), at, end)
	}
	return content{size: int64(len(data)), put: put}
}

// Write gives a located file its content: by default all of it in one step, or
// nothing. It then also checks that the name still leads there, and that the
// file has the mode and owner that l shows, so l may be old.
func (f *Files) Write(ctx context.Context, l Location, data []byte, o WriteOptions) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	if o.Append && l.Info != nil {
		err := f.append(ctx, r.client, l, data, o)
		if err == nil {
			f.warnOfCapabilities(l, hiddenMetadata{})
		}
		return err
	}
	return f.write(ctx, r.client, l, bytesContent(data), o)
}

// A Write is one file's part in WriteAll.
type Write struct {
	At      Location
	Data    []byte
	Options WriteOptions
}

// WriteAll is Write for several paths in the round trips of one, and returns the
// outcome of each. No file is touched until all are staged and checked. Those
// that are given up because of another have ErrNotTried. If any is an append or
// in place, they go one after another instead.
func (f *Files) WriteAll(ctx context.Context, writes []Write) []error {
	outcomes := slices.Repeat([]error{ErrNotTried}, len(writes))
	var drafts []*draft
	for _, w := range writes {
		if w.Options.Append || w.Options.InPlace {
			f.writeInTurn(ctx, writes, outcomes)
			return outcomes
		}
		drafts = append(drafts, &draft{at: w.At, with: bytesContent(w.Data), options: w.Options})
	}
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return slices.Repeat([]error{err}, len(writes))
	}
	defer r.release()
	f.writeDrafts(ctx, r.client, drafts)
	for i, d := range drafts {
		outcomes[i] = d.err
	}
	return outcomes
}

func (f *Files) writeInTurn(ctx context.Context, writes []Write, outcomes []error) {
	for i, w := range writes {
		outcomes[i] = f.Write(ctx, w.At, w.Data, w.Options)
		if outcomes[i] != nil {
			return
		}
	}
}

func (f *Files) write(ctx context.Context, c *client, l Location, with content, o WriteOptions) error {
	if l.Info == nil || !o.InPlace {
		return f.writeDraft(ctx, c, &draft{at: l, with: with, options: o})
	}
	if err := c.checkLeadsTo(ctx, l); err != nil {
		return err
	}
	err := c.writeInPlace(ctx, l, with, o)
	if err == nil {
		f.warnOfCapabilities(l, hiddenMetadata{})
	}
	return err
}

func (f *Files) writeDraft(ctx context.Context, c *client, d *draft) error {
	f.writeDrafts(ctx, c, []*draft{d})
	return d.err
}

func errNotPrivate(name string, given fs.FileMode) error {
	return fault.New(fault.NotPrivate, "%q was not written: it must be private, but the server ignores modes and would "+
		"give it %04o; upload it if that is acceptable", name, given.Perm())
}

// Touch creates an empty file, or sets the times of what is there to now.
func (f *Files) Touch(ctx context.Context, l Location, mode fs.FileMode) error {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return err
	}
	defer r.release()
	c := r.client
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if l.Info != nil {
		return explain(c.setstat(l.Path, timeAttrs(time.Now())).changed(ctx), "touch", l.Path)
	}
	if !c.isOpenSSH { // it may ignore "exclusive", and empty a file that has appeared since
		return f.write(ctx, c, l, bytesContent(nil), WriteOptions{Mode: mode})
	}
	open := c.create(l.Path, mode)
	h, err := open.handle(ctx)
	if err != nil {
		return explain(open.call.outcome(err), "create", l.Path)
	}
	h.close()
	return nil
}
