package store

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"xops/internal/base/localfile"
)

const (
	keyBytes        = 32
	maxKeyFileBytes = 1 << 10
)

// Key returns the random key in the file at path, and makes it if there is none.
// Processes that race get the same key. A damaged file is never replaced.
func Key(path string) ([]byte, error) {
	// A key that is there needs no lock, so its file may be read-only.
	if content, err := localfile.Read(path, maxKeyFileBytes); err == nil {
		if key, err := parseKey(path, content); err == nil {
			return key, nil
		}
	}
	f, err := Lock(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	content, err := io.ReadAll(io.LimitReader(f, maxKeyFileBytes))
	if err != nil {
		return nil, err
	}
	if len(content) > 0 {
		return parseKey(path, content)
	}

	key := make([]byte, keyBytes)
	rand.Read(key)
	if _, err := fmt.Fprintf(f, "%x\n", key); err != nil {
		f.Truncate(0) // so that the next try starts afresh
		return nil, err
	}
	if err := f.Sync(); err != nil {
		return nil, err
	}
	return key, SyncDir(filepath.Dir(path))
}

func parseKey(path string, content []byte) ([]byte, error) {
	key, err := hex.DecodeString(strings.TrimSpace(string(content)))
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("%s does not hold %d hex digits", path, 2*keyBytes)
	}
	return key, nil
}
