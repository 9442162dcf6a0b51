package files

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"sync"

	"xops/internal/base/digest"
)

const (
	minPacked = 16 // fewer files are not worth three programs and a sync of the whole file system

	// One channel carries 2 MiB in a round trip, so many bytes get several.
	bytesPerPacker = 6 << 20
	maxPackers     = 4
	tarOverhead    = 1024 // for each file: its header, its padding and its line of digests
)

// packers are the tar streams of one Fill. A nil one takes no file.
type packers struct {
	client *client
	root   string
	all    []*packer
	idle   chan *packer
}

// A packer is one tar stream. It carries plain files only, so tar makes no link.
type packer struct {
	helper  *helper // nil if none started
	archive *tar.Writer
	broken  bool

	listName string
	list     bytes.Buffer // for sha256sum -c
	indexes  []int
}

func canPack(file TreeFile) bool {
	return file.Size <= SmallFile && fitsLine(file.Name) && isReadable(file.Mode)
}

func packersFor(files int, bytes int64) int {
	if files < minPacked {
		return 0
	}
	return int(min(1+(bytes+int64(files)*tarOverhead)/bytesPerPacker, maxPackers))
}

// packsApart says that so many bytes are worth a login for each stream. They would
// hold up commands for long, and one connection carries little where packets are lost.
func packsApart(bytes int64) bool { return bytes >= 32<<20 }

func (b *Batch) startPackers(ctx context.Context, root string, files []TreeFile) *packers {
	var count int
	var size int64
	for _, file := range files {
		if canPack(file) {
			count++
			size += file.Size
		}
	}
	streams := packersFor(count, size)
	if streams == 0 {
		return nil
	}
	p := &packers{client: b.client, root: root, idle: make(chan *packer, maxPackers)}
	var starting sync.WaitGroup
	for range streams {
		one := &packer{listName: "digests-" + digest.Random(8)}
		p.all = append(p.all, one)
		starting.Go(func() {
			one.helper = b.begin(ctx, helperJob{name: "unpack", dir: root, word: one.listName, apart: packsApart(size)})
			one.broken = one.helper == nil
			if !one.broken {
				one.archive = tar.NewWriter(one.helper.input)
			}
			p.idle <- one
		})
	}
	starting.Wait()
	return p
}

// put says whether it has taken the file. If not, it has read none of content.
func (p *packers) put(ctx context.Context, index int, file TreeFile, content io.Reader) (packed bool, err error) {
	if p == nil || !canPack(file) {
		return false, nil
	}
	var one *packer
	select {
	case one = <-p.idle:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	defer func() { p.idle <- one }()
	if one.broken {
		return false, nil
	}
	one.indexes = append(one.indexes, index)
	one.list.WriteString(file.SHA256 + "  ." + file.Name + "\n")
	return true, one.add(file, content)
}

// add returns only the errors of content. Those of the stream break the packer.
func (one *packer) add(file TreeFile, content io.Reader) error {
	err := one.archive.WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg,
		Format:   tar.FormatGNU, // it takes any bytes as a name, and BusyBox reads it
		Name:     "." + file.Name,
		Size:     file.Size,
		Mode:     int64(modeAttrs(file.Mode).words[0]),
		ModTime:  file.ModTime,
	})
	block := newBlock(maxPacket)
	defer freeBlock(block)
	for left := file.Size; left > 0 && err == nil; {
		piece := block[:min(left, maxPacket)]
		if _, readErr := io.ReadFull(content, piece); readErr != nil {
			return errReading(readErr)
		}
		left -= int64(len(piece))
		_, err = one.archive.Write(piece)
	}
	one.broken = err != nil
	return nil
}

// finish returns the files that were taken, and are not known to be checked and on disk.
func (p *packers) finish(ctx context.Context) (failed []int) {
	if p == nil {
		return nil
	}
	succeeded := make([]bool, len(p.all))
	var finishing sync.WaitGroup
	for i, one := range p.all {
		if len(one.indexes) > 0 {
			finishing.Go(func() { succeeded[i] = one.finish(ctx) })
		}
	}
	finishing.Wait()
	for i, one := range p.all {
		if !succeeded[i] {
			failed = append(failed, one.indexes...)
		}
		p.client.remove(p.root + "/" + one.listName) // OpenSSH does this before any later request
	}
	return failed
}

func (one *packer) finish(ctx context.Context) bool {
	if !one.broken {
		one.add(TreeFile{Name: "/" + one.listName, Size: int64(one.list.Len()), Mode: privateMode}, &one.list)
		one.archive.Close()
	}
	return one.helper.succeeded(ctx) && !one.broken
}

func (p *packers) close() {
	if p == nil {
		return
	}
	for _, one := range p.all {
		one.helper.close()
	}
}
