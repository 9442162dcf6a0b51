package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
)

// smallFileMemory bounds the small files that the whole process holds for sending.
var smallFileMemory = semaphore.NewWeighted(16 << 20)

// A TreeFile is a file to be made, by its name below a root.
type TreeFile struct {
	Name    string
	Size    int64
	Mode    fs.FileMode
	ModTime time.Time
	SHA256  string
}

// A Supply calls put once with the content of each wanted file, in any order and
// from any number of goroutines. Files are given by their index.
type Supply func(ctx context.Context, wanted []int, put func(index int, content io.Reader) error) error

// ErrDigest is the error for content that is not what its digest promised.
func ErrDigest(name string) error {
	return fault.New(fault.DigestMismatch, "the copy of %q does not have the digest that was approved, so it was "+
		"not put in place; the source has probably changed, so call again when nothing is writing to it", name)
}

// A filling is one call of Fill. Many small files go through tar, large ones as
// uploads do, and the rest one by one.
type filling struct {
	*Batch
	root  string
	wants []TreeFile

	packers *packers        // nil if tar is not used
	writes  *errgroup.Group // of small files

	mu       sync.Mutex
	unpacked []int // the files that went over SFTP, and have yet to be checked
}

// Fill makes new files below root, a private directory that has their parents.
// When it returns nil, each is on disk and was seen there to have its digest.
func (b *Batch) Fill(ctx context.Context, root string, files []TreeFile, supply Supply) error {
	f := &filling{Batch: b, root: root, wants: files}
	all := make([]int, len(files))
	for i := range all {
		all[i] = i
	}
	f.packers = b.startPackers(ctx, root, files)
	defer f.packers.close()
	if err := f.send(ctx, all, supply); err != nil {
		return err
	}

	// tar's own words are not kept, so SFTP finds out what is wrong, if anything is.
	failed := f.packers.finish(ctx)
	f.packers = nil
	if len(failed) > 0 {
		if err := f.sendAgain(ctx, failed, supply); err != nil {
			return err
		}
	}
	return f.checkUnpacked(ctx)
}

func (f *filling) send(ctx context.Context, wanted []int, supply Supply) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var writing context.Context
	f.writes, writing = errgroup.WithContext(ctx)
	f.writes.SetLimit(f.AtOnce())
	err := supply(writing, wanted, func(index int, content io.Reader) error { return f.put(writing, index, content) })
	if err != nil {
		stop(err)
	}
	return firstError(f.writes.Wait(), err)
}

func (f *filling) sendAgain(ctx context.Context, wanted []int, supply Supply) error {
	var removals []Op
	for _, i := range wanted {
		removals = append(removals, RemoveOp(f.root+f.wants[i].Name, false).Optional())
	}
	if _, err := f.Do(ctx, removals); err != nil {
		return err
	}
	return f.send(ctx, wanted, supply)
}

func (f *filling) put(ctx context.Context, index int, content io.Reader) error {
	file := f.wants[index]
	packed, err := f.packers.put(ctx, index, file, content)
	if packed || err != nil {
		return err
	}
	f.mu.Lock()
	f.unpacked = append(f.unpacked, index)
	f.mu.Unlock()
	if file.Size > SmallFile {
		return f.upload(ctx, file, content)
	}

	if smallFileMemory.Acquire(ctx, file.Size) != nil {
		return context.Cause(ctx)
	}
	data := make([]byte, file.Size)
	_, readErr := io.ReadFull(content, data)
	if readErr != nil {
		smallFileMemory.Release(file.Size)
		return errReading(readErr)
	}
	f.writes.Go(func() error {
		defer smallFileMemory.Release(file.Size)
		name := f.root + file.Name
		return explain(f.write(ctx, name, data), "write", name)
	})
	return nil
}

func errReading(cause error) error { return fmt.Errorf("reading the source: %w", cause) }

func (f *filling) write(ctx context.Context, name string, data []byte) error {
	h, err := f.client.create(name, privateMode).handle(ctx)
	if err != nil {
		return err
	}
	blocks := newStripes(h)
	defer blocks.close()
	if err := blocks.store(ctx, bytes.NewReader(data), 0, int64(len(data))); err != nil {
		return err
	}
	return blocks.finish(ctx)
}

func (f *filling) upload(ctx context.Context, file TreeFile, content io.Reader) error {
	staged, err := f.files.Stage(ctx, f.root+file.Name, StageOptions{ID: digest.Random(16), Size: file.Size})
	if err != nil {
		return err
	}
	defer staged.Abort(ctx)
	if err := staged.Fill(ctx, content); err != nil {
		return err
	}
	return staged.Commit(ctx)
}

// checkUnpacked does what tree.sh does for the files that it unpacks.
func (f *filling) checkUnpacked(ctx context.Context) error {
	slices.Sort(f.unpacked)
	var written []Entry
	var modes, times []Op
	for _, i := range f.unpacked {
		file := f.wants[i]
		written = append(written, Entry{Name: file.Name, FileInfo: FileInfo{Size: file.Size}})
		modes = append(modes, f.BestEffort(ModeOp(f.root+file.Name, file.Mode)))
		times = append(times, f.BestEffort(TimeOp(f.root+file.Name, false, file.ModTime)))
	}
	sums, err := f.Digests(ctx, f.root, written, false)
	if err != nil {
		return err
	}
	for k, i := range f.unpacked {
		if sums[k] != f.wants[i].SHA256 {
			return ErrDigest(f.root + f.wants[i].Name)
		}
	}
	_, err = f.Do(ctx, modes, times)
	return err
}

// BestEffort lets a server that is not OpenSSH refuse op, since some keep no modes
// or times at all. The caller looks at what came of it: see Obeys.
func (b *Batch) BestEffort(op Op) Op {
	op.optional = !b.client.isOpenSSH
	return op
}

// Sync returns once files below root, which an earlier call wrote, are on disk.
func (b *Batch) Sync(ctx context.Context, root string, names []string) error {
	if len(names) >= minPacked {
		h := b.begin(ctx, "sync", root, "")
		defer h.close()
		if h != nil && h.succeeded(ctx) {
			return nil
		}
	}
	return inParallel(b.client, names, func(name string) error {
		h, err := b.client.open(root+name, openRead, attrs{}).handle(ctx)
		if err == nil {
			err = newStripes(h).finish(ctx)
		}
		return explain(err, "sync", root+name)
	})
}
