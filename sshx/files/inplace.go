package files

import (
	"bytes"
	"context"

	"xops/internal/base/fault"
)

// This file holds the only writes that open a file that already exists. On a
// server that is not OpenSSH, each comes after keepsContent.

// maxAppendByCopy bounds a file that must pass through the gateway to be appended to.
const maxAppendByCopy = 64 << 20

// append leaves the file itself in place where it can, for the sake of its other writers.
func (f *Files) append(ctx context.Context, c *client, l Location, data []byte, o WriteOptions) error {
	if !o.Access.IsZero() {
		return fault.New(fault.InvalidArguments, "an append cannot set a mode or an owner; write the whole file")
	}
	if err := c.checkLeadsTo(ctx, l); err != nil {
		return err
	}
	keeps, err := c.keepsContent(ctx, l.Path, openWrite)
	if err != nil {
		return err
	}
	if !keeps {
		return f.appendByCopy(ctx, c, l, data, o)
	}
	appends, err := c.keepsContent(ctx, l.Path, openWrite|openAppend)
	if err != nil {
		return err
	}
	if appends {
		return c.appendInPlace(ctx, l, data, openWrite|openAppend)
	}
	// ProFTPD denies the append flag unless it is configured to allow it.
	if err := c.appendInPlace(ctx, l, data, openWrite); err != nil {
		return err
	}
	f.warn("this server does not append, so the text was written at the end of %q; "+
		"what another program added at that moment may be lost", l.Path)
	return nil
}

func (c *client) appendInPlace(ctx context.Context, l Location, data []byte, flags openFlags) error {
	file, err := c.openConfirmed(ctx, l, flags)
	if err != nil {
		return err
	}
	s := newStripes(file.handle)
	defer s.close()
	s.oneAtATime = !c.isOpenSSH
	// The offset is for servers that ignore the append flag.
	end := file.info.Size
	err = s.store(ctx, bytes.NewReader(data), end, end+int64(len(data)))
	if err == nil {
		err = s.finish(ctx)
	}
	return s.explainInPlace(err, "append to", l.Path)
}

// appendByCopy is for a server that empties a file when it is opened for writing.
func (f *Files) appendByCopy(ctx context.Context, c *client, l Location, data []byte, o WriteOptions) error {
	file, err := c.openConfirmed(ctx, l, openRead)
	if err != nil {
		return err
	}
	defer file.close()
	oldSize := file.info.Size
	if oldSize > maxAppendByCopy {
		return fault.New(fault.TooLarge, "%q was left alone: this server can only append by copying the file, "+
			"which is over %d MiB; write to another file", l.Path, maxAppendByCopy>>20)
	}
	put := func(ctx context.Context, to *stripes, _, end int64) error {
		if err := file.copyThroughGateway(ctx, to, 0, oldSize); err != nil {
			return err
		}
		return to.store(ctx, bytes.NewReader(data), oldSize, end)
	}
	return f.writeDraft(ctx, c, &draft{
		at:         Location{Path: l.Path, Info: file.info},
		with:       content{size: oldSize + int64(len(data)), put: put},
		options:    o,
		extendsOld: true,
	})
}

func (c *client) writeInPlace(ctx context.Context, l Location, with content, o WriteOptions) error {
	keeps, err := c.keepsContent(ctx, l.Path, openWrite)
	if err != nil {
		return err
	}
	if !keeps {
		return fault.New(fault.SFTPFailed, "%q was left alone: this server empties a file that is opened for writing, "+
			"or refuses to change it; leave out inPlace", l.Path)
	}
	r, err := c.beginRewrite(ctx, l, with, o.Access)
	if err != nil {
		return err
	}
	defer r.stripes.close()
	if err := c.checkContent(ctx, l, o.Expect); err != nil {
		return err
	}
	return r.run(ctx)
}

// A rewrite changes the content of an open file.
type rewrite struct {
	file    *openFile
	stripes *stripes
	with    content
	like    *FileInfo // the mode and owner that it is to have
}

// beginRewrite opens the file, and changes nothing. If the file will have to be
// cut, it makes sure first that the server takes that request.
func (c *client) beginRewrite(ctx context.Context, l Location, with content, a Access) (*rewrite, error) {
	file, err := c.openRegular(ctx, l, openWrite)
	if err != nil {
		return nil, explain(err, "open", l.Path)
	}
	if with.size < file.info.Size {
		err = file.checkCanCut(ctx)
	}
	if err == nil {
		err = file.confirm(ctx)
	}
	if err != nil {
		file.close()
		return nil, explain(err, "rewrite", l.Path)
	}
	return &rewrite{file: file, stripes: newStripes(file.handle), with: with, like: a.Over(file.info)}, nil
}

func (file *openFile) checkCanCut(ctx context.Context) error {
	c := file.client
	if c.isOpenSSH {
		return file.set(ctx, attrs{})
	}
	return c.onScratchFile(ctx, file.path, scratchText, func(scratch string) error {
		h, err := c.open(scratch, openWrite, attrs{}).handle(ctx)
		if err != nil {
			return err
		}
		cutErr := h.set(ctx, sizeAttrs(1))
		closeErr := h.close().ok(ctx)
		if err := firstError(cutErr, closeErr); err != nil {
			return err
		}
		info, err := c.look(scratch).info(ctx)
		if err == nil && info.Size != 1 {
			return fault.New(fault.SFTPFailed, "%q was left alone: this server cannot make a file shorter; "+
				"remove the file and write it anew", file.path)
		}
		return err
	})
}

// run writes what lies past the old end first, so that a full disk leaves the
// old content whole.
func (r *rewrite) run(ctx context.Context) error {
	old := r.file.info
	if !r.like.sameAccess(old) { // first, since the content may be meant for fewer readers
		adopted, err := newFileOf(r.file.handle).adopt(ctx, old, r.like)
		if !adopted {
			return halfDone(firstError(err, errAccessRefused(r.file.path, r.like)), "write", r.file.path)
		}
	}
	overlap := min(old.Size, r.with.size)
	if err := r.put(ctx, overlap, r.with.size); err != nil {
		if r.file.set(ctx, sizeAttrs(old.Size)) == nil {
			return explain(err, "write", r.file.path)
		}
		return r.stripes.explainInPlace(err, "write", r.file.path)
	}
	return r.stripes.explainInPlace(r.overwrite(ctx, overlap), "write", r.file.path)
}

func (r *rewrite) overwrite(ctx context.Context, overlap int64) error {
	old := r.file.info
	if err := r.put(ctx, 0, overlap); err != nil {
		return err
	}
	if r.with.size < old.Size {
		if err := r.file.set(ctx, sizeAttrs(r.with.size)); err != nil {
			return err
		}
		r.stripes.tookData = true
	}
	if r.like.Mode&setIDBits != 0 { // writing clears these bits
		if err := r.file.set(ctx, modeAttrs(r.like.Mode)); err != nil {
			return err
		}
	}
	return r.stripes.finish(ctx)
}

func (r *rewrite) put(ctx context.Context, at, end int64) error {
	if err := r.with.put(ctx, r.stripes, at, end); err != nil {
		return err
	}
	return r.stripes.settle(ctx)
}

// explainInPlace is halfDone, unless the server forbade the very first write.
func (s *stripes) explainInPlace(err error, action, name string) error {
	if forbidden(err) && !s.tookData {
		return explain(err, action, name)
	}
	return halfDone(err, action, name)
}
