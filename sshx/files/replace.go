package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"time"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/sshx/command"
)

// staged runs work on a new temporary file beside dest, and removes that file
// unless work gave it away.
func (c *sftpClient) staged(ctx context.Context, dest string, mode fs.FileMode, size int64, work func(*Upload) (leftover bool, err error)) error {
	u, err := (&route{sftpClient: c}).create(ctx, TempPath(dest, digest.Random(16)), size, mode)
	if err != nil {
		return err
	}
	leftover, err := work(u)
	u.stripes.shut()
	if leftover || err != nil {
		ctx, cancel := withGrace(ctx)
		defer cancel()
		c.send(fxpRemove, u.at.Path).ok(ctx)
	}
	return explain(err, "write", dest)
}

// createWhole makes a file appear complete where there was none.
func (c *sftpClient) createWhole(ctx context.Context, dest string, mode fs.FileMode, with content) error {
	return c.staged(ctx, dest, mode, with.size, func(u *Upload) (bool, error) {
		if err := with.put(ctx, u.stripes, 0, with.size); err != nil {
			return false, err
		}
		if err := u.seal(ctx); err != nil {
			return false, err
		}
		return u.Publish(ctx, dest, false)
	})
}

func errWouldLose(name, what string) error {
	return fault.New(fault.NotAtomic, "%q was left alone, because replacing it in one step %s; "+
		"pass inPlace: true to rewrite the file itself, which a failure can leave half-written", name, what)
}

// replace swaps in a new file with the old one's mode and owner.
func (f *Files) replace(ctx context.Context, c *sftpClient, l Location, expect []byte, with content) error {
	if err := l.Regular(); err != nil {
		return err
	}
	if !c.extensions[extRename] {
		return errWouldLose(l.Path, "takes posix-rename, which this server lacks")
	}
	looked := make(chan extras, 1)
	go func() { looked <- f.extras(ctx, l.Path) }()
	err := c.staged(ctx, l.Path, 0o600, with.size, func(u *Upload) (bool, error) {
		if err := cmp.Or(with.put(ctx, u.stripes, 0, with.size), u.stripes.settle(ctx)); err != nil {
			return false, err
		}
		like, extra := *l.Info, <-looked
		switch extra {
		case hasLinks:
			return false, errWouldLose(l.Path, "would cut it off from its other hard links")
		case hasACL:
			return false, errWouldLose(l.Path, "would lose its ACL")
		case unseen:
			// Under an ACL the group's bits are a mask, and may promise too much.
			like.Mode &^= 0o070 &^ (like.Mode << 3)
		}
		if err := u.adopt(ctx, l.Path, &like); err != nil {
			return false, err
		}
		if err := u.seal(ctx); err != nil {
			return false, err
		}
		if extra == unseen {
			return false, u.rewriteAside(ctx, l, expect, with)
		}
		return false, c.swap(ctx, u.at.Path, l, expect)
	})
	if fault.Is(err, fault.PermissionDenied) {
		return fmt.Errorf("%w; if only the file itself is writable, pass inPlace: true", err)
	}
	return err
}

// adopt gives the temporary file another's owner and mode.
func (u *Upload) adopt(ctx context.Context, name string, like *FileInfo) error {
	h := u.stripes.handles[0]
	// A refusal of either shows in the stat. The owner goes first: a change of
	// owner clears the set-ID bits.
	if u.at.Info == nil || u.at.Info.UID != like.UID || u.at.Info.GID != like.GID {
		h.set(ownerAttrs(like))
	}
	h.set(modeAttrs(like.Mode))
	now, err := h.stat().info(ctx)
	if err == nil && !now.sameAccess(like) {
		return errWouldLose(name, "would change its owner, group or mode")
	}
	return err
}

// swap renames temp over a file, straight after a last look at it.
func (c *sftpClient) swap(ctx context.Context, temp string, l Location, expect []byte) error {
	if err := c.holds(ctx, l, expect); err != nil {
		return err
	}
	now, err := c.recheck(ctx, l.Path)
	if err != nil {
		return err
	}
	if now.Info == nil || !now.Info.sameAccess(l.Info) || expect != nil && now.Info.Size != int64(len(expect)) {
		return ErrChanged(l.Path)
	}
	_, err = c.rename(ctx, temp, l.Path, true, false)
	return err
}

// rewriteAside is for a file that may have an ACL or links that we cannot see. The
// temporary file stands in for it while it is rewritten under a second name.
// So its path always holds one whole version, and it keeps all that it had.
func (u *Upload) rewriteAside(ctx context.Context, l Location, expect []byte, with content) error {
	h, old, err := u.openChecked(ctx, l, openWrite)
	if err != nil {
		return err
	}
	defer h.shut()
	aside := TempPath(l.Path, digest.Random(16))
	if err := u.change(ctx, fxpExtended, extLink, l.Path, aside); refused(err) {
		return errWouldLose(l.Path, "could lose an ACL or hard links, which this account cannot check for")
	} else if err != nil {
		return explainTemp(err, aside)
	}
	err = u.swap(ctx, u.at.Path, l, expect)
	ctx, cancel := withGrace(ctx)
	defer cancel()
	if err != nil && !errors.Is(err, ErrUnknown) {
		u.send(fxpRemove, aside).ok(ctx)
		return err
	}
	if err == nil {
		err = h.rewrite(ctx, aside, old, with)
	}
	if err == nil {
		_, err = u.rename(ctx, aside, l.Path, true, false)
	}
	if err != nil {
		return fault.Unknown("%q is whole and may be new, but its first permissions and links may have stayed with %q; "+
			"look at both before trying again (%v)", l.Path, aside, err)
	}
	return nil
}

// extras are what a rename would lose and SFTP does not show.
type extras int

const (
	unseen extras = iota
	noExtras
	hasLinks
	hasACL
)

// longListing matches ls on a file and on its directory: the marks after their
// modes, and the file's link count.
var longListing = regexp.MustCompile(`(?m)^-[-rwxsStT]{9}([+@.]?) +(\d+) .*\nd[-rwxsStT]{9}([+@.]?) `)

// extras asks ls. The path travels on stdin, so the account's own shell, whatever
// it is, never sees it.
func (f *Files) extras(ctx context.Context, name string) extras {
	if f.node.Execution.Device() {
		return unseen // a device or a forced command: it gets no line that the caller did not write
	}
	const wait, maxOutput = 10 * time.Second, 64 << 10
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	shell, err := f.shell(ctx)
	if err != nil {
		return unseen
	}
	defer context.AfterFunc(ctx, func() { shell.Close() })()
	output := make(chan []byte, 1)
	go func() {
		defer shell.Close()
		io.WriteString(shell, `echo; for p in `+command.Quote(name, path.Dir(name))+`; do LC_ALL=C ls -ndq -- "$p"; done; exit`+"\n")
		listing, _ := io.ReadAll(io.LimitReader(shell, maxOutput))
		output <- listing
	}()
	var m [][]byte
	select {
	case listing := <-output:
		m = longListing.FindSubmatch(listing)
	case <-ctx.Done():
	}
	switch {
	case m == nil:
		return unseen
	case string(m[2]) != "1":
		return hasLinks
	case string(m[1]) == "+":
		return hasACL
	case string(m[1]) == "@" || string(m[3]) == "+":
		return unseen // macOS hides one mark behind the other; a directory may hand down an ACL
	}
	return noExtras
}
