package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

// copyStep bounds a copy within the server, which answers nothing else meanwhile.
const copyStep = 32 << 20

// Copy copies a located file or tree, and counts its entries. The copy appears
// whole or not at all. Only a file can take the place of another.
func (f *Files) Copy(ctx context.Context, from, to Location, inPlace bool) (copied int, err error) {
	err = f.use(ctx, func(c *sftpClient) (err error) {
		if from.Info.Mode.IsDir() {
			copied, err = c.copyTree(ctx, from, to.Path)
			return err
		}
		h, info, err := c.openChecked(ctx, from, openRead)
		if err != nil {
			return err
		}
		defer h.shut()
		with, err := h.content(ctx, from.Path, info)
		if err != nil {
			return err
		}
		copied = 1
		return f.write(ctx, c, to, WriteOptions{InPlace: inPlace, Mode: info.Mode.Perm()}, with)
	})
	return copied, err
}

// content is that of an open file, as long as it was when it was opened.
func (h handle) content(ctx context.Context, name string, info *FileInfo) (content, error) {
	if unsized(info.Size) {
		data, err := h.readRange(ctx, 0, maxUnsized, info.Size)
		if len(data) == maxUnsized {
			err = errEndless(name)
		}
		return bytesContent(data), explain(err, "read", name)
	}
	return content{info.Size, func(ctx context.Context, s *stripes, at, end int64) error {
		for ; h.extensions[extCopy] && at < end; at += copyStep {
			err := h.send(fxpExtended, extCopy, h.id, at, min(end-at, copyStep), s.handles[0].id, at).ok(ctx)
			if err == statusEOF {
				return ErrChanged(name)
			} else if err == statusDenied || err == statusUnsupported {
				break // offered, but switched off
			} else if err != nil {
				return err
			}
		}
		if at >= end {
			return nil
		}
		r, w := io.Pipe()
		defer r.Close()
		go func() {
			_, err := newStripes(h).fetch(ctx, w, at, end)
			w.CloseWithError(cmp.Or(explain(err, "read", name), ErrChanged(name)))
		}()
		return s.store(ctx, r, at, end)
	}}, nil
}

// copyTree builds the copy under a temporary name.
func (c *sftpClient) copyTree(ctx context.Context, from Location, dest string) (int, error) {
	tree, err := c.walk(ctx, from.Path)
	if err != nil {
		return 0, err
	}
	tree = slices.Insert(tree, 0, Entry{"", *from.Info})
	var dirs, others, locked []Entry
	for _, e := range tree {
		switch e.Mode.Type() {
		case 0, fs.ModeSymlink:
			others = append(others, e)
		case fs.ModeDir:
			if dirs = append(dirs, e); e.Mode&0o700 != 0o700 {
				locked = append(locked, e)
			}
		default:
			return 0, Location{Path: from.Path + e.Name, Info: &e.FileInfo}.Regular()
		}
	}
	temp := TempPath(dest, digest.Random(16))
	failed := func(e Entry, err error) error {
		if errors.Is(err, ErrUnknown) {
			return explainTemp(err, temp)
		}
		return explain(err, "create", dest+e.Name)
	}
	err = inOrder(ctx, dirs, func(e Entry) *sftpCall { return c.send(fxpMkdir, temp+e.Name, modeAttrs(e.Mode.Perm()|0o700)) }, failed)
	if err == nil {
		memory := semaphore.NewWeighted(maxWindow)
		err = inParallel(others, func(e Entry) error {
			share := min(e.Size, firstWindow) // without copy-data, the bytes pass through us
			if memory.Acquire(ctx, share) != nil {
				return context.Cause(ctx)
			}
			defer memory.Release(share)
			return explain(c.copyEntry(ctx, from.Path+e.Name, temp+e.Name, &e.FileInfo), "copy", from.Path+e.Name)
		})
	}
	if err == nil {
		slices.Reverse(locked)
		err = inOrder(ctx, locked, func(e Entry) *sftpCall { return c.send(fxpSetstat, temp+e.Name, modeAttrs(e.Mode.Perm())) }, failed)
	}
	if err == nil {
		_, err = c.rename(ctx, temp, dest, false, false)
	}
	if err != nil {
		ctx, cancel := withGrace(ctx)
		defer cancel()
		if c.removeTree(ctx, temp, tree) != nil && !errors.Is(err, ErrLeftover) {
			err = fault.New(cmp.Or(fault.CodeOf(err), fault.SFTPFailed), "a partial copy may remain at %q: %w", temp, err)
		}
	}
	return len(tree), err
}

func (c *sftpClient) copyEntry(ctx context.Context, from, to string, listed *FileInfo) error {
	if listed.Mode&fs.ModeSymlink != 0 {
		target, err := c.send(fxpReadlink, from).name(ctx)
		if err != nil {
			return err
		}
		// OpenSSH swapped the two arguments, and most servers follow it.
		if err := c.send(fxpSymlink, target, to).ok(ctx); err != nil {
			return err
		}
		_, err = c.send(fxpLstat, to).info(ctx)
		return err
	}
	open, create := c.send(fxpOpen, from, openRead, attrs{}), c.send(fxpOpen, to, openWrite|openCreate|openExclusive, modeAttrs(listed.Mode.Perm()))
	source, openErr := open.handle(ctx)
	if openErr == nil {
		defer source.shut()
	}
	dest, err := create.handle(ctx)
	if err != nil {
		return err
	}
	u := &Upload{route: &route{sftpClient: c}, stripes: newStripes(dest), at: Location{Path: to}}
	defer u.stripes.shut()
	if openErr != nil {
		return openErr
	}
	stat := source.stat()
	with, err := source.content(ctx, from, listed)
	if err == nil {
		u.size, err = with.size, with.put(ctx, u.stripes, 0, with.size)
	}
	opened, statErr := stat.info(ctx)
	if err = cmp.Or(err, statErr); err != nil {
		return err
	}
	if !opened.sameAccess(listed) || opened.Size != listed.Size {
		return ErrChanged(from)
	}
	return u.seal(ctx)
}
