package files

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

// endBytes is how much is compared at each end of a file. Whole seconds cannot
// tell two versions of it apart, and a larger size cannot tell an append from a rewrite.
const endBytes = 4096

// A Source is a file as it was when its download began.
type Source struct {
	Path    string
	Size    int64
	ModTime time.Time
	Ends    string // from Sample; without it, a file that grew before Fetch counts as changed
}

// Sample describes the file at a resolved path as it is now.
func (f *Files) Sample(ctx context.Context, resolved string) (Source, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return Source{}, err
	}
	defer r.release()
	file, err := r.client.openRegular(ctx, Location{Path: resolved, Info: new(FileInfo)}, openRead)
	if err != nil {
		return Source{}, explain(err, "read", resolved)
	}
	defer file.close()
	ends, endsErr := file.readEnds(file.info.Size).digest(ctx)
	if err := firstError(file.confirm(ctx), endsErr); err != nil {
		return Source{}, explain(err, "read", resolved)
	}
	return Source{Path: resolved, Size: file.info.Size, ModTime: file.info.ModTime, Ends: ends}, nil
}

// endReads are the reads of both ends of a file's first bytes.
type endReads []block

func (h handle) readEnds(size int64) endReads {
	if size == 0 {
		return nil
	}
	n := int(min(size, endBytes))
	return endReads{{call: h.read(0, n), size: n}, {call: h.read(size-int64(n), n), size: n}}
}

func (reads endReads) digest(ctx context.Context) (string, error) {
	var both []byte
	for _, read := range reads {
		data, err := read.call.data(ctx, read.size)
		if err != nil {
			return "", err
		}
		both = append(both, data...)
	}
	return digest.Sum(both), nil
}

// Fetch writes the source's Size bytes to w, on the caller's goroutine. The last
// byte follows only if the file is unchanged, or has only been appended to, which
// grew reports. Unless it is nil, progress is called from any goroutine when
// bytes arrive.
func (f *Files) Fetch(ctx context.Context, source Source, w io.Writer, progress func()) (grew bool, err error) {
	r, err := f.routeFor(ctx, source.Size)
	if err != nil {
		return false, err
	}
	defer r.release()
	l, err := r.client.recheckRegular(ctx, source.Path)
	if err != nil {
		return false, err
	}
	same := l.Info.Size == source.Size && l.Info.ModTime.Equal(source.ModTime)
	grew = l.Info.Size > source.Size && source.Ends != ""
	if !same && !grew {
		return false, ErrChanged(source.Path)
	}
	opens := openOn(r.lanesToRead(ctx, l), source.Path, openRead)
	_, err = opens[0].handle(ctx)
	d := &download{source: source, atStart: l.Info, grew: grew, stripes: newStripes(opened(ctx, opens, progress)...)}
	defer d.stripes.close()
	if err != nil {
		return false, explain(err, "open", source.Path)
	}
	err = d.run(ctx, w)
	return d.grew, explain(err, "read", source.Path)
}

// lanesToRead returns the channels that may each open l by its name.
func (r *route) lanesToRead(ctx context.Context, l Location) []*client {
	lanes := []*client{r.client}
	account, known := r.client.accountUID(ctx)
	if r.client.isOpenSSH && known && l.swapProof(account) {
		lanes = append(lanes, r.lanes[:min(len(r.lanes), maxLanes-1)]...)
	}
	return lanes
}

// A download is a source that is open on one or more lanes.
type download struct {
	source  Source // its Ends are set by the first handle, if the caller gave none
	atStart *FileInfo
	stripes *stripes
	grew    bool
}

func (d *download) run(ctx context.Context, w io.Writer) error {
	checkHandles := d.startCheckingHandles(ctx)
	held := &holdBack{w: w, left: d.source.Size, check: checkHandles}
	reached, err := d.stripes.fetch(ctx, held, 0, d.source.Size)
	if err != nil {
		return err
	}
	if reached != d.source.Size {
		return ErrChanged(d.source.Path)
	}
	if err := d.checkAtEnd(ctx); err != nil {
		return err
	}
	if len(held.last) > 0 {
		_, err = w.Write(held.last)
	}
	return err
}

// startCheckingHandles returns a function that waits to see that every handle
// has opened the source.
func (d *download) startCheckingHandles(ctx context.Context) func() error {
	var looks []handleLookup
	var ends []endReads
	for _, h := range d.stripes.handles {
		looks = append(looks, h.look())
		ends = append(ends, h.readEnds(d.source.Size))
	}
	return sync.OnceValue(func() error {
		for i := range looks {
			if err := d.checkInfo(looks[i].info(ctx)); err != nil {
				return err
			}
			if err := d.checkEnds(ctx, ends[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *download) checkAtEnd(ctx context.Context) error {
	h := d.stripes.handles[0]
	beyond := h.read(d.source.Size, 1)
	byHandle := h.look()
	byName := h.client.look(d.source.Path)
	more, err := beyond.data(ctx, 1)
	if err != nil {
		return err
	}
	if err := d.checkInfo(byHandle.info(ctx)); err != nil {
		return err
	}
	if err := d.checkInfo(byName.info(ctx)); err != nil {
		return err
	}
	switch {
	case d.grew:
		return d.checkEnds(ctx, h.readEnds(d.source.Size))
	case len(more) > 0:
		return fault.New(fault.FileChanged, "%q holds more than its size says, so it cannot be downloaded; "+
			"read it instead, or download a copy", d.source.Path)
	}
	return nil
}

// checkInfo takes the result of a look, which must show the file as it was or longer.
func (d *download) checkInfo(now *FileInfo, err error) error {
	switch {
	case missing(err):
		return ErrChanged(d.source.Path)
	case err != nil:
		return err
	case *now == *d.atStart:
		return nil
	case now.sameAccess(d.atStart) && now.Size > d.atStart.Size:
		d.grew = true
		return nil
	}
	return ErrChanged(d.source.Path)
}

func (d *download) checkEnds(ctx context.Context, reads endReads) error {
	ends, err := reads.digest(ctx)
	if err != nil {
		return err
	}
	if d.source.Ends == "" {
		d.source.Ends = ends
	}
	if ends != d.source.Ends {
		return ErrChanged(d.source.Path)
	}
	return nil
}

// holdBack passes on nothing before its check, and never the last byte.
type holdBack struct {
	check func() error
	w     io.Writer
	left  int64
	last  []byte
}

func (h *holdBack) Write(p []byte) (int, error) {
	if err := h.check(); err != nil {
		return 0, err
	}
	n := len(p)
	h.left -= int64(n)
	if h.left == 0 {
		h.last = slices.Clone(p[n-1:])
		p = p[:n-1]
	}
	_, err := h.w.Write(p)
	return n, err
}
