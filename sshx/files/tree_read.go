package files

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"xops/internal/base/fault"
)

const (
	// SmallFile is the size up to which a file of a tree is held in memory whole.
	SmallFile = 4 << 20

	largeDigest  = 16 << 20 // bytes from which a faster program is worth its start
	maxDigesters = 4        // programs that share one node's large files
	readBack     = 256 << 10
)

// readBackMemory bounds the bytes that the whole process has in flight for digests.
var readBackMemory = semaphore.NewWeighted(16 << 20)

// Digests returns the SHA-256 of files below root, in their order. With
// mayBeBarred, a file that the account cannot read gets "" and is no error.
func (b *Batch) Digests(ctx context.Context, root string, files []Entry, mayBeBarred bool) ([]string, error) {
	sums := make([]string, len(files))
	var shares errgroup.Group
	for _, share := range shareOut(files) {
		shares.Go(func() error { return b.digestOnNode(ctx, root, files, share, sums) })
	}
	if err := shares.Wait(); err != nil {
		return nil, err
	}

	var rest []int
	for i, sum := range sums {
		if sum == "" {
			rest = append(rest, i)
		}
	}
	err := inParallel(b.client, rest, func(i int) (err error) {
		sums[i], err = b.digestByReading(ctx, join(root, files[i].Name), files[i].Size)
		if mayBeBarred && fault.Is(err, fault.PermissionDenied) {
			return nil
		}
		return err
	})
	return sums, err
}

func join(root, name string) string { return path.Join(root, name) }

// A digestShare is the files that one program takes, by their index.
type digestShare struct {
	indexes []int
	bytes   int64
}

// isQuickToRead says that reading the files is quicker than starting a shell.
func (s *digestShare) isQuickToRead() bool {
	return len(s.indexes) <= maxOpenPlain && s.bytes <= readBack
}

// shareOut starts another share only once each has much to do.
func shareOut(files []Entry) (shares []*digestShare) {
	for i, file := range files {
		var least *digestShare
		for _, share := range shares {
			if least == nil || share.bytes < least.bytes {
				least = share
			}
		}
		if least == nil || least.bytes > 4*largeDigest && len(shares) < maxDigesters {
			least = new(digestShare)
			shares = append(shares, least)
		}
		least.indexes = append(least.indexes, i)
		least.bytes += file.Size
	}
	return shares
}

// digestOnNode fills in the sums that the node's own program gives.
func (b *Batch) digestOnNode(ctx context.Context, root string, files []Entry, share *digestShare, sums []string) error {
	if !b.hasSpare() && share.isQuickToRead() {
		return nil
	}
	job := "digest"
	if share.bytes >= largeDigest {
		job = "digest-large"
	}
	dir, top := root, "."
	if files[0].Name == "" { // the root is itself the file
		dir, top = path.Dir(root), "./"+path.Base(root)
	}
	h := b.begin(ctx, helperJob{name: job, dir: dir})
	if h == nil {
		return nil
	}
	defer h.close()
	asked := map[string]int{}
	for _, i := range share.indexes {
		if name := top + files[i].Name; fitsLine(name) {
			asked[name] = i
		}
	}
	go func() {
		for name := range asked {
			h.input.WriteString(name + "\x00")
		}
		h.endInput()
	}()
	return untilDone(ctx, func() error {
		lines := bufio.NewScanner(h.channel)
		for left := len(asked); left > 0 && lines.Scan(); left-- {
			sum, name := cutDigestLine(lines.Text())
			if i, wanted := asked[name]; wanted {
				sums[i] = sum
			}
		}
		return nil
	})
}

// cutDigestLine reads a digest, a space, a mark for text or binary, and a name.
func cutDigestLine(line string) (sum, name string) {
	sum, rest, _ := strings.Cut(line, " ")
	raw, err := hex.DecodeString(sum)
	if err != nil || len(raw) != sha256.Size || rest == "" {
		return "", ""
	}
	return hex.EncodeToString(raw), rest[1:]
}

func (b *Batch) digestByReading(ctx context.Context, name string, size int64) (string, error) {
	inFlight := min(size, 2*firstWindow)
	if readBackMemory.Acquire(ctx, inFlight) != nil {
		return "", context.Cause(ctx)
	}
	defer readBackMemory.Release(inFlight)
	sum := sha256.New()
	if _, err := b.readWhole(ctx, name, size, sum); err != nil {
		return "", err
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// readWhole writes a file of a known size to w, and returns what its handle shows.
func (b *Batch) readWhole(ctx context.Context, name string, size int64, w io.Writer) (*FileInfo, error) {
	h, err := b.client.open(name, openRead, attrs{}).handle(ctx)
	if err != nil {
		return nil, explain(err, "read", name)
	}
	defer h.close()
	look := h.look()
	reached, fetchErr := newStripes(h).fetch(ctx, w, 0, size)
	opened, lookErr := look.info(ctx)
	if err := firstError(fetchErr, lookErr); err != nil {
		return nil, explain(err, "read", name)
	}
	if reached != size || opened.Size != size {
		return nil, ErrChanged(name)
	}
	return opened, nil
}

// ReadSmall returns a file of at most SmallFile bytes, if it is still as it was listed.
func (b *Batch) ReadSmall(ctx context.Context, name string, listed FileInfo) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, listed.Size))
	opened, err := b.readWhole(ctx, name, listed.Size, content)
	if err != nil {
		return nil, err
	}
	if !opened.sameAccess(&listed) {
		return nil, ErrChanged(name)
	}
	return content.Bytes(), nil
}

// AtOnce is how many small files the server may have open for one Batch.
func (b *Batch) AtOnce() int {
	if b.client.isOpenSSH {
		return maxOpen
	}
	return maxOpenPlain
}
