package files

import (
	"context"
	"io/fs"
	"path"
	"slices"

	"xops/internal/base/fault"
)

// This file holds what is known of a server, and the trials that find out the
// rest. Real servers do all of these while answering "OK": empty a file that is
// opened for writing, ignore a mode, make no hard link, apply no umask, and
// rename what a link points to.

// openSSHExtensions are those of OpenSSH's sftp-server, in the order it lists
// them. Older versions stop earlier, and its -P option leaves some out.
var openSSHExtensions = []string{
	extRename, "statvfs@openssh.com", "fstatvfs@openssh.com", extLink, extSync, "lsetstat@openssh.com",
	extLimits, "expand-path@openssh.com", extCopy, "home-directory", "users-groups-by-id@openssh.com",
}

// minOpenSSHExtensions is as many as OpenSSH 5.7 has.
const minOpenSSHExtensions = 4

// greetsAsOpenSSH goes by the SFTP greeting, since sshd can run any server and
// Dropbear runs OpenSSH's. Others borrow extensions, but not this list in this order.
func greetsAsOpenSSH(extensions []string) bool {
	next := 0
	for i, name := range extensions {
		at := slices.Index(openSSHExtensions, name)
		switch {
		case at >= next:
			next = at + 1
		case at >= 0 || i < minOpenSSHExtensions:
			return false // out of order, or foreign where a newer version would not add one
		}
	}
	return len(extensions) >= minOpenSSHExtensions
}

// refusesLstat tells a server that takes no LSTAT from a path that is barred.
func (c *client) refusesLstat(ctx context.Context) bool {
	_, lstatErr := c.homeLstat.info(ctx)
	_, statErr := c.homeStat.info(ctx)
	return forbidden(lstatErr) && statErr == nil
}

// accountUID guesses the account's number, which SFTP does not tell, from its home.
func (c *client) accountUID(ctx context.Context) (uid uint32, known bool) {
	home, err := c.homeStat.info(ctx)
	if err != nil {
		return 0, false
	}
	return home.UID, true
}

// A permitCheck finds out whether OpenSSH's sftp-server takes a kind of request.
// It names the empty path, which no file has, so the answer is "no such file" or
// "denied". Another server could read that path as the home, and is not asked.
type permitCheck struct{ call *call }

func (c *client) checkPermit(send func(name string) *call) permitCheck {
	if !c.isOpenSSH {
		return permitCheck{}
	}
	return permitCheck{call: send("")}
}

// refusal returns the server's answer if it was seen to forbid the request.
func (p permitCheck) refusal(ctx context.Context) error {
	if p.call == nil {
		return nil
	}
	if err := p.call.ok(ctx); forbidden(err) {
		return err
	}
	return nil
}

// onScratchFile runs a trial on a new file beside name, and removes that file.
func (c *client) onScratchFile(ctx context.Context, name, text string, trial func(scratch string) error) error {
	scratch, err := c.stage(ctx, name, randomTempPath(name), ordinaryMode)
	if err != nil {
		return err
	}
	err = scratch.fillWith(ctx, bytesContent([]byte(text)))
	if err == nil {
		err = trial(scratch.temp)
	}
	return scratch.end(ctx, explain(err, "try a scratch file beside", name))
}

// keepsContent says whether a file that is opened with these flags takes a write,
// and keeps the rest of what it held. Where the directory cannot be written, the
// trial is made in the home.
func (c *client) keepsContent(ctx context.Context, name string, flags openFlags) (bool, error) {
	if c.isOpenSSH {
		return true, nil
	}
	var keeps bool
	trial := func(scratch string) (err error) {
		keeps, err = c.tryWriting(ctx, scratch, flags)
		return err
	}
	err := c.onScratchFile(ctx, name, scratchText, trial)
	if !fault.Is(err, fault.PermissionDenied) {
		return keeps, err
	}
	home, homeErr := c.resolve(ctx, "~", true)
	if homeErr != nil || c.onScratchFile(ctx, path.Join(home.Path, "scratch"), scratchText, trial) != nil {
		return false, err
	}
	return keeps, nil
}

const scratchText = "scratch"

// tryWriting changes the scratch file's first byte, or appends one, and reads it back.
func (c *client) tryWriting(ctx context.Context, scratch string, flags openFlags) (keeps bool, err error) {
	const written = "+"
	var at int64
	want := written + scratchText[1:]
	if flags&openAppend != 0 {
		at = int64(len(scratchText))
		want = scratchText + written
	}
	h, err := c.open(scratch, flags, attrs{}).handle(ctx)
	if err == nil {
		writeErr := h.write(at, []byte(written)).ok(ctx)
		closeErr := h.close().ok(ctx)
		err = firstError(writeErr, closeErr)
	}
	if refused(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	h, err = c.open(scratch, openRead, attrs{}).handle(ctx)
	if err != nil {
		return false, err
	}
	got, readErr := h.read(0, len(want)+1).data(ctx, len(want)+1)
	closeErr := h.close().ok(ctx)
	return string(got) == want, firstError(readErr, closeErr)
}

// linkHandling is what a server does with a symbolic link.
type linkHandling struct {
	keepsText bool // it stores and gives the link's text as it is
	movesLink bool // a rename acts on the link, and not on its target
}

// tryLinks makes a link to a scratch file beside name, and renames it.
func (c *client) tryLinks(ctx context.Context, name string) (shown linkHandling, err error) {
	if c.isOpenSSH {
		return linkHandling{keepsText: true, movesLink: true}, nil
	}
	err = c.onScratchFile(ctx, name, "", func(scratch string) error {
		link := c.staging(name, randomTempPath(name))
		err := c.symlink(path.Base(scratch), link.temp).changed(ctx)
		if refused(err) {
			return nil
		}
		if err != nil {
			return explainTemp(err, "create", link.temp, link.temp)
		}
		text, _ := c.readlink(link.temp).name(ctx)
		shown.keepsText = text == path.Base(scratch)

		renamed := c.staging(name, randomTempPath(name))
		if c.rename(link.temp, renamed.temp).ok(ctx) == nil {
			info, err := c.lstat(renamed.temp).info(ctx)
			shown.movesLink = err == nil && info.isLink()
		}
		return link.end(ctx, renamed.end(ctx, context.Cause(ctx)))
	})
	return shown, err
}

// umask returns what must be taken from a mode before it is sent. OpenSSH
// applies its own. Another server shows it on a file that is given no mode.
func (c *client) umask(ctx context.Context, beside string) (fs.FileMode, error) {
	if c.isOpenSSH {
		return 0, nil
	}
	var given fs.FileMode
	err := c.onScratchFile(ctx, beside, "", func(scratch string) error {
		info, err := c.look(scratch).info(ctx)
		if err == nil {
			given = info.Mode.Perm()
		}
		return err
	})
	runnable := given & 0o444 >> 2 // whoever may read a new file may also run it
	return fs.ModePerm &^ (given | runnable), err
}

// firstError returns the first of results that are all at hand.
func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
