package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func logOf(t *testing.T, n int, rotateAt int64) (path string, data []byte) {
	path = filepath.Join(t.TempDir(), "audit.log")
	a := NewAudit(path, rotateAt)
	for i := range n {
		check(t, a.Write(Entry{OpID: fmt.Sprint("op", i), Outcome: "intent"}))
	}
	data, err := os.ReadFile(path)
	check(t, err)
	return path, data
}

func TestChainHoldsAcrossWritersAndRotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "audit.log")
	var wg sync.WaitGroup
	for w := range 3 {
		a := NewAudit(path, 8<<10)
		for g := range 8 {
			wg.Go(func() {
				for i := range 10 {
					if err := a.Write(Entry{OpID: fmt.Sprint(w, g, i), Command: strings.Repeat("x", i*900)}); err != nil {
						t.Error(err)
					}
				}
			})
		}
	}
	wg.Wait()
	seen := map[string]bool{}
	check(t, ReadAudit(path, func(e Entry, _ []byte) error { seen[e.OpID] = true; return nil }))
	n, _, err := VerifyAudit(path, "", "")
	if old, _, _ := findRotated(path, ""); err != nil || n != 240 || len(seen) != 240 || len(old) < 2 {
		t.Fatalf("%d lines, %d distinct, %d rotated files, %v", n, len(seen), len(old), err)
	}
}

func TestVerifyNamesTheFirstBrokenLine(t *testing.T) {
	path, data := logOf(t, 4, DefaultRotateBytes)
	l := bytes.SplitAfter(data, []byte("\n"))
	broken := func(data []byte, line int) {
		t.Helper()
		check(t, os.WriteFile(path, data, 0o600))
		if _, _, err := VerifyAudit(path, "", ""); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("line %d:", line)) {
			t.Fatalf("want line %d, got %v in\n%s", line, err, data)
		}
	}
	broken(slices.Concat(l[0], l[2], l[3]), 2)
	broken(slices.Concat(l[1], l[2], l[3]), 1)
	broken(slices.Concat(l[0], l[1], l[3], l[2]), 3)
	broken(slices.Concat(l[0], l[0], l[1]), 2)
	broken(slices.Concat(data, []byte("junk")), 5)
	for i := range len(data) - 1 {
		changed := slices.Clone(data)
		changed[i] ^= 1
		broken(changed, 1+bytes.Count(data[:i], []byte("\n")))
	}
}

func TestKeptHashShowsACutEnd(t *testing.T) {
	path, data := logOf(t, 3, DefaultRotateBytes)
	_, head, err := VerifyAudit(path, "", "")
	check(t, err)
	_, _, err = VerifyAudit(path, "", head)
	check(t, err)
	check(t, os.WriteFile(path, data[:bytes.IndexByte(data, '\n')+1], 0o600))
	if _, _, err := VerifyAudit(path, "", head); err == nil {
		t.Fatal("a cut log passed")
	}
}

func TestArchivedFilesNeedTheirLastHash(t *testing.T) {
	path, _ := logOf(t, 3, 1)
	old, _, _ := findRotated(path, "")
	archive := filepath.Join(t.TempDir(), "old.log")
	check(t, os.Rename(old[0].path, archive))
	_, from, err := VerifyAudit(archive, "", "")
	check(t, err)
	if _, _, err := VerifyAudit(path, "", ""); err == nil {
		t.Fatal("a log without its start passed")
	}
	if n, _, err := VerifyAudit(path, from, ""); n != 2 || err != nil {
		t.Fatal(n, err)
	}
}

func TestWritingGoesOnAfterACrashAtAnyByte(t *testing.T) {
	path, data := logOf(t, 2, DefaultRotateBytes)
	for cut := range len(data) + 1 {
		check(t, os.WriteFile(path, data[:cut], 0o600))
		check(t, os.Remove(lockPath(path))) // a line is noted only once it is whole
		check(t, NewAudit(path, DefaultRotateBytes).Write(Entry{OpID: "after"}))
		if n, _, err := VerifyAudit(path, "", ""); err != nil || int(n) != 1+bytes.Count(data[:cut], []byte("\n")) {
			t.Fatalf("cut at %d: %d lines, %v", cut, n, err)
		}
	}
}

func TestAnotherProgramsFileIsLeftAlone(t *testing.T) {
	for _, content := range []string{`{"ts":"2026-01-01T00:00:00Z"}` + "\n", "no newline", `{"v":2,"x":1}` + "\n"} {
		path := filepath.Join(t.TempDir(), "audit.log")
		check(t, os.WriteFile(path, []byte(content), 0o600))
		err := NewAudit(path, DefaultRotateBytes).Write(Entry{})
		if got, _ := os.ReadFile(path); err == nil || string(got) != content {
			t.Errorf("%q became %q, %v", content, got, err)
		}
	}
}

func TestRemovingTheLogUnderAWriterShows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	a := NewAudit(path, DefaultRotateBytes)
	check(t, a.Write(Entry{}))
	check(t, os.Remove(path))
	check(t, a.Write(Entry{}))
	if _, _, err := VerifyAudit(path, "", ""); err == nil {
		t.Fatal("the gap went unnoticed")
	}
}

func BenchmarkAuditWrite(b *testing.B) {
	a := NewAudit(filepath.Join(b.TempDir(), "audit.log"), DefaultRotateBytes)
	for b.Loop() {
		check(b, a.Write(Entry{Tool: "xops_ssh_run", Command: "uptime"}))
	}
}

func TestAVersion1LogOpensWholeAndGoesOn(t *testing.T) {
	sample, err := os.ReadFile("../testdata/audit-v1.jsonl")
	check(t, err)
	path := filepath.Join(t.TempDir(), "audit.log")
	check(t, os.WriteFile(path, sample, 0o600))
	check(t, ReadAudit(path, func(e Entry, line []byte) error {
		again, err := json.Marshal(e)
		if fields, _, _ := bytes.Cut(line, []byte(`,"seq":`)); string(again) != string(fields)+"}" {
			t.Errorf("%s\nwas read as %s", line, again)
		}
		return err
	}))
	check(t, NewAudit(path, DefaultRotateBytes).Write(Entry{OpID: "next", Outcome: "intent"}))
	if n, _, err := VerifyAudit(path, "", ""); n != 3 || err != nil {
		t.Errorf("%d lines, %v", n, err)
	}
}
