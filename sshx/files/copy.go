package files

import (
	"context"
	"io"
	"io/fs"
)

// copyStep bounds a copy within the server, which answers nothing else meanwhile.
const copyStep = 32 << 20

// Copy copies a located file or tree, and counts its entries. The copy appears
// whole or not at all. Only a file can take the place of another.
func (f *Files) Copy(ctx context.Context, from, to Location, inPlace bool) (copied int, err error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return 0, err
	}
	defer r.release()
	var forced fs.FileMode
	if to.Info == nil { // a file that is replaced keeps its own mode
		forced, err = r.client.forcedMode(ctx, to.Path)
		if err != nil {
			return 0, err
		}
	}
	if from.IsDir() {
		copied, err = f.copyTree(ctx, r.client, from, to.Path, tempPathOr(to.Path, f.tempID), forced)
	} else {
		copied = 1
		err = f.copyFile(ctx, r.client, from, to, inPlace, forced)
	}
	if err != nil {
		return 0, err
	}
	if forced != 0 {
		f.warn("this server ignores modes, so %q has its default ones, even if the source is private", to.Path)
	}
	return copied, nil
}

func (f *Files) copyFile(ctx context.Context, c *client, from, to Location, inPlace bool, forced fs.FileMode) error {
	source, err := c.openConfirmed(ctx, from, openRead)
	if err != nil {
		return err
	}
	defer source.close()
	if err := checkFileMode(from.Path, source.info.Mode, forced); err != nil {
		return err
	}
	with, err := source.content(ctx, source.info.Size)
	if err != nil {
		return err
	}
	return f.write(ctx, c, to, with, WriteOptions{InPlace: inPlace, Mode: source.info.Mode.Perm(), TempID: f.tempID})
}

// content is that of an open file, as long as it was when it was opened.
func (h handle) content(ctx context.Context, size int64) (content, error) {
	if unsized(size) {
		data, err := h.readUnsized(ctx, size)
		return bytesContent(data), explain(err, "read", h.path)
	}
	return content{size: size, put: h.copyRange}, nil
}

// copyRange copies within the server where it can.
func (h handle) copyRange(ctx context.Context, to *stripes, at, end int64) error {
	for h.client.isOpenSSH && h.client.offers(extCopy) && at < end {
		n := min(end-at, copyStep)
		err := h.copyTo(to.handles[0], at, n).ok(ctx)
		if forbidden(err) {
			break // offered, but switched off
		}
		if hasStatus(err, statusEOF) {
			return ErrChanged(h.path)
		}
		if err != nil {
			return err
		}
		to.tookData = true
		at += n
	}
	return h.copyThroughGateway(ctx, to, at, end)
}

func (h handle) copyThroughGateway(ctx context.Context, to *stripes, at, end int64) error {
	if at >= end {
		return nil
	}
	r, w := io.Pipe()
	fetched := make(chan error, 1)
	go func() {
		reached, err := newStripes(h).fetch(ctx, w, at, end)
		if err == nil && reached < end {
			err = ErrChanged(h.path)
		}
		w.Close()
		fetched <- err
	}()
	storeErr := to.store(ctx, r, at, end)
	r.Close()
	// The fetch must have ended before the caller closes its handle.
	if err := <-fetched; err != nil && err != io.ErrClosedPipe {
		return explain(err, "read", h.path)
	}
	return storeErr
}
