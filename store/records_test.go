package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func linesOf(t *testing.T, r Records, id string) (lines []string) {
	t.Helper()
	data, err := r.Read(id)
	check(t, err)
	for _, l := range Lines(data) {
		lines = append(lines, string(l))
	}
	return lines
}

func TestRecordCutAtEveryByteKeepsItsWholeLines(t *testing.T) {
	r := Records{Dir: t.TempDir()}
	check(t, r.Create("ab", "first"))
	check(t, r.Append("ab", "second\nline"))
	whole, err := r.Read("ab")
	check(t, err)
	all := []string{`"first"`, `"second\nline"`}
	for n := range len(whole) + 1 {
		check(t, os.WriteFile(filepath.Join(r.Dir, "ab.json"), whole[:n], 0o600))
		check(t, r.Append("ab", 3))
		want := append(slices.Clone(all[:strings.Count(string(whole[:n]), "\n")]), "3")
		if got := linesOf(t, r, "ab"); !slices.Equal(got, want) {
			t.Fatalf("cut at %d: got %q, want %q", n, got, want)
		}
	}
}

func TestRecordKeepsRoomForLaterLines(t *testing.T) {
	r := Records{Dir: t.TempDir(), Reserve: 1000}
	if err := r.Create("01", strings.Repeat("x", MaxRecord-1002)); err != ErrTooLarge {
		t.Fatalf("oversized first line: %v", err)
	}
	check(t, r.Create("01", strings.Repeat("x", MaxRecord-1003)))
	check(t, r.Append("01", strings.Repeat("y", 997)))
	if err := r.Append("01", 1); err != ErrTooLarge {
		t.Fatalf("append past the limit: %v", err)
	}
	if got := linesOf(t, r, "01"); len(got) != 2 {
		t.Fatalf("got %d lines", len(got))
	}
}

func TestRecordsMindOnlyTheirOwnFiles(t *testing.T) {
	r := Records{Dir: filepath.Join(t.TempDir(), "a", "b")}
	if ids, err := r.IDs(); ids != nil || err != nil {
		t.Fatal(ids, err)
	}
	check(t, MakeDir(r.Dir))
	check(t, r.Create("0a", 1))
	check(t, r.Create("0b", 1))
	if err := r.Create("0a", 2); !errors.Is(err, fs.ErrExist) || linesOf(t, r, "0a")[0] != "1" {
		t.Fatalf("second create: %v", err)
	}
	check(t, os.WriteFile(filepath.Join(r.Dir, "notes.json"), nil, 0o600))
	check(t, r.Remove("0b"))
	if ids, _ := r.IDs(); !slices.Equal(ids, []string{"0a"}) {
		t.Fatal(ids)
	}
	if _, err := r.Read("../b/0a"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a path passed for an ID: %v", err)
	}
}

func TestLockHasOneHolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	held, err := TryLock(path)
	check(t, err)
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Fatalf("second holder: %v", err)
	}
	held.Close()
	held, err = Lock(path)
	check(t, err)
	held.Close()
}
