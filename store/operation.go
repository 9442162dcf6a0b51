package store

import (
	"slices"
	"time"
)

// Operation returns the lines of one operation, in order. It passes over rotated
// files that were last written before since.
func (a *Audit) Operation(opID string, since time.Time) (entries []Entry, err error) {
	view, err := Log{Path: a.path}.open()
	if err != nil {
		return nil, err
	}
	defer view.close()
	view.rotated = slices.DeleteFunc(view.rotated, func(p part) bool { return p.info.ModTime().Before(since) })
	decoder := newDecoder()
	err = view.scan(func(line []byte) error {
		if string(operationID(line)) != opID {
			return nil
		}
		entry, err := decoder.decode(line)
		entries = append(entries, entry)
		return err
	})
	return entries, err
}
