package tree

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
)

// An archiveIndex gathers the members of an archive, and refuses any that is no
// plain part of one tree.
type archiveIndex struct {
	exclude Exclude
	limits  tally
	entries entries // with the excluded ones, which a hard link may name
	byName  map[string]int
}

func errMember(name, problem string) error {
	return fault.New(fault.InvalidPath, "the archive's entry %.200q %s; make the archive again from inside "+
		"the directory, as tar -C DIR -czf FILE . does", name, problem)
}

// memberName returns an entry's name for a member's, if that stays below the root.
func memberName(text string) (name string, ok bool) {
	if text == "" || path.IsAbs(text) || slices.Contains(strings.Split(text, "/"), "..") || strings.Contains(text, "\x00") {
		return "", false
	}
	return strings.TrimSuffix(path.Clean("/"+text), "/"), true
}

func (x *archiveIndex) add(member int32, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader { // git archive names its commit so
		return x.limits.add(&Entry{})
	}
	name, ok := memberName(header.Name)
	if !ok {
		return errMember(header.Name, "would lie outside the destination")
	}
	e, err := x.entryFor(name, member, header)
	if err != nil {
		return err
	}
	if err := x.limits.add(&e); err != nil {
		return err
	}
	if e.isFile() && e.SHA256 == "" {
		e.SHA256, err = digestOf(content)
		if err != nil {
			return err
		}
	}
	if err := x.addParents(name); err != nil {
		return err
	}
	return x.put(e)
}

func (x *archiveIndex) entryFor(name string, member int32, header *tar.Header) (Entry, error) {
	seconds := min(max(header.ModTime.Unix(), 0), math.MaxUint32)
	e := Entry{Name: name, Mode: header.FileInfo().Mode() & modeBits, modified: seconds * int64(time.Second), member: member}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		e.Size = header.Size
	case tar.TypeDir:
		e.Mode |= fs.ModeDir
	case tar.TypeSymlink:
		e.Mode = fs.ModeSymlink | fs.ModePerm
		e.Target = strings.Clone(header.Linkname)
		if e.Target == "" {
			return Entry{}, errMember(header.Name, "is a link to nothing")
		}
	case tar.TypeLink: // which becomes a copy
		target, ok := memberName(header.Linkname)
		i, seen := x.byName[target]
		if !ok || !seen || !x.entries[i].isFile() && !x.entries[i].isLink() {
			return Entry{}, errMember(header.Name, "is a hard link to no file before it in the archive")
		}
		e = x.entries[i]
		e.Name = name
	default:
		e.Mode |= fs.ModeIrregular
		if !x.exclude.covers(name, false) {
			return Entry{}, fault.New(fault.NotRegularFile, "the archive's entry %.200q is %s; exclude it", header.Name, whySpecial)
		}
	}
	return e, nil
}

// addParents adds the directories above name that the archive has not named.
func (x *archiveIndex) addParents(name string) error {
	for dir := name; dir != ""; {
		dir = parentOf(dir)
		i, seen := x.byName[dir]
		if seen && !x.entries[i].isDir() {
			return errMember(name[1:], "lies below a link or a file")
		}
		if seen {
			return nil
		}
		parent := impliedDir(dir)
		if err := x.limits.add(&parent); err != nil {
			return err
		}
		if err := x.put(parent); err != nil {
			return err
		}
	}
	return nil
}

// put lets a later member take the place of an earlier one of its kind, as tar does.
func (x *archiveIndex) put(e Entry) error {
	i, seen := x.byName[e.Name]
	switch {
	case e.Name == "" && !e.isDir():
		return errMember(".", "is no directory")
	case !seen:
		x.byName[e.Name] = len(x.entries)
		x.entries = append(x.entries, e)
	case x.entries[i].Mode.Type() != e.Mode.Type():
		return errMember(e.Name[1:], "comes twice, as different kinds of thing")
	default:
		x.entries[i] = e
	}
	return nil
}

// finish asks the patterns once about each entry. To ask about its parents too
// would take minutes for one deep name.
func (x *archiveIndex) finish(ctx context.Context) (entries, error) {
	if x.entries == nil {
		return nil, fault.New(fault.InvalidArguments, "the archive has no entries; make it again")
	}
	x.entries.sort()
	excluded := map[string]bool{}
	for _, e := range x.entries {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if excluded[parentOf(e.Name)] || x.exclude.matches(e.Name, e.isDir()) {
			excluded[e.Name] = true
		}
	}
	return slices.DeleteFunc(x.entries, func(e Entry) bool { return excluded[e.Name] }), nil
}
