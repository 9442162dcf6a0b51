package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/internal/base/digest"
	"xops/internal/base/localfile"
	"xops/internal/base/order"
	"xops/internal/base/text"
)

// MaxKept is the size limit of one kept file.
const MaxKept = 128 << 20

const (
	keptLockName    = "lock"
	unfinishedMark  = "unfinished-"
	concurrentSyncs = 8

	// sweepGrace protects a file between its Put and the record that names it.
	sweepGrace = time.Minute
)

// Kept is a directory of private files, each named by its SHA-256. It holds what
// does not fit a record. Any number of processes may share it.
type Kept struct{ Dir string }

// Put stores each content, and returns the digests in the same order. Content
// that was there already counts as new from now on.
func (k Kept) Put(contents ...[]byte) (sums []string, err error) {
	if len(contents) == 0 {
		return nil, nil
	}
	if err := MakeDir(k.Dir); err != nil {
		return nil, err
	}
	var writers errgroup.Group
	writers.SetLimit(concurrentSyncs)
	begun := map[string]bool{}
	for _, content := range contents {
		sum := digest.Sum(content)
		sums = append(sums, sum)
		if !begun[sum] {
			begun[sum] = true
			writers.Go(func() error { return k.put(sum, content) })
		}
	}
	if err := writers.Wait(); err != nil {
		return nil, err
	}
	return sums, SyncDir(k.Dir)
}

func (k Kept) put(sum string, content []byte) error {
	if len(content) > MaxKept {
		return fmt.Errorf("%d bytes are too many to keep; the limit is %d MiB", len(content), MaxKept>>20)
	}
	if k.renew(sum) == nil {
		return nil
	}
	f, err := os.CreateTemp(k.Dir, unfinishedMark)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return k.locked(func() error { return os.Rename(f.Name(), filepath.Join(k.Dir, sum)) })
}

// renew makes a file young again, if it is there and sound.
func (k Kept) renew(sum string) error {
	if _, err := k.Get(sum); err != nil {
		return err
	}
	now := time.Now()
	return k.locked(func() error { return os.Chtimes(filepath.Join(k.Dir, sum), now, now) })
}

// locked keeps a sweep from removing a file that it last saw before a Put.
func (k Kept) locked(do func() error) error {
	lock, err := Lock(filepath.Join(k.Dir, keptLockName))
	if err != nil {
		return err
	}
	defer lock.Close()
	return do()
}

// Get returns the content that has this digest. The error for content that has
// expired is fs.ErrNotExist.
func (k Kept) Get(sum string) ([]byte, error) {
	if !isDigest(sum) {
		return nil, fmt.Errorf("nothing is kept as %q: %w", text.Clip(sum, hashDigits), fs.ErrNotExist)
	}
	path := filepath.Join(k.Dir, sum)
	content, err := localfile.Read(path, MaxKept)
	if err != nil {
		return nil, err
	}
	if digest.Sum(content) != sum {
		return nil, fmt.Errorf("%s does not match its digest, so it was changed or damaged", path)
	}
	return content, nil
}

func isDigest(name string) bool { return len(name) == hashDigits && isID(name) }

// Bounds say what a sweep leaves. A zero MaxAge leaves only what is in use.
type Bounds struct {
	MaxAge   time.Duration
	MaxBytes int64                 // beyond this the oldest files go; 0 is no limit
	InUse    func(sum string) bool // if set, what must stay whatever its age
}

// Sweep removes what is out of bounds, and what a crash left unfinished, but
// nothing that was put in the last minute. It returns how many bytes remain.
func (k Kept) Sweep(bounds Bounds) (remaining int64, err error) {
	files, err := k.oldestFirst()
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		remaining += onDisk(file.Size())
	}
	for _, file := range files {
		age := time.Since(file.ModTime())
		isWanted := isDigest(file.Name()) && age < bounds.MaxAge && (bounds.MaxBytes == 0 || remaining <= bounds.MaxBytes)
		if isWanted || age < sweepGrace || bounds.InUse != nil && bounds.InUse(file.Name()) {
			continue
		}
		removed, err := k.removeIfUntouched(file)
		if err != nil {
			return remaining, err
		}
		if removed {
			remaining -= onDisk(file.Size())
		}
	}
	return remaining, nil
}

// onDisk counts whole blocks, so that a limit on bytes also limits the number of files.
func onDisk(size int64) int64 {
	const block = 4096
	return (size + block - 1) / block * block
}

func (k Kept) oldestFirst() ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(k.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if !isDigest(entry.Name()) && !strings.HasPrefix(entry.Name(), unfinishedMark) {
			continue
		}
		if info, err := entry.Info(); err == nil { // or else another sweep has taken it
			files = append(files, info)
		}
	}
	order.Sort(files, func(a, b fs.FileInfo) int {
		return cmp.Or(a.ModTime().Compare(b.ModTime()), strings.Compare(a.Name(), b.Name()))
	})
	return files, nil
}

func (k Kept) removeIfUntouched(seen fs.FileInfo) (removed bool, err error) {
	path := filepath.Join(k.Dir, seen.Name())
	err = k.locked(func() error {
		now, err := os.Lstat(path)
		if err != nil || !now.ModTime().Equal(seen.ModTime()) {
			return err
		}
		removed = true
		return os.Remove(path)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	return removed, err
}
