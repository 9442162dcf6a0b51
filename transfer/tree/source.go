package tree

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/sshx/files"
)

// The limits of one source, which docs/sync.md states.
const (
	MaxEntries       = 100_000
	MaxBytes         = 1 << 40
	MaxUnpackedBytes = 16 << 30

	maxNameBytes     = 4000     // of one name or link; with its root, a path may have 4096
	maxAllNamesBytes = 12 << 20 // of all names and links
)

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// An Entry is a file, a directory or a link of a source.
type Entry struct {
	Name   string // to be appended to a root's path: empty for the root, else with a leading slash
	Target string // of a link
	SHA256 string // of a file; empty if it could not be read yet
	Size   int64  // of a file
	Mode   fs.FileMode

	Closed  bool // a directory that could not be listed yet
	implied bool // a directory that the source does not describe, so that one which exists is left alone

	modified int64  // in nanoseconds, where the origin has them
	uid, gid uint32 // on a node, to know the file again
	member   int32  // in an archive, which one has the content
}

func (e *Entry) isFile() bool { return e.Mode.IsRegular() }
func (e *Entry) isDir() bool  { return e.Mode.IsDir() }
func (e *Entry) isLink() bool { return e.Mode&fs.ModeSymlink != 0 }
func (e *Entry) setsID() bool { return e.isFile() && e.Mode&setIDBits != 0 }

// modTime is what SFTP can say of the entry's time.
func (e *Entry) modTime() time.Time {
	return time.Unix(min(max(e.modified/int64(time.Second), 0), math.MaxUint32), 0).UTC()
}

// sameAs compares all that a listing shows. A directory's time says nothing of
// what is sent: an excluded file changes it too.
func (e *Entry) sameAs(other *Entry) bool {
	sameTime := e.isDir() || e.modified == other.modified
	return sameTime && e.Mode == other.Mode && e.Size == other.Size && e.Target == other.Target
}

func impliedDir(name string) Entry { return Entry{Name: name, Mode: fs.ModeDir | 0o755, implied: true} }

func parentOf(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// entries are sorted by name, which puts parents first.
type entries []Entry

func (all entries) sort() {
	order.Sort(all, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
}

// find returns nil if there is no such entry.
func (all entries) find(name string) *Entry {
	i, found := slices.BinarySearchFunc(all, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	if !found {
		return nil
	}
	return &all[i]
}

// A Sight says what may be looked at before approval. A nil one allows all.
type Sight struct {
	MayList, MayRead func(path string) bool
	// RootFollows says that what bars the account is no error, since root will look again.
	RootFollows bool
}

func (s *Sight) mayList(path string) bool { return s == nil || s.MayList(path) }
func (s *Sight) mayRead(path string) bool { return s == nil || s.MayRead(path) }
func (s *Sight) rootFollows() bool        { return s != nil && s.RootFollows }

// An Origin is where a source lies: see [Local], [OnNode] and [Unpacked].
type Origin interface {
	reader
	// list leaves out the digests that cost extra, and returns no entry if not even
	// the root may be seen. earlier is the last scan, or nil.
	list(ctx context.Context, exclude Exclude, earlier *Source) (listing, error)
	// digest sets the SHA256 of those files that may be read.
	digest(ctx context.Context, wanted []*Entry) error
}

// A reader has the content of a source's files.
type reader interface {
	// Path is the source's own, with its links resolved.
	Path() string
	// read calls take with each file's index in wanted, perhaps on several goroutines.
	read(ctx context.Context, wanted []*Entry, take takeFunc) error
}

type takeFunc func(index int, content io.Reader) error

// A listing is what an origin holds.
type listing struct {
	entries entries
	leftOut []LeftOut
	archive *Entry // the file that the entries were unpacked from, if any
}

// A LeftOut is an entry that is not sent, though it is not excluded.
type LeftOut struct{ Name, Why string }

const whySpecial = "a device, pipe or socket"

// A Source is what an origin held when it was scanned.
type Source struct {
	listing
	origin  reader
	exclude Exclude
	cache   cache
	past    *pastState // set if it takes a sync back; its entries then have their owners
}

// Scan lists an origin, and takes the digest of each file.
func Scan(ctx context.Context, origin Origin, exclude Exclude) (*Source, error) {
	found, err := origin.list(ctx, exclude, nil)
	if err != nil {
		return nil, err
	}
	s := &Source{listing: found, origin: origin, exclude: exclude}
	return s, s.complete(ctx, origin)
}

// Confirm scans an origin that may now be seen whole. It fails unless that still
// holds what s showed. A file keeps the digest that it had, and is held to that as
// it is sent. The caller closes the result.
func (s *Source) Confirm(ctx context.Context, origin Origin) (*Source, error) {
	found, err := origin.list(ctx, s.exclude, s)
	if err != nil {
		return nil, err
	}
	for i := range s.entries {
		was := &s.entries[i]
		now := found.entries.find(was.Name)
		if now == nil || !now.sameAs(was) {
			return nil, errSourceChanged(origin.Path() + was.Name)
		}
		now.Name = was.Name // so that only one copy is kept
		now.SHA256 = was.SHA256
	}
	for _, now := range found.entries {
		if s.entries.find(now.Name) == nil && !s.hides(now.Name) {
			return nil, errSourceChanged(origin.Path() + now.Name)
		}
	}
	confirmed := &Source{listing: found, origin: origin, exclude: s.exclude}
	return confirmed, confirmed.complete(ctx, origin)
}

func errSourceChanged(path string) error {
	return fault.New(fault.FileChanged, "the source has changed since it was scanned, at %q; "+
		"call again when nothing is writing to it", path)
}

// hides says that name lies where s could not look.
func (s *Source) hides(name string) bool {
	for name != "" {
		name = parentOf(name)
		if dir := s.entries.find(name); dir != nil {
			return dir.Closed
		}
	}
	return s.Hidden()
}

func (s *Source) complete(ctx context.Context, origin Origin) error {
	limits := tally{maxBytes: MaxBytes}
	var lacking []*Entry
	for i := range s.entries {
		e := &s.entries[i]
		if err := limits.add(e); err != nil {
			return err
		}
		if e.isFile() && e.SHA256 == "" {
			lacking = append(lacking, e)
		}
	}
	if lacking == nil {
		return nil
	}
	return origin.digest(ctx, lacking)
}

// A tally holds a listing to the limits as it grows.
type tally struct {
	maxBytes           int64
	bytes              int64
	entries, nameBytes int
}

func (t *tally) add(e *Entry) error {
	t.entries++
	t.nameBytes += len(e.Name) + len(e.Target)
	switch {
	case len(e.Name) > maxNameBytes || len(e.Target) > maxNameBytes:
		return fault.New(fault.TooLarge, "the source's path or link %.80q is over the limit of %d bytes; exclude it",
			e.Name, maxNameBytes)
	case t.entries > MaxEntries || t.nameBytes > maxAllNamesBytes:
		return errTooMany()
	case e.Size > t.maxBytes-t.bytes:
		return fault.New(fault.TooLarge, "the source's files are over the limit of %d GiB; send it in parts", t.maxBytes>>30)
	}
	t.bytes += e.Size
	return nil
}

func errTooMany() error {
	return fault.New(fault.TooLarge, "the source is over the limit of %d entries, or %d MiB of names; send it in parts",
		MaxEntries, maxAllNamesBytes>>20)
}

// Path is where the source lies.
func (s *Source) Path() string { return s.origin.Path() }

// Hidden says that nothing of the source could be seen.
func (s *Source) Hidden() bool { return len(s.entries) == 0 }

// IsFile says that the source is known to be one file.
func (s *Source) IsFile() bool { return !s.Hidden() && s.entries[0].isFile() }

// Entries are sorted by name, and must not be changed.
func (s *Source) Entries() []Entry { return s.entries }

// LeftOut lists what is not sent, though it is not excluded.
func (s *Source) LeftOut() []LeftOut { return s.leftOut }

// Seen says that all names and all content are known.
func (s *Source) Seen() bool {
	unseen := func(e Entry) bool { return e.Closed || e.isFile() && e.SHA256 == "" }
	return !s.Hidden() && !slices.ContainsFunc(s.entries, unseen)
}

// Digest stands for every name, mode, link and content, and the time of each file.
// Of an archive that could not be read, it stands for what a listing shows.
func (s *Source) Digest() string {
	known := s.entries
	if s.Hidden() && s.archive != nil {
		known = entries{*s.archive}
	}
	sum := sha256.New()
	for _, e := range known {
		if e.isDir() {
			e.modified = 0
		}
		fmt.Fprintf(sum, "%q %o %d %d %s %q %t\n", e.Name, e.Mode, e.Size, e.modified, e.SHA256, e.Target, e.Closed)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// String counts what the source holds.
func (s *Source) String() string {
	var count struct{ files, dirs, links int }
	var size int64
	for _, e := range s.entries {
		size += e.Size
		switch {
		case e.isFile():
			count.files++
		case e.isLink():
			count.links++
		default:
			count.dirs++
		}
	}
	return fmt.Sprintf("files: %d (%d bytes), links: %d, directories: %d", count.files, size, count.links, count.dirs)
}

// entryOf returns false for what is no file, directory or link.
func entryOf(name string, info files.FileInfo) (Entry, bool) {
	e := Entry{Name: name, Mode: info.Mode, modified: info.ModTime.UnixNano(), uid: info.UID, gid: info.GID}
	if e.isFile() {
		e.Size = info.Size
	}
	return e, e.isFile() || e.isDir() || e.isLink()
}

// digestOf reads content to its end.
func digestOf(content io.Reader) (string, error) {
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	sum := sha256.New()
	_, err := io.CopyBuffer(sum, struct{ io.Reader }{content}, buffer[:])
	return hex.EncodeToString(sum.Sum(nil)), err
}

// BaseName is the name that a source which is one file has in a directory.
func (s *Source) BaseName() string { return path.Base(filepath.ToSlash(s.Path())) }
