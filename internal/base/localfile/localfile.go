// Package localfile reads the small files that a configuration names.
package localfile

import (
	"fmt"
	"os"
)

// Read returns the content of a regular file of at most limit bytes. It refuses
// a pipe or device, which could block or never end.
func Read(name string, limit int64) ([]byte, error) {
	if name == os.DevNull { // how ssh spells "no file"
		return nil, nil
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s is not a regular file of at most %d KiB", name, limit>>10)
	}
	return os.ReadFile(name)
}
