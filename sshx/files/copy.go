package files

import (
	"context"
	"io"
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
	if from.IsDir() {
		return r.client.copyTree(ctx, from, to.Path)
	}
	source, err := r.client.openConfirmed(ctx, from, openRead)
	if err != nil {
		return 0, err
	}
	defer source.close()
	with, err := source.content(ctx, source.info.Size)
	if err != nil {
		return 0, err
	}
	options := WriteOptions{InPlace: inPlace, Mode: source.info.Mode.Perm()}
	if err := f.write(ctx, r.client, to, with, options); err != nil {
		return 0, err
	}
	return 1, nil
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
