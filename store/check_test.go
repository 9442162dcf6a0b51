package store

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCheckCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	check(t, NewAudit(filepath.Join(dir, "not", "yet", "audit.log"), DefaultRotateBytes).Check())
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestCheckForetellsWrite(t *testing.T) {
	appendText := func(text string) func(path string) error {
		return func(path string) error {
			data, _ := os.ReadFile(path)
			return os.WriteFile(path, append(data, text...), 0o600)
		}
	}
	makeDirectory := func(path string) error {
		os.Remove(path)
		return os.Mkdir(path, 0o700)
	}
	for _, c := range []struct {
		name     string
		change   func(path string) error
		writable bool
	}{
		{name: "as it was", change: appendText(""), writable: true},
		{name: "removed", change: os.Remove, writable: true},
		{name: "torn last line", change: appendText(`{"v":1,"ts`), writable: true},
		{name: "damaged last line", change: appendText(`{"v":1,"ts":0}` + "\n")},
		{name: "other text", change: appendText("junk")},
		{name: "log is a directory", change: makeDirectory},
		{name: "lock is a directory", change: func(path string) error { return makeDirectory(lockPath(path)) }},
		{name: "directory is a file", change: func(path string) error {
			os.RemoveAll(filepath.Dir(path))
			return os.WriteFile(filepath.Dir(path), nil, 0o600)
		}},
	} {
		path := filepath.Join(t.TempDir(), "logs", "audit.log")
		a := NewAudit(path, DefaultRotateBytes)
		check(t, a.Write(Entry{}))
		check(t, c.change(path))
		if err := a.Check(); (err == nil) != c.writable {
			t.Errorf("%s: Check gave %v, want writable %v", c.name, err, c.writable)
		}
		if err := a.Write(Entry{}); (err == nil) != c.writable {
			t.Errorf("%s: Write gave %v, want writable %v", c.name, err, c.writable)
		}
	}
}

func TestCheckPassesAgainOnceTheCauseIsGone(t *testing.T) {
	path, _ := logOf(t, 1, 1)
	inTheWay := path + ".000000000001"
	check(t, os.WriteFile(inTheWay, nil, 0o600))
	a := NewAudit(path, 1)
	if a.Write(Entry{}) == nil {
		t.Fatal("the log was rotated over another file")
	}
	if a.Check() == nil {
		t.Error("Check passed, though the write would fail again")
	}
	check(t, os.Remove(inTheWay))
	check(t, a.Check())
}

func BenchmarkAuditCheck(b *testing.B) {
	a := NewAudit(filepath.Join(b.TempDir(), "audit.log"), DefaultRotateBytes)
	check(b, a.Write(Entry{Tool: "xops_ssh_run", Command: "uptime"}))
	for b.Loop() {
		check(b, a.Check())
	}
}
