package tree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"xops/internal/base/digest"
	"xops/internal/base/fault"
	"xops/transfer/change"
)

func loadSample(t *testing.T, sample []byte) (*pastState, error) {
	step, err := Reverse(change.Entry{Path: "/srv/app", Data: []byte(`{"ledger":"sample"}`)})
	if err != nil {
		t.Fatal(err)
	}
	kept := map[string][]byte{"sample": sample, digest.SumString("--old"): []byte("--old")}
	return step.(restore).load(func(sum string) ([]byte, error) { return kept[sum], nil })
}

func TestALedgerOfVersion1Opens(t *testing.T) {
	sample, err := os.ReadFile("../../testdata/sync-ledger-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	past, err := loadSample(t, sample)
	if err != nil {
		t.Fatal(err)
	}
	source, err := past.source()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range source.entries[1:] {
		got = append(got, fmt.Sprint(past.Path()+e.Name, " ", e.Mode, " ", e.uid, ":", e.gid, " ", e.modTime().Unix(), " ", e.Target))
	}
	want := []string{"/srv/app/conf -rw-r----- 33:4 1614834367 ", "/srv/app/link Lrwxrwxrwx 0:0 1614834367 a"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	var content []byte
	err = past.read(t.Context(), []*Entry{&source.entries[1]}, func(_ int, r io.Reader) (err error) {
		content, err = io.ReadAll(r)
		return err
	})
	if err != nil || string(content) != "old" {
		t.Errorf("got %q and %v, want the old content", content, err)
	}
	if written, _ := json.Marshal(past.ledger); !bytes.Equal(written, bytes.TrimSpace(sample)) {
		t.Errorf("it is written as %s, want the sample", written)
	}

	later := bytes.Replace(sample, []byte(`"version":1`), []byte(`"version":2`), 1)
	if _, err := loadSample(t, later); !fault.Is(err, fault.CannotUndo) {
		t.Errorf("version 2: got %v, want cannot_undo", err)
	}
}
