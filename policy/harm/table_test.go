package harm

import (
	"path"
	"slices"
	"strings"
	"testing"
)

func TestTablesAreWellFormed(t *testing.T) {
	var globs []string
	for _, h := range slices.Concat(unixTable, windowsTable) {
		for _, alt := range strings.FieldsFunc(h.when, func(c rune) bool { return c == ' ' || c == '|' }) {
			if name, ok := strings.CutPrefix(alt, "~"); ok && harmfulText[name] == nil {
				t.Errorf("%s: no expression is named %s", h.programs, name)
			}
			globs = append(globs, alt)
		}
	}
	for _, glob := range globs {
		if _, err := path.Match(glob, ""); err != nil {
			t.Errorf("%q: %v", glob, err)
		}
	}
}
