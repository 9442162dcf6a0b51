package store

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

func TestAllWhoRaceForAKeyGetTheSamePrivateOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	keys := make([][]byte, 8)
	var all sync.WaitGroup
	for i := range keys {
		all.Go(func() {
			var err error
			keys[i], err = Key(path)
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	for _, key := range keys {
		if len(key) != keyBytes || !bytes.Equal(key, keys[0]) {
			t.Errorf("got the keys %x and %x, want one of %d bytes", keys[0], key, keyBytes)
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS != "windows" && info.Mode() != privateFile {
		t.Errorf("the key has mode %v, want 0600", info.Mode())
	}
}

func TestADamagedKeyIsRefusedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte("abcd\n"), privateFile); err != nil {
		t.Fatal(err)
	}
	if key, err := Key(path); err == nil {
		t.Errorf("got the key %x, want an error", key)
	}
	if content, _ := os.ReadFile(path); string(content) != "abcd\n" {
		t.Errorf("the file now holds %q, want it untouched", content)
	}
}
