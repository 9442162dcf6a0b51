package files

import (
	"bytes"
	"context"
	"io/fs"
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
// nothing.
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

func (f *Files) write(ctx context.Context, c *client, l Location, with content, o WriteOptions) error {
	switch {
	case l.Info == nil:
		return f.create(ctx, c, l.Path, with, o.Mode)
	case o.InPlace:
		err := c.writeInPlace(ctx, l, with, o.Expect)
		if err == nil {
			f.warnOfCapabilities(l, hiddenMetadata{})
		}
		return err
	}
	return f.replace(ctx, c, replacement{at: l, with: with, options: o})
}

// create makes a file appear complete where there was none.
func (f *Files) create(ctx context.Context, c *client, dest string, with content, mode fs.FileMode) error {
	sent := mode
	if mode != ordinaryMode && !isPrivate(mode) {
		umask, err := c.umask(ctx, dest)
		if err != nil {
			return err
		}
		sent &^= umask
	}
	s, err := c.stage(ctx, dest, randomTempPath(dest), sent)
	if err != nil {
		return err
	}
	if isPrivate(mode) && !isPrivate(s.created.Info.Mode) {
		return s.end(ctx, errNotPrivate(dest, s.created.Info.Mode))
	}
	err = explain(s.fillWith(ctx, with), "write", dest)
	if err == nil {
		err = s.Commit(ctx)
	}
	if err != nil {
		return s.end(ctx, err)
	}
	if s.Abort(ctx) {
		f.warn("%q, a second name of the new file, %v", s.temp, ErrLeftover)
	}
	return nil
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
		return f.create(ctx, c, l.Path, bytesContent(nil), mode)
	}
	open := c.create(l.Path, mode)
	h, err := open.handle(ctx)
	if err != nil {
		return explain(open.call.outcome(err), "create", l.Path)
	}
	h.close()
	return nil
}
