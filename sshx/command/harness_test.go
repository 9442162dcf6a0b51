package command

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"xops/internal/base/fault"
	"xops/sshx"
	"xops/sshx/secret"
	"xops/sshx/sshtest/nodetest"
)

func runnerFor(t *testing.T, o sshx.PoolOptions) *Runner { return NewRunner(nodetest.Pool(t, o)) }

// slowTest skips a test that takes seconds, unless those were asked for.
func slowTest(t *testing.T) {
	t.Helper()
	if os.Getenv("XOPS_HOSTS") == "" {
		t.Skip("set XOPS_HOSTS=1 to run this test")
	}
}

// secretOf keeps value in a store of its own.
func secretOf(t *testing.T, value string) *secret.Secret {
	t.Helper()
	store := &secret.Store{Name: "test", Type: "directory", Path: t.TempDir()}
	if err := os.WriteFile(filepath.Join(store.Path, "item"), []byte(value), 0o600); err != nil {
		t.Fatal(err)
	}
	return &secret.Secret{Store: store, Item: "item"}
}

func wantFault(t *testing.T, err error, code string, words ...string) {
	t.Helper()
	if fault.CodeOf(err).String() != code {
		t.Fatalf("got %v, want the code %q", err, code)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("got %q, want it to say %q", err, word)
		}
	}
}

func randomText(rng *rand.Rand, pieces []string, n int) string {
	var b strings.Builder
	for range n {
		b.WriteString(pieces[rng.IntN(len(pieces))])
	}
	return b.String()
}

// A recording is output that a test may read while the command runs.
type recording struct {
	mu   sync.Mutex
	data []byte
}

func (r *recording) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.data = append(r.data, p...)
	return len(p), nil
}

func (r *recording) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return string(r.data)
}
