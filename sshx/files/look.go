package files

import (
	"context"
	"io/fs"
	"path"
	"strings"
)

// A lookup asks what a name is, without following a link at its end. ProFTPD's
// LSTAT does follow one, so a server that is not OpenSSH also gets a READLINK.
type lookup struct {
	name     string
	lstat    *call
	readlink *call // nil on OpenSSH
}

func (c *client) look(name string) lookup {
	l := lookup{name: name, lstat: c.lstat(name)}
	if !c.isOpenSSH {
		l.readlink = c.readlink(name)
	}
	return l
}

func (l lookup) info(ctx context.Context) (*FileInfo, error) {
	c := l.lstat.client
	readlink := l.readlink
	info, err := l.lstat.info(ctx)
	if forbidden(err) && c.refusesLstat(ctx) {
		readlink = c.readlink(l.name)
		info, err = c.stat(l.name).info(ctx)
	}
	if readlink == nil || err != nil && !refused(err) {
		return info, err
	}
	return c.correctForLink(ctx, l.name, readlink, info, err)
}

// correctForLink returns info and its error as they are, unless name is a link
// that they do not show.
func (c *client) correctForLink(
	ctx context.Context, name string, readlink *call, info *FileInfo, infoErr error,
) (*FileInfo, error) {
	target, err := readlink.name(ctx)
	if err != nil && !refused(err) {
		return nil, err
	}
	if infoErr == nil && info.isLink() {
		return info, nil
	}
	isLink := err == nil && target != "" && target != name && target != path.Base(name) // some echo the name
	if infoErr == nil && hasStatus(err, statusDenied) {
		isLink = c.leadsElsewhere(ctx, name)
	}
	if isLink {
		return &FileInfo{Mode: fs.ModeSymlink | fs.ModePerm, Size: int64(len(target))}, nil
	}
	return info, infoErr
}

// leadsElsewhere tells a link by REALPATH, where READLINK is denied. Some file
// systems ignore case, and answer with their own spelling.
func (c *client) leadsElsewhere(ctx context.Context, name string) bool {
	parentCall := c.realpath(path.Dir(name))
	resolved, err := c.realpath(name).name(ctx)
	parent, parentErr := parentCall.name(ctx)
	return err == nil && parentErr == nil && !strings.EqualFold(resolved, path.Join(parent, path.Base(name)))
}

// A handleLookup asks what an open file is. On a server that takes no FSTAT,
// its name has to tell.
type handleLookup struct {
	handle handle
	fstat  *call
}

func (h handle) look() handleLookup { return handleLookup{handle: h, fstat: h.fstat()} }

func (l handleLookup) info(ctx context.Context) (*FileInfo, error) {
	info, err := l.fstat.info(ctx)
	if forbidden(err) {
		return l.handle.client.look(l.handle.path).info(ctx)
	}
	return info, err
}

// set changes an open file's attributes, by its name on a server that takes no FSETSTAT.
func (h handle) set(ctx context.Context, a attrs) error {
	err := h.fsetstat(a).ok(ctx)
	if forbidden(err) {
		return h.client.setstat(h.path, a).ok(ctx)
	}
	return err
}

// absent returns an error unless the name is free.
func (c *client) absent(ctx context.Context, name string) error {
	_, err := c.look(name).info(ctx)
	switch {
	case err == nil:
		return ErrExists(name)
	case missing(err):
		return nil
	}
	return explain(err, "look at", name)
}
