package files

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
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
	From    int64 // Fetch leaves out the bytes before it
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
	r, l, err := f.routeToRead(ctx, source)
	if err != nil {
		return false, err
	}
	defer r.release()
	same := l.Info.Size == source.Size && l.Info.ModTime.Equal(source.ModTime)
	grew = l.Info.Size > source.Size && source.Ends != ""
	if !same && !grew {
		return false, ErrChanged(source.Path)
	}
	h, err := r.client.open(source.Path, openRead, attrs{}).handle(ctx)
	if err != nil {
		return false, explain(err, "open", source.Path)
	}
	h.progress = progress
	d := &download{source: source, atStart: l.Info, first: h, stripes: newStripes(h)}
	defer d.stripes.close()
	d.grew.Store(grew)
	d.startCheckingFirst(ctx)
	if f.canSpreadReads(ctx, r, l) {
		d.stripes.spread(r, openRead, d.prove)
	}
	err = d.run(ctx, w)
	return d.grew.Load(), explain(err, "read", source.Path)
}

// routeToRead returns the route for a download, and what it shows at the source's path.
func (f *Files) routeToRead(ctx context.Context, source Source) (*route, Location, error) {
	r, err := f.routeFor(ctx, source.Size)
	if err != nil {
		return nil, Location{}, err
	}
	l, err := r.client.recheckRegular(ctx, source.Path)
	if err == nil && r.startsTooSoon() && !f.canSpreadReads(ctx, r, l) {
		r.release()
		r, err = f.oneLaneRoute(ctx)
		if err != nil {
			return nil, Location{}, err
		}
		l, err = r.client.recheckRegular(ctx, source.Path)
	}
	if err != nil {
		r.release()
		return nil, Location{}, err
	}
	return r, l, nil
}

func (f *Files) canSpreadReads(ctx context.Context, r *route, l Location) bool {
	if f.sudo {
		return r.canSpread(l, 0)
	}
	account, known := r.client.accountUID(ctx)
	return known && r.canSpread(l, account)
}

// A download is a source that is open on one or more lanes. Their proofs run
// beside it, and change nothing of it but grew.
type download struct {
	source  Source
	atStart *FileInfo
	first   handle
	stripes *stripes
	grew    atomic.Bool

	// firstEnds waits to see that the first handle has opened the source, and returns its ends.
	firstEnds func() (string, error)
}

func (d *download) run(ctx context.Context, w io.Writer) error {
	checkFirst := func() error {
		_, err := d.firstEnds()
		return err
	}
	held := &holdBack{w: w, left: d.source.Size - d.source.From, check: checkFirst}
	reached, err := d.stripes.fetch(ctx, held, d.source.From, d.source.Size)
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

func (d *download) startCheckingFirst(ctx context.Context) {
	look := d.first.look()
	reads := d.first.readEnds(d.source.Size)
	d.firstEnds = sync.OnceValues(func() (string, error) {
		if err := d.checkInfo(look.info(ctx)); err != nil {
			return "", err
		}
		ends, err := reads.digest(ctx)
		if err == nil && d.source.Ends != "" && ends != d.source.Ends {
			return "", ErrChanged(d.source.Path)
		}
		return ends, err
	})
}

// prove compares a lane's handle with the first.
func (d *download) prove(ctx context.Context, j *joins, h handle) error {
	look := h.look()
	ends := h.readEnds(d.source.Size)
	found, err := look.info(ctx)
	if err := firstError(d.checkInfo(found, err), d.checkEnds(ctx, ends)); err != nil {
		return err
	}
	if found.Size == d.atStart.Size {
		return nil
	}
	// A longer file is the same one only if the first handle's has grown as well.
	var again *handleLookup
	j.unlessEnded(func() { again = new(d.first.look()) })
	if again == nil {
		return errTooLate
	}
	now, err := again.info(ctx)
	if err == nil && now.Size < found.Size {
		return ErrChanged(d.source.Path)
	}
	return err
}

func (d *download) checkAtEnd(ctx context.Context) error {
	h := d.stripes.quickestFlow().handles[0]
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
	case d.grew.Load():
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
		d.grew.Store(true)
		return nil
	}
	return ErrChanged(d.source.Path)
}

func (d *download) checkEnds(ctx context.Context, reads endReads) error {
	ends, err := reads.digest(ctx)
	if err != nil {
		return err
	}
	want, err := d.firstEnds()
	if err == nil && ends != want {
		return ErrChanged(d.source.Path)
	}
	return err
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
