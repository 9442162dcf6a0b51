package store

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestTextsExpireAndTheirLinesStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := Log{Path: filepath.Join(t.TempDir(), "audit.log")}
		old := putAged(t, keptBeside(log.Path), "old output", 48*time.Hour)
		recent := putAged(t, keptBeside(log.Path), "recent output", time.Hour)
		audit := NewAudit(log.Path, DefaultRotateBytes)
		audit.Retain(Retention{Age: 24 * time.Hour, Bytes: DefaultTextBytes})
		if err := audit.Write(Entry{Output: old}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if got, err := log.Text(old); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %q, %v; want the old output gone", got, err)
		}
		if got, err := log.Text(recent); got != "recent output" {
			t.Errorf("got %q, %v; want the recent output", got, err)
		}
		if verified, err := log.Verify("", ""); err != nil || verified.Lines != 1 {
			t.Errorf("got %+v, %v; want one sound line", verified, err)
		}
	})
}
