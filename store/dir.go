package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// The modes of all that this package creates.
const (
	privateFile = 0o600
	privateDir  = 0o700
)

// MakeDir makes dir and its parents, private to this account, so that they
// survive a crash.
func MakeDir(dir string) error {
	parent := filepath.Dir(dir)
	_, err := os.Stat(dir)
	if !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := MakeDir(parent); err != nil {
		return err
	}
	err = os.Mkdir(dir, privateDir)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}
