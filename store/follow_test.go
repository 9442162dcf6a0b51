package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func TestAFollowerSeesEachLineOnceAcrossRotations(t *testing.T) {
	log := Log{Path: filepath.Join(t.TempDir(), "audit.log")}
	audit := NewAudit(log.Path, 600)
	var written, seen []string
	var seq int64
	for round := range 8 {
		for range round {
			written = append(written, fmt.Sprint(len(written)))
			if err := audit.Write(Entry{OpID: written[len(written)-1]}); err != nil {
				t.Fatal(err)
			}
		}
		var err error
		seq, err = log.ReadAfter(seq, func(e Entry) { seen = append(seen, e.OpID) })
		if err != nil || !slices.Equal(seen, written) {
			t.Fatalf("got %v, %v; want %v", seen, err, written)
		}
	}
}
