package tree

import (
	"bytes"
	"context"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"xops/internal/base/digest"
	"xops/sshx/files"
)

const (
	bufferBytes = 128 << 10
	largeAtOnce = 6 // large files on their way to one node
)

// What the whole process may have under way.
var (
	streamRoom = semaphore.NewWeighted(8)        // large files and archives being read
	readRoom   = semaphore.NewWeighted(12 << 20) // bytes of small files from nodes
	cacheRoom  = semaphore.NewWeighted(16 << 20) // bytes in caches
)

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// holding runs work with a share of a semaphore.
func holding(ctx context.Context, room *semaphore.Weighted, share int64, work func() error) error {
	if room.Acquire(ctx, share) != nil {
		return context.Cause(ctx)
	}
	defer room.Release(share)
	return work()
}

// eachFile runs work on the small files, so many at once, and meanwhile on the large.
func eachFile(ctx context.Context, wanted []*Entry, smallAtOnce int, work func(context.Context, int) error) error {
	small := make(chan int, len(wanted))
	large := make(chan int, len(wanted))
	for i, e := range wanted {
		if e.Size <= files.SmallFile {
			small <- i
		} else {
			large <- i
		}
	}
	close(small)
	close(large)

	workers, ctx := errgroup.WithContext(ctx)
	start := func(count int, queue chan int, work func(context.Context, int) error) {
		for range min(count, len(queue)) {
			workers.Go(func() error {
				for i := range queue {
					if ctx.Err() != nil {
						return context.Cause(ctx)
					}
					if err := work(ctx, i); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	start(smallAtOnce, small, work)
	start(largeAtOnce, large, func(ctx context.Context, i int) error {
		return holding(ctx, streamRoom, 1, func() error { return work(ctx, i) })
	})
	return workers.Wait()
}

// Foresee has the connections opened that the large files of an approved plan will take.
func (s *Source) Foresee(plan *Plan, dest *files.Files) {
	var bytes int64
	for _, change := range plan.Changes {
		e := s.entries.find(change.Name)
		if s.IsFile() && !change.IsDir {
			e = &s.entries[0]
		}
		if e != nil && e.Size > files.SmallFile && (change.Kind == Add || change.Kind == Replace) {
			bytes += e.Size
		}
	}
	dest.Foresee(bytes)
	if node, onNode := s.origin.(*nodeOrigin); onNode {
		node.remote.Foresee(bytes)
	}
}

// A cache holds content that is costly to read, so that a fleet shares one reading.
type cache struct {
	mu       sync.Mutex // is held while content is loaded
	byDigest map[string][]byte
	bytes    int64 // taken from cacheRoom
}

// Close frees the source's memory.
func (s *Source) Close() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	cacheRoom.Release(s.cache.bytes)
	s.cache.bytes = 0
	s.cache.byDigest = nil
}

// supply gives the content of files by their index.
func (s *Source) supply(all []*Entry) files.Supply {
	return func(ctx context.Context, indexes []int, put func(int, io.Reader) error) error {
		wanted := make([]*Entry, len(indexes))
		for k, i := range indexes {
			wanted[k] = all[i]
		}
		take := func(k int, content io.Reader) error { return put(indexes[k], content) }
		cached, err := s.load(ctx, wanted)
		if err != nil {
			return err
		}
		if cached == nil {
			return s.origin.read(ctx, wanted, take)
		}
		return eachFile(ctx, wanted, localAtOnce, func(_ context.Context, k int) error {
			return take(k, bytes.NewReader(cached[k]))
		})
	}
}

// load returns the content of all that is wanted, or nil if that is better read as it is sent.
func (s *Source) load(ctx context.Context, wanted []*Entry) ([][]byte, error) {
	if _, isLocal := s.origin.(*localOrigin); isLocal {
		return nil, nil
	}
	c := &s.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	var lacking []*Entry
	var size int64
	for _, e := range wanted {
		if c.byDigest[e.SHA256] == nil {
			lacking = append(lacking, e)
			size += e.Size
		}
	}
	if !cacheRoom.TryAcquire(size) {
		return nil, nil
	}
	loaded, err := s.readAll(ctx, lacking)
	if err != nil {
		cacheRoom.Release(size)
		return nil, err
	}
	c.bytes += size
	if c.byDigest == nil {
		c.byDigest = map[string][]byte{}
	}
	for i, e := range lacking {
		c.byDigest[e.SHA256] = loaded[i]
	}
	content := make([][]byte, len(wanted))
	for i, e := range wanted {
		content[i] = c.byDigest[e.SHA256]
	}
	return content, nil
}

func (s *Source) readAll(ctx context.Context, wanted []*Entry) ([][]byte, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	loaded := make([][]byte, len(wanted))
	err := s.origin.read(ctx, wanted, func(i int, content io.Reader) error {
		loaded[i] = make([]byte, wanted[i].Size)
		if _, err := io.ReadFull(content, loaded[i]); err != nil {
			return err
		}
		if digest.Sum(loaded[i]) != wanted[i].SHA256 {
			return errSourceChanged(s.Path() + wanted[i].Name)
		}
		return nil
	})
	return loaded, err
}
