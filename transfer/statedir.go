package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"xops/internal/base/fault"
	"xops/internal/base/order"
	"xops/store"
)

const (
	// A listing holds the directory's lock for an instant, to see whether a
	// service runs. So a service that finds it taken tries again.
	lockTries = 10
	lockPause = 10 * time.Millisecond

	unreadableAdvice = "an unreadable record may guard a destination, so it is left untouched; " +
		"use the xops that wrote it, or check its destination and move the file away"
)

// A stateDir holds the records of one service.
type stateDir struct {
	store.Records
	// resolutions holds the progress of old records that an operator resolved,
	// since those are never rewritten.
	resolutions store.Records
}

func newStateDir(dir string) stateDir {
	return stateDir{
		Records:     store.Records{Dir: dir, Reserve: reserve},
		resolutions: store.Records{Dir: filepath.Join(dir, "resolutions")},
	}
}

func (d stateDir) lockPath() string { return filepath.Join(d.Dir, "service.lock") }

// A Claim is sole charge of a state directory, until it is closed or the process ends.
type Claim struct{ lock *os.File }

// Close lets another process claim the directory.
func (c *Claim) Close() error { return c.lock.Close() }

// ClaimDir makes the state directory if need be, and claims it.
func ClaimDir(dir string) (*Claim, error) {
	d := newStateDir(dir)
	if err := store.MakeDir(d.Dir); err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	info, err := os.Lstat(d.Dir)
	if err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	othersCanWrite := runtime.GOOS != "windows" && info.Mode().Perm()&0o022 != 0
	if !info.IsDir() || othersCanWrite {
		return nil, fmt.Errorf("state directory %s must be a directory, not a link, that only this account "+
			"can write to; run `chmod 700` on it, or set mcp.state_dir", d.Dir)
	}
	for range lockTries {
		lock, err := store.TryLock(d.lockPath())
		if err == nil {
			return &Claim{lock: lock}, nil
		}
		if !errors.Is(err, store.ErrLocked) {
			return nil, err
		}
		time.Sleep(lockPause)
	}
	return nil, fault.New(fault.StateDirInUse,
		"a running xops has %s; stop that service first (each service needs a state directory of its own)", d.Dir)
}

// taskIDs lists the records. Files with other names are left alone.
func (d stateDir) taskIDs() ([]string, error) {
	ids, err := d.IDs()
	return slices.DeleteFunc(ids, func(id string) bool { return !IsID(id) }), err
}

func (d stateDir) read(id string) (*record, error) {
	data, err := d.Read(id)
	if err != nil {
		return nil, err
	}
	r, err := parseRecord(id, data)
	if err == nil && r.legacy() {
		err = d.readResolution(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(d.Dir, id+".json"), err)
	}
	return r, nil
}

// readResolution replaces an old record's progress, if an operator resolved it.
func (d stateDir) readResolution(r *record) error {
	data, err := d.resolutions.Read(r.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	lines := store.Lines(data)
	if len(lines) == 0 { // torn by a crash
		return nil
	}
	if err := decodeLine(lines[0], &r.progress); err != nil {
		return err
	}
	return r.check(r.ID)
}

// readByID is read for an ID that an operator typed.
func (d stateDir) readByID(id string) (*record, error) {
	r, err := d.read(id)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errIncomplete) {
		return nil, fault.New(fault.TransferNotFound, "%s has no task %q; list the tasks without --id", d.Dir, id)
	}
	return r, err
}

// readAll returns the records that it could read, oldest first, also beside an
// error that names the others. incomplete are the IDs of those that a crash cut
// short in their first line.
func (d stateDir) readAll() (records []*record, incomplete []string, err error) {
	ids, err := d.taskIDs()
	if err != nil {
		return nil, nil, err
	}
	var unreadable []error
	for _, id := range ids {
		r, err := d.read(id)
		switch {
		case err == nil:
			records = append(records, r)
		case errors.Is(err, errIncomplete):
			incomplete = append(incomplete, id)
		case errors.Is(err, fs.ErrNotExist):
			// A running service has just removed it.
		default:
			unreadable = append(unreadable, err)
		}
	}
	order.Sort(records, func(a, b *record) int { return a.CreatedAt.Compare(b.CreatedAt) })
	if len(unreadable) > 0 {
		return records, incomplete, fmt.Errorf("%w\n%s", errors.Join(unreadable...), unreadableAdvice)
	}
	return records, incomplete, nil
}

// writeProgress puts a record's new progress on disk.
func (d stateDir) writeProgress(r *record) error {
	if !r.legacy() {
		return d.Append(r.ID, r.progress)
	}
	if !r.Resolved {
		return nil
	}
	if err := store.MakeDir(d.resolutions.Dir); err != nil {
		return err
	}
	err := d.resolutions.Create(r.ID, r.progress)
	if errors.Is(err, fs.ErrExist) { // torn by a crash
		return d.resolutions.Append(r.ID, r.progress)
	}
	return err
}
