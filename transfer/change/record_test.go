package change

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"xops/internal/base/fault"
)

const sampleID = "0123456789abcdef"

// withSample returns an engine on a copy of the pinned change, and its journal's path and bytes.
func withSample(t *testing.T) (e *Engine, path string, journal []byte) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../testdata/change-records")); err != nil {
		t.Fatal(err)
	}
	path = filepath.Join(dir, sampleID, journalName)
	journal, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return New(Options{Dir: dir}), path, journal
}

func putJournal(t *testing.T, path string, journal []byte) {
	if err := os.WriteFile(path, journal, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTheJournalOfVersion1OpensAndCanBeUndone(t *testing.T) {
	e, _, _ := withSample(t)
	r, err := e.Read(sampleID)
	if err != nil {
		t.Fatal(err)
	}
	undoing, err := e.Undoing(r, r.Results[0])
	if err != nil || r.Results[0].State != Applied {
		t.Fatalf("got %s and %v, want applied", r.Results[0].State, err)
	}
	var got []string
	for _, step := range undoing.Steps {
		switch step := step.(type) {
		case Run:
			got = append(got, step.Command)
		case revert:
			old, err := step.oldImage(r.kept)
			if err != nil {
				t.Fatal(err)
			}
			described := step.entry.Path + " " + step.entry.Before.Target
			for _, item := range old.Items {
				described += string(item.Data)
			}
			got = append(got, described)
		}
	}
	want := []string{"/srv/app/current r1", "/srv/app/old x\n", "/srv/app/conf workers 2\n", "rm log"}
	if !slices.Equal(got, want) {
		t.Errorf("got the way back %q, want %q", got, want)
	}
}

func TestAJournalThatIsCutAnywhereClaimsNoMoreThanItSaw(t *testing.T) {
	e, path, journal := withSample(t)
	endOfLineWith := func(part string) int {
		at := bytes.Index(journal, []byte(part))
		return at + bytes.IndexByte(journal[at:], '\n')
	}
	for length := 0; length < len(journal); length += 7 {
		putJournal(t, path, journal[:length])
		r, err := e.Read(sampleID)
		want := Applied
		switch {
		case length <= endOfLineWith(`"version"`):
			if !fault.Is(err, fault.ChangeNotFound) {
				t.Fatalf("cut at %d: got %v, want no change", length, err)
			}
			continue
		case length <= endOfLineWith(`"entry"`):
			want = Skipped
		case length <= endOfLineWith(`"state":"applied"`):
			want = Unknown
		}
		if err != nil || r.Results[0].State != want {
			t.Fatalf("cut at %d: got %+v and %v, want %s", length, r, err, want)
		}
	}

	putJournal(t, path, journal[:endOfLineWith(`"command":{`)+9])
	if first, again := e.Interrupted(t.Context()), e.Interrupted(t.Context()); len(first) != 1 || len(again) != 0 {
		t.Errorf("got %d and then %d interrupted changes, want 1 and 0", len(first), len(again))
	}
	if r, err := e.Read(sampleID); err != nil || r.Results[0].State != Unknown {
		t.Errorf("once it is closed: got %+v and %v, want unknown", r, err)
	}
}

func TestAJournalOfAnUnknownVersionIsRefusedAndLeftAlone(t *testing.T) {
	e, path, journal := withSample(t)
	journal = bytes.Replace(journal[:len(journal)-5], []byte(`"version":1`), []byte(`"version":2`), 1)
	putJournal(t, path, journal)
	if _, err := e.List(); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v, want a refusal that names the version", err)
	}
	e.Interrupted(t.Context())
	e.Tidy(Limits{Retention: -time.Hour})
	if now, _ := os.ReadFile(path); !bytes.Equal(now, journal) {
		t.Error("the journal was changed or removed")
	}
}
