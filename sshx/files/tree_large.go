package files

import (
	"bytes"
	"context"
	"io"
	"slices"

	"xops/internal/base/digest"
)

// Lanes write out of order, so a file that was cut off has holes near its end.
const (
	holeSearch = 256 << 20 // how far back they are looked for
	holeSample = 128       // bytes that are read of each block
)

// A Skipper is content that can leave out bytes more cheaply than by reading them.
type Skipper interface {
	// SkipTo goes on to an offset, counted from the content's start.
	SkipTo(offset int64) error
}

func (file TreeFile) tempID() string { return digest.SumString(file.SHA256 + file.Name)[:32] }

// PartName is the name that a large file has while it arrives. It fits no other content.
func (file TreeFile) PartName() string { return TempPath(file.Name, file.tempID()) }

// upload leaves what has arrived if it fails, for the next call to go on from.
func (f *filling) upload(ctx context.Context, file TreeFile, content io.Reader) error {
	if file.Arrived > 0 {
		return explain(f.goOn(ctx, file, content), "write", f.root+file.PartName())
	}
	f.sent.Add(file.Size)
	staged, err := f.files.Stage(ctx, f.root+file.Name, StageOptions{ID: file.tempID(), Size: file.Size})
	if err != nil {
		return err
	}
	if err := staged.send(ctx, content); err != nil {
		staged.leave(ctx)
		return err
	}
	f.writes.Go(func() error { // the next file need not wait for these round trips
		if err := staged.complete(ctx); err != nil {
			staged.leave(ctx)
			return err
		}
		defer staged.Abort(ctx)
		return staged.Commit(ctx)
	})
	return nil
}

// leave is Abort, but removes nothing.
func (s *Staged) leave(ctx context.Context) {
	s.exists = false
	s.Abort(ctx)
}

// goOn completes a file from its first hole. Whether the part before that is right
// shows in the digest of the whole, which Fill checks.
func (f *filling) goOn(ctx context.Context, file TreeFile, content io.Reader) error {
	r, err := f.files.routeFor(ctx, file.Size)
	if err != nil {
		return err
	}
	defer r.release()
	part, err := r.client.recheckRegular(ctx, f.root+file.PartName())
	if err != nil {
		return err
	}
	h, err := r.client.open(part.Path, openRead|openWrite, attrs{}).handle(ctx)
	if err != nil {
		return err
	}
	open := newFileOf(h)
	defer open.stripes.close()
	from, err := h.firstHole(ctx, part.Info.Size)
	if err != nil {
		return err
	}
	f.sent.Add(headBytes + file.Size - from)

	rest, err := withoutMiddle(content, from)
	if err != nil {
		return errReading(err)
	}
	if r.canSpread(part, part.Info.UID) {
		err = open.storeSpread(ctx, r, rest, from, file.Size)
	} else {
		err = open.storeEnds(ctx, rest, from, file.Size)
	}
	if err != nil {
		return err
	}
	if err := open.seal(ctx, file.Size); err != nil {
		return err
	}
	return r.client.renameToNew(ctx, part.Path, f.root+file.Name)
}

// firstHole returns an offset before which no block seems to be missing. Real
// zeros only make it earlier than need be.
func (h handle) firstHole(ctx context.Context, size int64) (int64, error) {
	start := max(size-holeSearch, headBytes)
	var samples []*call
	for at := start; at < size; at += safeBlock {
		samples = append(samples, h.read(at, holeSample))
	}
	whole := start
	for i, sample := range samples {
		data, err := sample.data(ctx, holeSample)
		if err != nil || !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) {
			return whole, err
		}
		whole = start + int64(i)*safeBlock
	}
	return whole, nil
}

// withoutMiddle gives the head of content, which an upload writes last, and then all from an offset.
func withoutMiddle(content io.Reader, from int64) (io.Reader, error) {
	head := make([]byte, headBytes)
	_, err := io.ReadFull(content, head)
	if err != nil {
		return nil, err
	}
	if skipper, canSkip := content.(Skipper); canSkip {
		err = skipper.SkipTo(from)
	} else {
		_, err = io.CopyN(io.Discard, content, from-headBytes)
	}
	return io.MultiReader(bytes.NewReader(head), content), err
}

// storeEnds is storeSpread on one channel.
func (file *newFile) storeEnds(ctx context.Context, r io.Reader, from, size int64) error {
	if err := file.stripes.store(ctx, r, 0, headBytes); err != nil {
		return err
	}
	return file.stripes.store(ctx, r, from, size)
}
