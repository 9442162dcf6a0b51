package files

import (
	"io/fs"
	"path"
	"strings"
	"time"

	"xops/internal/base/fault"
)

const maxPathBytes = 4096

// FileInfo is what SFTP tells of a file: no inode, and time in whole seconds.
type FileInfo struct {
	Size     int64
	Mode     fs.FileMode
	UID, GID uint32
	ModTime  time.Time // in UTC, so that == compares two FileInfos
}

func (a *FileInfo) isLink() bool { return a.Mode&fs.ModeSymlink != 0 }

func (a *FileInfo) isExecutable() bool { return a.Mode&0o111 != 0 }

func (a *FileInfo) sameAccess(b *FileInfo) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID
}

// A Location is a path with its links resolved, and what is there.
type Location struct {
	Named   string // the path as it was given, made absolute
	Path    string
	Info    *FileInfo // nil if nothing is there
	Missing int       // how many names at the end of Path do not exist

	parents  []*FileInfo // the directories above, from the root; none if a link was passed
	followed bool        // a link as the last name of Named
}

// FirstMissing is the highest directory or file on the way to Path that does not exist.
func (l Location) FirstMissing() string {
	name := l.Path
	for range l.Missing - 1 {
		name = path.Dir(name)
	}
	return name
}

// Answered says whether the node told where the path leads or why it is barred,
// given the error that came with l.
func (l Location) Answered(err error) bool {
	return l.Named != "" && !fault.Is(err, fault.ConnectionLost)
}

// IsDir says whether a directory is there.
func (l Location) IsDir() bool { return l.Info != nil && l.Info.Mode.IsDir() }

// Exists returns an error if nothing is there.
func (l Location) Exists() error {
	if l.Info == nil {
		return errNotFound("find", l.Path)
	}
	return nil
}

// HasParent returns an error unless the directory above exists.
func (l Location) HasParent() error {
	if l.Missing > 1 {
		return fault.New(fault.NotFound, "the directory %q does not exist; make it first", path.Dir(l.Path))
	}
	return nil
}

// Regular returns an error unless an ordinary file is there.
func (l Location) Regular() error {
	switch {
	case l.Info == nil:
		return l.Exists()
	case l.Info.Mode.IsDir():
		return fault.New(fault.NotRegularFile, "%q is a directory; name a file in it", l.Path)
	case l.Info.isLink():
		return fault.New(fault.NotRegularFile, "%q is a symbolic link; name the file it points to", l.Path)
	case !l.Info.Mode.IsRegular():
		return fault.New(fault.NotRegularFile, "%q is a device, pipe or socket; only ordinary files can be opened",
			l.Path)
	}
	return nil
}

// swapProof says that only root and the given user can make the path name another
// file: they own every directory above it, and nobody else may rename in them.
func (l Location) swapProof(user uint32) bool {
	ours := func(info *FileInfo) bool { return info.UID == 0 || info.UID == user }
	for i, dir := range l.parents {
		child := l.Info
		if i+1 < len(l.parents) {
			child = l.parents[i+1]
		}
		othersMayWrite := dir.Mode&0o022 != 0
		stickyProtects := dir.Mode&fs.ModeSticky != 0 && ours(child)
		if !ours(dir) || othersMayWrite && !stickyProtects {
			return false
		}
	}
	return len(l.parents) > 0
}

// CheckPath returns an error for text that cannot name a remote file.
func CheckPath(name string) error {
	if name == "" || len(name) > maxPathBytes || strings.Contains(name, "\x00") {
		return fault.New(fault.InvalidPath, "a path must have 1 to %d bytes and no NUL; correct it", maxPathBytes)
	}
	return nil
}
