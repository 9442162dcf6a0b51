package files

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"xops/internal/base/fault"
)

const (
	maxLinks         = 40 // as Linux
	maxResolvedBytes = 2 * maxPathBytes
)

// Resolve finds where name leads, in one round trip. A relative name starts in
// the account's home. The last name is followed only on request. If the node
// answers but the way is barred, the Location still has Named and a Path.
func (f *Files) Resolve(ctx context.Context, name string, follow bool) (Location, error) {
	if err := CheckPath(name); err != nil {
		return Location{}, err
	}
	l, err := f.resolveOnce(ctx, name, follow)
	if fault.Is(err, fault.ConnectionLost) {
		// This is the first request of every operation, and safe to repeat, so it is
		// the one that finds out that the node has rebooted since the last call.
		return f.resolveOnce(ctx, name, follow)
	}
	return l, err
}

func (f *Files) resolveOnce(ctx context.Context, name string, follow bool) (Location, error) {
	r, err := f.sharedRoute(ctx)
	if err != nil {
		return Location{}, err
	}
	defer r.release()
	return r.client.resolve(ctx, name, follow)
}

// Recheck looks again at a path that was resolved earlier, and may have been
// judged and approved as such.
func (f *Files) Recheck(ctx context.Context, resolved string) (Location, error) {
	l, err := f.Resolve(ctx, resolved, false)
	if err != nil {
		return l, err
	}
	return l, l.stillAt(resolved)
}

func (c *client) recheck(ctx context.Context, resolved string) (Location, error) {
	l, err := c.resolve(ctx, resolved, false)
	if err != nil {
		return l, err
	}
	return l, l.stillAt(resolved)
}

// checkLeadsTo returns an error unless the name that gave l still leads to its Path.
func (c *client) checkLeadsTo(ctx context.Context, l Location) error {
	_, err := c.resolveAgain(ctx, l)
	return err
}

// checkAsSeen also wants there what l shows: nothing, or a thing of that kind, mode and owner.
func (c *client) checkAsSeen(ctx context.Context, l Location) error {
	now, err := c.resolveAgain(ctx, l)
	switch {
	case err != nil:
		return err
	case l.Info == nil && now.Info != nil:
		return ErrExists(l.Path)
	case l.Info != nil && (now.Info == nil || !now.Info.sameAccess(l.Info)):
		return ErrChanged(l.Path)
	}
	return nil
}

func (c *client) resolveAgain(ctx context.Context, l Location) (Location, error) {
	name := cmp.Or(l.Named, l.Path)
	now, err := c.resolve(ctx, name, l.followed)
	if err == nil && now.Path != l.Path {
		return now, fault.New(fault.PathChanged, "%q leads to %q, not to %q as approved, so nothing was done; "+
			"call again with the path you mean", name, now.Path, l.Path)
	}
	return now, err
}

// recheckRegular is recheck for a path that must hold an ordinary file.
func (c *client) recheckRegular(ctx context.Context, resolved string) (Location, error) {
	l, err := c.recheck(ctx, resolved)
	if err != nil {
		return l, err
	}
	return l, l.Regular()
}

func (l Location) stillAt(resolved string) error {
	if l.Path != resolved {
		return fault.New(fault.FileChanged, "%q now leads to %q; start again if that is the path you mean",
			resolved, l.Path)
	}
	return nil
}

func (c *client) resolve(ctx context.Context, name string, follow bool) (Location, error) {
	named, err := c.absolute(ctx, name)
	if err != nil {
		return Location{}, err
	}
	next := named
	for links := 0; links <= maxLinks && len(next) <= maxResolvedBytes; links++ {
		var l Location
		l, next, err = c.lookAlong(next, follow).follow(ctx)
		if next != "" {
			continue
		}
		if !isPath(l.Path) {
			return Location{}, errMalformed
		}
		l.Named = named
		l.followed = follow
		return l, explain(err, "reach", name)
	}
	return Location{Named: named, Path: path.Clean(named)},
		fault.New(fault.InvalidPath, "%q leads through too many symbolic links; look for a loop among them", name)
}

// isPath checks the server's own words, which go on into ratings, records and requests.
func isPath(name string) bool {
	return path.IsAbs(name) && len(name) <= maxResolvedBytes && !strings.Contains(name, "\x00")
}

func (c *client) absolute(ctx context.Context, name string) (string, error) {
	if path.IsAbs(name) {
		return name, nil
	}
	home, err := c.homePath.name(ctx)
	if err != nil {
		return "", explain(err, "find", "~")
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = name[1:]
	}
	return home + "/" + name, nil
}

// A pathLookup asks at once about every directory on the way to an absolute
// name, since not all servers resolve links in a REALPATH.
type pathLookup struct {
	client   *client
	names    []string
	steps    []lookup // steps[i] is of the first i names, so steps[0] is the root
	followed int      // links among this many names are followed
	realpath *call    // of the followed names
	stat     *call    // of the whole path, if its last name is followed
}

func (c *client) lookAlong(name string, follow bool) *pathLookup {
	p := &pathLookup{client: c}
	p.names = slices.DeleteFunc(strings.Split(name, "/"), func(s string) bool { return s == "" || s == "." })
	if path.Base(name) == "." { // what comes before must be a directory, so a link is followed
		p.names = append(p.names, ".")
	}
	last := len(p.names)
	for i := range last + 1 {
		p.steps = append(p.steps, c.look(p.upTo(i)))
	}
	p.followed = max(last-1, 0)
	if follow || path.Base(name) == ".." {
		p.followed = last
		p.stat = c.stat(p.upTo(last))
	}
	p.realpath = c.realpath(p.upTo(p.followed))
	return p
}

func (p *pathLookup) upTo(i int) string { return "/" + strings.Join(p.names[:i], "/") }

// follow reads the replies. If it meets a link that it cannot see through, it
// returns the name to try next.
func (p *pathLookup) follow(ctx context.Context) (l Location, next string, err error) {
	p.realpath.name(ctx) // so that no reply is still on its way when we return
	last := len(p.names)
	l.Path = path.Clean(p.upTo(last))
	for i, step := range p.steps {
		info, err := step.info(ctx)
		switch {
		case missing(err) && !slices.Contains(p.names[i:], "..") && !slices.Contains(p.names[i:], "."):
			l.Missing = last - i + 1
			return l, "", nil
		case hasStatus(err, statusDenied) && i < last:
			// Some servers hide the directories above an account's own.
		case err != nil:
			return l, "", err
		case info.isLink() && i <= p.followed:
			return p.throughLink(ctx, i, l)
		case i == last:
			l.Info = info
		case !info.Mode.IsDir():
			return l, "", fault.New(fault.NotDirectory, "%q is not a directory; correct the path", p.upTo(i))
		default:
			l.parents = append(l.parents, info)
		}
	}
	return l, "", nil
}

// throughLink goes on from the link at step i. reached is the result if that fails.
func (p *pathLookup) throughLink(ctx context.Context, i int, reached Location) (l Location, next string, err error) {
	if whole, ok := p.byRealpath(ctx); ok {
		if p.client.isOpenSSH || !isPath(whole.Path) {
			return whole, "", nil
		}
		// Another server may have stopped at a link, or dropped a name before a "..".
		if !slices.Contains(p.names, "..") {
			return Location{}, whole.Path, nil
		}
	}
	target, err := p.client.readlink(p.upTo(i)).name(ctx)
	if err != nil {
		return reached, "", err
	}
	if !path.IsAbs(target) {
		target = p.upTo(max(i-1, 0)) + "/" + target
	}
	return Location{}, target + "/" + strings.Join(p.names[i:], "/"), nil
}

// byRealpath returns where the server says that the path leads, if something is
// there and the server resolves links at all.
func (p *pathLookup) byRealpath(ctx context.Context) (l Location, ok bool) {
	resolved, err := p.realpath.name(ctx)
	if err != nil || resolved == path.Clean(p.upTo(p.followed)) {
		return Location{}, false
	}
	l.Path = path.Join(resolved, path.Join(p.names[p.followed:]...))
	if p.stat != nil {
		l.Info, err = p.stat.info(ctx)
	} else {
		l.Info, err = p.steps[len(p.names)].info(ctx)
	}
	return l, err == nil
}
