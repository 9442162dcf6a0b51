package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

// TempPath names the temporary file of a transfer, beside its destination.
func TempPath(dest, id string) string { return path.Join(path.Dir(dest), ".xops-transfer-"+id+".tmp") }

// An Upload is a temporary file on its way to a destination. All its steps use
// the connection that created it.
type Upload struct {
	*route
	stripes *stripes
	at      Location
	size    int64
}

// Create makes a file that only the account can open, to take size bytes. The
// path must be resolved. After an error other than ErrLeftover no file is left.
func (f *Files) Create(ctx context.Context, temp string, size int64) (*Upload, error) {
	r, err := f.route(ctx, size)
	if err != nil {
		return nil, err
	}
	u, err := r.create(ctx, temp, size, 0o600)
	if err != nil {
		r.release()
	}
	return u, err
}

func (r *route) create(ctx context.Context, temp string, size int64, mode fs.FileMode) (*Upload, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	open := r.send(fxpOpen, temp, openRead|openWrite|openCreate|openExclusive, modeAttrs(mode))
	at, moved := r.recheck(ctx, temp)
	// Learn whether the file was made even if the caller has given up.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	h, err := open.handle(ctx)
	switch {
	case refused(err) && at.Info != nil:
		return nil, ErrExists(temp)
	case refused(err):
		return nil, explain(err, "create a file in", path.Dir(temp))
	case err != nil:
		return nil, explainTemp(open.outcome(err), temp)
	case moved != nil:
		h.shut()
		if r.change(ctx, fxpRemove, temp) != nil {
			return nil, fmt.Errorf("%w; %q %w", moved, temp, ErrLeftover)
		}
		return nil, moved
	}
	return &Upload{r, newStripes(h), at, size}, nil
}

// ErrLeftover marks a failure after which a temporary file may exist.
var ErrLeftover = errors.New("may remain on the node")

// explainTemp is explain for making a temporary file. A reply that is lost there
// leaves no doubt about the destination.
func explainTemp(err error, temp string) error {
	if errors.Is(err, ErrUnknown) {
		return fault.New(fault.ConnectionLost, "the node stopped answering before the destination was touched, and %q %w; try again", temp, ErrLeftover)
	}
	return explain(err, "create", temp)
}

// withGrace gives tidying up a little time of its own once ctx has ended.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	const grace = 2 * time.Second
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() { stop(); cancel() }
}

// Close gives the connection back. It removes nothing.
func (u *Upload) Close() {
	u.stripes.shut()
	u.release()
}

// Fill writes exactly the declared number of bytes from r, syncs them and closes
// the file. It reads r on the caller's goroutine.
func (u *Upload) Fill(ctx context.Context, r io.Reader) error {
	sent, err := u.spread(ctx, r)
	if err == nil {
		err = u.stripes.store(ctx, r, sent, u.size)
	}
	if err == nil {
		err = u.seal(ctx)
	}
	return explain(err, "write", u.at.Path)
}

// spread opens the file on the other lanes. They can only go by its name, so
// each must read back a random mark that was written after it opened the file.
// The first lane sends a block of r in each of those three round trips.
func (u *Upload) spread(ctx context.Context, r io.Reader) (sent int64, err error) {
	const markAt int64 = 3 * maxBlock
	if len(u.lanes) == 0 || u.size < smallFile || u.at.Info == nil || !u.at.swapProof(u.at.Info.UID) {
		return 0, nil
	}
	s, first, mark := u.stripes, u.stripes.handles[0], digest.Random(16)
	sendBlock := func() error {
		sent += maxBlock
		return s.store(ctx, r, sent-maxBlock, sent)
	}
	opens := openOn(u.lanes, u.at.Path, openRead|openWrite)
	err = sendBlock()
	others := newStripes(opened(ctx, opens)...)
	defer others.shut()
	if err != nil {
		return sent, err
	}
	marked := first.send(fxpWrite, first.id, markAt, mark)
	if err := cmp.Or(sendBlock(), marked.ok(ctx)); err != nil {
		return sent, err
	}
	readMark := func(h handle) *sftpCall { return h.read(markAt, len(mark)) }
	reads := append(s.each(readMark), others.each(readMark)...)
	if err := sendBlock(); err != nil {
		return sent, err
	}
	for i, read := range reads {
		got, err := read.data(ctx, len(mark))
		if i == 0 && refused(err) {
			return sent, nil // a server that only takes files in
		}
		if string(got) != mark {
			return sent, cmp.Or(err, ErrChanged(u.at.Path))
		}
	}
	if s.handles, others.handles = append(s.handles, others.handles...), nil; len(s.handles) > maxLanes {
		s.handles, s.flusher = s.handles[:maxLanes], &s.handles[maxLanes]
	}
	return sent, nil
}

// seal syncs and closes the file, and checks that its name still leads to it.
func (u *Upload) seal(ctx context.Context) error {
	s := u.stripes
	// OpenSSH, whose extension this is, keeps the order of one channel's requests.
	if len(s.handles) > 1 || !u.extensions[extSync] {
		if err := s.settle(ctx); err != nil {
			return err
		}
	}
	flush, held, named := s.handles[0].sync(), s.handles[0].stat(), u.send(fxpLstat, u.at.Path)
	closes := s.each(handle.shut)
	s.handles = nil
	err := cmp.Or(s.settle(ctx), s.flushing.synced(ctx), flush.synced(ctx))
	for _, call := range closes {
		err = cmp.Or(err, call.ok(ctx))
	}
	file, statErr := held.info(ctx)
	name, nameErr := named.info(ctx)
	if err = cmp.Or(err, statErr, nameErr); err == nil && (*file != *name || file.Size != u.size) {
		return ErrChanged(u.at.Path)
	}
	return err
}

// sync starts an fsync, or returns nil if the server offers none.
func (h handle) sync() *sftpCall {
	if !h.extensions[extSync] {
		return nil
	}
	return h.send(fxpExtended, extSync, h.id)
}

// synced waits for what sync started. A file that cannot be synced is no error.
func (call *sftpCall) synced(ctx context.Context) error {
	if call == nil {
		return nil
	}
	if err := call.ok(ctx); err != statusInvalid && err != statusUnsupported {
		return err
	}
	return nil
}

// Publish gives the filled file its name in one step. After ErrUnknown that may
// have happened; after any other error it has not. leftover says that the file
// also still has its temporary name.
func (u *Upload) Publish(ctx context.Context, dest string, overwrite bool) (leftover bool, err error) {
	if overwrite {
		l, err := u.recheck(ctx, dest)
		if err == nil && l.Info != nil {
			err = l.Regular()
		}
		if err != nil {
			return false, err
		}
	}
	return u.rename(ctx, u.at.Path, dest, overwrite, true)
}

var errNoReplace = fault.New(fault.SFTPUnavailable, "this SFTP server cannot replace a file in one step (it lacks posix-rename); "+
	"choose a new name, or use inPlace: true where the tool offers it")

// rename moves from to dest. Only a hard link is sure to leave an existing name
// alone: some servers overwrite on a plain rename, and others look first.
func (c *sftpClient) rename(ctx context.Context, from, dest string, overwrite, linkable bool) (leftover bool, err error) {
	if overwrite {
		if !c.extensions[extRename] {
			return false, errNoReplace
		}
		return false, explain(c.change(ctx, fxpExtended, extRename, from, dest), "replace", dest)
	}
	if linkable && c.extensions[extLink] {
		if err := c.change(ctx, fxpExtended, extLink, from, dest); err == nil {
			return c.send(fxpRemove, from).ok(ctx) != nil, nil
		} else if !refused(err) {
			return false, explain(err, "create", dest)
		}
	}
	if err := c.absent(ctx, dest); err != nil {
		return false, err
	}
	err = c.change(ctx, fxpRename, from, dest)
	if refused(err) && fault.Is(c.absent(ctx, dest), fault.FileExists) {
		return false, ErrExists(dest)
	}
	return false, explain(err, "create", dest)
}

func (c *sftpClient) absent(ctx context.Context, name string) error {
	_, err := c.send(fxpLstat, name).info(ctx)
	switch err {
	case nil:
		return ErrExists(name)
	case statusMissing:
		return nil
	}
	return explain(err, "look at", name)
}

// Remove removes one file or link. One that is already gone is no error.
func (f *Files) Remove(ctx context.Context, name string) error {
	return f.use(ctx, func(c *sftpClient) error {
		if err := c.change(ctx, fxpRemove, name); err != statusMissing {
			return explain(err, "remove", name)
		}
		return nil
	})
}

// Download writes the file at a resolved path to w, on the caller's goroutine.
// The last byte follows only if the file still has the given size and time.
func (f *Files) Download(ctx context.Context, name string, size int64, modTime time.Time, w io.Writer) error {
	r, err := f.route(ctx, size)
	if err != nil {
		return err
	}
	defer r.release()
	home := r.send(fxpStat, ".")
	l, err := r.recheck(ctx, name)
	if err = cmp.Or(err, l.Regular()); err != nil {
		return err
	}
	if l.Info.Size != size || !l.Info.ModTime.Equal(modTime) {
		return ErrChanged(name)
	}
	lanes := []*sftpClient{r.sftpClient}
	// SFTP does not tell the account's number, but its home has it.
	if account, err := home.info(ctx); err == nil && l.swapProof(account.UID) {
		lanes = append(lanes, r.lanes[:min(len(r.lanes), maxLanes-1)]...)
	}
	opens := openOn(lanes, name, openRead)
	_, err = opens[0].handle(ctx)
	s := newStripes(opened(ctx, opens)...)
	defer s.shut()
	if err != nil {
		return explain(err, "open", name)
	}
	return explain(s.download(ctx, l, w), "read", name)
}

func (s *stripes) download(ctx context.Context, l Location, w io.Writer) error {
	// Whole seconds cannot tell two versions of a file apart, so every handle
	// must also show the same bytes at both ends.
	const sample = 4096
	size := l.Info.Size
	stats := s.each(handle.stat)
	heads := s.each(func(h handle) *sftpCall { return h.read(0, sample) })
	tails := s.each(func(h handle) *sftpCall { return h.read(max(size-sample, 0), sample) })
	held := &holdBack{w: w, left: size, check: sync.OnceValue(func() error {
		return cmp.Or(unchanged(ctx, l, stats...), alike(ctx, l, heads, sample), alike(ctx, l, tails, sample))
	})}
	if reached, err := s.fetch(ctx, held, 0, size); reached != size {
		return cmp.Or(err, ErrChanged(l.Path))
	}
	first := s.handles[0]
	beyond := first.read(size, 1)
	if err := unchanged(ctx, l, first.stat(), first.send(fxpLstat, l.Path)); err != nil {
		return err
	}
	if more, err := beyond.data(ctx, 1); err != nil || len(more) > 0 {
		return cmp.Or(err, fault.New(fault.FileChanged, "%q holds more than its size says; read it with xops_read_file", l.Path))
	}
	if size > 0 {
		_, err := w.Write(held.last)
		return err
	}
	return nil
}

// unchanged checks that each stat shows what the location did.
func unchanged(ctx context.Context, l Location, stats ...*sftpCall) error {
	for _, stat := range stats {
		info, err := stat.info(ctx)
		if err == statusMissing || err == nil && *info != *l.Info {
			return ErrChanged(l.Path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func alike(ctx context.Context, l Location, reads []*sftpCall, n int) error {
	want, _ := reads[0].data(ctx, n)
	for _, read := range reads {
		if got, err := read.data(ctx, n); err != nil || !bytes.Equal(got, want) {
			return cmp.Or(err, ErrChanged(l.Path))
		}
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
	if h.left -= int64(n); h.left == 0 {
		p, h.last = p[:n-1], slices.Clone(p[n-1:])
	}
	_, err := h.w.Write(p)
	return n, err
}
