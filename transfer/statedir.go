package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"xops/store"
)

// A stateDir holds the records of one service.
type stateDir struct {
	store.Records
	// resolutions holds the progress of old records that an operator resolved,
	// since those are never rewritten.
	resolutions store.Records
}

func newStateDir(dir string) stateDir {
	return stateDir{store.Records{Dir: dir, Reserve: reserve}, store.Records{Dir: filepath.Join(dir, "resolutions")}}
}

func (s stateDir) lockPath() string { return filepath.Join(s.Dir, "service.lock") }

func (s stateDir) read(id string) (*record, error) {
	data, err := s.Read(id)
	if err != nil {
		return nil, err
	}
	r, err := parseRecord(id, data)
	if err == nil && r.legacy() {
		err = s.readResolution(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(s.Dir, id+".json"), err)
	}
	return r, nil
}

func (s stateDir) readResolution(r *record) error {
	data, err := s.resolutions.Read(r.ID)
	if lines := store.Lines(data); len(lines) > 0 {
		return errors.Join(decodeLine(lines[0], &r.progress), r.check(r.ID))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// write puts a record's new progress on disk.
func (s stateDir) write(r *record) error {
	switch {
	case !r.legacy():
		return s.Append(r.ID, r.progress)
	case !r.Resolved:
		return nil
	}
	if err := store.MakeDir(s.resolutions.Dir); err != nil {
		return err
	}
	err := s.resolutions.Create(r.ID, r.progress)
	if errors.Is(err, fs.ErrExist) { // torn by a crash
		return s.resolutions.Append(r.ID, r.progress)
	}
	return err
}

// readAll returns the records that it could read, oldest first, also beside an
// error that names the others. Files with other names are none of our business.
func (s stateDir) readAll() (records []*record, incomplete []string, err error) {
	ids, err := s.IDs()
	if err != nil {
		return nil, nil, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !IsHex(id, 32) })
	records, errs := make([]*record, len(ids)), make([]error, len(ids))
	var group sync.WaitGroup
	for part, parts := 0, runtime.GOMAXPROCS(0); part < parts; part++ {
		group.Go(func() {
			for i := part; i < len(ids); i += parts {
				records[i], errs[i] = s.read(ids[i])
			}
		})
	}
	group.Wait()
	for i, err := range errs {
		if errors.Is(err, errIncomplete) {
			incomplete, errs[i] = append(incomplete, ids[i]), nil
		} else if errors.Is(err, fs.ErrNotExist) { // a running service just removed it
			errs[i] = nil
		}
	}
	records = slices.DeleteFunc(records, func(r *record) bool { return r == nil })
	slices.SortStableFunc(records, func(a, b *record) int { return a.CreatedAt.Compare(b.CreatedAt) })
	if err := errors.Join(errs...); err != nil {
		return records, incomplete, fmt.Errorf("%w\nan unreadable record may guard a destination, so it is left untouched; use the xops that wrote it, or check its destination and move the file away", err)
	}
	return records, incomplete, nil
}
