package store

import (
	"errors"
	"path/filepath"
	"strconv"
	"testing"
)

func TestOperationsAreReadInOrderUntilTheVisitorFails(t *testing.T) {
	const operations = 5 * entriesAtOnce
	path := filepath.Join(t.TempDir(), "audit.log")
	var entries []Entry
	for n := range 2 * operations {
		entries = append(entries, Entry{OpID: strconv.Itoa(n % operations), Outcome: "intent"})
	}
	if err := NewAudit(path, DefaultRotateBytes).Write(entries...); err != nil {
		t.Fatal(err)
	}

	enough := errors.New("enough")
	for _, failAt := range []int{1, entriesAtOnce, len(entries), -1} {
		visits := 0
		_, err := Log{Path: path}.ReadOperations("", func(e Entry, isLast bool) error {
			if e.OpID != entries[visits].OpID || isLast != (visits >= operations) {
				t.Errorf("line %d: got operation %s, last %t", visits, e.OpID, isLast)
			}
			visits++
			if visits == failAt {
				return enough
			}
			return nil
		})
		wantVisits, wantErr := failAt, enough
		if failAt < 0 {
			wantVisits, wantErr = len(entries), nil
		}
		if visits != wantVisits || err != wantErr {
			t.Errorf("got %d visits and %v, want %d and %v", visits, err, wantVisits, wantErr)
		}
	}
}
