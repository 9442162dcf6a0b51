package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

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
	// Arrived is the size of the file's PartName, if an earlier call left that on a server that Obeys.
	Arrived int64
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

	awaitDirs func() error
	packers   *packers        // nil if tar is not used
	writes    *errgroup.Group // of small files, and the ends of large ones

	sent atomic.Int64 // bytes of content

	mu       sync.Mutex
	unpacked []int // the files that went over SFTP, and have yet to be checked
}

// Fill makes directories, parents first, and files below root, which is private. It
// returns how many bytes it sent. Unless it fails, each file is on disk and was
// seen there to have its digest.
func (b *Batch) Fill(ctx context.Context, root string, dirs []string, files []TreeFile, supply Supply) (sent int64, err error) {
	f := &filling{Batch: b, root: root, wants: files}
	f.awaitDirs = sync.OnceValue(func() error { return f.makeDirs(ctx, dirs) })
	go f.awaitDirs() // tar makes those that it needs, and so does not wait
	err = f.run(ctx, supply)
	return f.sent.Load(), firstError(f.awaitDirs(), err)
}

// makeDirs takes a directory that tar has made first.
func (f *filling) makeDirs(ctx context.Context, dirs []string) error {
	c := f.client
	var refusedDirs []string
	var refusals []error
	for i, err := range inOrder(ctx, c, dirs, func(dir string) *call { return c.mkdir(f.root+dir, modeAttrs(ownerAll)) }) {
		if err != nil && !refused(err) {
			return explain(err, "create", f.root+dirs[i])
		}
		if err != nil {
			refusedDirs = append(refusedDirs, f.root+dirs[i])
			refusals = append(refusals, err)
		}
	}
	found, err := f.Look(ctx, refusedDirs...)
	for i, info := range found {
		if info == nil || !info.Mode.IsDir() {
			return explain(refusals[i], "create", refusedDirs[i])
		}
	}
	return err
}

func (f *filling) run(ctx context.Context, supply Supply) error {
	all := make([]int, len(f.wants))
	for i := range all {
		all[i] = i
	}
	f.packers = f.startPackers(ctx, f.root, f.wants)
	defer f.packers.close()
	if err := f.send(ctx, all, supply); err != nil {
		return err
	}
	failed := f.packers.finish(ctx)
	f.packers = nil
	spoilt, err := f.checkUnpacked(ctx)
	if err != nil {
		return err
	}
	for _, i := range spoilt {
		if f.wants[i].Arrived == 0 {
			return ErrDigest(f.root + f.wants[i].Name)
		}
		f.wants[i].Arrived = 0
	}

	// What tar has failed on goes over SFTP, which says what is wrong, if anything is.
	// So does a file whose earlier part turns out to be of no use.
	again := slices.Concat(failed, spoilt)
	if len(again) == 0 {
		return nil
	}
	if err := f.sendAgain(ctx, again, supply); err != nil {
		return err
	}
	spoilt, err = f.checkUnpacked(ctx)
	if err == nil && spoilt != nil {
		return ErrDigest(f.root + f.wants[spoilt[0]].Name)
	}
	return err
}

func (f *filling) send(ctx context.Context, wanted []int, supply Supply) error {
	sending, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var writing context.Context
	f.writes, writing = errgroup.WithContext(sending)
	f.writes.SetLimit(f.AtOnce())
	err := supply(writing, wanted, func(index int, content io.Reader) error { return f.put(writing, index, content) })
	if err != nil {
		stop(err)
		return firstError(f.writes.Wait(), err)
	}
	// What checks the files starts while the last of them are on their way.
	shares := slices.DeleteFunc(shareOut(f.entriesOf(f.unpacked)), (*digestShare).isQuickToRead)
	f.keepSpares(ctx, len(shares))
	return f.writes.Wait()
}

func (f *filling) entriesOf(indexes []int) []Entry {
	entries := make([]Entry, len(indexes))
	for k, i := range indexes {
		entries[k] = Entry{Name: f.wants[i].Name, FileInfo: FileInfo{Size: f.wants[i].Size}}
	}
	return entries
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
	if file.Size <= SmallFile {
		f.sent.Add(file.Size)
	}
	packed, err := f.packers.put(ctx, index, file, content)
	if packed || err != nil {
		return err
	}
	if err := f.awaitDirs(); err != nil {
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

// checkUnpacked does what tree.sh does for the files that it unpacks. It returns
// those that do not have their digest.
func (f *filling) checkUnpacked(ctx context.Context) (spoilt []int, err error) {
	unpacked := f.unpacked
	f.unpacked = nil
	setAttributes := sync.OnceValue(func() error { return f.setAttributes(ctx, unpacked) })
	barsTheCheck := func(i int) bool { return !isReadable(f.wants[i].Mode) }
	if f.Obeys() && !slices.ContainsFunc(unpacked, barsTheCheck) {
		go setAttributes()
	}
	sums, err := f.Digests(ctx, f.root, f.entriesOf(unpacked), false)
	if err := firstError(err, setAttributes()); err != nil {
		return nil, err
	}
	for k, i := range unpacked {
		if sums[k] != f.wants[i].SHA256 {
			spoilt = append(spoilt, i)
		}
	}
	return spoilt, nil
}

// isReadable says that a mode lets the account read its own file back.
func isReadable(mode fs.FileMode) bool { return mode&0o400 != 0 }

func (f *filling) setAttributes(ctx context.Context, indexes []int) error {
	var modes, times []Op
	for _, i := range indexes {
		file := f.wants[i]
		modes = append(modes, f.BestEffort(ModeOp(f.root+file.Name, file.Mode)))
		times = append(times, f.BestEffort(TimeOp(f.root+file.Name, false, file.ModTime)))
	}
	_, err := f.Do(ctx, modes, times)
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
		h := b.begin(ctx, helperJob{name: "sync", dir: root})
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
