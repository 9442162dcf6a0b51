package files

import (
	"context"
	"io"
	"io/fs"

	"xops/internal/base/digest"
)

const (
	ordinaryMode fs.FileMode = 0o666 // less the server's umask
	privateMode  fs.FileMode = 0o600
)

// isPrivate says that a mode keeps out all but the owner. Zero is no mode at all.
func isPrivate(mode fs.FileMode) bool { return mode.Perm() != 0 && mode&0o077 == 0 }

// create starts to open a file that does not exist yet.
func (c *client) create(name string, mode fs.FileMode) opening {
	if c.isOpenSSH {
		return c.open(name, openRead|openWrite|openCreate|openExclusive, modeAttrs(mode))
	}
	// These are the flags of sftp's put, which every server takes.
	const flags = openWrite | openCreate | openTruncate | openExclusive
	if mode == ordinaryMode {
		return c.open(name, flags, attrs{}) // ProFTPD applies its umask only if no mode is sent
	}
	return c.open(name, flags, modeAttrs(mode))
}

// A newFile is a file that we have created, while it is open.
type newFile struct {
	first   handle   // the one that created it, or the lane that ends a spread upload
	stripes *stripes // with first, and any lanes that join
}

func newFileOf(h handle) *newFile { return &newFile{first: h, stripes: newStripes(h)} }

// A lane proves that it has opened an upload's file by reading back a random mark
// that was written after it did so. Marks lie in the file's head, whose real bytes
// are written last.
const (
	headBytes = pageSize
	markBytes = 32
)

// storeSpread is store with the help of a route's lanes. r gives the file's head, and
// then all from an offset, which is headBytes for a whole file.
func (file *newFile) storeSpread(ctx context.Context, lanes *route, r io.Reader, from, size int64) error {
	head, err := readBlock(r, headBytes)
	if err != nil {
		return err
	}
	marks := &marks{first: file.first}
	file.stripes.spread(lanes, openRead|openWrite, marks.prove)
	if err := file.stripes.store(ctx, r, from, size); err != nil {
		return err
	}
	file.stripes.stopJoins()
	if err := awaitAll(ctx, marks.writes); err != nil { // or one could land on the real bytes
		return err
	}
	file.stripes.storeLast(0, head)
	last, err := file.stripes.behindAllWrites(ctx)
	if err == nil {
		file.first = last
	}
	return err
}

// marks are those of one upload.
type marks struct {
	first  handle
	writes []*call // guarded by joins.mu
}

func (m *marks) prove(ctx context.Context, j *joins, h handle) error {
	mark := digest.Random(markBytes / 2)
	var at int64
	var write *call
	j.unlessEnded(func() {
		at = int64(len(m.writes)) * markBytes
		if at < headBytes {
			write = m.first.write(at, []byte(mark))
			m.writes = append(m.writes, write)
		}
	})
	if write == nil {
		return errTooLate
	}
	// The mark has mostly landed when the read arrives, which saves a round trip.
	// But channels keep no order among them, so only a later read can fail the check.
	got, err := h.read(at, markBytes).data(ctx, markBytes)
	if err != nil || string(got) == mark {
		return err
	}
	if err := write.ok(ctx); err != nil {
		return err
	}
	got, err = h.read(at, markBytes).data(ctx, markBytes)
	if err != nil || string(got) == mark {
		return err
	}
	return ErrChanged(h.path)
}

// adopt gives the file another's owner and mode, and says whether it then has
// them. created is what it has now.
func (file *newFile) adopt(ctx context.Context, created, like *FileInfo) (bool, error) {
	h := file.first
	var changes []attrs
	if created.UID != like.UID || created.GID != like.GID {
		changes = append(changes, ownerAttrs(like)) // first, since it clears the set-ID bits
	}
	changes = append(changes, modeAttrs(like.Mode))
	// A refusal shows in the look that follows.
	for _, change := range changes {
		h.fsetstat(change)
	}
	now, err := h.look().info(ctx)
	if err != nil || now.sameAccess(like) {
		return err == nil, err
	}
	// The server may take no FSETSTAT, or have answered out of order.
	for _, change := range changes {
		if err := h.set(ctx, change); err != nil && !refused(err) {
			return false, err
		}
	}
	now, err = h.look().info(ctx)
	return err == nil && now.sameAccess(like), err
}

// seal syncs and closes the file, and checks that its name leads to size bytes.
func (file *newFile) seal(ctx context.Context, size int64) error {
	h := file.first
	if !h.client.isOpenSSH {
		return file.sealStepByStep(ctx, size)
	}
	// OpenSSH takes these after the writes that are still in flight on this channel.
	sync := h.fsync()
	byHandle := h.look()
	byName := h.client.look(h.path)
	closes := file.stripes.close()
	if err := file.stripes.settle(ctx); err != nil {
		return err
	}
	if err := firstError(file.stripes.flushing.synced(ctx), sync.synced(ctx), awaitAll(ctx, closes)); err != nil {
		return err
	}
	written, err := byHandle.info(ctx)
	if err != nil {
		return err
	}
	named, err := byName.info(ctx)
	if err == nil && (*written != *named || written.Size != size) {
		return ErrChanged(h.path)
	}
	return err
}

func (file *newFile) sealStepByStep(ctx context.Context, size int64) error {
	if err := file.stripes.finish(ctx); err != nil {
		return err
	}
	named, err := file.first.client.look(file.first.path).info(ctx)
	if err == nil && (!named.Mode.IsRegular() || named.Size != size) {
		return ErrChanged(file.first.path)
	}
	return err
}

// finish waits until all that was stored is on disk, and closes the file.
func (s *stripes) finish(ctx context.Context) error {
	h := s.handles[0]
	if err := s.settle(ctx); err != nil {
		return err
	}
	sync := h.fsync()
	if !h.client.isOpenSSH { // it may take the close first
		if err := sync.synced(ctx); err != nil {
			return err
		}
		return awaitAll(ctx, s.close()) // and may store the file only now
	}
	// Without an fsync, only the close tells of a full disk on NFS.
	closeErr := awaitAll(ctx, s.close())
	if forbidden(closeErr) {
		closeErr = nil // the request is switched off
	}
	return firstError(sync.synced(ctx), closeErr)
}
