package files

import (
	"context"
	"io/fs"

	"xops/internal/base/fault"
)

// This file keeps content from being open to more accounts than it was, on a
// server that ignores the mode of a new file or directory.

// forcedMode returns the mode that the server gives a new file beside name in
// spite of what is asked, or 0 if it does as asked.
func (c *client) forcedMode(ctx context.Context, beside string) (fs.FileMode, error) {
	if c.isOpenSSH {
		return 0, nil
	}
	scratch, err := c.stage(ctx, beside, randomTempPath(beside), privateMode)
	if err != nil {
		return 0, err
	}
	scratch.Abort(ctx)
	if given := scratch.created.Info.Mode.Perm(); !isPrivate(given) {
		return given, nil
	}
	return 0, nil
}

// opensToOthers says that a given mode lets the group or others read or write where the wanted one does not.
func opensToOthers(given, wanted fs.FileMode) bool { return given&^wanted&0o066 != 0 }

// checkFileMode refuses a copy that others could read or write, and not its source.
func checkFileMode(source string, mode, forced fs.FileMode) error {
	if opensToOthers(forced, mode) {
		return errWider(source, mode, forced)
	}
	return nil
}

func errWider(source string, mode, given fs.FileMode) error {
	return fault.New(fault.NotPrivate, "nothing was copied: %q has mode %04o, but the server ignores modes and would "+
		"give its copy %04o; use a command", source, mode.Perm(), given.Perm())
}

// narrowDirs corrects the new directories while they are empty. Servers built on
// pkg/sftp make each with mode 0755, whatever is asked.
func (t *treeCopy) narrowDirs(ctx context.Context) error {
	if t.client.isOpenSSH {
		return nil
	}
	return inParallel(t.client, t.dirs, func(e Entry) error {
		return explain(t.narrowDir(ctx, e), "copy", t.from+e.Name)
	})
}

func (t *treeCopy) narrowDir(ctx context.Context, e Entry) error {
	c := t.client
	isWider := func(made *FileInfo) bool { return made.Mode.Perm()&^(e.Mode|ownerAll) != 0 }
	made, err := c.look(t.target(e)).info(ctx)
	if err != nil || !isWider(made) {
		return err
	}
	err = c.setstat(t.target(e), modeAttrs(t.mode(e)|ownerAll)).ok(ctx)
	if err != nil && !refused(err) {
		return err
	}
	made, err = c.look(t.target(e)).info(ctx)
	if err == nil && isWider(made) {
		return errWider(t.from+e.Name, e.Mode, made.Mode)
	}
	return err
}
