package tree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"

	"xops/internal/base/fault"
)

const (
	tarBlock       = 512
	maxTarPadding  = 2 << 20 // after the archive's end
	maxSharedBytes = 1 << 20 // of a member that is read once for all its hard links
	gzipMagic      = "\x1f\x8b"
)

// An archiveOrigin is what a tar archive holds. The gateway reads the archive
// itself, so a node never unpacks a caller's names or links.
type archiveOrigin struct {
	file    Origin
	archive *Entry // set by list
}

// Unpacked is the content of the tar archive at file, which gzip may have compressed.
func Unpacked(file Origin) Origin { return &archiveOrigin{file: file} }

func (o *archiveOrigin) Path() string { return o.file.Path() }

// digest has nothing left to do, since listing an archive reads all of it.
func (o *archiveOrigin) digest(context.Context, []*Entry) error { return nil }

func (o *archiveOrigin) list(ctx context.Context, exclude Exclude, earlier *Source) (listing, error) {
	everything := Exclude{allBut: func(string) bool { return false }}
	outer, err := o.file.list(ctx, everything, nil)
	if err != nil || outer.entries == nil {
		return listing{}, err
	}
	o.archive = &outer.entries[0]
	if !o.archive.isFile() {
		return listing{}, fault.New(fault.NotRegularFile, "%q is a directory, and no archive; leave out unpack", o.Path())
	}
	if earlier != nil && earlier.archive != nil {
		if !o.archive.sameAs(earlier.archive) {
			return listing{}, errSourceChanged(o.Path())
		}
		if !earlier.Hidden() {
			return earlier.listing, nil
		}
	}

	hidden := listing{archive: o.archive}
	var sight *Sight
	if node, onNode := o.file.(*nodeOrigin); onNode {
		sight = node.sight
	}
	if !sight.mayRead(o.Path()) {
		return hidden, nil
	}
	index := &archiveIndex{exclude: exclude, byName: map[string]int{}, limits: tally{maxBytes: MaxUnpackedBytes}}
	err = o.walk(ctx, index.add)
	if sight.rootFollows() && fault.Is(err, fault.PermissionDenied) {
		return hidden, nil
	}
	if err != nil {
		return listing{}, err
	}
	found, err := index.finish(ctx)
	return listing{entries: found, archive: o.archive}, err
}

// errEnough ends a walk early.
var errEnough = errors.New("no more members are wanted")

// A visitFunc gets each member of an archive, numbered from 0.
type visitFunc func(member int32, header *tar.Header, content io.Reader) error

func (o *archiveOrigin) walk(ctx context.Context, visit visitFunc) error {
	err := o.file.read(ctx, []*Entry{o.archive}, func(_ int, content io.Reader) error {
		return walkArchive(ctx, content, visit)
	})
	switch {
	case err == errEnough:
		return nil
	case err == nil || fault.HasCode(err) || ctx.Err() != nil:
		return err
	}
	return fault.New(fault.InvalidArguments, "%q is not a whole tar archive, plain or compressed by gzip (%v); "+
		"make it again with tar -czf, or leave out unpack", o.Path(), err)
}

func walkArchive(ctx context.Context, file io.Reader, visit visitFunc) error {
	buffered := bufio.NewReaderSize(file, bufferBytes)
	plain := &countingReader{ctx: ctx, from: buffered}
	start, err := buffered.Peek(len(gzipMagic))
	if err != nil {
		return err
	}
	if string(start) == gzipMagic {
		plain.from, err = gzip.NewReader(buffered)
		if err != nil {
			return err
		}
	}
	archive := tar.NewReader(plain)
	for member := int32(0); ; member++ {
		before := plain.count
		header, err := archive.Next()
		if err == io.EOF {
			return checkEnd(plain, plain.count-before)
		}
		if err != nil {
			return err
		}
		if err := visit(member, header, archive); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, archive); err != nil {
			return err
		}
	}
}

// checkEnd refuses an archive that was cut between two members, which the tar
// package takes for whole. It reads on, since gzip's checksum comes last.
func checkEnd(rest io.Reader, endBytes int64) error {
	if endBytes < tarBlock {
		return io.ErrUnexpectedEOF
	}
	padding, err := io.ReadAll(io.LimitReader(rest, maxTarPadding))
	if err == nil && (len(padding) == maxTarPadding || len(bytes.Trim(padding, "\x00")) > 0) {
		return errors.New("more follows its end")
	}
	if errors.Is(err, gzip.ErrHeader) { // tar pads its compressed output too, when it writes to a pipe
		return nil
	}
	return err
}

// A countingReader also stops with its context: a small archive can take long to unpack.
type countingReader struct {
	ctx   context.Context
	from  io.Reader
	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	n, err := r.from.Read(p)
	r.count += int64(n)
	return n, err
}

// read takes another pass for each further name of a large member.
func (o *archiveOrigin) read(ctx context.Context, wanted []*Entry, take takeFunc) error {
	byMember := map[int32][]int{}
	for i, e := range wanted {
		byMember[e.member] = append(byMember[e.member], i)
	}
	for len(byMember) > 0 {
		left := len(byMember)
		err := o.walk(ctx, func(member int32, header *tar.Header, content io.Reader) error {
			indexes := byMember[member]
			if indexes == nil {
				return nil
			}
			if header.Size != wanted[indexes[0]].Size {
				return errSourceChanged(o.Path())
			}
			rest, err := deliver(indexes, header.Size, content, take)
			byMember[member] = rest
			if rest == nil {
				delete(byMember, member)
			}
			left--
			if err == nil && left == 0 {
				return errEnough
			}
			return err
		})
		if err != nil {
			return err
		}
		if left > 0 {
			return errSourceChanged(o.Path())
		}
	}
	return nil
}

// deliver gives a member to as many of its names as it can, and returns the others.
func deliver(indexes []int, size int64, content io.Reader, take takeFunc) (rest []int, err error) {
	if len(indexes) == 1 {
		return nil, take(indexes[0], content)
	}
	if size > maxSharedBytes {
		return indexes[1:], take(indexes[0], content)
	}
	shared, err := io.ReadAll(content)
	for _, i := range indexes {
		if err == nil {
			err = take(i, bytes.NewReader(shared))
		}
	}
	return nil, err
}
