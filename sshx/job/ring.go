package job

import (
	"errors"
	"os"
	"path/filepath"
	"unicode/utf8"

	"xops/internal/base/text"
	"xops/store"
)

// A ring keeps all of a stream until that fills it. From then on its first
// quarter stays as it is, and the rest holds the latest bytes.
type ring struct {
	medium   medium
	capacity int64
	size     int64 // of the whole stream
}

// A medium holds the bytes of a ring. It is never written beyond its end.
type medium interface {
	readAt(p []byte, at int64) error
	writeAt(p []byte, at int64) error
}

func (r *ring) wrapped() bool    { return r.size > r.capacity }
func (r *ring) headSize() int64  { return r.capacity / 4 }
func (r *ring) tailSize() int64  { return r.capacity - r.headSize() }
func (r *ring) tailStart() int64 { return r.size - r.tailSize() }

// each calls use for each piece of p that lies unbroken in the medium, when p
// starts at that offset of the stream.
func (r *ring) each(p []byte, offset int64, use func(piece []byte, at int64) error) error {
	for len(p) > 0 {
		at := offset
		if offset >= r.headSize() {
			at = r.headSize() + (offset-r.headSize())%r.tailSize()
		}
		n := min(int64(len(p)), r.capacity-at)
		if err := use(p[:n], at); err != nil {
			return err
		}
		p = p[n:]
		offset += n
	}
	return nil
}

func (r *ring) write(p []byte) error {
	err := r.each(p, r.size, r.medium.writeAt)
	r.size += int64(len(p))
	return err
}

// page is Output.Page. It never reaches across the bytes that were not kept.
func (r *ring) page(offset int64, limit int) (page string, start int64, err error) {
	start = min(offset, r.size)
	keptFrom, keptTo := int64(0), r.size
	if r.wrapped() && start+utf8.UTFMax <= r.headSize() {
		keptTo = r.headSize()
	} else if r.wrapped() {
		keptFrom = r.tailStart()
		start = max(start, keptFrom)
	}
	end := min(keptTo, start+int64(limit))
	from := max(start-utf8.UTFMax+1, keptFrom)
	read := make([]byte, end-from)
	if err := r.each(read, from, r.medium.readAt); err != nil {
		return "", 0, err
	}
	before, data := read[:start-from], read[start-from:]
	if end < r.size {
		data = data[:text.WholeRunes(data)]
	}
	// A stray continuation byte of binary output lies in no character, and must be shown.
	afterGap := keptFrom > 0 && start == keptFrom
	if afterGap || text.WholeRunes(before) < len(before) {
		skipped := text.RuneRest(data)
		return string(data[skipped:]), start + int64(skipped), nil
	}
	return string(data), start, nil
}

// ends is Output.Ends.
func (r *ring) ends(limit int) (head, tail string, omitted int64, err error) {
	if !r.wrapped() && r.size <= int64(limit) {
		head, _, err = r.page(0, limit)
		return head, "", 0, err
	}
	head, _, headErr := r.page(0, limit/2)
	tailOffset := max(r.size-int64(limit/2), 0)
	if r.wrapped() {
		tailOffset = max(tailOffset, r.tailStart())
	}
	tail, start, tailErr := r.page(tailOffset, limit/2)
	return head, tail, start - int64(len(head)), errors.Join(headErr, tailErr)
}

// inMemory is a medium that never fails.
type inMemory []byte

func (m *inMemory) readAt(p []byte, at int64) error {
	copy(p, (*m)[at:])
	return nil
}

func (m *inMemory) writeAt(p []byte, at int64) error {
	n := copy((*m)[at:], p)
	*m = append(*m, p[n:]...)
	return nil
}

// inFile is the medium at a path. It holds no descriptor, as a fleet has many.
type inFile string

func (path inFile) readAt(p []byte, at int64) error {
	file, err := os.Open(string(path))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.ReadAt(p, at)
	return err
}

func (path inFile) writeAt(p []byte, at int64) error {
	if at == 0 {
		if err := store.MakeDir(filepath.Dir(string(path))); err != nil {
			return err
		}
	}
	flags := os.O_WRONLY
	if at == 0 { // only then, since a file that was removed would come back with a hole
		flags |= os.O_CREATE | os.O_TRUNC
	}
	file, err := os.OpenFile(string(path), flags, privateFile)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(p, at)
	return errors.Join(err, file.Close())
}

func (path inFile) sync() error {
	file, err := os.OpenFile(string(path), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return errors.Join(file.Sync(), store.SyncDir(filepath.Dir(string(path))))
}
