package store

import (
	"fmt"
	"os"
	"runtime"
)

// CheckPrivate returns an error if other accounts can write to dir. Whoever can
// add a record there, or remove one, could give themselves what it permits.
func CheckPrivate(dir string) error {
	info, err := os.Stat(dir)
	if err == nil && info.Mode()&0o022 != 0 && runtime.GOOS != "windows" {
		return fmt.Errorf("other accounts can write to %s; empty it, and run chmod 700 on it", dir)
	}
	return nil
}
