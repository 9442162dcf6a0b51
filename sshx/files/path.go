package files

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"xops/internal/base/fault"
)

const (
	maxPathBytes = 4096
	maxLinks     = 40 // as Linux
)

// FileInfo is what SFTP tells of a file: no inode, and time in whole seconds.
type FileInfo struct {
	Size     int64
	Mode     fs.FileMode
	UID, GID uint32
	ModTime  time.Time // in UTC, so that == compares two FileInfos
}

// A Location is a path with its links resolved, and what is there.
type Location struct {
	Named   string // the path as it was given, made absolute
	Path    string
	Info    *FileInfo // nil if nothing is there
	Missing int       // how many names at the end of Path do not exist
	parents []*FileInfo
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
		return explain(statusMissing, "find", l.Path)
	}
	return nil
}

// HasParent returns an error unless the directory above exists.
func (l Location) HasParent() error {
	if l.Missing > 1 {
		return fault.New(fault.NotFound, "the directory %q does not exist; make it first with xops_fs_mkdir", path.Dir(l.Path))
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
	case l.Info.Mode&fs.ModeSymlink != 0:
		return fault.New(fault.NotRegularFile, "%q is a symbolic link; name the file it points to", l.Path)
	case !l.Info.Mode.IsRegular():
		return fault.New(fault.NotRegularFile, "%q is a device, pipe or socket; only ordinary files can be opened", l.Path)
	}
	return nil
}

// CheckPath returns an error for text that cannot name a remote file.
func CheckPath(name string) error {
	if name == "" || len(name) > maxPathBytes || strings.Contains(name, "\x00") {
		return fault.New(fault.InvalidPath, "a path must have 1 to %d bytes and no NUL; correct it", maxPathBytes)
	}
	return nil
}

// Resolve finds where name leads, in one round trip. A relative name starts in
// the account's home. The last name is followed only on request. If the node
// answers but the way is barred, the Location still has Named and a Path.
func (f *Files) Resolve(ctx context.Context, name string, follow bool) (l Location, err error) {
	if err := CheckPath(name); err != nil {
		return l, err
	}
	// This is the first request of every operation, and safe to repeat, so it is
	// the one that finds out that the node has rebooted since the last call.
	for range 2 {
		err = f.use(ctx, func(c *sftpClient) (err error) {
			l, err = c.resolve(ctx, name, follow)
			return err
		})
		if !fault.Is(err, fault.ConnectionLost) {
			break
		}
	}
	return l, err
}

func (c *sftpClient) resolve(ctx context.Context, name string, follow bool) (Location, error) {
	target := name
	if !path.IsAbs(name) {
		home, err := c.home.name(ctx)
		if err != nil {
			return Location{}, explain(err, "find", "~")
		}
		if name == "~" || strings.HasPrefix(name, "~/") {
			target = name[1:]
		}
		target = home + "/" + target
	}
	for next, links := target, 0; links <= maxLinks && len(next) <= 2*maxPathBytes; links++ {
		l, link, err := c.lookAlong(ctx, next, follow)
		if l.Named, next = target, link; link != "" {
			continue
		}
		// The server's own words go on into ratings, records and requests.
		if !path.IsAbs(l.Path) || len(l.Path) > 2*maxPathBytes || strings.Contains(l.Path, "\x00") {
			return Location{}, errMalformed
		}
		return l, explain(err, "reach", name)
	}
	return Location{Named: target, Path: path.Clean(target)}, fault.New(fault.InvalidPath, "%q leads through too many symbolic links; look for a loop among them", name)
}

// lookAlong looks at every directory on the way to an absolute name at once,
// since not all servers resolve links in a realpath. If it meets a link that it
// cannot see through, it returns the name to try next.
func (c *sftpClient) lookAlong(ctx context.Context, name string, follow bool) (l Location, next string, err error) {
	names := slices.DeleteFunc(strings.Split(name, "/"), func(s string) bool { return s == "" || s == "." })
	if path.Base(name) == "." { // what comes before must be a directory, so a link is followed
		names = append(names, ".")
	}
	last := len(names)
	upTo := func(i int) string { return "/" + strings.Join(names[:i], "/") }
	stats := make([]*sftpCall, last+1)
	for i := range stats {
		stats[i] = c.send(fxpLstat, upTo(i))
	}
	followed, stat := max(last-1, 0), stats[last]
	if follow || last > 0 && names[last-1] == ".." {
		followed, stat = last, c.send(fxpStat, upTo(last))
	}
	real := c.send(fxpRealpath, upTo(followed))
	real.name(ctx) // so that no reply is still on its way when we return

	l.Path = path.Clean(name)
	for i, call := range stats {
		info, err := call.info(ctx)
		switch {
		case err == statusMissing && !slices.Contains(names[i:], "..") && !slices.Contains(names[i:], "."):
			l.Missing = last - i + 1
			return l, "", nil
		case err == statusDenied && i < last:
			// Some servers hide the directories above an account's own.
		case err != nil:
			return l, "", err
		case info.Mode&fs.ModeSymlink != 0 && i <= followed:
			resolved, err := real.name(ctx)
			if info, failed := stat.info(ctx); err == nil && failed == nil && resolved != path.Clean(upTo(followed)) {
				return Location{Path: path.Join(resolved, path.Join(names[followed:]...)), Info: info}, "", nil
			}
			to, err := c.send(fxpReadlink, upTo(i)).name(ctx)
			if err != nil {
				return l, "", err
			}
			if !path.IsAbs(to) {
				to = upTo(max(i-1, 0)) + "/" + to
			}
			return l, to + "/" + strings.Join(names[i:], "/"), nil
		case i == last:
			l.Info = info
		case !info.Mode.IsDir():
			return l, "", fault.New(fault.NotDirectory, "%q is not a directory; correct the path", upTo(i))
		default:
			l.parents = append(l.parents, info)
		}
	}
	return l, "", nil
}

// Recheck looks again at a path that was resolved earlier, and may have been
// judged and approved as such.
func (f *Files) Recheck(ctx context.Context, resolved string) (Location, error) {
	l, err := f.Resolve(ctx, resolved, false)
	return l.stillAt(resolved, err)
}

func (c *sftpClient) recheck(ctx context.Context, resolved string) (Location, error) {
	l, err := c.resolve(ctx, resolved, false)
	return l.stillAt(resolved, err)
}

func (l Location) stillAt(resolved string, err error) (Location, error) {
	if err == nil && l.Path != resolved {
		err = fault.New(fault.FileChanged, "%q now leads to %q; start again if that is the path you mean", resolved, l.Path)
	}
	return l, err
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
		if !ours(dir) || dir.Mode&0o022 != 0 && !(dir.Mode&fs.ModeSticky != 0 && ours(child)) {
			return false
		}
	}
	return len(l.parents) > 0
}

// ErrChanged is the error for a file that is no longer as it was seen.
func ErrChanged(name string) error {
	return fault.New(fault.FileChanged, "%q changed meanwhile; look at it again and start over", name)
}

// ErrExists is the error for a destination that may not be overwritten.
func ErrExists(name string) error {
	return fault.New(fault.FileExists, "%q already exists and was left alone; choose another name, or pass overwrite: true", name)
}
