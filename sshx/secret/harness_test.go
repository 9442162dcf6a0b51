package secret

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"xops/internal/base/fault"
)

// saved writes a private file into a new folder.
func saved(t *testing.T, lines ...string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func secretOf(t *testing.T, value string) *Secret {
	dir, item := filepath.Split(saved(t, value))
	return &Secret{Store: &Store{Name: "test", Type: "directory", Path: dir}, Item: item}
}

func wantFault(t *testing.T, err error, code string, words ...string) {
	t.Helper()
	if fault.CodeOf(err).String() != code || code == "" && err != nil {
		t.Fatalf("got %v, want code %q", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}
