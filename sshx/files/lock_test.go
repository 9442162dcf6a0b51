//go:build unix

package files

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"xops/sshx"
)

// lockers returns Files as separate processes would have them: they share only LockDir.
func lockers(count int, o Options) (all []*Files) {
	for i := range count {
		n := &sshx.Node{ID: "web", Address: "127.0.0.1", Port: 22, User: string(rune('a' + i))}
		all = append(all, NewService(nil, nil, o).On(n, i%2 == 0))
	}
	return all
}

func TestOnePathHasOneWriterWhateverTheProcessOrAccount(t *testing.T) {
	dir := t.TempDir() + "/locks"
	var holders atomic.Int64
	var writers sync.WaitGroup
	for i, f := range lockers(4, Options{LockDir: dir}) {
		paths := [][]string{{"/a", "/b", "/a"}, {"/b", "/a"}}[i%2]
		writers.Go(func() {
			for range 50 {
				unlock, err := f.Lock(t.Context(), paths...)
				if err != nil {
					t.Error(err)
					return
				}
				if n := holders.Add(1); n != 1 {
					t.Errorf("%d writers hold the lock, want 1", n)
				}
				os.ReadDir(dir) // gives the others a chance
				holders.Add(-1)
				unlock()
			}
		})
	}
	writers.Wait()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the lock directory holds %v (%v), want nothing", left, err)
	}
}

func TestALockThatFailsHoldsNothing(t *testing.T) {
	errHeld := errors.New("held by an upload")
	held := func(_ *sshx.Node, path string) error { return map[string]error{"/upload": errHeld}[path] }
	both := lockers(2, Options{LockDir: t.TempDir(), Held: held})
	if _, err := both[0].Lock(t.Context(), "/a", "/upload"); err != errHeld {
		t.Fatalf("got %v, want the upload's refusal", err)
	}
	unlock, err := both[1].Lock(t.Context(), "/a")
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if _, err := both[0].Lock(ctx, "/a"); !errors.Is(err, context.Canceled) {
		t.Errorf("waiting for a held path gave %v, want the cancellation", err)
	}
}
