package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"xops/internal/base/digest"
)

// putAged keeps content as if that had been done some time ago.
func putAged(t *testing.T, k Kept, content string, age time.Duration) string {
	t.Helper()
	sums, err := k.Put([]byte(content))
	if err != nil {
		t.Fatal(err)
	}
	then := time.Now().Add(-age)
	if err := os.Chtimes(filepath.Join(k.Dir, sums[0]), then, then); err != nil {
		t.Fatal(err)
	}
	return sums[0]
}

func TestKeptContentComesBackAndIsPrivate(t *testing.T) {
	k := Kept{Dir: filepath.Join(t.TempDir(), "kept")}
	contents := [][]byte{[]byte("one"), {}, []byte("one"), []byte("two\x00")}
	sums, err := k.Put(contents...)
	if err != nil || len(sums) != len(contents) {
		t.Fatalf("got %v, %v; want %d digests", sums, err, len(contents))
	}
	for i, sum := range sums {
		got, err := k.Get(sum)
		if err != nil || string(got) != string(contents[i]) || sum != digest.Sum(contents[i]) {
			t.Errorf("%s: got %q, %v; want %q", sum, got, err, contents[i])
		}
	}
	for _, path := range []string{k.Dir, filepath.Join(k.Dir, sums[0])} {
		info, err := os.Stat(path)
		if err != nil || info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s: got %v, %v; want it private", path, info, err)
		}
	}
}

func TestDamagedContentIsRefusedAndAPutMendsIt(t *testing.T) {
	k := Kept{Dir: t.TempDir()}
	sum := putAged(t, k, "true", 0)
	if err := os.WriteFile(filepath.Join(k.Dir, sum), []byte("lies"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := k.Get(sum); err == nil || !strings.Contains(err.Error(), "does not match") {
		t.Errorf("got %q, %v; want a refusal", got, err)
	}
	putAged(t, k, "true", 0)
	if got, err := k.Get(sum); string(got) != "true" {
		t.Errorf("got %q, %v; want the content", got, err)
	}
	if _, err := k.Get("../" + filepath.Base(k.Dir) + "/" + sum); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a path for a digest: got %v, want fs.ErrNotExist", err)
	}
}

func TestASweepTakesTheExpiredAndThenTheOldest(t *testing.T) {
	k := Kept{Dir: t.TempDir()}
	inUse := putAged(t, k, "in use....", 50*time.Hour)
	wanted := map[string]bool{
		inUse: true,
		putAged(t, k, "expired...", 25*time.Hour): false,
		putAged(t, k, "oldest....", 3*time.Hour):  false,
		putAged(t, k, "newer.....", 2*time.Hour):  true,
		putAged(t, k, "put again.", 40*time.Hour): true,
	}
	if _, err := k.Put([]byte("put again.")); err != nil {
		t.Fatal(err)
	}
	remaining, err := k.Sweep(Bounds{MaxAge: 24 * time.Hour, MaxBytes: 3 * 4096, InUse: func(sum string) bool { return sum == inUse }})
	if err != nil || remaining != 3*4096 {
		t.Errorf("got %d bytes, %v; want three blocks", remaining, err)
	}
	for sum, stays := range wanted {
		if content, err := k.Get(sum); (err == nil) != stays {
			t.Errorf("got %q, %v; want it kept: %t", content, err, stays)
		}
	}
}
