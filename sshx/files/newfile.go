package files

import (
	"context"
	"io"
	"io/fs"
	"slices"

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
	first   handle   // the one that created it
	stripes *stripes // with first, and any that spread adds
}

func newFileOf(h handle) *newFile { return &newFile{first: h, stripes: newStripes(h)} }

// spread opens the file on more lanes. They can only go by its name, so each
// must read back a random mark that was written after it opened the file. The
// first lane sends a block of r in each of those two round trips.
func (file *newFile) spread(ctx context.Context, lanes []*client, r io.Reader) (sent int64, err error) {
	const markAt = 2 * maxBlock // where the next block will overwrite it
	sendBlock := func() error {
		at := sent
		sent += maxBlock
		return file.stripes.store(ctx, r, at, sent)
	}
	opens := openOn(lanes, file.first.path, openRead|openWrite)
	err = sendBlock()
	others := newStripes(opened(ctx, opens, file.first.progress)...)
	defer others.close()
	if err != nil {
		return sent, err
	}

	mark := digest.Random(16)
	marked := file.first.write(markAt, []byte(mark))
	if err := sendBlock(); err != nil {
		return sent, err
	}

	// The mark has mostly landed when the reads arrive, which saves a round trip.
	// But channels keep no order among them, so only a later read can fail the check.
	all := slices.Concat(file.stripes.handles, others.handles)
	lacking, _ := firstWithout(ctx, all, mark, markAt)
	if err := marked.ok(ctx); err != nil {
		return sent, err
	}
	if lacking >= 0 {
		lacking, err = firstWithout(ctx, all, mark, markAt)
	}
	if lacking == 0 && refused(err) {
		return sent, nil // a server that only takes files in gets one lane
	}
	if lacking >= 0 {
		return sent, firstError(err, ErrChanged(file.first.path))
	}

	others.handles = nil // they are the file's to close now
	file.stripes.handles = all[:min(len(all), maxLanes)]
	if len(all) > maxLanes {
		file.stripes.flusher = &all[maxLanes]
	}
	return sent, nil
}

// firstWithout returns the index of the first handle that does not read mark at
// an offset, and that read's error. It returns -1 if all do.
func firstWithout(ctx context.Context, handles []handle, mark string, at int64) (int, error) {
	var reads []*call
	for _, h := range handles {
		reads = append(reads, h.read(at, len(mark)))
	}
	for i, read := range reads {
		got, err := read.data(ctx, len(mark))
		if string(got) != mark {
			return i, err
		}
	}
	return -1, nil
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
	// OpenSSH keeps the order of one channel's requests, but not of several channels'.
	if len(file.stripes.handles) > 1 {
		if err := file.stripes.settle(ctx); err != nil {
			return err
		}
	}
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
